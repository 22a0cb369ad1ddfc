"""Bringing the catalog up to date before a read, since the watcher runs a moment behind the disk."""

import contextlib
import math
from collections.abc import Iterable

from memd.errors import MemdError
from memd.store.files.folder import QUIET_SECONDS, Unreadable
from memd.store.model.document import Doc, digest
from memd.store.store import Store
from memd.store.writer import scanner
from memd.store.writer.changed_paths import EVERYTHING
from memd.store.writer.jobs import Deferred, Task, being_written
from memd.store.writer.loop import Writer


def catch_up(writer: Writer, paths: Iterable[str] = (EVERYTHING,)) -> None:
    """Have outside writes recorded now. One that is still under way is waited for only briefly."""
    paths = list(paths)

    def run(store: Store) -> None:
        marks = dict.fromkeys(paths, store.clock.monotonic()) | store.dirty.take(only_due=False)
        if unsettled := scanner.scan(store, marks):
            raise Deferred(being_written(min(unsettled)))

    # A reader is better served by the last recorded state than by an error or a long wait.
    with contextlib.suppress(MemdError, TimeoutError):
        writer.submit(Task(run=run, patience=3 * QUIET_SECONDS)).result(timeout=10)


def refresh(writer: Writer, walked: float = math.inf) -> None:
    """Catch up with the whole store, without troubling the writer unless some file differs.

    In a store of more than `walked` files, only with what the watcher has seen.
    """
    store = writer.store
    if store.catalog.count() > walked:
        catch_up(writer, [])
        return
    listing = store.folder.walk()
    catalog, _ = store.snapshot()

    def differs(path: str) -> bool:
        stamp = listing.files.get(path)
        trusted = stamp is not None and stamp == store.stamps.get(path)
        return not trusted and not is_as_recorded(store, path, catalog.at(path))

    paths = listing.files.keys() | {doc.path for doc in catalog.docs()}
    troubled = listing.problems.keys() != store.unreadable.keys() - listing.files.keys()
    if store.vanished or not store.ownership.is_current() or troubled or any(map(differs, paths)):
        catch_up(writer)


def is_as_recorded(store: Store, path: str, doc: Doc | None) -> bool:
    try:
        reading = store.folder.read(path)
    except Unreadable:
        return path in store.unreadable
    found = reading and digest(reading.data)
    if found == (doc and doc.hash) and path not in store.unreadable:
        return True
    # In this order: a commit leaves `in_flight` only after it is published.
    return path in store.in_flight or (
        (now := store.catalog.at(path)) is not doc and found == (now and now.hash)
    )
