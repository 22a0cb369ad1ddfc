"""Recording outside writes. A scan compares the files with the catalog, and changes no file.

A scan works on `marks`: the paths to look at, each with the time at which it was first marked. With
`debounce`, a file that is in the middle of being saved is postponed to a later scan. A marked file that
is not Markdown joins the store.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from msgspec import structs

from memd import limits, phrases
from memd.errors import TooLarge
from memd.store.files import ages
from memd.store.files.folder import MAX_DEBOUNCE_SECONDS, StatSignature, Unreadable, signature_of
from memd.store.journal.versions import last_path, recorded_bytes
from memd.store.model import document, identity, layout
from memd.store.model.commit import Author, Commit, Version
from memd.store.model.document import Doc, describe, digest, revise
from memd.store.writer import holding, overwriting
from memd.store.writer.changed_paths import EVERYTHING, ChangedPaths
from memd.store.writer.recorder import Recorder

OUTSIDE = "outside"
_UNKNOWN_AUTHOR = Author(OUTSIDE, "outside")
_NAMED_IN_REASON = 10


@dataclass
class _Differences:
    """How the files differ from the catalog."""

    changed: dict[str, Doc | None] = field(default_factory=dict)
    """By id, what is to be recorded. None is a removal."""
    new: list[Doc] = field(default_factory=list)
    """The files at unknown paths. Each is a new record or a renamed one."""
    missing: set[str] = field(default_factory=set)
    postponed: set[str] = field(default_factory=set)
    signatures: dict[str, StatSignature | None] = field(default_factory=dict)
    statuses: dict[str, os.stat_result] = field(default_factory=dict)


class Scanner:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.state = recorder.state
        self._clock = self.state.info.clock
        self.changed_paths = ChangedPaths(self._clock)
        self._finished: str | None = None

    def scan_finished(self, path: str) -> set[str]:
        """Scan a file whose writer has said that it is done, and so is not waited for."""
        self._finished = path
        try:
            return self.scan({path: self._clock.monotonic()})
        finally:
            self._finished = None

    def scan(self, marks: dict[str, float], *, debounce: bool = True) -> set[str]:
        """Record what changed at the marked paths. Returns the postponed paths, which are marked again."""
        try:
            postponed = self._scan(marks, debounce)
        except BaseException:
            self.changed_paths.put_back(EVERYTHING, None)
            raise
        for path in postponed:
            self.changed_paths.put_back(path, marks.get(path))
        return postponed

    def scan_now(self, paths: Iterable[str], *, debounce: bool = True) -> set[str]:
        """Scan `paths`, and every path that the watcher has marked, whether or not it is due."""
        marks = dict.fromkeys(paths, self._clock.monotonic()) | self.changed_paths.take(only_due=False)
        return self.scan(marks, debounce=debounce)

    def scan_all(self, *, debounce: bool = True) -> set[str]:
        return self.scan_now([EVERYTHING], debounce=debounce)

    def _scan(self, marks: dict[str, float], debounce: bool) -> set[str]:
        state, found = self.state, _Differences()
        whole = EVERYTHING in marks or state.missing is not None
        if not whole:
            for path in marks:
                self._examine(path, marks, debounce, found)
            # A missing file may have been renamed. And on a file system that ignores case, a "new" file
            # may be a known one under another spelling. Only a listing of the whole store shows which.
            whole = bool(found.missing or found.new)
        if whole:
            found = self._examine_all(marks, debounce)
        gone = self.changed_paths.still_missing(found.missing) if whole and debounce else found.missing
        if just_missing := found.missing - gone:
            found.postponed |= just_missing
            self._postpone_pages(found, marks)
        if whole and not self._check_index(found, gone, debounce):
            return found.postponed
        self._identify_new_files(found, gone)
        for author, changes in self._by_author(found.changed).items():
            if commit := self.outside_commit(changes, author):
                self.recorder.record([commit])
                if author is _UNKNOWN_AUTHOR:
                    overwriting.check_outside_write(state, commit)
        state.signatures.update(found.signatures)
        self.recorder.note_modes(found.statuses.items())
        return found.postponed

    def _examine_all(self, marks: dict[str, float], debounce: bool) -> _Differences:
        state = self.state
        found = _Differences()
        listing = state.folder.walk([*state.catalog.paths(), *state.removed_plain, *marks])
        if len(listing.files) > limits.STORE_FILES + len(state.catalog.pages()) + 1 and state.seq == 0:
            raise TooLarge(
                f"{state.info.root} has more than {limits.STORE_FILES:,} Markdown files",
                "Check that this is the memory folder, or split it into several stores.",
            )
        state.unreadable = listing.problems | {
            path: why for path, why in state.unreadable.items() if path in listing.files
        }
        for path, signature in listing.files.items():
            if signature is None or path in marks or signature != state.signatures.get(path):
                self._examine(path, marks, debounce, found)
        # The files in a folder that cannot be listed are not known to be deleted.
        unlisted = tuple(path for path in listing.problems if path.endswith("/") or not path)
        for doc in state.catalog.docs():
            if doc.path not in listing.files and not doc.path.startswith(unlisted):
                found.missing.add(doc.path)
        return found

    def _examine(self, path: str, marks: dict[str, float], debounce: bool, found: _Differences) -> None:
        """Read one file, and add to `found` how it differs from the catalog."""
        state = self.state
        known = state.catalog.at(path)
        state.signatures.pop(path, None)
        try:
            became_folder = known and known.role == "plain" and os.path.isdir(state.folder.absolute(path))
            file = None if became_folder else state.folder.read(path)
        except Unreadable as unreadable:
            if state.unreadable.get(path) != unreadable.error.message:
                state.info.log.warning("unreadable", path=path, kind=unreadable.error.kind)
                state.unreadable = state.unreadable | {path: unreadable.error.message}
            return
        if path in state.unreadable:
            state.unreadable = {other: why for other, why in state.unreadable.items() if other != path}
        if not file:
            if known:
                found.missing.add(path)
            return
        self.changed_paths.found(path)
        found.statuses[path] = file.stat
        is_known = known is not None and digest(file.data) == known.hash
        if debounce and (
            file.being_written if is_known or path == self._finished else file.may_be_unfinished
        ):
            if self._may_wait(path, marks):
                found.postponed.add(path)
                return
            self.changed_paths.mark(path)
        found.signatures[path] = signature_of(file.stat)
        if not known:
            found.new.append(describe(layout.id_of(path), path, file.data, file.stat.st_mtime))
        elif not is_known:
            now = self._clock.now()
            # A scan without debounce finds writes from while memd was down. Their mtime dates them.
            written = now if debounce else min(now, max(file.stat.st_mtime, known.touched))
            found.changed[known.id] = revise(known, path, file.data, written)

    def _may_wait(self, path: str, marks: dict[str, float]) -> bool:
        now = self._clock.monotonic()
        return now - marks.get(path, now) < MAX_DEBOUNCE_SECONDS

    def _postpone_pages(self, found: _Differences, marks: dict[str, float]) -> None:
        """Hold back changed pages while a file has only just gone missing.

        A rename and its corrected entry should be one commit. The page alone would look like a dropped entry.
        """
        for id, doc in list(found.changed.items()):
            if doc and doc.page and self._may_wait(doc.path, marks):
                del found.changed[id], found.signatures[doc.path]
                found.postponed.add(doc.path)

    def _check_index(self, found: _Differences, gone: set[str], debounce: bool) -> bool:
        """Take the store offline if its index is gone, or back online. Returns False to record nothing."""
        state = self.state
        known = state.catalog.has(layout.INDEX)
        arrived = any(doc.path == layout.INDEX for doc in found.new)
        if layout.INDEX in found.postponed and (layout.INDEX in found.missing or not known):
            return False
        missing = None
        if layout.INDEX in gone or not (known or arrived):
            why = f"{layout.INDEX} is missing" if os.path.isdir(state.info.root) else "its folder is missing"
            missing = state.unreadable.get(layout.INDEX, why)
        if missing != state.missing:
            if missing:
                state.info.log.warning("offline")
                self.recorder.mark_missing()
            else:
                state.info.log.info("online")
            state.missing = missing
        # While MEMORY.md is missing, background scans record nothing: an unplugged drive or a git checkout
        # in progress is not a deletion.
        return not (missing and debounce)

    def _identify_new_files(self, found: _Differences, gone: set[str]) -> None:
        """Add the removals, the renames and the new records to `found.changed`, each under its id."""
        catalog, now = self.state.catalog, self._clock.now()
        missing = {doc.id: doc for path in found.missing if (doc := catalog.at(path))}
        renames = identity.match_renames(missing.values(), found.new)
        found.changed.update({id: None for id, doc in missing.items() if doc.path in gone})
        for doc in found.new:
            if old := renames.get(doc.path):
                assert doc.data is not None
                if old.path in gone:
                    found.changed[old.id] = revise(old, doc.path, doc.data, now)
                else:  # This may be an editor's backup copy, with the original about to return.
                    found.postponed.add(doc.path)
                    del found.signatures[doc.path]

        def is_taken(id: str) -> bool:
            return bool(found.changed[id] if id in found.changed else catalog.doc(id))

        unnamed = (doc for doc in found.new if doc.path not in renames)
        new = identity.assign_ids(unnamed, is_taken, partial(last_path, self.state.journal))
        adopting = self.state.seq == 0
        dated = (
            ages.at_adoption(self.state.info.root, new, now)
            if adopting
            else (document.dated(d, now) for d in new)
        )
        found.changed.update({doc.id: doc for doc in dated})

    def _by_author(self, changes: dict[str, Doc | None]) -> dict[Author, dict[str, Doc | None]]:
        """Group changes by author. A change to a file under a tool lease is that agent's.

        The changes of unknown authors come first, since they may free a path that an agent's change takes.
        """
        state = self.state
        groups: dict[Author, dict[str, Doc | None]] = {_UNKNOWN_AUTHOR: {}}
        for id, new in changes.items():
            old = state.catalog.doc(id)
            docs = (new, None if new and old and new.path == old.path else old) if state.seq else ()
            authors = filter(None, (state.leases.author_of(doc) for doc in docs if doc))
            groups.setdefault(next(authors, _UNKNOWN_AUTHOR), {})[id] = new
        return groups

    def outside_commit(
        self, changes: dict[str, Doc | None], author: Author = _UNKNOWN_AUTHOR
    ) -> Commit | None:
        """Return the next commit, for changes that are already on disk. None if they change nothing."""
        state, draft = self.state, self.recorder.draft()
        draft.apply_unchecked(changes)
        draft.affected_ids = dict.fromkeys(changes)
        versions = [
            Version(id, old, new, recorded_bytes(state.journal, id, state.seq) if old and new else None)
            for id, old, new in draft.differences()
        ]
        if not versions:
            return None
        time = self.recorder.next_time()
        if state.seq == 0:
            return Commit(1, time, Author("memd", "outside", "adopted"), sorted(changes), versions)
        ids, before = draft.changed_ids(), state.catalog
        kept = (doc for id in ids if (doc := draft.doc(id)))
        dropped = [
            doc.id for doc in kept if not draft.entry(doc) and before.title_and_hook(before.doc(doc.id))
        ]
        reason = "; ".join(filter(None, (author.reason, _dropped_reason(dropped))))
        holds = holding.changes(state, state.holds, draft, ids, author)
        return Commit(state.seq + 1, time, structs.replace(author, reason=reason), ids, versions, holds=holds)


def _dropped_reason(ids: list[str]) -> str:
    if not ids:
        return ""
    names = phrases.first_few(ids, _NAMED_IN_REASON)
    return f"dropped the {'entry' if len(ids) == 1 else 'entries'} of {names}"
