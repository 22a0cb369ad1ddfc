"""Which bytes of a file each session and sub-agent has seen. Where nothing is known, nothing is denied."""

import threading
from collections import OrderedDict

from msgspec import Struct

_SESSIONS = 1000
_LOADED = "at load"
STALE = "stale"
"""In place of a hash: bytes that were already replaced when the agent got them."""


class Seen(Struct, frozen=True):
    hash: str
    unread: tuple[tuple[int, int], ...] = ()
    """The ranges of lines that it has not been shown."""

    def after_reading(self, start: int, stop: int) -> "Seen":
        parts = (
            part for low, high in self.unread for part in ((low, min(high, start)), (max(low, stop), high))
        )
        return Seen(self.hash, tuple((low, high) for low, high in parts if low < high))


class SeenFiles:
    """In memory only: after a restart of the daemon, nothing is known."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_writer: OrderedDict[str, dict[str, Seen]] = OrderedDict()

    def get(self, writer: str, file: str) -> Seen | None:
        with self._lock:
            return self._by_writer.get(writer, {}).get(file)

    def put(self, writer: str, file: str, seen: Seen) -> None:
        with self._lock:
            self._by_writer.setdefault(writer, {})[file] = seen
            self._by_writer.move_to_end(writer)
            if len(self._by_writer) > _SESSIONS:
                self._by_writer.popitem(last=False)

    def load(self, writer: str, file: str, seen: Seen) -> None:
        """The file was put into its context, as it will be into those of its sub-agents."""
        self.put(writer, file, seen)
        self.put(f"{writer} {_LOADED}", file, seen)

    def inherit(self, writer: str, parent: str) -> None:
        """A sub-agent gets the index as its parent loaded it, however long ago that was.

        Its start is announced again each time it is resumed, and what it has seen since then stands.
        """
        with self._lock:
            loaded = dict(self._by_writer.get(f"{parent} {_LOADED}", {}))
        for file, seen in loaded.items():
            if self.get(writer, file) is None:
                self.put(writer, file, seen)
