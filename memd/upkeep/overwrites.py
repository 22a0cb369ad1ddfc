"""Finding the overwritten lines that are still lost. `store/merge/overwrites.py` says what they are."""

from collections.abc import Mapping
from typing import NamedTuple

from memd.markdown.page import Page
from memd.markdown.text import decode, lines_of
from memd.store import Drops, merge, metadata
from memd.store.draft import Draft
from memd.upkeep.checkouts import Checkouts


class Overwritten(NamedTuple):
    id: str
    path: str
    actor: str
    overwrite: metadata.Overwrite
    lines: list[str]


def find(draft: Draft, journal: Drops, noted: Mapping[str, list[metadata.Overwrite]]) -> list[Overwritten]:
    """Return them oldest first. `noted` is the journal's `metadata.OVERWRITES`."""
    found, every = [], [(id, overwrite) for id, overwrites in noted.items() for overwrite in overwrites]
    with Checkouts(draft.read_cache.folder.root) as checkouts:
        for id, overwrite in every:
            if not (write := journal.write_at(id, overwrite["seq"])):
                continue  # It has been pruned.
            doc, before = draft.doc(id), decode(journal.bytes_at(id, write.seq - 1)).text
            if doc and doc.page:
                after = decode(journal.bytes_at(id, write.seq)).text
                settled = _settled_entry_lines(draft, doc.page.with_text(before), after)
                overwrite = overwrite | {"lines": [n for n in overwrite["lines"] if n not in settled]}
            lines = merge.lost_lines(overwrite, before, draft.text(doc).text if doc else "")
            is_outside = write.actor == "outside"
            if lines and not (
                is_outside and checkouts.brought(write.path, journal.bytes_at(id, write.seq), write.time)
            ):
                found.append(Overwritten(id, doc.path if doc else write.path, write.actor, overwrite, lines))
    return sorted(found, key=lambda lost: lost.overwrite["seq"])


def _settled_entry_lines(draft: Draft, before: Page, after: str) -> set[int]:
    """Return the lines of the entries that would come back dead, or beside one that was written since."""
    numbers, written = set[int](), set(lines_of(after))
    for entry in before.entries(draft):
        doc = draft.at(entry.target or "")
        located = draft.entry(doc) if doc else None
        if not doc or (located and not written.issuperset(lines_of(located.entry.text))):
            numbers.update(range(entry.line, entry.end_line))
    return numbers
