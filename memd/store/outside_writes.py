"""How long ago the latest outside writes were recorded, by the monotonic clock."""

from collections import deque

from memd.times import Clock

_REMEMBERED = 1024


class OutsideWrites:
    """The writer calls `note`, and any thread may call `age_of`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._recent = deque([(0, clock.monotonic())], _REMEMBERED)
        """The seq and monotonic time of each, after one pair for the opening of the store."""

    def note(self, seq: int) -> None:
        self._recent.append((seq, self._clock.monotonic()))

    def age_of(self, seq: int, time: float) -> float:
        """Return the seconds since the outside write `seq`. Its date, `time`, counts only for an old one."""
        recent, now = self._recent.copy(), self._clock.monotonic()
        if (noted := dict(recent).get(seq)) is not None:
            return now - noted
        return max(self._clock.now() - time, now - recent[0][1])
