"""Shorten the index without taking an item out. The full text goes into the record that it is about."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memd import phrases
from memd.markdown import entries
from memd.markdown.budget import Size, size_of_lines, units
from memd.markdown.inline import unescape
from memd.markdown.line import parse_line
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Entry, Page
from memd.store.model.document import Doc
from memd.store.plan import cues, overflow, ranking, titles
from memd.store.plan.draft import Draft
from memd.store.plan.ranking import Ranked, Tier
from memd.upkeep.repair.moved_text import heading_text, keep_in_record, takes_text

_MIN_HOOK_CHARS, _MIN_TITLE_CHARS = 30, 60
_MAX_DESCRIBING_ITEMS = 3
# What stands before the pointer in a line such as "- See [note](note.md)." or "Details in note.md".
_LEAD_IN = re.compile(r"\W*+(?:\w+\W{1,3}){0,3}")


class Shorter(NamedTuple):
    """A shorter form of an entry."""

    ranked: Ranked
    entry: Entry
    line: str
    saves: Size


def shorter_entries(draft: Draft, outline: Outline, ranked: Sequence[Ranked]) -> list[Shorter]:
    """Return a one-line form of each entry that is too long and can be cut, in the order of `ranked`."""
    limit, found = draft.settings.index.max_line_chars, []
    for each in ranked:
        for entry in each.item.entries if each.tier != Tier.KEPT else ():
            doc = draft.at(entry.target) if entry.target and units(entry.text) > limit + 1 else None
            if doc and takes_text(doc) and (line := _cut(draft, outline.page, entry, limit)):
                saves = size_of_lines(entry.text).minus(size_of_lines(line + "\n"))
                found.append(Shorter(each, entry, line, saves))
    return found


def overlong_entries(draft: Draft) -> list[Shorter]:
    """Return the entries that `compact` shortens even if the index has room. A rule is not among them."""
    limit, page = draft.settings.index.max_line_chars, overflow.page_of(draft.index())
    if all(units(line.text.rstrip("\r\n")) <= limit for line in page.lines):
        return []
    outline = Outline(page, draft)
    return [
        each
        for each in shorter_entries(draft, outline, ranking.rank(draft, outline))
        if not each.ranked.is_rule and max(map(units, each.entry.text.split("\n"))) > limit
    ]


def apply(draft: Draft, chosen: Sequence[Shorter]) -> list[str]:
    """Replace these entries of the index with their shorter forms."""
    edits = []
    for _, entry, line, _ in sorted(chosen, key=lambda each: each.entry.line):
        assert entry.target
        with draft.try_step(entry.target) as trial:
            keep_in_record(trial, entry.target, entry.text)
            edits.append((entry.line, entry.end_line, [line]))
    if not edits:
        return []
    draft.write_page(draft.index(), entries.replace_lines(overflow.page_of(draft.index()), *edits))
    return [f"shorten {phrases.count(len(edits), 'long entry')}, keeping the full text in the note"]


def _cut(draft: Draft, page: Page, entry: Entry, limit: int) -> str | None:
    """Return the start of the entry as it is written, or None if cutting it would hide something.

    That is a "never" or "always", or a dead link, which the audit would no longer see.
    """
    lines = page.lines[entry.line : entry.end_line]
    first = lines[0]
    is_dead = any(pointer.missing(page.path, draft) for line in lines for pointer in line.pointers)
    if first.shared or first.open_comment is not None or is_dead or not entry.target:
        return None
    text = " ".join([first.text.rstrip(), *(line.text.strip() for line in lines[1:])])
    if not (slots := parse_line(text).slots):
        return None
    (start, stop), label = slots[0].hook, slots[0].pointer.label_span
    head, hook, tail = text[:start], text[start:stop], text[stop:]
    if label and (excess := units(head + tail) + min(len(hook), _MIN_HOOK_CHARS) - limit) > 0:
        title = head[slice(*label)]
        head = (
            head[: label[0]]
            + _start_of(title, max(_MIN_TITLE_CHARS, units(title) - excess))
            + head[label[1] :]
        )
    line = head + _start_of(hook, max(_MIN_HOOK_CHARS, limit - units(head + tail))) + tail
    reads_alike = len(list(Page.parse(page.path, line, "\n").entries_for(entry.target, draft))) == 1
    keeps_orders = cues.count_orders(line) >= cues.count_orders(text)
    return line if line != text and reads_alike and keeps_orders else None


def _start_of(source: str, room: int) -> str:
    """Cut Markdown to `room` UTF-16 units, but not inside a link or after a backslash."""
    if units(source) <= room:
        return source
    end = len(source.encode("utf-16-le", "surrogatepass")[: 2 * room].decode("utf-16-le", "ignore"))
    for pointer in parse_line(source).pointers:
        if pointer.start < end <= pointer.end:
            end = pointer.start
    return titles.shorten(source, end).removesuffix("…").rstrip("\\") + "…"


def sections_to_entries(draft: Draft) -> list[str]:
    """Turn each section that only describes a record into that record's entry."""
    outline = Outline(overflow.page_of(draft.index()), draft)
    edits: list[tuple[int, int, list[str]]] = []
    converted: dict[Node, bool] = {}
    """Whether the heading went too."""
    for heading, items, doc, above in _describing_sections(draft, outline):
        # Without its heading, the entry would seem to belong to the section above.
        drops_heading = above is None or converted.get(above, False)
        start, stop = (heading if drops_heading else items[0]).start, items[-1].stop
        text = "".join(line.text for line in outline.page.lines[heading.start : stop])
        line = _entry_for_section(draft, outline, heading, items, doc)
        if stop - start > 1 or units(text) > units(line) + units(outline.text(heading)) + 1:
            with draft.try_step(doc.path) as trial:
                keep_in_record(trial, doc.path, text)
                edits.append((edits[-1][1] if above and drops_heading else start, stop, [line]))
                converted[heading] = drops_heading
    if not edits:
        return []
    draft.write_page(draft.index(), entries.replace_lines(outline.page, *edits))
    return [f"turn {phrases.count(len(edits), 'section')} into the entry of the note that it describes"]


def _describing_sections(
    draft: Draft, outline: Outline
) -> Iterator[tuple[Node, list[Node], Doc, Node | None]]:
    """Yield each such section's heading, items and record, and the previous heading of the same parent."""
    page, limit = outline.page, draft.settings.index.max_line_chars
    ranked = {each.item: each for each in ranking.rank(draft, outline)}
    children: dict[Node | None, list[Node]] = {}
    for node in outline.nodes:
        children.setdefault(node.parent, []).append(node)
    previous: dict[Node | None, Node] = {}
    described = set[str]()
    for heading in (node for node in outline.nodes if node.kind == "heading" and node is not outline.title):
        above, previous[heading.parent] = previous.get(heading.parent), heading
        items = children.get(heading, [])
        is_prose = all(item.kind == "item" and not item.entries for item in items)
        if not is_prose or not 0 < len(items) <= _MAX_DESCRIBING_ITEMS:
            continue
        if any(ranked[item].is_rule or ranked[item].tier == Tier.KEPT for item in items):
            continue
        lines = page.lines[heading.start : items[-1].stop]
        pointers = [(line, pointer) for line in lines for pointer in line.pointers]
        paths = {p.resolve(page.path, draft) or p.missing(page.path, draft) for _, p in pointers} - {None}
        doc = draft.at(next(iter(paths)) or "") if len(paths) == 1 else None
        if not doc or not takes_text(doc) or draft.entry(doc) or doc.id in described:
            continue
        leads = any(_LEAD_IN.fullmatch(line.text, 0, pointer.start) for line, pointer in pointers)
        if ranked[items[0]].tier == Tier.TOP:  # There, only a line that is too long may change.
            qualifies = leads and len(items) == 1 and units(outline.text(items[0])) > limit
        else:
            qualifies = leads or len(items) == 1
        if qualifies and not any(overflow.is_link_line(line.text) for line in lines):
            described.add(doc.id)
            yield heading, items, doc, above


def _entry_for_section(draft: Draft, outline: Outline, heading: Node, items: list[Node], doc: Doc) -> str:
    """Return an entry whose title is the heading, and whose hook is the text without its "See note"."""
    parts = []
    for line in outline.page.lines[items[0].start : items[-1].stop]:
        lead = line.pointers and _LEAD_IN.fullmatch(line.text, 0, line.pointers[0].start)
        text = line.text[line.pointers[0].end :] if lead else line.text
        parts.append(re.sub(r"\A\s*+(?:[*+-]\s|[.,:;—–])*+", "", text).strip())
    hook = titles.without_links(unescape(" ".join(filter(None, parts))))
    title = titles.shorten(heading_text(heading), 2 * _MIN_TITLE_CHARS) or doc.id
    return entries.entry_line(
        doc.path, *titles.fit(doc.path, title, hook, draft.settings.index.max_line_chars)
    )
