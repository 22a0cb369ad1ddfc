"""Escapes plain text for use in one line of Markdown, and unescapes it again."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict

from memd.errors import Invalid

# ASCII punctuation: the characters that a backslash can escape.
PUNCTUATION = r"[!-/:-@\[-`{-~]"

_TICKS = re.compile(r"`+")
_ESCAPE_OR_TICKS = re.compile(rf"\\{PUNCTUATION}|`+")
# A character that Markdown would take as syntax: a backslash before punctuation or at the end, a square
# bracket, a backtick, a pipe, the `(` of `](`, a `<` that could open a tag or an autolink, the `>` of `-->`,
# or the `&` of an entity. Emphasis marks are left alone.
_NEEDS_ESCAPE = re.compile(
    rf"\\(?={PUNCTUATION}|\Z)|[\[\]`|]|(?<=\])\(|<(?=[^\s\d=]|[\d=][^\s<>@]{{0,64}}@)|(?<=--)>|&(?=#?\w{{1,32}};)"
)
# Link and comment syntax, which is escaped even inside a code span.
_UNSAFE_IN_CODE = ("](", "[[", "<!--", "-->")
# Control characters, and Unicode's line and paragraph separators.
_NOT_ONE_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class CodeSpans:
    """An index of a text's backtick runs, so that parsing a line full of backticks is not quadratic."""

    def __init__(self, text: str) -> None:
        self._starts: dict[int, list[int]] = defaultdict(list)
        for run in _TICKS.finditer(text):
            self._starts[len(run[0])].append(run.start())

    def end(self, start: int, width: int) -> int | None:
        """Return the offset after the span that `width` backticks open at `start`, or None if unclosed."""
        starts = self._starts.get(width, [])
        index = bisect_right(starts, start)
        return starts[index] + width if index < len(starts) else None


def one_line(text: str, what: str) -> str:
    """Return `text` without the outer spaces that Markdown would drop. Raise Invalid if it is not one line.

    `what` names the text in the error, such as "title".
    """
    if found := _NOT_ONE_LINE.search(text):
        raise Invalid(
            f"the {what} contains a line break or control character (U+{ord(found[0]):04X})",
            f"Keep the {what} to one line, and put the rest in the body.",
        )
    return text.strip()


def escape(text: str, *, also: str = "") -> str:
    """Return Markdown that displays as `text`.

    A code span is kept as it is, unless it contains link or comment syntax, or a character of `also`.
    """
    spans = CodeSpans(text)
    parts = []
    done = seen = 0
    for run in _TICKS.finditer(text):
        end = spans.end(run.start(), len(run[0])) if run.start() >= seen else None
        if end is None:
            continue
        seen, code = end, text[run.start() : end]
        if not any(mark in code for mark in (*_UNSAFE_IN_CODE, *also)):
            parts += [_NEEDS_ESCAPE.sub(r"\\\g<0>", text[done : run.start()]), code]
            done = end
    return "".join([*parts, _NEEDS_ESCAPE.sub(r"\\\g<0>", text[done:])])


def unescape(source: str) -> str:
    """Reverse `escape`: return `source` without its backslash escapes, except in code spans."""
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
