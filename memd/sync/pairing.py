"""Matches up the files on the three sides of a merge. A record that moved is recognised by its id."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from memd.store import Trail
from memd.store.draft import Draft
from memd.store.model import identity, layout
from memd.store.model.document import Doc, describe
from memd.sync.trees import Files


@dataclass(frozen=True)
class Sides:
    base: Files
    """The remote as this store last merged it."""
    ours: Files
    theirs: Files
    moves: Mapping[str, str]
    """The moves recorded in the remote's git commit messages, as {old path: new path}."""
    blob: Callable[[str], bytes]

    def header_id(self, files: Files, path: str) -> str | None:
        """Return the id in the header of the file at `path`, or None."""
        return identity.claimed_id(describe("", path, self.blob(files[path]), 0))


@dataclass
class Pair:
    """One file's path on each side that has it."""

    base: str | None
    ours: Doc | None
    theirs: str | None
    renamed_to: str | None = None
    """A new path for the file, if a different file from the remote has taken its path."""

    @property
    def path(self) -> str:
        """Return the file's path after the merge. If both sides moved it, the remote's move wins."""
        if self.renamed_to:
            return self.renamed_to
        if self.ours and self.theirs in (None, self.base):
            return self.ours.path
        return self.theirs or self.base or ""


def is_page(path: str) -> bool:
    return layout.role_of(path) in ("index", "overflow")


def pairs(draft: Draft, sides: Sides, trail: Trail) -> list[Pair]:
    """Return a Pair for each file that either side moved or removed, or that the remote changed or added."""
    base, theirs = sides.base, sides.theirs
    added = {
        path: sides.header_id(theirs, path)
        for path in sorted(theirs.keys() - base.keys())
        if not is_page(path)
    }
    by_header_id = {header_id: path for path, header_id in reversed(added.items()) if header_id}
    by_blob = {theirs[path]: path for path in reversed(added) if sides.blob(theirs[path])}
    found, paired = [], set[str]()

    def our_new(id: str | None) -> Doc | None:
        doc = draft.doc(id) if id else None
        return doc if doc and doc.path not in base and doc.id not in paired and doc.role == "record" else None

    for path, id in sorted(base.items()):
        if is_page(path) or (theirs.get(path) == id and path in sides.ours):
            continue
        ours, their_path = draft.at(path), path if path in theirs else None
        if not ours:
            previous = trail.last_at(path)
            ours = our_new(previous.id if previous else None) or our_new(sides.header_id(base, path))
        if not their_path:
            moved = (
                by_header_id.get(sides.header_id(base, path) or "")
                or sides.moves.get(path)
                or by_blob.get(id)
            )
            if moved in added:
                their_path = moved
                del added[moved]
        paired |= {ours.id} if ours else set()
        found.append(Pair(path, ours, their_path))

    for path, header_id in added.items():
        ours = draft.at(path)
        is_different_record = ours and header_id and identity.claimed_id(ours) not in (None, header_id)
        ours = ours if ours and ours.id not in paired and not is_different_record else our_new(header_id)
        paired |= {ours.id} if ours else set()
        found.append(Pair(None, ours, path))

    occupants = (draft.at(pair.path) for pair in found)
    found += {doc.id: Pair(None, doc, None) for doc in occupants if doc and doc.id not in paired}.values()
    _rename_collisions(found, sides)
    return found


def _rename_collisions(found: list[Pair], sides: Sides) -> None:
    """Resolve path collisions: the remote's file keeps the path, and the other gets a numbered one."""
    taken = set()
    for pair in sorted(found, key=lambda pair: pair.theirs != pair.path):
        if pair.path in taken:
            names = (f"{layout.id_of(pair.path)}-{number}.md" for number in itertools.count(2))
            pair.renamed_to = next(
                n for n in names if not (n in taken or n in sides.ours or n in sides.theirs)
            )
        if pair.ours or pair.theirs:
            taken.add(pair.path)
