import random
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from msgspec.structs import replace

from memd.daemon.timetable import JitteredInterval, corrected, first_timing
from memd.store import Timing

HOUR, DAY = 3600, 86400


@pytest.fixture(autouse=True)
def seeded():
    random.seed(1)


def after_run(timing, now):
    """Return the timing after a run that fired at `now`, asking the trigger as APScheduler does."""
    trigger, moment = JitteredInterval(timing), datetime.fromtimestamp(now, UTC)
    fired = trigger.get_next_fire_time(None, moment)
    assert fired.timestamp() == pytest.approx(timing.next, abs=1e-6)
    following = trigger.get_next_fire_time(fired, moment)
    assert trigger.get_next_fire_time(fired, moment) == following > moment
    return replace(timing, beat=trigger.beat, next=following.timestamp(), last=now, ok=True, result="fine")


def ran(every, at):
    return after_run(Timing(every, at, at), at)


@pytest.mark.parametrize(("every", "within"), [(1, 1), (HOUR, 180), (DAY, 180)])
def test_a_first_run_comes_soon(every, within):
    assert all(0 < first_timing(every, 0).next <= within for _ in range(100))


def test_jitter_goes_both_ways_and_never_adds_up():
    timing, runs = first_timing(HOUR, 0), []
    for _ in range(5000):
        runs.append(timing.next)
        now = timing.next + 5
        timing = after_run(timing, now)
        assert corrected(timing, HOUR, now) is timing
    gaps = [(b - a) / HOUR for a, b in pairwise(runs)]
    assert 0.8 <= min(gaps) < 0.85 and 1.15 < max(gaps) <= 1.2
    assert all(abs(run - runs[0] - n * HOUR) <= HOUR / 10 for n, run in enumerate(runs))


def test_missed_runs_collapse_into_one():
    timing = ran(HOUR, 0)
    assert corrected(timing, HOUR, 7 * DAY) is timing
    assert after_run(timing, 7 * DAY).next >= 7 * DAY + 0.9 * HOUR


@pytest.mark.parametrize("every", [60, 0.8 * DAY, 7 * DAY])
def test_a_new_period_counts_from_the_last_run(every):
    assert corrected(ran(DAY, 0), every, 10).next == pytest.approx(every, rel=0.1)


def test_a_new_period_brings_a_first_run_forward():
    assert corrected(first_timing(DAY, 0), 1, 0).next <= 1


def test_a_clock_set_back_does_not_put_a_job_off():
    timing = corrected(ran(HOUR, 365 * DAY), HOUR, 0)
    assert (timing.next <= 180, timing.result) == (True, "fine")
