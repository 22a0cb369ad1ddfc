"""The paths that may have changed from outside, and when each is worth a look."""

import threading

from memd.store.files.folder import MAX_DEBOUNCE_SECONDS, QUIET_SECONDS
from memd.times import Clock

EVERYTHING = ""


class Dirty:
    """The watcher marks from its own thread; the writer does the rest."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._marks: dict[str, tuple[float, float]] = {}
        self._missing_since: dict[str, float] = {}
        self.next_due: float | None = None
        """No path is due before this."""

    def mark(self, path: str) -> bool:
        """True if the writer has to be woken for it."""
        now = self._clock.monotonic()
        with self._lock:
            first, _ = self._marks.get(path, (now, now))
            self._marks[path] = (first, now)
            if self.next_due is not None:
                return False
            self.next_due = now + QUIET_SECONDS
            return True

    def take(self, *, only_due: bool) -> dict[str, float]:
        """Unmark paths, and give the time at which each was first marked."""
        now = self._clock.monotonic()
        with self._lock:
            due = {
                p: min(last + QUIET_SECONDS, first + MAX_DEBOUNCE_SECONDS)
                for p, (first, last) in self._marks.items()
            }
            taken = {path: self._marks.pop(path)[0] for path in due if due[path] <= now or not only_due}
            # A checkout marks thousands of paths, a moment apart. They are looked at in groups.
            soonest = min((due[path] for path in self._marks), default=None)
            self.next_due = soonest and max(soonest, now + QUIET_SECONDS / 4)
        return taken

    def put_back(self, path: str, first: float | None) -> None:
        """Look again soon. `first` keeps the wait for a file that never goes quiet bounded."""
        self.mark(path)
        if first is not None:
            with self._lock:
                self._marks[path] = (first, self._marks[path][1])

    def still_missing(self, paths: set[str]) -> set[str]:
        """Of all that are missing now, those gone for long enough not to be in the middle of a save."""
        now = self._clock.monotonic()
        self._missing_since = {path: self._missing_since.get(path, now) for path in paths}
        return {path for path, since in self._missing_since.items() if now - since >= QUIET_SECONDS}

    def found(self, path: str) -> None:
        self._missing_since.pop(path, None)
