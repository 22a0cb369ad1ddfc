"""Recording outside writes before a read. These run on the reader's thread, and compare the files there.

The writer gets a job only if some file differs from the catalog.
"""

import contextlib
from collections.abc import Iterable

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


def paths(writer: Writer, changed: Iterable[str]) -> None:
    """Have the writer scan these paths now. A save that is under way is waited for only briefly."""
    changed = list(changed)

    def scan() -> None:
        if postponed := writer.scanner.scan_now(changed):
            raise Deferred(being_written(min(postponed)))

    # A reader is better served by the last recorded state than by an error or a long wait.
    with contextlib.suppress(MemdError, TimeoutError):
        writer.submit(Task(run=scan, timeout=3 * QUIET_SECONDS)).result(_WRITER_TIMEOUT_SECONDS)


def whole_store(writer: Writer, max_files: float) -> None:
    state = writer.state
    if state.look_up(Catalog.count) > max_files:
        paths(writer, [])
        return
    listing = state.folder.walk()
    catalog = state.snapshot().catalog

    def differs(path: str) -> bool:
        signature = listing.files.get(path)
        unchanged = signature is not None and signature == state.signatures.get(path)
        return not unchanged and not is_as_recorded(state, path, catalog.at(path))

    every_path = listing.files.keys() | {doc.path for doc in catalog.docs()}
    problems_changed = listing.problems.keys() != state.unreadable.keys() - listing.files.keys()
    if state.missing or not state.root_lock.is_current() or problems_changed or any(map(differs, every_path)):
        paths(writer, [EVERYTHING])


def record(writer: Writer, id: str) -> None:
    """Compare only the files that decide the record's rev. An unknown id may be any new file."""
    state = writer.state

    def sources(catalog: Catalog) -> list[Doc]:
        if not (doc := catalog.doc(id)):
            return []
        located = catalog.entry(doc)
        return [*filter(None, (doc, catalog.at(layout.INDEX), located.page_doc if located else None))]

    docs = state.look_up(sources)
    if not docs or state.missing:
        whole_store(writer, float("inf"))
    elif stale := {doc.path for doc in docs if not is_as_recorded(state, doc.path, doc)}:
        paths(writer, stale)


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
