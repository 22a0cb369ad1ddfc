"""The time, behind a seam that tests replace."""

import time


class Clock:
    def now(self) -> float:
        """Seconds since the epoch: for what is stored, or compared with a file's times."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never run backwards: for waits."""
        return time.monotonic()
