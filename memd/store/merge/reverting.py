"""The store without some of its commits: what `undo` plans, and what `diff --by` shows."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from memd.markdown.pointers import FileSet
from memd.markdown.text import decode
from memd.results import Commit
from memd.store.draft import Draft, state_of
from memd.store.journal.history import History
from memd.store.merge import listings
from memd.store.merge.files import merge_file
from memd.store.merge.lines import Lister, Policy
from memd.store.merge.stores import merge
from memd.store.model import layout
from memd.store.model.document import Doc, describe

_Change = tuple[Doc | None, Doc | None]
"""A file before and after."""


class _Run(NamedTuple):
    """Consecutive commits, which count as one change."""

    first: int
    last: int
    ids: list[str]
    """The files that they changed, and the records whose entries they changed."""


class Revert:
    def __init__(self, history: History, commits: Sequence[Commit]) -> None:
        """`commits` are those to leave out, newest first. Raises Erased if history no longer has them all."""
        history.check_complete(commits[-1]["seq"] - 1)
        self._history, self._at = history, cache(history.at)
        self._lister = listings.lister_for(FileSet(history.ids_by_path(), history.archive.folder_name))
        self._runs: list[_Run] = []
        """Newest first."""
        for _, numbered in itertools.groupby(enumerate(commits), lambda pair: pair[0] + pair[1]["seq"]):
            run = [commit for _, commit in numbered]
            first, last = run[-1]["seq"], run[0]["seq"]
            ids = {*history.files_changed(first, last), *(id for commit in run for id in commit["ids"])}
            self._runs.append(_Run(first, last, sorted(ids)))
        self._starts = {id: run.first - 1 for run in self._runs for id in run.ids}
        self.ids = sorted(self._starts)

    def start_of(self, id: str) -> int:
        """Return the commit before the first that changed this file."""
        return self._starts.get(id, self._runs[-1].first - 1)

    def plan(self, draft: Draft, keep: Collection[str] = ()) -> list[str]:
        """Plan the undo of the commits, but for the records in `keep`. Return the ids in conflict."""
        # A restore is how a user settles a conflict.
        settled = {*keep, *(id for id in self.ids if self._is_as_at_start(draft, id))}
        conflicts: dict[str, None] = {}
        for run in self._runs:
            before, after = self._at(run.first - 1), self._at(run.last)
            kept = {*settled, *conflicts}
            outcome = merge(draft, after, before, run.ids, Policy.REFUSE, keep=kept, lister=self._lister)
            for id, clash in outcome.conflicts.items():
                if clash.entry or clash.data is None or not self._revert_step_by_step(draft, run, id):
                    conflicts[layout.INDEX_ID if layout.is_reserved(id) else id] = None
        draft.affected_ids |= {
            id: None for id in self.ids if id not in keep and layout.is_record_or_index(id)
        }
        return list(conflicts)

    def _revert_step_by_step(self, draft: Draft, run: _Run, id: str) -> bool:
        """Try a file again, with each later version in turn. Return whether that had no conflict.

        Taken as one change, the removal of a line and another line in its place look like an edit of it.
        """
        later = self._history.writes_of(id, after=run.last)
        seqs = [run.first - 1, run.last, *(write.seq for write in reversed(later))]
        docs = [doc for seq in seqs if (doc := self._at(seq).doc(id))]
        if len(docs) < len(seqs) or not (now := draft.doc(id)) or docs[0].path != docs[1].path:
            return False
        without, *versions = (draft.read(doc) for doc in (*docs, now))
        for base, ours in itertools.pairwise(versions):
            without, lost = merge_file(base, ours, without, now.role, Policy.REFUSE, self._lister)
            if lost is not None:
                return False
        if now.page:
            listings.replace_prose(draft, now, decode(without))
        else:
            draft.write(id, now.path, without)
        return True

    def _is_as_at_start(self, draft: Draft, id: str) -> bool:
        start = self._at(self.start_of(id))
        if id == layout.INDEX_ID:
            return list(map(state_of, draft.pages())) == list(map(state_of, start.pages()))
        if layout.is_reserved(id) or state_of(draft.doc(id)) != state_of(start.doc(id)):
            return False
        return listings.of(draft, id) == listings.of(start, id)

    def net_changes(self) -> Iterator[_Change]:
        """Yield each changed file without the commits, and with them. One in conflict comes run by run."""
        for id in self.ids:
            runs = (run for run in self._runs if id in run.ids)
            changes = [(self._at(run.first - 1).doc(id), self._at(run.last).doc(id)) for run in runs]
            for old, new in _joined(changes, self._lister) or reversed(changes):
                if state_of(old) != state_of(new):
                    yield old, new


def _joined(changes: list[_Change], lister: Lister) -> list[_Change]:
    """Return a file's changes, which come newest first, as one. Return [] if others wrote over one."""
    without, last = changes[0]
    for before, after in changes[1:]:
        if state_of(without) == state_of(after):
            without = before
            continue
        if not (without and after and (before or after.page)):
            return []
        base, ours, theirs = ((doc and doc.data) or b"" for doc in (after, without, before))
        data, lost = merge_file(base, ours, theirs, after.role, Policy.REFUSE, lister)
        if lost is not None:
            return []
        path = before.path if before and without.path == after.path else without.path
        without = describe(after.id, path, data, without.touched)
    return [(without, last)]
