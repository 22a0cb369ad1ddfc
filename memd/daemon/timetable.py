"""Decides when a scheduled job runs next. Times are seconds since the epoch."""

import random
from datetime import UTC, datetime

from apscheduler.triggers.base import BaseTrigger  # type: ignore[import-untyped]
from msgspec import structs

from memd.store import Timing

JITTER = 0.1
"""How early or late a run may be, as a fraction of the period."""
FIRST_RUN_SECONDS = 180.0


class JitteredInterval(BaseTrigger):  # type: ignore[misc]
    """An APScheduler trigger that fires at a saved `next` time, and then once every period.

    The stock IntervalTrigger will not do: its jitter only delays and adds up from run to run, and after a
    long sleep the scheduler would step through every run that was missed.
    """

    def __init__(self, timing: Timing) -> None:
        self.every, self.beat, self.next = timing.every, timing.beat, timing.next

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        # APScheduler asks twice about each run, so advance only if the run at `next` has fired.
        if previous_fire_time and previous_fire_time >= datetime.fromtimestamp(self.next, UTC):
            self.beat += self.every
            if not 0.5 <= (self.beat - now.timestamp()) / self.every <= 1 + JITTER:
                # This run is far off schedule. It replaces all missed runs, and the period restarts from it.
                self.beat = now.timestamp() + self.every
            self.next = _with_jitter(self.beat, self.every)
        return datetime.fromtimestamp(self.next, UTC)


def first_timing(every: float, now: float) -> Timing:
    """Return the timing of a new job. It is due soon, or a laptop that restarts daily might never run it."""
    due = now + min(every, FIRST_RUN_SECONDS) * random.uniform(0.5, 1)
    return Timing(every, due, due)


def corrected(timing: Timing, every: float, now: float) -> Timing:
    """Return `timing`, rescheduled if the period has changed or the clock was set back."""
    if timing.every != every and timing.last is not None:
        beat = timing.last + every
        timing = structs.replace(timing, every=every, beat=beat, next=_with_jitter(beat, every))
    # The longest wait is from an early run to a late one: a period and both jitters.
    longest_wait = min(every, FIRST_RUN_SECONDS) if timing.last is None else every * (1 + 2 * JITTER)
    if timing.every != every or timing.next > now + longest_wait:
        soon = first_timing(every, now)
        return structs.replace(timing, every=every, beat=soon.beat, next=soon.next)
    return timing


def _with_jitter(beat: float, every: float) -> float:
    return beat + every * random.uniform(-JITTER, JITTER)
