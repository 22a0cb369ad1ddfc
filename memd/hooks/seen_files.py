"""Track which version and which lines of a file each session and sub-agent has seen.

The hooks use this to deny a write that would erase unseen text. A file that is not tracked is never denied.
"""

import threading
from collections import OrderedDict

from msgspec import Struct

_MAX_CALLERS = 1000
_LOADED = "at load"
"""Appended to a caller's id, this is the key of the files as they were loaded at the start of the session."""
STALE = "stale"
"""Used in place of a hash if the file changed right after the agent read it. It matches no version."""


class Seen(Struct, frozen=True):
    """The version of one file that an agent last saw."""

    hash: str
    unread: tuple[tuple[int, int], ...] = ()
    """The lines that the agent has not been shown, as (start, stop) ranges counted from 0."""

    def after_reading(self, start: int, stop: int) -> "Seen":
        """Return a copy with the lines from `start` up to `stop` marked as read."""
        parts = (
            part for low, high in self.unread for part in ((low, min(high, start)), (max(low, stop), high))
        )
        return Seen(self.hash, tuple((low, high) for low, high in parts if low < high))


class SeenFiles:
    """What each caller has seen, by absolute path. Thread-safe, and lost when the daemon restarts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_caller: OrderedDict[str, dict[str, Seen]] = OrderedDict()

    def get(self, caller_id: str, file: str) -> Seen | None:
        with self._lock:
            return self._by_caller.get(caller_id, {}).get(file)

    def put(self, caller_id: str, file: str, seen: Seen) -> None:
        """Record what the caller has seen. Past `_MAX_CALLERS`, the caller updated longest ago is dropped."""
        with self._lock:
            self._by_caller.setdefault(caller_id, {})[file] = seen
            self._by_caller.move_to_end(caller_id)
            if len(self._by_caller) > _MAX_CALLERS:
                self._by_caller.popitem(last=False)

    def load(self, caller_id: str, file: str, seen: Seen) -> None:
        """Record a file that was loaded at the start of a session, and that its sub-agents inherit."""
        self.put(caller_id, file, seen)
        self.put(f"{caller_id} {_LOADED}", file, seen)

    def inherit(self, caller_id: str, parent: str) -> None:
        """Give a sub-agent the files as its parent loaded them, however long ago that was.

        The start event fires again when a sub-agent is resumed, so files that it has already seen are kept.
        """
        with self._lock:
            loaded = dict(self._by_caller.get(f"{parent} {_LOADED}", {}))
        for file, seen in loaded.items():
            if self.get(caller_id, file) is None:
                self.put(caller_id, file, seen)
