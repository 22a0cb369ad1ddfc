"""When a job is next due. Pure but for the jitter; times are seconds since the epoch."""

import random

from msgspec import Struct, structs

JITTER = 0.1
FIRST_SECONDS = 180.0


class Timing(Struct, frozen=True):
    """One job's note in the journal."""

    every: float
    beat: float
    """`next` without its jitter. Beats are `every` apart, so the jitter never adds up."""
    next: float
    last: float | None = None
    ok: bool | None = None
    result: str | None = None


def first(every: float, now: float) -> Timing:
    """Soon, or a daily job would never run on a laptop that is restarted daily."""
    due = now + min(every, FIRST_SECONDS) * random.uniform(0.5, 1)
    return Timing(every, due, due)


def checked(timing: Timing, every: float, now: float) -> Timing:
    """`timing` itself, unless the period has changed or the clock was set back."""
    if timing.every != every and timing.last is not None:
        timing = _on_beat(structs.replace(timing, every=every), timing.last + every)
    # A run that came early is followed by the longest wait: a period and both jitters.
    longest = min(every, FIRST_SECONDS) if timing.last is None else every * (1 + 2 * JITTER)
    if timing.every != every or timing.next > now + longest:
        soon = first(every, now)
        return structs.replace(timing, every=every, beat=soon.beat, next=soon.next)
    return timing


def after_run(timing: Timing, now: float, ok: bool, result: str) -> Timing:
    beat = timing.beat + timing.every
    if not 0.5 <= (beat - now) / timing.every <= 1 + JITTER:  # This run stands for all that were missed.
        beat = now + timing.every
    return _on_beat(structs.replace(timing, last=now, ok=ok, result=result), beat)


def _on_beat(timing: Timing, beat: float) -> Timing:
    return structs.replace(timing, beat=beat, next=beat + timing.every * random.uniform(-JITTER, JITTER))
