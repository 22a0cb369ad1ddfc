"""Text as rows: short, clean pieces that know their line. Most lines are one row."""

import json
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from memd.markdown.text import printable

_ROW_CHARS = 300
_HELD_CHARS = 1 << 16
_WHERE_CHARS = 160
_TERMINAL = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]+")
_JSON = re.compile(r'\{\s*"|\[\s*[{"]')
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_ROLE = re.compile(r'"role":\s*"(\w{1,20})"')
_HUNK = re.compile(r"@@+ -\d")
_BREAKS = (" ", "。", ",", "，", ";")


class Row(Struct, frozen=True, gc=False):
    index: int
    line: int
    text: str
    where: str
    """A diff's file and hunk, or a transcript's speaker."""
    first: bool
    last: bool
    """Whether its start and its end are natural ones, and not cuts."""


def rows(blocks: Iterable[str]) -> Iterator[Row]:
    index, line, where, file, previous = 0, 0, "", "", ""
    starts, is_json = True, False
    for text, ends in _stretches(blocks):
        if starts:
            line += 1
            if is_json or (file and text[:1] not in "+- \\@"):
                where = ""
            is_json = text[:1] in "{[" and _JSON.match(text) is not None
            if is_json:
                where = role[1] if (role := _ROLE.search(text)) else ""
            elif text.startswith("+++ ") and previous.startswith("--- "):
                named = previous if text.startswith("+++ /dev/null") else text
                file = re.sub("^[ab]/", "", named[4:].partition("\t")[0])
                where = ""
            elif file and _HUNK.match(text):
                where = f"{file} {text}"[:_WHERE_CHARS]
            previous = text
        if len(text) <= _ROW_CHARS and not is_json:
            yield Row(index, line, text, where, starts, ends)
            index += 1
        else:
            parts = _unescaped(text).split("\n") if is_json else [text]
            for n, part in enumerate(parts, 1):
                for start, end in _spans(part):
                    first = start == 0 and (starts or n > 1)
                    last = end == len(part) and (ends or n < len(parts))
                    yield Row(index, line, part[start:end], where, first, last)
                    index += 1
        starts = ends


def _stretches(blocks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each line, and True. A line that is too long to hold comes in parts, all but the last with False."""
    held = ""
    for block in blocks:
        whole, newline, held = (held + block).rpartition("\n")
        if newline:
            for text in _clean(whole).split("\n"):
                yield text, True
        if len(held) > _HELD_CHARS:
            cut = _cut(held, len(held) - _ROW_CHARS, len(held) - 1)
            yield _clean(held[:cut]), False
            held = held[cut:]
    if held:
        yield _clean(held), True


def _clean(text: str) -> str:
    return _CONTROLS.sub(" ", _TERMINAL.sub("", text))


def _unescaped(text: str) -> str:
    """A transcript's strings as they read, so that "\\nfailed" and "\\u6771" can be found."""
    if "\\" not in text:
        return text
    plain = _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text)
    return _clean(printable(plain).replace("\r\n", "\n"))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while len(text) - start > _ROW_CHARS:
        end = _cut(text, start + _ROW_CHARS // 3, start + _ROW_CHARS)
        yield start, end
        start = end
    yield start, len(text)


def _cut(text: str, low: int, high: int) -> int:
    """A place that splits no word and no escape, if there is one."""
    for mark in _BREAKS:
        if (at := text.rfind(mark, low, high)) >= 0:
            return at + 1
    for at in range(high - 1, low, -1):
        if not text[at].isalnum() and text[at - 1] != "\\":
            return at
    return high
