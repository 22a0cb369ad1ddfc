"""Which file is which, on the three sides of a merge. A record is followed by its id, wherever it moved."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from memd.store import Trail
from memd.store.model import identity, layout
from memd.store.model.document import Doc, describe
from memd.store.plan.draft import Draft
from memd.sync.trees import Files


@dataclass(frozen=True)
class Sides:
    base: Files
    """The remote as this store last merged it."""
    ours: Files
    theirs: Files
    moves: dict[str, str]
    """What the remote's commits say that they moved."""
    blob: Callable[[str], bytes]

    def claim(self, files: Files, path: str) -> str | None:
        return identity.claimed_id(describe("", path, self.blob(files[path]), 0))


@dataclass
class Pair:
    """One file's path on each side that has it."""

    base: str | None
    ours: Doc | None
    theirs: str | None
    aside: str | None = None
    """Another path for it, since a different file of the remote has taken its own."""

    @property
    def path(self) -> str:
        """Where it ends up. If both sides moved it, the remote's move stands."""
        if self.aside:
            return self.aside
        if self.ours and self.theirs in (None, self.base):
            return self.ours.path
        return self.theirs or self.base or ""


def is_page(path: str) -> bool:
    return layout.role_of(path) in ("index", "overflow")


def pairs(draft: Draft, sides: Sides, trail: Trail) -> list[Pair]:
    """For each file that either side has moved or removed, or that the remote has changed or made."""
    base, theirs = sides.base, sides.theirs
    arrived = {
        path: sides.claim(theirs, path) for path in sorted(theirs.keys() - base.keys()) if not is_page(path)
    }
    by_claim = {claim: path for path, claim in reversed(arrived.items()) if claim}
    by_blob = {theirs[path]: path for path in reversed(arrived) if sides.blob(theirs[path])}
    found, paired = [], set[str]()

    def our_new(id: str | None) -> Doc | None:
        doc = draft.doc(id) if id else None
        return doc if doc and doc.path not in base and doc.id not in paired and doc.role == "record" else None

    for path, id in sorted(base.items()):
        if is_page(path) or (theirs.get(path) == id and path in sides.ours):
            continue
        ours, there = draft.at(path), path if path in theirs else None
        if not ours:
            was = trail.last_at(path)
            ours = our_new(was.id if was else None) or our_new(sides.claim(base, path))
        if not there:
            moved = by_claim.get(sides.claim(base, path) or "") or sides.moves.get(path) or by_blob.get(id)
            if moved in arrived:
                there = moved
                del arrived[moved]
        paired |= {ours.id} if ours else set()
        found.append(Pair(path, ours, there))

    for path, claim in arrived.items():
        ours = draft.at(path)
        is_other = ours and claim and identity.claimed_id(ours) not in (None, claim)
        ours = ours if ours and ours.id not in paired and not is_other else our_new(claim)
        paired |= {ours.id} if ours else set()
        found.append(Pair(None, ours, path))

    occupants = (draft.at(pair.path) for pair in found)
    found += {doc.id: Pair(None, doc, None) for doc in occupants if doc and doc.id not in paired}.values()
    _step_aside(found, sides)
    return found


def _step_aside(found: list[Pair], sides: Sides) -> None:
    """Of two files that want one path, the remote's gets it."""
    taken = set()
    for pair in sorted(found, key=lambda pair: pair.theirs != pair.path):
        if pair.path in taken:
            names = (f"{layout.id_of(pair.path)}-{number}.md" for number in itertools.count(2))
            pair.aside = next(n for n in names if not (n in taken or n in sides.ours or n in sides.theirs))
        if pair.ours or pair.theirs:
            taken.add(pair.path)
