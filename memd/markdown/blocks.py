"""Finds the Markdown blocks that matter to memd: code fences, HTML comments and headings."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

from msgspec import Struct

BULLET = r"(?:[-*+•]|\d{1,9}[.)])"
"""A pattern for the mark of a list item."""
MARGIN = rf"[ \t>]*+(?:{BULLET}[ \t]++)?"
"""A pattern for what comes before the text of a line: its indent, quote marks and bullet."""

# The ``` or ~~~ that opens a code fence, after any indent, `>` or bullet. A backtick fence must have no other
# backtick on its line, or it is a code span.
_FENCE = re.compile(MARGIN + r"(?:(`{3,}+)[^`]*+\Z|(~{3,}+))")
# The marks of an ATX heading: `## Title`.
_ATX = re.compile(r" {0,3}(#{1,6})(?=\s|\Z)")
# The `===` or `---` under a setext heading.
_UNDERLINE = re.compile(r" {0,3}(?:=++|--++)\s*+\Z")
# A line that cannot be a setext heading's text: blank, indented, or a list item, quote, table row, HTML tag
# or horizontal rule.
_NOT_A_PARAGRAPH = re.compile(rf"\s|{BULLET}\s|[>|<]|[-*_=]{{3,}}+\s*+\Z")
_HORIZONTAL_RULE = re.compile(r"\s*+(?:[-*_][ \t]*+){3,}+\s*+")


class Heading(Struct, frozen=True):
    """A heading, which occupies the lines from index `line` up to, but not including, `end`."""

    level: int
    title: str
    line: int
    end: int


def is_horizontal_rule(line: str) -> bool:
    return _HORIZONTAL_RULE.fullmatch(line) is not None


def fence_of(line: str) -> str:
    """Return the backticks or tildes with which `line` opens a code fence, or "" if it opens none."""
    found = _FENCE.match(line)
    return (found[1] or found[2]) if found else ""


def fence_end(lines: Sequence[str], start: int) -> int | None:
    """Return the index of the line that closes the fence opened at `start`, or None if it is unclosed."""
    fence = fence_of(lines[start])
    for index in range(start + 1, len(lines)):
        mark = lines[index].lstrip(" \t>").rstrip()
        if mark.startswith(fence) and not mark.strip(fence[0]):
            return index
    return None


def comment_end(lines: Sequence[str], start: int) -> int | None:
    """Return the index of the first line from `start` on that contains `-->`, or None."""
    return next((index for index in range(start, len(lines)) if "-->" in lines[index]), None)


def literal_lines(lines: Sequence[str]) -> set[int]:
    """Return the indexes of the lines in code fences, and in comments that start a line.

    An unclosed fence or comment runs to the end of the text.
    """
    found: set[int] = set()
    for index, line in enumerate(lines):
        if index in found:
            continue
        if fence_of(line):
            last = fence_end(lines, index)
        elif line.lstrip().startswith("<!--"):
            last = comment_end(lines, index)
        else:
            continue
        found.update(range(index, len(lines) if last is None else last + 1))
    return found


def headings(lines: Sequence[str], skip: Container[int]) -> list[Heading]:
    """Return the ATX (`# Title`) and setext (underlined) headings, ignoring the line indexes in `skip`."""
    found: list[Heading] = []
    for index, line in enumerate(lines):
        if not line.startswith(("#", "=", "--", " ")) or index in skip:
            continue
        if atx := _ATX.match(line):
            title = line[atx.end() :].strip()
            # Closing marks are dropped from `## Title ##`, but the `#` of `## C#` stays.
            trimmed = title.rstrip("#")
            title = trimmed.rstrip() if trimmed[-1:] in ("", " ", "\t") else title
            found.append(Heading(len(atx[1]), title, index, index + 1))
        elif index and _UNDERLINE.match(line) and index - 1 not in skip:
            above = lines[index - 1]
            if not _NOT_A_PARAGRAPH.match(above) and not (found and found[-1].end == index):
                found.append(Heading(1 if "=" in line else 2, above.strip(), index - 1, index + 1))
    return found
