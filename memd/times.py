"""Times and durations, as people type them and as memd writes them."""

import re
import time
from datetime import UTC, datetime

from memd import phrases
from memd.errors import Invalid

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|[smhdw]) ?", re.ASCII)
_DURATION = re.compile(f"(?:{_PART.pattern}){{1,6}}", re.ASCII)
_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def parse_duration(text: str) -> float:
    """Seconds in "30s", "10m" or "1h30m"."""
    spelling = text.strip().lower()
    if not _DURATION.fullmatch(spelling):
        raise Invalid(f"{text!r} is not a duration", "Write it as 30s, 10m, 1h or 7d.")
    return sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(spelling))


def parse_when(text: str, now: float) -> float:
    """The moment meant by an ISO date or time (local, unless it names a zone), or by a duration ago."""
    spelling = text.strip()
    ago = spelling.lower().removesuffix("ago").strip()
    try:
        if ago == "now":
            return now
        if _DURATION.fullmatch(ago):
            return max(0.0, now - parse_duration(ago))
        return min(datetime.fromisoformat(spelling.upper()).timestamp(), _LAST_TIME)
    except (ValueError, OverflowError, OSError):
        raise Invalid(
            f"{text!r} is not a time",
            "Give an ISO date or time (2026-03-01, 2026-03-01T14:30), or a duration ago (2h, 7d).",
        ) from None


def iso(moment: float, *, precise: bool = False) -> str:
    """A precise time tells two commits apart, so it can be given back as `as_of`."""
    timespec = "microseconds" if precise else "seconds"
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def span(seconds: float) -> str:
    """A length of time, roughly, as in "3 hours"."""
    unit, size = next(
        ((u, s) for u, s in (("day", 86400), ("hour", 3600)) if seconds >= 2 * s), ("minute", 60)
    )
    return phrases.count(max(0, int(seconds // size)), unit)


class Clock:
    def now(self) -> float:
        """Seconds since the epoch: for what is stored, or compared with a file's times."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never run backwards: for waits."""
        return time.monotonic()
