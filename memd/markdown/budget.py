"""Measures an index the way that the agent does when it decides how much of it to load."""

from __future__ import annotations

from typing import NamedTuple

from memd.markdown.blocks import comment_end, fence_end, fence_of
from memd.markdown.fields import find_layout
from memd.markdown.text import split_lines


class Size(NamedTuple):
    """A text's size in lines and in UTF-16 code units."""

    lines: int
    chars: int

    def plus(self, other: Size) -> Size:
        return Size(self.lines + other.lines, self.chars + other.chars)

    def minus(self, other: Size) -> Size:
        return Size(self.lines - other.lines, self.chars - other.chars)

    def fits(self, room: Size) -> bool:
        return self.lines <= room.lines and self.chars <= room.chars


def units(text: str) -> int:
    """Return the length of `text` in UTF-16 code units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def size_of_lines(text: str) -> Size:
    """Return what these whole lines add to the size of an index."""
    return Size(len(split_lines(text)), units(text))


def measure(text: str) -> Size:
    """Return the size of an index, leaving out its header, whole-line comments and outer whitespace."""
    counted = (
        "".join(line for _, line in counted_lines(text)) if "<!--" in text else text[_header_end(text) :]
    )
    counted = counted.strip()
    return Size(counted.count("\n") + 1 if counted else 0, units(counted))


def first_unloaded_line(text: str, max_lines: int, max_chars: int) -> int | None:
    """Return the cut: the index in `split_lines(text)` of the first line that the agent does not load.

    Return None if the whole text fits.
    """
    size = measure(text)
    if size.lines <= max_lines and size.chars <= max_chars:
        return None
    lines = chars = 0
    for index, line in counted_lines(text):
        line = line if chars else line.lstrip()
        if line and (lines >= max_lines or chars + units(line.rstrip("\r\n")) > max_chars):
            return index
        lines += line.endswith("\n")
        chars += units(line)
    return None


def loaded_lines(text: str, max_lines: int, max_chars: int) -> list[str]:
    """Return the lines that the agent loads, without their line ends, and leaving out blank ones."""
    cut = first_unloaded_line(text, max_lines, max_chars)
    loaded = (line for index, line in counted_lines(text) if cut is None or index < cut)
    return [line.rstrip("\r\n") for line in loaded if line.strip()]


def _header_end(text: str) -> int:
    """Return the offset where the header ends, or 0. The agent only recognises YAML that starts on line 1."""
    layout = find_layout(text) if text.startswith("---") else None
    return layout.end if layout else 0


def counted_lines(text: str) -> list[tuple[int, str]]:
    """Return each line that counts towards the budget, with its index.

    A comment is left out only if it is closed, is outside code fences, and shares no line with other text.
    """
    lines = split_lines(text)
    index = len(split_lines(text[: _header_end(text)]))
    counted: list[tuple[int, str]] = []
    while index < len(lines):
        line, stop = lines[index], index + 1
        is_comment = "<!--" in line and line.lstrip(" ").startswith("<!--")
        if is_comment or (("```" in line or "~~~" in line) and fence_of(line)):
            last = comment_end(lines, index) if is_comment else fence_end(lines, index)
            stop = len(lines) if last is None else last + 1
            if is_comment and last is not None and not lines[last].partition("-->")[2].strip():
                index = stop
                continue
        counted += enumerate(lines[index:stop], index)
        index = stop
    return counted
