"""Parses and formats times and durations, and provides the clock."""

import re
import time
from datetime import UTC, datetime

from memd import phrases
from memd.errors import Invalid

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|[smhdw]) ?", re.ASCII)
_DURATION = re.compile(f"(?:{_PART.pattern}){{1,6}}", re.ASCII)
LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as "30s", "10m" or "1h30m"."""
    cleaned = text.strip().lower()
    if not _DURATION.fullmatch(cleaned):
        raise Invalid(f"{text!r} is not a duration", "Write it as 30s, 10m, 1h or 7d.")
    return sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(cleaned))


def parse_when(text: str, now: float) -> float:
    """Return the timestamp for an ISO date or time, for "now", or for a duration before `now`.

    A time with no zone is local time.
    """
    cleaned = text.strip()
    ago = cleaned.lower().removesuffix("ago").strip()
    try:
        if ago == "now":
            return now
        if _DURATION.fullmatch(ago):
            return max(0.0, now - parse_duration(ago))
        return min(datetime.fromisoformat(cleaned.upper()).timestamp(), LAST_TIME)
    except (ValueError, OverflowError, OSError):
        raise Invalid(
            f"{text!r} is not a time",
            "Give an ISO date or time (2026-03-01, 2026-03-01T14:30), or a duration ago (2h, 7d).",
        ) from None


def iso(moment: float, *, precise: bool = False) -> str:
    """Format a timestamp as ISO 8601 in UTC.

    `precise` adds microseconds. These tell two commits apart, so the result can be passed back as `as_of`.
    """
    timespec = "microseconds" if precise else "seconds"
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def span(seconds: float) -> str:
    """Format a length of time roughly, as in "3 hours"."""
    unit, size = next(
        ((u, s) for u, s in (("day", 86400), ("hour", 3600)) if seconds >= 2 * s), ("minute", 60)
    )
    return phrases.count(max(0, int(seconds // size)), unit)


class Clock:
    """The system's clocks, as an object that tests can replace."""

    def now(self) -> float:
        """Return the seconds since the epoch. Use it for times that are stored or compared with a file's."""
        return time.time()

    def monotonic(self) -> float:
        """Return seconds on a clock that never runs backwards. Use it for timeouts."""
        return time.monotonic()
