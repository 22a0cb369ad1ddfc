"""Splits text into rows: short pieces without control characters, each with its line number.

Most lines are one row. A long line becomes several, and a line of JSON is also split at each escaped newline.
"""

import json
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from memd.markdown.text import printable

_ROW_CHARS = 300
_MAX_BUFFERED_CHARS = 1 << 16
_LABEL_CHARS = 160
# An ANSI escape sequence: a colour or cursor code (CSI), a title or link (OSC), or a character set.
_TERMINAL_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")
# Control characters, except tab and newline.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]+")
# The start of a line of JSON: `{"`, `[{` or `["`. A log line's `[12:00]` does not match.
_JSON = re.compile(r'\{\s*"|\[\s*[{"]')
# A run of JSON escapes. They are decoded together, so that surrogate pairs stay whole.
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
# The speaker in a transcript: `"role": "user"`.
_ROLE = re.compile(r'"role":\s*"(\w{1,20})"')
# The start of a hunk in a diff: `@@ -12`.
_HUNK = re.compile(r"@@+ -\d")
# The characters after which a long line is split, best first.
_BREAKS = (" ", "。", ",", "，", ";")


class Row(Struct, frozen=True, gc=False):
    """A line, or a piece of one. `index` counts rows from 0, and `line` counts lines from 1."""

    index: int
    line: int
    text: str
    label: str
    """The file and hunk if the row is in a diff, the speaker if it is in a transcript, or ""."""
    first: bool
    """Whether the row starts at a line break (real or JSON-escaped), and not where a long line was split."""
    last: bool
    """Whether the row ends at such a line break."""


def rows(blocks: Iterable[str]) -> Iterator[Row]:
    """Yield the rows of a text that arrives in blocks of any size."""
    index, line, label, file, previous = 0, 0, "", "", ""
    starts_line, is_json = True, False
    for text, ends_line in _line_parts(blocks):
        if starts_line:
            line += 1
            # A speaker applies to one line, and a hunk lasts until a line that is not part of a diff.
            if is_json or (file and text[:1] not in "+- \\@"):
                label = ""
            is_json = text[:1] in "{[" and _JSON.match(text) is not None
            if is_json:
                label = role[1] if (role := _ROLE.search(text)) else ""
            elif text.startswith("+++ ") and previous.startswith("--- "):
                named = previous if text.startswith("+++ /dev/null") else text
                file = re.sub("^[ab]/", "", named[4:].partition("\t")[0])
                label = ""
            elif file and _HUNK.match(text):
                label = f"{file} {text}"[:_LABEL_CHARS]
            previous = text
        if len(text) <= _ROW_CHARS and not is_json:
            yield Row(index, line, text, label, starts_line, ends_line)
            index += 1
        else:
            parts = _unescaped(text).split("\n") if is_json else [text]
            for n, part in enumerate(parts, 1):
                for start, end in _spans(part):
                    first = start == 0 and (starts_line or n > 1)
                    last = end == len(part) and (ends_line or n < len(parts))
                    yield Row(index, line, part[start:end], label, first, last)
                    index += 1
        starts_line = ends_line


def _line_parts(blocks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield `(text, ends_line)` for each line. A line that is too long to buffer comes in several parts."""
    buffered = ""
    for block in blocks:
        whole, newline, buffered = (buffered + block).rpartition("\n")
        if newline:
            for text in _clean(whole).split("\n"):
                yield text, True
        if len(buffered) > _MAX_BUFFERED_CHARS:
            cut = _break_point(buffered, len(buffered) - _ROW_CHARS, len(buffered) - 1)
            yield _clean(buffered[:cut]), False
            buffered = buffered[cut:]
    if buffered:
        yield _clean(buffered), True


def _clean(text: str) -> str:
    """Remove terminal escape sequences, and replace other control characters with a space."""
    return _CONTROLS.sub(" ", _TERMINAL_ESCAPE.sub("", text))


def _unescaped(text: str) -> str:
    """Decode the escapes in a line of JSON, so that a search finds the words in "\\nfailed" and "\\u6771"."""
    if "\\" not in text:
        return text
    plain = _JSON_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text)
    return _clean(printable(plain).replace("\r\n", "\n"))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the `(start, end)` offsets that split `text` into rows."""
    start = 0
    while len(text) - start > _ROW_CHARS:
        end = _break_point(text, start + _ROW_CHARS // 3, start + _ROW_CHARS)
        yield start, end
        start = end
    yield start, len(text)


def _break_point(text: str, low: int, high: int) -> int:
    """Return an offset from `low` to `high` at which to split, if possible outside any word or escape."""
    for mark in _BREAKS:
        if (at := text.rfind(mark, low, high)) >= 0:
            return at + 1
    for at in range(high - 1, low, -1):
        if not text[at].isalnum() and text[at - 1] != "\\":
            return at
    return high
