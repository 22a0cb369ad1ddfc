"""watchdog on Linux, with the noise taken out at the source.

Each commit fires about ten events, nearly all for its own temporary file. watchdog would pass each through
four threads, which take the interpreter from the writer in mid-commit and make an edit half as slow again.
"""

import logging
import time

from watchdog.observers.api import BaseObserver
from watchdog.observers.inotify import InotifyEmitter
from watchdog.observers.inotify_c import InotifyConstants, InotifyEvent, InotifyFD

_GATHER_SECONDS = 0.02
_BUFFER_BYTES = 2**18
_BURST_EVENTS = 1000


class _Reader(InotifyFD):
    def run(self) -> None:
        try:
            self._sift()
        except Exception:
            # watchdog does not promise these internals. Its own loop is slower, but no store goes deaf.
            logging.getLogger(__name__).exception("the event filter failed, and is now off")
            super().run()

    def _sift(self) -> None:
        while self.should_keep_running():
            batch = self.read_events(event_buffer_size=_BUFFER_BYTES)
            seen = set()
            for event in batch:
                name = event.name
                if event.is_directory or not name:  # watchdog needs these to keep its watches right.
                    self.handle_event(event)
                elif name[-3:].lower() == b".md" and name[:1] != b"." and (event.wd, name) not in seen:
                    seen.add((event.wd, name))
                    # Only the name matters, and a move would be held back to wait for its other half.
                    self.handle_event(InotifyEvent(event.wd, InotifyConstants.IN_MODIFY, 0, name))
            if len(batch) < _BURST_EVENTS:
                time.sleep(_GATHER_SECONDS)


class QuietObserver(BaseObserver):
    def __init__(self) -> None:
        self._reader = _Reader()
        super().__init__(InotifyEmitter, inotify_fd=self._reader)
        self._reader.start()

    def on_thread_stop(self) -> None:
        super().on_thread_stop()
        self._reader.stop()
