import time

import pytest

from memd.errors import Invalid
from memd.times import iso, parse_duration, parse_when

NOW = 1_772_359_200.0  # 2026-03-01T10:00:00Z


@pytest.fixture
def two_hours_east(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("30s", 30),
        ("10m", 600),
        ("1h30m", 5400),
        ("1h 30m", 5400),
        (" 7D ", 604800),
        ("1.5h", 5400),
        ("250ms", 0.25),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "h", "-1h", "1y", "1,5h", "1e3s", "٣h", "1h\nx", "9" * 400 + "s"])
def test_what_is_no_duration(text):
    with pytest.raises(Invalid, match="not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("now", NOW),
        ("2h", NOW - 7200),
        ("2h ago", NOW - 7200),
        ("999999999w", 0),
        ("2026-03-01T10:00:00Z", NOW),
        ("2026-03-01t10:00z", NOW),
        ("2026-03-01T11:00+01:00", NOW),
        ("2026-03-01 12:00", NOW),
        ("2026-03-01", NOW - 12 * 3600),
    ],
)
def test_times_are_local_unless_they_name_a_zone(two_hours_east, text, moment):
    assert parse_when(text, NOW) == moment


@pytest.mark.parametrize("text", ["", "ago", "yesterday", "01/02/2026", "2026-02-30", "2026-03-01T25:00"])
def test_what_is_no_time(text):
    with pytest.raises(Invalid, match="not a time"):
        parse_when(text, NOW)


def test_a_precise_time_reads_back_as_the_same_moment():
    assert iso(NOW) == "2026-03-01T10:00:00Z"
    assert parse_when(iso(NOW + 0.123456, precise=True), 0) == NOW + 0.123456
