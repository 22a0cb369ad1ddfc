"""A watchdog observer for Linux that drops irrelevant events as soon as they are read from inotify.

Each commit fires about ten events, nearly all for its own temporary. watchdog would pass each through four
threads, which take the GIL from the writer during a commit and make an edit about 50% slower.

watchdog also keeps a thread for each watched folder. Here one runs only while its folder has events.

watchdog has no public hook this early, so this module uses its internals. A test in
tests/daemon/test_observers.py fails if they change.
"""

import contextlib
import logging
import threading
import time

from watchdog.observers.api import BaseObserver
from watchdog.observers.inotify import InotifyEmitter
from watchdog.observers.inotify_c import InotifyConstants, InotifyEvent, InotifyFD
from watchdog.observers.inotify_move_event_grouper import PathedInotifyEvent

from memd.store.files.swap import is_plain_temporary

_DOT = ord(".")
_GATHER_SECONDS = 0.02
"""The pause after each read, so that events are handled in batches. It is skipped during a burst."""
_BUFFER_BYTES = 2**18
_BURST_EVENTS = 1000


class _Reader(InotifyFD):
    """The thread that reads inotify. It passes on only events for folders and for visible files."""

    def run(self) -> None:
        try:
            self._filter_events()
        except Exception:
            # watchdog's internals may have changed. Its own loop is slower, but keeps the stores watched.
            logging.getLogger(__name__).exception("the event filter failed, and is now off")
            super().run()

    def _filter_events(self) -> None:
        while self.should_keep_running():
            # Avoid `read_events`, which spends most of its time making an object for each event.
            events = list(self._parse_event_buffer(self._read_event_buffer(_BUFFER_BYTES)))
            # The two events of a rename share a cookie. Skip memd's own swaps: the commit has checked them.
            swaps = {cookie for _, _, cookie, name in events if cookie and is_plain_temporary(name)}
            seen = set()
            for wd, mask, cookie, name in events:
                # watchdog needs the events of folders to add and remove its watches.
                if not name or mask & InotifyConstants.IN_ISDIR:
                    self.handle_event(InotifyEvent(wd, mask, cookie, name))
                elif name[0] != _DOT and cookie not in swaps and (wd, name) not in seen:
                    seen.add((wd, name))
                    # Report a modification: only the name matters, and watchdog delays an unpaired move.
                    self.handle_event(InotifyEvent(wd, InotifyConstants.IN_MODIFY, 0, name))
            if len(events) < _BURST_EVENTS:
                time.sleep(_GATHER_SECONDS)


class _Emitter(InotifyEmitter):
    def start(self) -> None:
        self.on_thread_start()
        assert self._inotify
        try:
            grouper = self._inotify._move_event_grouper
            put, self._waiting = grouper.put_event, grouper._queue._queue
        except AttributeError:
            self.stop()
            raise
        self._starting, self._is_running = threading.Lock(), False

        def put_event(event: PathedInotifyEvent) -> None:
            put(event)
            self._run_if_needed()

        grouper.put_event = put_event  # type: ignore[method-assign]
        self._run_if_needed()

    def _run_if_needed(self) -> None:
        # If the system has no thread to spare, the events wait for the next one.
        with self._starting, contextlib.suppress(RuntimeError):
            if self._waiting and not self._is_running and self.should_keep_running():
                threading.Thread(target=self._emit, name="emitter", daemon=True).start()
                self._is_running = True

    def _emit(self) -> None:
        try:
            while self._waiting and self.should_keep_running():
                self.queue_events(self.timeout)
        finally:
            with self._starting:
                self._is_running = False
            self._run_if_needed()


class QuietObserver(BaseObserver):
    """An observer whose events are filtered by `_Reader`."""

    def __init__(self) -> None:
        self._reader = _Reader()
        super().__init__(_Emitter, inotify_fd=self._reader)
        self._reader.start()

    def on_thread_stop(self) -> None:
        super().on_thread_stop()
        self._reader.stop()
