"""Watches the stores' folders, and passes changed paths to each store, which then compares the files."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from watchdog import events, observers
from watchdog.observers.api import BaseObserver, ObservedWatch
from watchdog.observers.polling import PollingObserverVFS

from memd import system
from memd.store import Store

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

POLL_SECONDS = 1.0
_NOTES = "memory"
"""The folder in which a notebook keeps its records."""
_Filter = list[type[events.FileSystemEvent]]
# Events for opening and reading are left out, or a scan would trigger itself.
_EVENTS: _Filter = [
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]
# On these file systems, the kernel sends no event for another machine's writes.
_REMOTE = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|afs|ceph|glusterfs|lustre|davfs|vboxsf|virtiofs|drvfs|fakeowner|fuse\..*"
    r"|afpfs|webdav|ftp|(?:mac|osx)fuse\w*"
)


def is_remote(root: str, mounts: str) -> bool:
    """Return whether `root` is on a network file system. `mounts` is the text of /proc/self/mounts."""
    closest, kind = "", ""
    for line in mounts.split("\n"):
        if len(fields := line.split(" ")) > 2:
            point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), fields[1])
            if f"{root}/".startswith(f"{point.rstrip('/')}/") and len(point) >= len(closest):
                closest, kind = point, fields[2]
    return _REMOTE.fullmatch(kind) is not None


def _quiet() -> BaseObserver:
    """Return the filtering inotify observer. It uses watchdog's internals, so even its import may fail."""
    from memd.daemon.inotify import QuietObserver

    return QuietObserver()


def _stock() -> BaseObserver:
    return observers.Observer()


def _polling() -> BaseObserver:
    return PollingObserverVFS(os.stat, _worth_polling, polling_interval=POLL_SECONDS)


def _worth_polling(folder: str | None) -> Iterator[os.DirEntry[str]]:
    """List only visible files and real folders. By default watchdog polls .git and linked folders too."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith(".") and not (entry.is_symlink() and os.path.isdir(entry)):
                yield entry


_MakeObserver = Callable[[], BaseObserver]
_NATIVE: dict[str | None, tuple[_MakeObserver, ...]] = {"inotify": (_quiet, _stock), "FSEvents": (_stock,)}
"""By the system's source of file events, the observers to try before falling back to polling."""


class _Handler(events.FileSystemEventHandler):
    """Passes the file events of one store to that store."""

    def __init__(self, root: str, store: Store, rewatch: Callable[[], None], log: "FilteringBoundLogger"):
        # The root is stripped by its depth, not its length: macOS may report it in another Unicode form.
        self._depth = root.rstrip("/").count("/") + 1
        self._notes = os.path.join(root, _NOTES)
        self._store = store
        self._notebook = store.folder.notebook
        self._rewatch = rewatch
        self.has_limit = system.FILE_EVENTS == "inotify"
        self._log = log

    def dispatch(self, event: events.FileSystemEvent) -> None:
        try:
            if isinstance(event, events.EventsLostEvent):
                self._log.warning("events_lost")
                self._store.path_changed(None)
            elif isinstance(event, events.DirModifiedEvent):
                if os.path.isdir(self._notes):
                    self._rewatch()
            else:
                for path in filter(None, (event.src_path, event.dest_path)):
                    self._changed("/".join(str(path).split("/")[self._depth :]), event.is_directory)
        except Exception as error:  # An exception would end the observer, and every store's watch.
            self._log.error("internal", exc_info=error)

    def _changed(self, path: str, is_folder: bool) -> None:
        if path.startswith(".") or "/." in path:
            return
        if not is_folder:
            self._store.path_changed(path)
        elif not path or (self._notebook and path == _NOTES):
            self._rewatch()  # A watch stops for good once its folder has been gone, however briefly.
        elif not self._notebook or path.startswith(f"{_NOTES}/"):
            self._store.path_changed(None)
            if self.has_limit and os.path.isdir(self._store.folder.absolute(path)):
                # At inotify's limit, watchdog leaves a new folder out. A new watch fails, and so polls.
                self._rewatch()


def _folders(root: str, notebook: bool) -> list[tuple[str, bool, _Filter]]:
    """Return what to watch: each folder, whether recursively, and for which events."""
    if not os.path.isdir(root):
        return []
    if not notebook:
        return [(root, True, _EVENTS)]
    # A notebook's root is a whole workspace, of which only one folder holds notes.
    if os.path.isdir(notes := os.path.join(root, _NOTES)):
        return [(root, False, _EVENTS), (notes, True, _EVENTS)]
    # On macOS, a non-recursive watch reports a new folder only as a change to its parent.
    return [(root, False, [*_EVENTS, events.DirModifiedEvent])]


class Watcher:
    """Watches all stores through one inotify instance, since a user may have only about 128."""

    def __init__(self, log: "FilteringBoundLogger", *, poll: bool = False) -> None:
        self._log = log
        self._poll = poll
        self._lock = threading.Lock()
        self._observers: dict[_MakeObserver, BaseObserver] = {}
        self._watches: dict[Store, list[tuple[BaseObserver, ObservedWatch]]] = {}
        self._pending: set[Store] = set()
        # Setting up a watch walks the whole tree, which must not block a writer or other stores' events.
        self._background = ThreadPoolExecutor(1, "memd-rewatch")

    def add(self, store: Store) -> None:
        """Start watching a store. Blocks until the watch is set up."""
        with self._lock:
            self._watches[store] = []
        store.on_new_root(lambda: self._rewatch_soon(store))
        self._rewatch(store)

    def remove(self, store: Store) -> None:
        with self._lock:
            self._unschedule(self._watches.pop(store, []))

    def stop(self) -> None:
        self._background.shutdown(wait=False, cancel_futures=True)
        for observer in list(self._observers.values()):
            observer.stop()

    def _rewatch_soon(self, store: Store) -> None:
        if store not in self._pending:
            self._pending.add(store)
            with contextlib.suppress(RuntimeError):  # The watcher has stopped.
                self._background.submit(self._rewatch, store)

    def _rewatch(self, store: Store) -> None:
        """Replace a store's watches with ones on the folders that are there now."""
        log = self._log.bind(store=store.info.name)
        with self._lock:
            self._pending.discard(store)
            if (watches := self._watches.get(store)) is None:
                return
            try:
                self._unschedule(watches)
                root = os.path.realpath(store.info.root)
                handler = _Handler(root, store, lambda: self._rewatch_soon(store), log)
                folders = _folders(root, store.folder.notebook)
                for folder in folders:
                    watches.append(self._schedule(handler, *folder, log))
                # If the root is gone and the writer has not noticed, the writer will not report its return.
                unnoticed = not folders and store.is_locked
                if unnoticed or folders != _folders(root, store.folder.notebook):
                    again = threading.Timer(POLL_SECONDS, self._rewatch_soon, [store])
                    again.daemon = True
                    again.start()
            except Exception as error:  # The writer's slow rescan still finds every change.
                log.warning("unwatched", exc_info=error)
        store.path_changed(None)  # Catches the changes made while nothing was watching.

    def _schedule(
        self, handler: _Handler, folder: str, recursive: bool, wanted: _Filter, log: "FilteringBoundLogger"
    ) -> tuple[BaseObserver, ObservedWatch]:
        def schedule_with(kind: _MakeObserver) -> tuple[BaseObserver, ObservedWatch]:
            if not (observer := self._observers.get(kind)):
                observer = kind()
                observer.start()
                self._observers[kind] = observer
            return observer, observer.schedule(handler, folder, recursive=recursive, event_filter=wanted)

        on_network = is_remote(folder, system.mounts())
        cause = "MEMD_POLL" if self._poll else "network file system" if on_network else None
        for kind in () if cause else _NATIVE.get(system.FILE_EVENTS, ()):
            try:
                return schedule_with(kind)
            except OSError as error:  # Most often, the user's inotify limit.
                cause = error.strerror
                break
            except Exception as error:
                cause = type(error).__name__
                log.warning("observer_failed", cause=cause)
        log.warning("polling", cause=cause or "no file events")
        handler.has_limit = False
        return schedule_with(_polling)

    @staticmethod
    def _unschedule(watches: list[tuple[BaseObserver, ObservedWatch]]) -> None:
        while watches:
            observer, watch = watches.pop()
            with contextlib.suppress(KeyError, OSError):  # Its folder is gone, or the observer has stopped.
                observer.unschedule(watch)
