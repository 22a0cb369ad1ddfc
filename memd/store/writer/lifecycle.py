"""Bringing a store into service: at the start, after a fault, and when its root is replaced."""

import os
import sqlite3

from memd import errors
from memd.config.settings import Settings
from memd.errors import NotFound
from memd.logger import Log
from memd.store.files.disk import Disk
from memd.store.files.folder import Folder
from memd.store.files.swap import Swapper
from memd.store.journal import database, versions
from memd.store.journal.database import Journal
from memd.store.leases import Leases
from memd.store.model import layout
from memd.store.model.catalog import Catalog
from memd.store.store import Store
from memd.store.writer import recovery, scanner
from memd.times import Clock


def open_store(
    root: str,
    home: str,
    *,
    name: str,
    settings: Settings,
    log: Log,
    clock: Clock | None = None,
    disk: Disk | None = None,
) -> Store:
    """`root` is a real path. A store with history opens even if it is gone, so that it can be restored."""
    has_index = os.path.lexists(os.path.join(root, layout.INDEX))
    if not has_index and not os.path.exists(os.path.join(home, database.FILE_NAME)):
        raise NotFound(f"{root} is no store: it has no {layout.INDEX}", f"Make it one: memctl init {root}")
    store = Store(
        root, home, name=name, settings=settings, log=log, clock=clock or Clock(), disk=disk or Disk()
    )
    store.ownership.take()
    try:
        _load(store)
    except BaseException:
        store.ownership.release()
        raise
    try:
        _catch_up(store)
    except (OSError, sqlite3.Error, errors.IoFailure) as error:
        set_fault(store, error)
    except BaseException:
        store.close()
        raise
    return store


def reopen(store: Store) -> None:
    """Start afresh from the journal and the files, since what is in memory may be wrong."""
    try:
        if not store.ownership.is_current():
            store.ownership.release()
            for listener in store.on_new_root:
                listener()
            store.ownership.take()
        store.journal.close()
        _load(store)
        _catch_up(store)
    except (OSError, sqlite3.Error, errors.MemdError) as error:
        set_fault(store, error)
        return
    store.fault = None
    store.unknown_outcome_keys.clear()
    for listener in store.on_commit:
        listener()


def follow_root(store: Store) -> None:
    """If the root has gone, come back or been replaced, go on with what is there now."""
    if store.ownership.is_current():
        return
    try:
        store.ownership.take()
        _adopt_root(store)
    except (OSError, sqlite3.Error, errors.MemdError) as error:
        set_fault(store, error)


def _adopt_root(store: Store) -> None:
    store.log.warning("new_root", present=store.ownership.held)
    store.stamps.clear()
    for listener in store.on_new_root:
        listener()
    if store.unsettled:
        store.record()  # Those swaps were finished, in the directory that was here before.
    if store.ownership.held:
        recovery.recover(store)
    scanner.scan_all(store)


def revive(store: Store) -> None:
    """Make a vanished store ready for `restore`: give it a root, and record what is gone from it."""
    try:
        store.swapper.make_folder(store.root)
    except OSError as error:
        raise errors.from_os(f"make {store.root}", error) from None
    follow_root(store)
    if store.fault:
        raise store.refusal()
    scanner.scan_all(store, patient=False)


def set_fault(store: Store, error: BaseException) -> None:
    fault = error.message if isinstance(error, errors.MemdError) else f"{type(error).__name__}: {error}"
    if store.fault is None:
        code = getattr(error, "sqlite_errorname", None) or getattr(error, "errno", None)
        store.log.error("fault", seq=store.seq, error=type(error).__name__, code=code)
    store.fault = fault


def _load(store: Store) -> None:
    try:
        _load_journal(store)
    except sqlite3.Error as error:
        if not database.is_corruption(error):
            raise database.failure(error) from None
        aside = database.set_aside(store.home)
        store.log.error("journal_corrupt", set_aside=aside)
        _load_journal(store)
        store.journal.note("store", {"set_aside": aside})


def _load_journal(store: Store) -> None:
    opened = Journal(store.home)
    try:
        catalog = Catalog(versions.latest_docs(opened))
        [(seq, time)] = opened.query("SELECT coalesce(max(seq), 0), coalesce(time, 0) FROM commits")
        notes = opened.notes("store")
        if seq == 0:
            # Decided once: if it changed later, the files that fell outside would look deleted.
            notes["notebook"] = layout.is_notebook(store.root)
            opened.note("store", {"notebook": notes["notebook"]})
        store.leases = Leases(opened, store.clock)
        store.warmth.load(opened)
    except BaseException:
        opened.close()
        raise
    store.folder = Folder(
        store.root, notebook=notes["notebook"], follow_symlinks=store.settings.follow_symlinks
    )
    store.swapper = Swapper(store.folder, store.disk)
    store.managed = notes.get("managed", False)
    store.stamps, store.displaced, store.unsettled, store.rolled_back = {}, [], False, ()
    with store.lock:
        store.journal, store.catalog, store.seq, store.last_time = opened, catalog, seq, time


def _catch_up(store: Store) -> None:
    if store.ownership.held:
        recovery.recover(store)
    if os.path.lexists(os.path.join(store.root, layout.INDEX)):
        scanner.scan_all(store, patient=False)
        recovery.clear_leftovers(store)
    else:
        store.vanished = f"{layout.INDEX} is missing" if store.ownership.held else "its folder is missing"
