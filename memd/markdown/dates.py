"""Parses dates in the formats that people write in headers."""

from __future__ import annotations

import re
import time
from datetime import UTC, datetime, timedelta

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4})"
# An optional time after the date: `T14:30:05+02:00`, ` 14:30` or `, at 2:30 pm`. `hours` and `minutes` are
# the offset from UTC.
_TIME = (
    r"(?!\d)(?:(?:T|,? +(?:at )?)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"(?: ?(?P<half>[ap])m\b)?"
    r"(?: ?(?:UTC|GMT)?(?P<sign>[+-])(?P<hours>[01]\d):?(?P<minutes>\d\d)?(?![\d:]))?)?"
)
_FORMS = (
    # 2026-03-04, 2026/3/4, 2026年3月4日
    _YEAR + r"[-/.年] ?(?P<month>\d{1,2})[-/.月] ?(?P<day>\d{1,2})",
    # 20260304
    _YEAR + r"(?P<month>\d\d)(?P<day>\d\d)",
    # 4 March 2026, 4-Mar-2026, Wed, 4th of March 2026
    rf"(?:[a-z]{{3,9}},? )?{_DAY}[ .-]+(?:of )?{_MONTH_NAME},?[ -]{_YEAR}",
    # March 4, 2026, with or without a weekday before it
    rf"(?:[a-z]{{3,9}},? )?{_MONTH_NAME} {_DAY},? {_YEAR}",
    # 4.3.2026, day first
    r"(?P<day>\d{1,2})\.(?P<month>\d{1,2})\." + _YEAR,
    # 25/03/2026 and 03/25/2026. 03/04/2026 is ambiguous, so these two need a day above 12.
    r"(?P<day>1[3-9]|[23]\d)[/-](?P<month>\d{1,2})[/-]" + _YEAR,
    r"(?P<month>\d{1,2})[/-](?P<day>1[3-9]|[23]\d)[/-]" + _YEAR,
)


def parse_date(value: str) -> float | None:
    """Return the date that `value` starts with as seconds since the epoch, or None.

    A time without a zone is taken as UTC.
    """
    return _parse(value)[0]


def parse_deadline(value: str) -> float | None:
    """Like `parse_date`, but a date with no time means the end of that day, in UTC and on this machine."""
    moment, has_time = _parse(value)
    if moment is None or has_time:
        return moment
    west_of_utc = max(0, -time.localtime(moment).tm_gmtoff)
    return moment + timedelta(days=1).total_seconds() + west_of_utc


def _parse(value: str) -> tuple[float | None, bool]:
    """Return the date, and whether it has a time of day."""
    value = value.strip().lstrip("\"'")[:100]
    for form in _FORMS:
        if found := re.match(form + _TIME, value, re.I):
            try:
                return _epoch(found.groupdict("")), bool(found["hour"])
            except (ValueError, OverflowError):
                continue
    return None, False


def _epoch(groups: dict[str, str]) -> float:
    """Convert a match's named groups to seconds since the epoch. Raise ValueError for an invalid date."""
    month = groups["month"].lower()
    number = int(month) if month.isdigit() else [name.startswith(month) for name in _MONTHS].index(True) + 1
    hour = int(groups["hour"] or 0)
    if groups["half"]:
        hour = hour % 12 + 12 * (groups["half"].lower() == "p")
    moment = datetime(
        int(groups["year"]), number, int(groups["day"]), hour, int(groups["minute"] or 0), tzinfo=UTC
    )
    zone = timedelta(hours=int(groups["hours"] or 0), minutes=int(groups["minutes"] or 0))
    moment += timedelta(seconds=float(groups["second"] or 0)) + (zone if groups["sign"] == "-" else -zone)
    return moment.timestamp()
