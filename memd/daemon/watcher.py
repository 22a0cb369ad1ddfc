"""Turns file events into hints for a store's writer, which decides whether anything changed."""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from watchdog import events, observers
from watchdog.observers.api import BaseObserver, ObservedWatch
from watchdog.observers.polling import PollingObserverVFS

from memd.store.writer.loop import Writer

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

POLL_SECONDS = 1.0
_NOTES = "memory"
_Filter = list[type[events.FileSystemEvent]]
# Opening and reading are left out, or a scan would trigger itself.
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


def _quiet() -> BaseObserver:
    """It rests on watchdog's internals, so even its import may fail."""
    from memd.daemon.inotify import QuietObserver

    return QuietObserver()


def _stock() -> BaseObserver:
    return observers.Observer()


def _polling() -> BaseObserver:
    return PollingObserverVFS(os.stat, _worth_polling, polling_interval=POLL_SECONDS)


def _worth_polling(folder: str | None) -> Iterator[os.DirEntry[str]]:
    """Left to itself, watchdog would go through all of .git each second, and into every linked folder."""
    with os.scandir(folder) as entries:
        for entry in entries:
            is_note = entry.name[-3:].lower() == ".md" and not (entry.is_symlink() and os.path.isdir(entry))
            if not entry.name.startswith(".") and (is_note or entry.is_dir(follow_symlinks=False)):
                yield entry


_Kind = Callable[[], BaseObserver]
_NATIVE: tuple[_Kind, ...] = (_quiet, _stock) if sys.platform == "linux" else (_stock,)


class _Hints(events.FileSystemEventHandler):
    def __init__(self, root: str, writer: Writer, rewatch: Callable[[], None], log: "FilteringBoundLogger"):
        # Not the root's length: macOS may report it in another Unicode form.
        self._depth = root.rstrip("/").count("/") + 1
        self._notes = os.path.join(root, _NOTES)
        self._writer = writer
        self._notebook = writer.store.notebook
        self._rewatch = rewatch
        self._log = log

    def dispatch(self, event: events.FileSystemEvent) -> None:
        try:
            if isinstance(event, events.EventsLostEvent):
                self._log.warning("events_lost")
                self._writer.hint(None)
            elif isinstance(event, events.DirModifiedEvent):
                if os.path.isdir(self._notes):
                    self._rewatch()
            else:
                for path in filter(None, (event.src_path, event.dest_path)):
                    self._changed("/".join(str(path).split("/")[self._depth :]), event.is_directory)
        except Exception as error:  # It would end the observer, and with it every store's watch.
            self._log.error("internal", exc_info=error)

    def _changed(self, path: str, is_folder: bool) -> None:
        if path.startswith(".") or "/." in path:
            return
        if not is_folder:
            if path[-3:].lower() == ".md":
                self._writer.hint(path)
        elif not path or (self._notebook and path == _NOTES):
            self._rewatch()  # A watch ends for good once its folder has been missed, however briefly.
        elif not self._notebook or path.startswith(f"{_NOTES}/"):
            self._writer.hint(None)


def _folders(root: str, notebook: bool) -> list[tuple[str, bool, _Filter]]:
    """What to watch: each folder, whether with all below it, and for which events."""
    if not os.path.isdir(root):
        return []
    if not notebook:
        return [(root, True, _EVENTS)]
    # A notebook's root is a whole workspace, of which only one folder holds notes.
    if os.path.isdir(notes := os.path.join(root, _NOTES)):
        return [(root, False, _EVENTS), (notes, True, _EVENTS)]
    # On macOS, a shallow watch tells of a new folder only as a change to its parent.
    return [(root, False, [*_EVENTS, events.DirModifiedEvent])]


class Watcher:
    """One for all stores: they share an inotify instance, of which a user has only about 128."""

    def __init__(self, log: "FilteringBoundLogger", *, poll: bool = False) -> None:
        self._log = log
        self._poll = poll
        self._lock = threading.Lock()
        self._observers: dict[_Kind, BaseObserver] = {}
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
                folders = _folders(root, writer.store.notebook)
                for folder in folders:
                    watches.append(self._schedule(hints, *folder, log))
                # The writer calls again only for a root that it has seen go.
                awaited = not folders and writer.store.ownership.held
                if awaited or folders != _folders(root, writer.store.notebook):
                    again = threading.Timer(POLL_SECONDS, self._rewatch_soon, [writer])
                    again.daemon = True
                    again.start()
            except Exception as error:  # The writer's slow rescan still finds every change.
                log.warning("unwatched", exc_info=error)
        writer.hint(None)  # For what happened while nothing watched.

    def _schedule(
        self, hints: _Hints, folder: str, recursive: bool, wanted: _Filter, log: "FilteringBoundLogger"
    ) -> tuple[BaseObserver, ObservedWatch]:
        def by(kind: _Kind) -> tuple[BaseObserver, ObservedWatch]:
            if not (observer := self._observers.get(kind)):
                observer = kind()
                observer.start()
                self._observers[kind] = observer
            return observer, observer.schedule(hints, folder, recursive=recursive, event_filter=wanted)

        cause = "MEMD_POLL" if self._poll else "network file system" if is_remote(folder, _mounts()) else None
        for kind in () if cause else _NATIVE:
            try:
                return by(kind)
            except OSError as error:  # Most often, the user's inotify limit.
                cause = error.strerror
                break
            except Exception as error:
                cause = type(error).__name__
                log.warning("observer_failed", cause=cause)
        log.warning("polling", cause=cause)
        return by(_polling)

    @staticmethod
    def _unschedule(watches: list[tuple[BaseObserver, ObservedWatch]]) -> None:
        while watches:
            observer, watch = watches.pop()
            with contextlib.suppress(KeyError, OSError):  # Its folder is gone, or the observer has stopped.
                observer.unschedule(watch)
