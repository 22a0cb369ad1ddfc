"""watchdog on Linux, with the noise taken out at the source.

Each commit fires about ten events, nearly all for its own temporary file. watchdog would pass each through
four threads, which take the interpreter from the writer in mid-commit and make an edit half as slow again.
"""

import logging
import time

from watchdog.observers.api import BaseObserver
from watchdog.observers.inotify import InotifyEmitter
from watchdog.observers.inotify_c import InotifyConstants, InotifyEvent, InotifyFD

from memd.store.files.swap import is_plain_temporary

_DOT = ord(".")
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
            # Not `read_events`: making an object of each event is most of its cost.
            events = list(self._parse_event_buffer(self._read_event_buffer(_BUFFER_BYTES)))
            # The halves of a rename share a cookie. A commit has checked its own swaps itself.
            swaps = {cookie for _, _, cookie, name in events if cookie and is_plain_temporary(name)}
            seen = set()
            for wd, mask, cookie, name in events:
                if not name or mask & InotifyConstants.IN_ISDIR:  # watchdog keeps its watches right by these.
                    self.handle_event(InotifyEvent(wd, mask, cookie, name))
                elif name[0] == _DOT or cookie in swaps or (wd, name) in seen:
                    continue
                elif name[-3:].lower() == b".md":
                    seen.add((wd, name))
                    # Only the name matters, and a move would be held back to wait for its other half.
                    self.handle_event(InotifyEvent(wd, InotifyConstants.IN_MODIFY, 0, name))
            if len(events) < _BURST_EVENTS:
                time.sleep(_GATHER_SECONDS)


class QuietObserver(BaseObserver):
    def __init__(self) -> None:
        self._reader = _Reader()
        super().__init__(InotifyEmitter, inotify_fd=self._reader)
        self._reader.start()

    def on_thread_stop(self) -> None:
        super().on_thread_stop()
        self._reader.stop()
