"""What history knows about a missing file or a missing entry."""

from functools import cache, cached_property
from typing import NamedTuple

from memd.store.journal.database import Journal, to_json
from memd.store.journal.versions import Archive, Erased
from memd.store.model.document import Doc

_COMMITS_SEARCHED = 200


class Whereabouts(NamedTuple):
    id: str
    seq: int
    """The last commit at which it was at that path."""


class Loss(NamedTuple):
    """A commit that left a record without an entry."""

    seq: int
    time: float
    source: str
    reason: str
    entry: str | None
    """The entry that was dropped; None if this commit made the file."""


class Trail:
    """Without a journal, it knows nothing."""

    def __init__(self, journal: Journal | None, seq: int) -> None:
        self._journal = journal
        self._seq = seq
        self._past = cache(Archive(journal).at) if journal else None

    @cached_property
    def _last_at(self) -> dict[str, Whereabouts]:
        last = "SELECT path, id, max(seq) FROM versions WHERE hash IS NOT NULL AND seq <= ? GROUP BY path"
        rows = self._journal.query(last, self._seq) if self._journal else []
        return {path: Whereabouts(id, seq) for path, id, seq in rows}

    def last_at(self, path: str) -> Whereabouts | None:
        return self._last_at.get(path)

    def losses(self, doc: Doc) -> list[Loss]:
        """Newest first. Adoption is none of them."""
        if not self._journal or not self._past:
            return []
        # Only a change to a page drops an entry, and a file that is made is stored whole.
        rows = self._journal.query(
            """SELECT seq, time, source, reason FROM commits WHERE seq BETWEEN 2 AND ? AND instr(ids, ?)
               AND seq IN (SELECT seq FROM versions WHERE id GLOB 'MEMORY*' OR (id = ? AND depth = 0))
               ORDER BY seq DESC LIMIT ?""",
            *(self._seq, to_json(doc.id), doc.id, _COMMITS_SEARCHED),
        )
        found = []
        for seq, time, source, reason in rows:
            before, after = self._past(seq - 1), self._past(seq)
            try:
                old, new = before.doc(doc.id), after.doc(doc.id)
            except Erased:
                break
            placed = before.entry(old) if old else None
            if new and not after.entry(new) and (placed or not old):
                found.append(Loss(seq, time / 1e6, source, reason, placed.entry.text if placed else None))
        return found
