"""The shorter form of a long entry: its start as it is written, up to the end of a sentence or clause."""

from collections.abc import Iterable

from memd.markdown import clauses
from memd.markdown.budget import units
from memd.markdown.line import parse_line
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Entry, Page
from memd.store.draft import Draft

_HUGE = 10
"""A hook whose first sentence is this many times `max_line_chars` leaves whole, and the title stays."""


def shorter_forms(draft: Draft, outline: Outline, items: Iterable[Node]) -> dict[Node, str]:
    """Return the new text of each item that starts with an entry over `max_line_chars` that can be cut."""
    limit, page, found = draft.settings.index.max_line_chars, outline.page, {}
    for item in items:
        if len(item.entries) != 1 or not (entry := item.entries[0]).target or entry.line != item.start:
            continue
        if units(entry.text) > limit + 1 and (line := _cut(draft, page, entry, limit)):
            below = page.lines[entry.end_line : item.stop]
            found[item] = line + page.eol + "".join(each.text for each in below)
    return found


def _cut(draft: Draft, page: Page, entry: Entry, limit: int) -> str | None:
    """Return the entry on one line, with the sentences that fit `limit` but at least one, or else None.

    An entry that links to another note stays whole, since that note might have no other pointer.
    """
    first, *wrapped = page.lines[entry.line : entry.end_line]
    is_dead = any(
        pointer.missing(page.path, draft) for line in (first, *wrapped) for pointer in line.pointers
    )
    if first.shared or first.open_comment is not None or is_dead or not entry.target:
        return None
    text = " ".join([first.text.rstrip(), *(line.text.strip() for line in wrapped)])
    if not (slots := parse_line(text).slots):
        return None
    start, stop = slots[0].hook
    hook = text[start:stop]

    def cut_at(end: int) -> str:
        return f"{text[:start]}{hook[:end]}{' ' if end else ''}…{text[stop:]}"

    ends = list(clauses.ends(hook))
    around = units(cut_at(0)) + 1
    fitting = [end for end in ends if end <= limit and around + units(hook[:end]) <= limit]
    end = max(fitting, default=ends[0] if ends else len(hook))
    if end > _HUGE * limit:
        end = 0
    line = cut_at(end)
    keeps_links = all(link in line for link in entry.links)
    reads_alike = len(list(Page.parse(page.path, line, "\n").entries_for(entry.target, draft))) == 1
    return line if len(line) < len(text) and keeps_links and reads_alike else None
