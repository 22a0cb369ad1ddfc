"""The rows that a match needs in order to be understood."""

import re
from collections.abc import Sequence

from memd.distill.rows import Row

REACH = 400
"""How many rows a stack trace may extend to either side of a match."""
_NEAR_ROWS = 2
_NEAR_CHARS = 400
# What a CI runner or `docker compose` puts before each line.
_MARGIN = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z |[\w.-]+ +\| ")
_FRAME = re.compile(r'\s+(?:at \S|File "|from \S+:\d|#?\d+:? +\S|/\S+:\d)')
_LINK = re.compile(
    r"Traceback \(|Caused by|During handling of|The above exception|goroutine \d|stack backtrace"
)
_THROWN = re.compile(r"[\w.$]*(?:Error|Exception)\b|[\w./*()]+\(.*\)$")


def around(rows: Sequence[Row], at: int, max_chars: int) -> list[Row]:
    """`rows[at]`, then its stack trace or its neighbours, the most needed first."""
    order = _trace(rows, at)
    if not order:
        order = range(max(0, at - _NEAR_ROWS), min(len(rows), at + _NEAR_ROWS + 1))
        order = sorted(order, key=lambda n: (abs(n - at), -n))
        max_chars = min(max_chars, _NEAR_CHARS)
    kept = [rows[at]]
    for n in order[1:]:
        if (max_chars := max_chars - len(rows[n].text) - 1) < 0:
            break
        kept.append(rows[n])
    return kept


def _trace(rows: Sequence[Row], at: int) -> Sequence[int]:
    start, end = at, at + 1
    while start > max(0, at - REACH) and _continues(rows, start):
        start -= 1
    while end < min(len(rows), at + REACH) and _continues(rows, end):
        end += 1
    texts = {n: _text(rows[n]) for n in range(start, end)}
    if not any(map(_FRAME.match, texts.values())):
        return ()
    # A trace that is too long loses its middle: the errors matter most, and then the frames next to them.
    distance = {
        n: 0 if n == at or (text[:1].strip() and rows[n].first) else REACH for n, text in texts.items()
    }
    for sweep, step in ((range(start + 1, end), -1), (range(end - 2, start - 1, -1), 1)):
        for n in sweep:
            distance[n] = min(distance[n], distance[n + step] + 1)
    return sorted(texts, key=lambda n: (distance[n], abs(n - at)))


def _continues(rows: Sequence[Row], n: int) -> bool:
    text, before = _text(rows[n]), _text(rows[n - 1])
    if not rows[n].first:
        # One enormous line is no trace, but a long message has a few rows.
        return any(row.first for row in rows[max(0, n - 4) : n])
    if not text:
        return bool(_LINK.match(before) or (n + 1 < len(rows) and _LINK.match(_text(rows[n + 1]))))
    if text[0].isspace() or _LINK.match(text) or _THROWN.match(text):
        return True
    return before.startswith("  ") and _ends_python_trace(rows, n)


def _ends_python_trace(rows: Sequence[Row], n: int) -> bool:
    """Python names the exception last, and its name can be anything."""
    return any(_text(row).startswith('  File "') for row in rows[max(0, n - 3) : n])


def _text(row: Row) -> str:
    margin = _MARGIN.match(row.text)
    return row.text[margin.end() :] if margin else row.text
