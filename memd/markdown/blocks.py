"""The block structure that memd needs: code fences, comments on lines of their own, and headings."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

from msgspec import Struct

_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)?(?:(`{3,}+)[^`]*+\Z|(~{3,}+))")
_ATX = re.compile(r" {0,3}(#{1,6})(?=\s|\Z)")
_UNDERLINE = re.compile(r" {0,3}(?:=++|--++)\s*+\Z")
_NOT_A_PARAGRAPH = re.compile(r"\s|[-*+]\s|\d{1,9}[.)]\s|[>|<]|[-*_=]{3,}+\s*+\Z")


class Heading(Struct, frozen=True):
    """It takes the lines from `line` up to `end`."""

    level: int
    title: str
    line: int
    end: int


def fence_of(line: str) -> str:
    """The run of backticks or tildes with which `line` opens a code fence, or ""."""
    found = _FENCE.match(line)
    return (found[1] or found[2]) if found else ""


def fence_end(lines: Sequence[str], start: int) -> int | None:
    """The index of the line that closes the fence opened at `start`."""
    fence = fence_of(lines[start])
    for index in range(start + 1, len(lines)):
        mark = lines[index].lstrip(" \t>").rstrip()
        if mark.startswith(fence) and not mark.strip(fence[0]):
            return index
    return None


def comment_end(lines: Sequence[str], start: int) -> int | None:
    """The index of the first line, from `start` on, that closes a comment."""
    return next((index for index in range(start, len(lines)) if "-->" in lines[index]), None)


def literal_lines(lines: Sequence[str]) -> set[int]:
    """The lines in code fences and comment blocks. One that is never closed runs to the end."""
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
    """ATX and setext headings, outside the lines in `skip`."""
    found: list[Heading] = []
    for index, line in enumerate(lines):
        if not line.startswith(("#", "=", "--", " ")) or index in skip:
            continue
        if atx := _ATX.match(line):
            title = line[atx.end() :].strip()
            unclosed = title.rstrip("#")
            title = unclosed.rstrip() if unclosed[-1:] in ("", " ", "\t") else title
            found.append(Heading(len(atx[1]), title, index, index + 1))
        elif index and _UNDERLINE.match(line) and index - 1 not in skip:
            above = lines[index - 1]
            if not _NOT_A_PARAGRAPH.match(above) and not (found and found[-1].end == index):
                found.append(Heading(1 if "=" in line else 2, above.strip(), index - 1, index + 1))
    return found
