"""Dates as people write them in headers."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4})"
_TIME = (
    r"(?!\d)(?:(?:T|,? +(?:at )?)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"(?: ?(?P<half>[ap])m\b)?"
    r"(?: ?(?:UTC|GMT)?(?P<sign>[+-])(?P<hours>[01]\d):?(?P<minutes>\d\d)?(?![\d:]))?)?"
)
_FORMS = (
    _YEAR + r"[-/.年] ?(?P<month>\d{1,2})[-/.月] ?(?P<day>\d{1,2})",
    _YEAR + r"(?P<month>\d\d)(?P<day>\d\d)",
    rf"(?:[a-z]{{3,9}},? )?{_DAY}[ .-]+(?:of )?{_NAME},?[ -]{_YEAR}",
    rf"(?:[a-z]{{3,9}},? )?{_NAME} {_DAY},? {_YEAR}",
    r"(?P<day>\d{1,2})\.(?P<month>\d{1,2})\." + _YEAR,
    # 03/04/2026 is March to some and April to others, so it is read only where the day is past 12.
    r"(?P<day>1[3-9]|[23]\d)[/-](?P<month>\d{1,2})[/-]" + _YEAR,
    r"(?P<month>\d{1,2})[/-](?P<day>1[3-9]|[23]\d)[/-]" + _YEAR,
)


def parse_date(value: str) -> float | None:
    """Seconds since the epoch for the date that `value` starts with. A time with no zone is UTC."""
    value = value.strip().lstrip("\"'")[:100]
    for form in _FORMS:
        if found := re.match(form + _TIME, value, re.I):
            try:
                return _epoch(found.groupdict(""))
            except (ValueError, OverflowError):
                continue
    return None


def _epoch(part: dict[str, str]) -> float:
    month = part["month"].lower()
    number = int(month) if month.isdigit() else [name.startswith(month) for name in _MONTHS].index(True) + 1
    hour = int(part["hour"] or 0)
    if part["half"]:
        hour = hour % 12 + 12 * (part["half"].lower() == "p")
    moment = datetime(int(part["year"]), number, int(part["day"]), hour, int(part["minute"] or 0), tzinfo=UTC)
    zone = timedelta(hours=int(part["hours"] or 0), minutes=int(part["minutes"] or 0))
    moment += timedelta(seconds=float(part["second"] or 0)) + (zone if part["sign"] == "-" else -zone)
    return moment.timestamp()
