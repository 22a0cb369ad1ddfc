"""Recording outside writes before a read. These run on the reader's thread, and compare the files there.

The writer gets a job only if some file differs from the catalog.
"""

import contextlib
import time
from collections.abc import Collection, Iterable
from operator import methodcaller

from memd.errors import MemdError
from memd.store.files.folder import QUIET_SECONDS, Unreadable
from memd.store.model import layout
from memd.store.model.catalog import Catalog
from memd.store.model.document import Doc, digest
from memd.store.state import State
from memd.store.writer.changed_paths import EVERYTHING
from memd.store.writer.jobs import Deferred, Task, being_written
from memd.store.writer.loop import Writer

_WRITER_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.02


def paths(writer: Writer, changed: Iterable[str]) -> None:
    """Have the writer scan those of these paths that differ, and those that the watcher has marked."""
    state = writer.state
    stale = [p for p in changed if not is_as_recorded(state, p, state.look_up(methodcaller("at", p)))]
    if stale or writer.scanner.changed_paths.next_due is not None or _has_moved(state):
        _scan(writer, stale)


def _has_moved(state: State) -> bool:
    """Return whether the store's folder or its journal may no longer be the one that the writer has open."""
    return state.missing is not None or not state.root_lock.is_current() or not state.journal.is_intact()


def _scan(writer: Writer, changed: Collection[str]) -> None:
    """Have the writer scan now. A save that is under way, or a long write, is waited for only briefly."""

    def scan() -> None:
        if postponed := writer.scanner.scan_now(changed):
            raise Deferred(being_written(min(postponed)))

    # A reader is better served by the last recorded state than by an error or a long wait.
    if writer.state.in_long_write:
        return
    with contextlib.suppress(MemdError):
        scanned = writer.submit(Task(run=scan, timeout=3 * QUIET_SECONDS, is_for_readers=True))
        deadline = time.monotonic() + _WRITER_TIMEOUT_SECONDS
        while not writer.state.in_long_write and time.monotonic() < deadline:
            with contextlib.suppress(TimeoutError):
                scanned.result(_POLL_SECONDS)
                return


def whole_store(writer: Writer, max_files: float) -> None:
    state = writer.state
    if state.rests_unchanged() and not _has_moved(state):
        return
    if state.in_long_write or state.look_up(Catalog.count) > max_files:
        paths(writer, [])
        return
    catalog = state.snapshot().catalog
    listing = state.folder.walk([*catalog.paths(), *state.removed_plain])

    def differs(path: str) -> bool:
        signature = listing.files.get(path)
        unchanged = signature is not None and signature == state.signatures.get(path)
        return not unchanged and not is_as_recorded(state, path, catalog.at(path))

    every_path = listing.files.keys() | catalog.paths()
    problems_changed = listing.problems.keys() != state.unreadable.keys() - listing.files.keys()
    if _has_moved(state) or problems_changed or any(map(differs, every_path)):
        _scan(writer, [EVERYTHING])


def record(writer: Writer, id: str) -> None:
    """Compare only the files that decide the record's rev. An unknown id may be any new file."""
    state = writer.state

    def sources(catalog: Catalog) -> list[Doc]:
        if not (doc := catalog.doc(id)):
            return []
        located = catalog.entry(doc)
        return [*filter(None, (doc, catalog.at(layout.INDEX), located.page_doc if located else None))]

    docs = state.look_up(sources)
    if not docs or _has_moved(state):
        whole_store(writer, float("inf"))
    elif stale := {doc.path for doc in docs if not is_as_recorded(state, doc.path, doc)}:
        _scan(writer, stale)


def is_as_recorded(state: State, path: str, doc: Doc | None) -> bool:
    """Return whether the file at `path` matches `doc`, or else a commit made since `doc` was looked up."""
    try:
        found = state.folder.read(path)
    except Unreadable:
        return path in state.unreadable
    hash = found and digest(found.data)
    if hash == (doc and doc.hash) and path not in state.unreadable:
        return True
    # `in_flight` is checked first: a commit leaves it only after the catalog has the commit.
    if path in state.in_flight:
        return True
    latest = state.look_up(lambda catalog: catalog.at(path))
    return latest is not doc and hash == (latest and latest.hash)
