"""Turns file events into hints for a store's writer, which decides whether anything changed."""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from watchdog import events
from watchdog.observers.api import BaseObserver, ObservedWatch
from watchdog.observers.polling import PollingObserver

from memd.store.writer import Writer

if sys.platform == "linux":
    from memd.daemon.inotify import QuietObserver as Observer
else:
    from watchdog.observers import Observer

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

POLL_SECONDS = 1.0
_NOTES = "memory"
# Opening and reading are left out, or a scan would trigger itself.
_EVENTS: list[type[events.FileSystemEvent]] = [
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
# The kernel hears nothing of what another machine writes to these.
_REMOTE = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|afs|ceph|glusterfs|lustre|davfs|vboxsf|virtiofs|drvfs|fakeowner|fuse\..*"
)


def is_remote(root: str, mounts: str) -> bool:
    """`mounts` is the text of /proc/self/mounts."""
    closest, kind = "", ""
    for line in mounts.split("\n"):
        if len(fields := line.split(" ")) > 2:
            point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), fields[1])
            if f"{root}/".startswith(f"{point.rstrip('/')}/") and len(point) >= len(closest):
                closest, kind = point, fields[2]
    return _REMOTE.fullmatch(kind) is not None


def _mounts() -> str:
    try:
        with open("/proc/self/mounts", "rb") as stream:
            return os.fsdecode(stream.read())
    except OSError:
        return ""


class _Hints(events.FileSystemEventHandler):
    def __init__(self, root: str, writer: Writer, rewatch: Callable[[], None], log: "FilteringBoundLogger"):
        self._prefix = len(root.rstrip("/")) + 1
        self._writer = writer
        self._notebook = writer.store.notebook
        self._rewatch = rewatch
        self._log = log

    def dispatch(self, event: events.FileSystemEvent) -> None:
        try:
            if isinstance(event, events.EventsLostEvent):
                self._log.warning("events_lost")
                self._writer.hint(None)
                return
            self._changed(str(event.src_path), event.is_directory)
            if event.dest_path:
                self._changed(str(event.dest_path), event.is_directory)
        except Exception as error:  # It would end the observer, and with it every store's watch.
            self._log.error("internal", exc_info=error)

    def _changed(self, absolute: str, is_folder: bool) -> None:
        path = absolute[self._prefix :]
        if path.startswith(".") or "/." in path:
            return
        if not is_folder:
            if path[-3:].lower() == ".md":
                self._writer.hint(path)
        elif self._notebook and path == _NOTES:
            self._rewatch()
        elif not self._notebook or not path or path.startswith(f"{_NOTES}/"):
            self._writer.hint(None)


class Watcher:
    """One for all stores: they share an inotify instance, of which a user has only about 128."""

    def __init__(self, log: "FilteringBoundLogger", *, poll: bool = False) -> None:
        self._log = log
        self._poll = poll
        self._lock = threading.Lock()
        self._observers: dict[bool, BaseObserver] = {}
        self._watches: dict[Writer, list[tuple[BaseObserver, ObservedWatch]]] = {}
        # Walking a tree to watch it must hold up neither a writer nor the events of other stores.
        self._background = ThreadPoolExecutor(1, "memd-rewatch")

    def add(self, writer: Writer) -> None:
        """Blocks until the store is watched."""
        with self._lock:
            self._watches[writer] = []
        writer.store.on_new_root.append(lambda: self._rewatch_soon(writer))
        self._rewatch(writer)

    def remove(self, writer: Writer) -> None:
        with self._lock:
            self._unschedule(self._watches.pop(writer, []))

    def stop(self) -> None:
        self._background.shutdown(wait=False, cancel_futures=True)
        for observer in list(self._observers.values()):
            observer.stop()

    def _rewatch_soon(self, writer: Writer) -> None:
        with contextlib.suppress(RuntimeError):  # Stopped.
            self._background.submit(self._rewatch, writer)

    def _rewatch(self, writer: Writer) -> None:
        log = self._log.bind(store=writer.store.name)
        with self._lock:
            if (watches := self._watches.get(writer)) is None:
                return
            try:
                self._unschedule(watches)
                root = os.path.realpath(writer.store.root)
                hints = _Hints(root, writer, lambda: self._rewatch_soon(writer), log)
                # A notebook's root is a whole workspace, of which only one folder holds notes.
                folders = (
                    [(root, False), (f"{root}/{_NOTES}", True)] if writer.store.notebook else [(root, True)]
                )
                for folder, recursive in folders:
                    if os.path.isdir(folder):
                        watches.append(self._schedule(hints, folder, recursive, log))
            except Exception as error:  # The writer's slow rescan still finds every change.
                log.warning("unwatched", exc_info=error)
        writer.hint(None)  # For what happened while nothing watched.

    def _schedule(
        self, hints: _Hints, folder: str, recursive: bool, log: "FilteringBoundLogger"
    ) -> tuple[BaseObserver, ObservedWatch]:
        cause = "MEMD_POLL" if self._poll else "network file system" if is_remote(folder, _mounts()) else None
        if cause is None:
            try:
                observer = self._observer(polling=False)
                return observer, observer.schedule(hints, folder, recursive=recursive, event_filter=_EVENTS)
            except OSError as error:  # Most often, the user's inotify limit.
                cause = error.strerror
        log.warning("polling", cause=cause)
        observer = self._observer(polling=True)
        return observer, observer.schedule(hints, folder, recursive=recursive, event_filter=_EVENTS)

    def _observer(self, *, polling: bool) -> BaseObserver:
        if polling not in self._observers:
            observer = PollingObserver(timeout=POLL_SECONDS) if polling else Observer()
            observer.start()
            self._observers[polling] = observer
        return self._observers[polling]

    @staticmethod
    def _unschedule(watches: list[tuple[BaseObserver, ObservedWatch]]) -> None:
        while watches:
            observer, watch = watches.pop()
            with contextlib.suppress(KeyError, OSError):  # Its folder is gone, or the observer has stopped.
                observer.unschedule(watch)
