"""The store without some of its commits, such as one session's: what `undo --by` plans and `diff --by` shows.

Each file starts from its version before the first of those commits. What others changed since is replayed on
that version, line by line. A file is in conflict if others changed a line that those commits wrote.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

from memd.markdown import entries, relink
from memd.markdown.merge import merge_plain, merge_record
from memd.markdown.page import is_overflow
from memd.markdown.pointers import Files, FileSet
from memd.markdown.text import decode, with_eol
from memd.results import Commit
from memd.store.draft import Draft, state_of
from memd.store.index import link_overflow, page_of
from memd.store.journal.history import History
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc, describe
from memd.store.plan import lookup, page_merge
from memd.store.plan.page_merge import EntryInfo

T = TypeVar("T")


class _Run(NamedTuple):
    """Consecutive commits, which count as one change."""

    first: int
    last: int
    ids: set[str]
    """The files that they changed, and the records whose entries they changed."""


class Replay:
    def __init__(self, history: History, commits: Sequence[Commit]) -> None:
        """`commits` are those to leave out, newest first. Raises Erased if history no longer has them all."""
        history.check_complete(commits[-1]["seq"] - 1)
        self._at = cache(history.at)
        self._ids_by_path = history.ids_by_path()
        self._all_files = FileSet(self._ids_by_path, history.archive.folder_name)
        self._runs: list[_Run] = []
        for _, numbered in itertools.groupby(enumerate(commits), lambda each: each[0] + each[1]["seq"]):
            run = [commit for _, commit in numbered]
            first, last = run[-1]["seq"], run[0]["seq"]
            ids = {*history.files_changed(first, last), *(id for commit in run for id in commit["ids"])}
            self._runs.insert(0, _Run(first, last, ids))
        self._own_ids = {id for run in self._runs for id in run.ids}
        self.ids = sorted(self._own_ids)
        own = {commit["seq"] for commit in commits}
        self._others: dict[str, list[int]] = {}
        """By a record's id, the later commits by others that changed it."""
        for commit in history.commits_after(min(own), history.seq):
            for id in commit["ids"] if commit["seq"] not in own else ():
                if not layout.is_reserved(id):
                    self._others.setdefault(id, []).append(commit["seq"])

    def start_of(self, id: str) -> int:
        """Return the commit before the first that changed this file."""
        return self._runs_of(id)[0].first - 1

    def _runs_of(self, id: str) -> list[_Run]:
        return [run for run in self._runs if id in run.ids] or self._runs

    def _views(self, id: str, until: int | None = None) -> list[View]:
        """Return the store before and after each change to this file, in the order for `_replay`.

        Others' changes to a record come one by one, so that a line's removal is not taken for its edit.
        """
        runs = self._runs_of(id)
        steps = [seq for seq in self._others.get(id, ()) if runs[0].first < seq <= (until or seq)]
        seqs = [seq for run in runs for seq in (run.first - 1, run.last)] + 2 * steps
        return [self._at(seq) for seq in sorted(seqs)]

    def net_changes(self) -> Iterator[tuple[Doc | None, Doc | None]]:
        """Yield each changed file without the commits, and with them. One in conflict comes run by run."""
        for id in self.ids:
            runs = self._runs_of(id)
            *versions, last = (view.doc(id) for view in self._views(id, runs[-1].last))
            without, is_clean = _replay_file(versions, self._all_files)
            each_run = ((self._at(run.first - 1).doc(id), self._at(run.last).doc(id)) for run in runs)
            pairs = [(without, last)] if is_clean else each_run
            yield from ((old, new) for old, new in pairs if state_of(old) != state_of(new))

    def plan(self, draft: Draft, keep: Collection[str]) -> list[str]:
        """Plan the undo of the commits, but for the records in `keep`. Returns the ids in conflict."""
        files: dict[str, Doc | None] = {}
        conflicts: dict[str, None] = {}
        for id in self.ids:
            now = draft.doc(id) if layout.is_reserved(id) else lookup.find(draft, id)
            if id in keep and not layout.is_reserved(id):
                continue
            now = now and describe(id, now.path, draft.read(now), now.touched, now)
            without, is_clean = _replay_file(
                [*(view.doc(id) for view in self._views(id)), now], self._all_files
            )
            if not is_clean:
                conflicts[layout.INDEX_ID if layout.is_reserved(id) else id] = None
            if state_of(without) != state_of(now) and (without or id != layout.INDEX_ID):
                files[id] = without
        conflicts |= self._plan_changes(draft, {id: files[id] for id in files.keys() - conflicts}, keep)
        draft.affected_ids |= dict.fromkeys(
            i for i in self.ids if i not in keep and layout.is_record_or_index(i)
        )
        return [id for id in conflicts if id not in keep]

    def _plan_changes(
        self, draft: Draft, files: dict[str, Doc | None], keep: Collection[str]
    ) -> dict[str, None]:
        """Plan these files, then correct the entries. Returns the ids whose entries are in conflict."""
        now = draft.base
        draft.put_all(files)
        self._fix_dead_entries(draft)
        conflicts: dict[str, None] = {}
        moved = map(draft.at, page_merge.touched_paths(_side(now), [_side(draft)], draft))
        for doc in {doc.id: doc for doc in (*moved, *map(draft.doc, self.ids)) if doc}.values():
            if doc.role != "record":
                continue
            # Of any other record the commits changed at most a second entry, which is not worth many steps.
            is_replayed = doc.id not in keep and (doc.id in self._own_ids or len(self._runs) == 1)
            views = [*self._views(doc.id), now] if is_replayed else [now]
            versions = [_entries(view, doc) for view in views]
            wanted, is_clean = _replay(versions, partial(_merge_entries, doc.path), page_merge.contents)
            if not is_clean:
                conflicts[doc.id] = None
            page_merge.set_entries(draft, doc, wanted)
        if any(doc.role == "overflow" for view in (now, draft) for doc in view.pages()):
            link_overflow(draft)
        return conflicts

    def _fix_dead_entries(self, draft: Draft) -> None:
        """Retarget or drop the entries that the merge of the pages has left without a file."""
        views = draft.base, self._at(self._runs[0].first - 1)
        dead_before = {
            e.missing for view in views for doc in view.pages() for e in page_of(doc).entries(view)
        }
        for page_doc in draft.pages():
            page = page_of(page_doc)
            for path in filter(None, {entry.missing for entry in page.entries(draft)} - dead_before):
                if moved := draft.doc(self._ids_by_path.get(path, "")):
                    page = relink.move_pointers(page, path, moved.path, self._all_files)
                elif not is_overflow(path):
                    page = entries.take_entries(page, list(page.entries_for(path, self._all_files)))
            draft.write_page(page_doc, page)


def _replay(
    versions: Sequence[T], merge: Callable[[T, T, T], tuple[T, bool]], key: Callable[[T], object]
) -> tuple[T, bool]:
    """Return the first version with the others' changes, and whether none of them was in conflict.

    Others changed the second version into the third, the fourth into the fifth, and so on.
    """
    result, is_clean = versions[0], True
    for base, theirs in zip(versions[1::2], versions[2::2], strict=True):
        if key(theirs) == key(versions[0]):  # A restore, which is how a user settles a conflict.
            result, is_clean = theirs, True
        elif key(result) == key(base):
            result = theirs
        elif key(theirs) not in (key(base), key(result)):
            result, merged = merge(base, result, theirs)
            is_clean &= merged
    return result, is_clean


def _replay_file(versions: Sequence[Doc | None], files: Files) -> tuple[Doc | None, bool]:
    def merge(base: Doc | None, ours: Doc | None, theirs: Doc | None) -> tuple[Doc | None, bool]:
        if any(doc and doc.page for doc in (ours, theirs)):
            return _merge_page(base, ours, theirs, files)
        if not (base and ours and theirs):
            # A new header is no reason to keep a record that should never have been made.
            is_same = not ours and base and theirs and base.body_hash == theirs.body_hash
            return (None, True) if is_same else (theirs, False)
        texts = [decode(doc.data or b"") for doc in (base, ours, theirs)]
        if any(text.binary for text in texts) or len({base.path, ours.path, theirs.path}) == 3:
            return theirs, False
        merge_text = merge_plain if theirs.role == "plain" else merge_record
        if (merged := merge_text(texts[0].text, texts[1].text, texts[2].text, strict=True)) is None:
            return theirs, False
        path = ours.path if theirs.path == base.path else theirs.path
        return describe(theirs.id, path, texts[2].encode(merged), theirs.touched), True

    return _replay(versions, merge, state_of)


def _merge_page(
    base: Doc | None, ours: Doc | None, theirs: Doc | None, files: Files
) -> tuple[Doc | None, bool]:
    """Merge a page. Only its prose can be in conflict, since the entries are corrected afterwards."""
    if not theirs:
        return None, True
    texts = [page_of(doc).text if doc else "" for doc in (base, ours, theirs)]
    merged, our_version = page_merge.merge_text(texts[0], texts[1], texts[2], theirs.path, files)
    style = decode(theirs.data or b"")
    data = style.encode(with_eol(merged, style.eol))
    return describe(theirs.id, theirs.path, data, theirs.touched), our_version is None


def _side(view: View) -> page_merge.Side:
    return {doc.path: page_of(doc) for doc in view.pages()}


def _entries(view: View, doc: Doc) -> list[EntryInfo]:
    """Return the entries that the record has in `view`, changed to point to where `doc` is."""
    then = view.doc(doc.id)
    found = page_merge.entries_of(_side(view), then.path, view) if then else []
    if then and then.path != doc.path:
        return [each._replace(text=page_merge.retarget_entry(each.text, doc.path)) for each in found]
    return found


def _merge_entries(
    path: str, base: list[EntryInfo], ours: list[EntryInfo], theirs: list[EntryInfo]
) -> tuple[list[EntryInfo], bool]:
    """Merge a record's entries. If either side has added or dropped them, the later change stands."""
    if not (base and ours and theirs):
        return theirs, True
    merged, lost = page_merge.merge_entries(path, base, ours, theirs)
    return merged, lost is None
