"""Plain text into one line of Markdown and back: code spans and backslash escapes."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict

from memd.errors import Invalid

PUNCTUATION = r"[!-/:-@\[-`{-~]"

_TICKS = re.compile(r"`+")
_ESCAPE_OR_TICKS = re.compile(rf"\\{PUNCTUATION}|`+")
_ACTIVE = re.compile(
    rf"\\(?={PUNCTUATION}|\Z)|[\[\]`|]|(?<=\])\(|<(?=[^\s\d=]|[\d=][^\s<>@]{{0,64}}@)|(?<=--)>|&(?=#?\w{{1,32}};)"
)
_UNSAFE_IN_CODE = ("](", "[[", "<!--", "-->")
_NOT_ONE_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class CodeSpans:
    """Finds a code span's end without rescanning, which keeps a line full of backticks linear."""

    def __init__(self, text: str) -> None:
        self._starts: dict[int, list[int]] = defaultdict(list)
        for run in _TICKS.finditer(text):
            self._starts[len(run[0])].append(run.start())

    def end(self, start: int, width: int) -> int | None:
        """Where the span that `width` backticks open at `start` ends."""
        starts = self._starts.get(width, [])
        index = bisect_right(starts, start)
        return starts[index] + width if index < len(starts) else None


def one_line(text: str, what: str) -> str:
    """`text` without the outer spaces that Markdown would not keep."""
    if found := _NOT_ONE_LINE.search(text):
        raise Invalid(
            f"the {what} holds a line break or control character (U+{ord(found[0]):04X})",
            f"Keep the {what} to one line, and put the rest in the body.",
        )
    return text.strip()


def escape(text: str, *, also: str = "") -> str:
    """Markdown that reads as `text`. Code spans stay as they are, unless they hold one of `also`."""
    spans = CodeSpans(text)
    parts = []
    done = seen = 0
    for run in _TICKS.finditer(text):
        end = spans.end(run.start(), len(run[0])) if run.start() >= seen else None
        if end is None:
            continue
        seen, code = end, text[run.start() : end]
        if not any(mark in code for mark in (*_UNSAFE_IN_CODE, *also)):
            parts += [_ACTIVE.sub(r"\\\g<0>", text[done : run.start()]), code]
            done = end
    return "".join([*parts, _ACTIVE.sub(r"\\\g<0>", text[done:])])


def unescape(source: str) -> str:
    """The inverse of `escape`."""
    if "\\" not in source:
        return source
    spans = CodeSpans(source)
    parts = []
    done = at = 0
    while token := _ESCAPE_OR_TICKS.search(source, at):
        at = token.end()
        if token[0][0] == "`":
            at = spans.end(token.start(), len(token[0])) or at
        else:
            parts.append(source[done : token.start()])
            done = token.start() + 1
    return "".join([*parts, source[done:]])
