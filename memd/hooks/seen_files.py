"""Track which version and which lines of a file each session and sub-agent has seen.

The hooks use this to deny a write that would erase unseen text.
"""

import contextlib
import os
import threading
import time
from collections import OrderedDict
from functools import partial
from pathlib import Path

from msgspec import DecodeError, Struct, json

from memd import paths
from memd.store.model.document import digest

_MAX_CALLERS = 1000
"""How many are kept in memory."""
_KEEP_SECONDS = 30 * 86400
_LOADED = "at load"
"""Appended to a caller's id, this is the key of the files as they were loaded at the start of the session."""
STALE = "stale"
"""Used in place of a hash if the file changed right after the agent read it. It matches no version."""


class Seen(Struct, frozen=True):
    """The version of one file that an agent last saw. It is stored under these field names."""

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
    """What each caller has seen, by absolute path. Thread-safe.

    Each caller has a file of JSON lines in the state directory, for the next daemon. The file is not synced,
    and a failure to use it is ignored: what is lost with it costs one denial, or one check.
    """

    def __init__(self) -> None:
        self._folder = Path(paths.state_dir(), "seen")
        self._lock = threading.Lock()
        self._by_caller: OrderedDict[str, dict[str, Seen]] = OrderedDict()

    def get(self, caller_id: str, file: str) -> Seen | None:
        with self._lock:
            return self._of(caller_id).get(file)

    def put(self, caller_id: str, file: str, seen: Seen) -> None:
        with self._lock, contextlib.suppress(OSError, UnicodeError):
            if (files := self._of(caller_id)).get(file) != seen:
                files[file] = seen
                self._folder.mkdir(mode=0o700, exist_ok=True)
                with open(self._file_of(caller_id), "ab", opener=partial(os.open, mode=0o600)) as stream:
                    # The line end comes first, in case a crash has cut the last line short.
                    stream.write(b"\n" + json.encode((file, seen)))

    def _of(self, caller_id: str) -> dict[str, Seen]:
        if caller_id not in self._by_caller:
            files = self._by_caller[caller_id] = {}
            with contextlib.suppress(OSError):
                for line in self._file_of(caller_id).read_bytes().splitlines():
                    with contextlib.suppress(DecodeError, UnicodeError):
                        files.update([json.decode(line, type=tuple[str, Seen])])
            if len(self._by_caller) > _MAX_CALLERS:
                self._by_caller.popitem(last=False)
        return self._by_caller[caller_id]

    def _file_of(self, caller_id: str) -> Path:
        return self._folder / digest(caller_id.encode())

    def prune(self) -> None:
        """Delete the files of the sessions that ended long ago."""
        with contextlib.suppress(OSError):
            for file in self._folder.iterdir():
                if time.time() - file.stat().st_mtime > _KEEP_SECONDS:
                    file.unlink()

    def load(self, caller_id: str, file: str, seen: Seen) -> None:
        """Record a file that was loaded at the start of a session, and that its sub-agents inherit."""
        self.put(caller_id, file, seen)
        self.put(f"{caller_id} {_LOADED}", file, seen)

    def inherit(self, caller_id: str, parent: str) -> None:
        """Give a sub-agent the files as its parent loaded them, however long ago that was.

        The start event fires again when a sub-agent is resumed, so files that it has already seen are kept.
        """
        with self._lock:
            loaded = dict(self._of(f"{parent} {_LOADED}"))
        for file, seen in loaded.items():
            if self.get(caller_id, file) is None:
                self.put(caller_id, file, seen)
