"""Chooses the context to show with a matching row: its stack trace, or else the rows next to it."""

import re
from collections.abc import Sequence

from memd.distill.rows import Row

MAX_TRACE_ROWS = 400
"""How many rows a stack trace may extend to either side of a match."""
# The context of a match outside a stack trace: rows on each side, and characters in all.
_NEAR_ROWS = 2
_NEAR_CHARS = 400
# The timestamp that a CI runner puts before each line, or the `web-1  | ` of `docker compose`.
_LINE_PREFIX = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z |[\w.-]+ +\| ")
# An indented stack frame: `at f` (Java, JavaScript), `File "a.py"` (Python), `from a.rb:1` (Ruby), `0: f` or
# `#0 f` (Rust, C), or `/a.go:1` (Go).
_FRAME = re.compile(r'\s+(?:at \S|File "|from \S+:\d|#?\d+:? +\S|/\S+:\d)')
# A line that starts a stack trace, or chains one to the last.
_TRACE_HEADING = re.compile(
    r"Traceback \(|Caused by|During handling of|The above exception|goroutine \d|stack backtrace"
)
# An unindented line of a stack trace: an exception (`java.io.IOException`), or a Go call (`main.run(0x1)`).
_THROWN = re.compile(r"[\w.$]*(?:Error|Exception)\b|[\w./*()]+\(.*\)$")


def around(rows: Sequence[Row], at: int, max_chars: int) -> list[Row]:
    """Return `rows[at]`, then its stack trace or its neighbours, most important first.

    The rows after the first have at most `max_chars` characters in all.
    """
    order = _stack_trace(rows, at)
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


def _stack_trace(rows: Sequence[Row], at: int) -> Sequence[int]:
    """Return the indexes of the stack trace around row `at`, most important first, or () if it is in none."""
    start, end = at, at + 1
    while start > max(0, at - MAX_TRACE_ROWS) and _continues_trace(rows, start):
        start -= 1
    while end < min(len(rows), at + MAX_TRACE_ROWS) and _continues_trace(rows, end):
        end += 1
    texts = {n: _text(rows[n]) for n in range(start, end)}
    if not any(map(_FRAME.match, texts.values())):
        return ()
    # Rank rows by their distance from the match or from an unindented line, which names an error. A stack
    # trace that is too long then loses its middle frames.
    distance = {
        n: 0 if n == at or (text[:1].strip() and rows[n].first) else MAX_TRACE_ROWS
        for n, text in texts.items()
    }
    for indexes, step in ((range(start + 1, end), -1), (range(end - 2, start - 1, -1), 1)):
        for n in indexes:
            distance[n] = min(distance[n], distance[n + step] + 1)
    return sorted(texts, key=lambda n: (distance[n], abs(n - at)))


def _continues_trace(rows: Sequence[Row], n: int) -> bool:
    """Return whether row `n` could belong to the same stack trace as the row before it."""
    text, before = _text(rows[n]), _text(rows[n - 1])
    if not rows[n].first:
        # A long error message may take a few rows, but one enormous line is not a stack trace.
        return any(row.first for row in rows[max(0, n - 4) : n])
    if not text:
        return bool(
            _TRACE_HEADING.match(before) or (n + 1 < len(rows) and _TRACE_HEADING.match(_text(rows[n + 1])))
        )
    if text[0].isspace() or _TRACE_HEADING.match(text) or _THROWN.match(text):
        return True
    return before.startswith("  ") and _ends_python_trace(rows, n)


def _ends_python_trace(rows: Sequence[Row], n: int) -> bool:
    """Return whether row `n` closely follows a Python frame, and so may be the exception, of any name."""
    return any(_text(row).startswith('  File "') for row in rows[max(0, n - 3) : n])


def _text(row: Row) -> str:
    """Return the row's text without any timestamp or service prefix."""
    prefix = _LINE_PREFIX.match(row.text)
    return row.text[prefix.end() :] if prefix else row.text
