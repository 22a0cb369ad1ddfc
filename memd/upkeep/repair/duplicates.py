"""The records that have more than one entry. A repair drops only an entry that repeats another exactly.

Two that differ nearly always say different things, and only a reader can tell which one still holds.
"""

from typing import NamedTuple

from memd.markdown import entries
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Entry
from memd.store.draft import Draft
from memd.store.index import Standing, link_overflow, page_of, standings
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.upkeep.snapshot import UpkeepSnapshot


class Duplicate(NamedTuple):
    """An entry of a record, other than its first."""

    page_doc: Doc
    entry: Entry
    is_repeat: bool
    """Whether it adds nothing: its words and its heading are another's, and nothing is indented under it."""


def duplicates(draft: Draft) -> dict[str, list[Duplicate]]:
    """Return the later entries of each record, by its path. Each anchor may have an entry of its own."""
    seen: dict[tuple[str, str], set[tuple[str, Node | None]]] = {}
    found: dict[str, list[Duplicate]] = {}
    for page_doc in draft.pages():
        outline = Outline(page_of(page_doc), draft)
        earlier_start = outline.page.earlier_start
        for item, standing in standings(draft, outline).items():
            for entry in item.entries:
                # Two lines that start with `MEMORY.md` or `CLAUDE.md` are prose about that file.
                if (
                    not entry.target
                    or layout.role_of(entry.target) != "record"
                    or item.start >= earlier_start
                ):
                    continue
                said, words = seen.setdefault((entry.target, entry.anchor), set()), entry.text.strip()
                # The agent loads no heading of an overflow page, so there a heading adds nothing.
                place = item.parent if page_doc.role == "index" else None
                if said:
                    is_bare = (item.start, item.stop) == (entry.line, entry.end_line)
                    is_repeat = (words, place) in said and is_bare and standing != Standing.MARKED
                    found.setdefault(entry.target, []).append(Duplicate(page_doc, entry, is_repeat))
                said |= {(words, place), (words, None)}
    return found


def drop_repeats(snapshot: UpkeepSnapshot) -> list[str]:
    """Drop each entry that repeats another, and return the steps."""
    draft, steps = snapshot.draft, dict[str, None]()
    by_page: dict[str, list[Entry]] = {}
    for path, found in duplicates(draft).items():
        for each in found:
            if each.is_repeat and not snapshot.is_dismissed("duplicate", path):
                by_page.setdefault(each.page_doc.path, []).append(each.entry)
    for page_doc in draft.pages():
        if repeats := by_page.get(page_doc.path):
            with draft.try_step(page_doc.path) as trial:
                trial.write_page(page_doc, entries.take_entries(page_of(page_doc), repeats))
                link_overflow(trial)
                steps |= {f"drop a repeated entry of {entry.target}": None for entry in repeats}
    return list(steps)
