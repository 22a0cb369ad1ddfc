"""The size of an index, counted as the agent counts it when it decides where to cut."""

from __future__ import annotations

from typing import NamedTuple

from memd.markdown.blocks import comment_end, fence_end, fence_of
from memd.markdown.fields import find_layout
from memd.markdown.text import split_lines


class Size(NamedTuple):
    """`chars` are UTF-16 code units."""

    lines: int
    chars: int


def units(text: str) -> int:
    """The length of `text` in UTF-16 code units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def measure(text: str) -> Size:
    """The header, comments on lines of their own and outer blank lines are not counted."""
    counted = "".join(line for _, line in _counted(text)) if "<!--" in text else text[_header_end(text) :]
    counted = counted.strip()
    return Size(counted.count("\n") + 1 if counted else 0, units(counted))


def first_unloaded_line(text: str, max_lines: int, max_chars: int) -> int | None:
    """The index, in `split_lines(text)`, of the first line that the agent does not load."""
    size = measure(text)
    if size.lines <= max_lines and size.chars <= max_chars:
        return None
    lines = chars = 0
    for index, line in _counted(text):
        line = line if chars else line.lstrip()
        if line and (lines >= max_lines or chars + units(line.rstrip("\r\n")) > max_chars):
            return index
        lines += line.endswith("\n")
        chars += units(line)
    return None


def _header_end(text: str) -> int:
    """The agent knows only a YAML header on the very first line."""
    layout = find_layout(text) if text.startswith("---") else None
    return layout.end if layout else 0


def _counted(text: str) -> list[tuple[int, str]]:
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
