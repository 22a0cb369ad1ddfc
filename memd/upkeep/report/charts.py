"""The report's meters, calendar and line chart, as HTML. Only numbers and dates go in."""

import calendar
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from memd import results
from memd.config.settings import DAY
from memd.limits import MARK
from memd.markdown.budget import Size

_MONTHS = 3


class Sample(NamedTuple):
    time: float
    size: Size


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def meter(label: str, used: int, limit: int) -> str:
    percent = 100 * used / limit
    state = "error" if percent > 100 else "warning" if percent > MARK else "fine"
    return (
        f'<div class="meter {state}"><p><b>{label}</b><span>{used:,} of {limit:,} · {percent:.0f}%</span></p>'
        f'<div class="track"><div style="width:{min(percent, 100):.1f}%"></div>'
        f'<i style="left:{MARK}%"></i></div></div>'
    )


def months(coming: Mapping[date, int], today: date, per_day: int) -> tuple[str, int]:
    """Return the HTML calendars for the next few months, and the number of reviews due after them."""
    first, tables = today.replace(day=1), []
    weekdays = "".join(f"<th>{name[:2]}</th>" for name in calendar.day_abbr)
    for _ in range(_MONTHS):
        rows = "".join(
            "<tr>"
            + "".join(
                _cell(each, coming.get(each, 0), today, per_day) if each.month == first.month else "<td></td>"
                for each in week
            )
            + "</tr>"
            for week in calendar.Calendar().monthdatescalendar(first.year, first.month)
        )
        tables.append(f"<table><caption>{first:%B %Y}</caption><tr>{weekdays}</tr>{rows}</table>")
        first = (first + timedelta(days=31)).replace(day=1)
    later = sum(count for when, count in coming.items() if when >= first)
    return f'<div class="months">{"".join(tables)}</div>', later


def _cell(when: date, count: int, today: date, per_day: int) -> str:
    load = "past" if when < today else "many" if count > per_day else "some" if count else "none"
    return (
        f'<td class="{load}{" today" if when == today else ""}" data-day="{when}">'
        f"<small>{when.day}</small><b>{count or ''}</b></td>"
    )


def sizes(samples: Sequence[Sample], budget: results.Budget) -> str:
    """Return the chart of the index's size over time.

    The labels are HTML and only the lines are SVG, so that the text does not shrink on a phone.
    """
    start, end = min(each.time for each in samples), max(each.time for each in samples)
    series = {
        "lines": [100 * each.size.lines / budget["max_lines"] for each in samples],
        "chars": [100 * each.size.chars / budget["max_chars"] for each in samples],
    }
    peak = max(max(shares) for shares in series.values())
    top = 1.08 * max(100, peak)
    xs = [100 * (each.time - start) / (end - start or 1) for each in samples[:-1]] + [100]

    paths = ""
    for name, shares in series.items():
        ys = [100 - 100 * share / top for share in shares]
        steps = "".join(f"H{x:.2f}V{y:.2f}" for x, y in zip(xs, ys, strict=True))
        paths += f'<path class="{name}" d="M0 {ys[0]:.2f}{steps}"/>'
    rules = [("limit", 100, "limit"), ("mark", MARK, "mark" if top < 300 else ""), ("zero", 0, "0")]
    if peak > 115:
        rules.append(("peak", round(peak), f"{peak:.0f}%"))
    levels = "".join(
        f'<div class="level {name}" style="bottom:{100 * share / top:.2f}%"><span>{label}</span></div>'
        for name, share, label in rules
    )
    ends = [datetime.fromtimestamp(moment) for moment in (start, end)]
    ticks = "".join(
        f"<span>{day(at)}{f', {at:%H:%M}' if end - start < 2 * DAY else ''}</span>" for at in ends
    )
    return (
        f'<div class="plot">{levels}<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" '
        f'aria-label="The size of the index over time. At its largest it was {peak:.0f}% of its limit.">'
        f'{paths}</svg></div><p class="ticks">{ticks}</p>'
        '<p class="legend"><span class="lines">Lines</span><span class="chars">Characters</span></p>'
    )
