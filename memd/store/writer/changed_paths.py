"""The paths that an outside write may have changed, debounced until each is worth scanning."""

import threading

from memd.store.files.folder import MAX_DEBOUNCE_SECONDS, QUIET_SECONDS
from memd.times import Clock

EVERYTHING = ""
"""In place of a path: any file may have changed."""


class ChangedPaths:
    """The watcher's thread calls `mark`. Only the writer calls the other methods."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._marks: dict[str, tuple[float, float]] = {}
        """By path, when it was first and last marked."""
        self._missing_since: dict[str, float] = {}
        self.next_due: float | None = None
        """No path is due before this time. None if no path is marked."""

    def mark(self, path: str) -> bool:
        """Note that `path` may have changed. Returns True if the writer must be woken to set its timer."""
        now = self._clock.monotonic()
        with self._lock:
            first, _ = self._marks.get(path, (now, now))
            self._marks[path] = (first, now)
            if self.next_due is not None:
                return False
            self.next_due = now + QUIET_SECONDS
            return True

    def take(self, *, only_due: bool) -> dict[str, float]:
        """Unmark paths, and return each with the time at which it was first marked."""
        now = self._clock.monotonic()
        with self._lock:
            due = {
                path: min(last + QUIET_SECONDS, first + MAX_DEBOUNCE_SECONDS)
                for path, (first, last) in self._marks.items()
            }
            taken = {path: self._marks.pop(path)[0] for path in due if due[path] <= now or not only_due}
            # A git checkout marks thousands of paths, a moment apart. A minimum wait scans them in groups.
            soonest = min((due[path] for path in self._marks), default=None)
            self.next_due = soonest and max(soonest, now + QUIET_SECONDS / 4)
        return taken

    def put_back(self, path: str, first: float | None) -> None:
        """Mark `path` again. Keeping its `first` time bounds the wait for a file that never goes quiet."""
        self.mark(path)
        if first is not None:
            with self._lock:
                self._marks[path] = (first, self._marks[path][1])

    def still_missing(self, missing: set[str]) -> set[str]:
        """Return those of all the `missing` paths that have been gone for too long to be in mid-save."""
        now = self._clock.monotonic()
        self._missing_since = {path: self._missing_since.get(path, now) for path in missing}
        return {path for path, since in self._missing_since.items() if now - since >= QUIET_SECONDS}

    def found(self, path: str) -> None:
        self._missing_since.pop(path, None)
