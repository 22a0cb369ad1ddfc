"""Tracing a missing file or a missing entry back through history."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from memd.markdown.pointers import Files, FileSet
from memd.store.journal.database import to_json
from memd.store.journal.versions import Archive, Erased, Past
from memd.store.model.catalog import View
from memd.store.model.document import Doc

LAST_SEEN = "SELECT path, id, max(seq) FROM versions WHERE hash IS NOT NULL AND seq <= ? GROUP BY path"

_MAY_LOSE = """SELECT seq, time, source, reason FROM commits WHERE seq BETWEEN 2 AND ? AND instr(ids, ?)
               AND seq IN (SELECT seq FROM versions WHERE id GLOB 'MEMORY*' OR (id = ? AND depth = 0))
               ORDER BY seq DESC LIMIT ?"""
"""The commits that can be a record's loss: they change a page, or create the file, which is stored whole."""

_COMMITS_SEARCHED = 200


class LastSeen(NamedTuple):
    id: str
    seq: int
    """The last commit that gave the record a version at that path."""


def last_seen_in(rows: Iterable[Sequence[Any]]) -> dict[str, LastSeen]:
    """Return the rows of the query `LAST_SEEN`, by path."""
    return {path: LastSeen(id, seq) for path, id, seq in rows}


class Loss(NamedTuple):
    """A commit that left a record without an entry."""

    seq: int
    time: float
    source: str
    reason: str
    entry: str | None
    """The entry that was dropped; None if this commit made the file."""


class _FormerFiles(FileSet):
    def __init__(
        self, last_seen: dict[str, LastSeen], view: View, past: Callable[[int], Past] | None
    ) -> None:
        super().__init__(last_seen, view.folder_name)
        self._last_seen, self._past = last_seen, past

    def aliased(self, stem: str) -> Collection[str]:
        return self._by_alias.get(stem, ())

    @cached_property
    def _by_alias(self) -> dict[str | None, list[str]]:
        found: dict[str | None, list[str]] = {}
        for path, (id, seq) in self._last_seen.items():
            if self._past and (doc := self._past(seq).doc(id)):
                found.setdefault(doc.alias, []).append(path)
        return found


class Trail:
    """The history up to `seq`. Without a journal, it finds nothing."""

    def __init__(self, archive: Archive | None = None, seq: int = 0) -> None:
        self._journal = archive.journal if archive else None
        self._seq = seq
        self._past = archive.at if archive else None

    @classmethod
    def of_paths(cls, last_seen: dict[str, LastSeen]) -> "Trail":
        """Return a trail that knows only which record was last at each path, for an audit with no daemon."""
        trail = cls()
        trail._last_at = last_seen
        return trail

    @cached_property
    def _last_at(self) -> dict[str, LastSeen]:
        return last_seen_in(self._journal.query(LAST_SEEN, self._seq)) if self._journal else {}

    def last_at(self, path: str) -> LastSeen | None:
        """Return the record that was last at `path`."""
        return self._last_at.get(path)

    def former_files(self, view: View) -> Files:
        """Return the files that history has at paths where `view` has none."""
        return _FormerFiles(
            {path: at for path, at in self._last_at.items() if not view.has(path)}, view, self._past
        )

    def losses(self, docs: Sequence[Doc]) -> dict[str, list[Loss]]:
        """Return the commits that left each of these records without an entry, by id and newest first.

        Adoption is not one. A list ends at its second dropped entry, since the sweep counts no further.
        """
        found: dict[str, list[Loss]] = {doc.id: [] for doc in docs}
        if not self._journal or not self._past:
            return found
        ids_by_commit = defaultdict(list)
        for id in found:
            for commit in self._journal.query(_MAY_LOSE, self._seq, to_json(id), id, _COMMITS_SEARCHED):
                ids_by_commit[commit].append(id)
        # Commit by commit, so that each past index is parsed once for all the records, and is not kept.
        finished = set[str]()
        for (seq, time, source, reason), ids in sorted(ids_by_commit.items(), reverse=True):
            before, after = self._past(seq - 1), self._past(seq)
            for id in set(ids) - finished:
                try:
                    old, new = before.doc(id), after.doc(id)
                except Erased:
                    finished.add(id)
                    continue
                if not new or after.entry(new):
                    continue
                placed = before.entry(old) if old else None
                if placed or not old:
                    found[id].append(
                        Loss(seq, time / 1e6, source, reason, placed.entry.text if placed else None)
                    )
                    if sum(bool(loss.entry) for loss in found[id]) == 2:
                        finished.add(id)
        return found
