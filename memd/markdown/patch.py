"""Line-based diffs: computes them, and formats them."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

# Unchanged lines shown around each change in a unified diff.
_CONTEXT = 3
# difflib is quadratic or worse, so a changed range of more lines than this becomes a single hunk.
_MAX_COMPARED = 1500


class Hunk(NamedTuple):
    """One change: the lines `old[start:stop]` became `new[new_start:new_stop]`."""

    start: int
    stop: int
    new_start: int
    new_stop: int


def changed_span(old: list[str], new: list[str]) -> Hunk:
    """Return one change that turns `old` into `new`: all but their common start and end."""
    shared = min(len(old), len(new))
    head = next((index for index in range(shared) if old[index] != new[index]), shared)
    tail = next((index for index in range(shared - head) if old[~index] != new[~index]), shared - head)
    return Hunk(head, len(old) - tail, head, len(new) - tail)


def hunks_of(old: list[str], new: list[str]) -> list[Hunk]:
    """Return the changes that turn `old` into `new`, in order."""
    if old == new:
        return []
    span = changed_span(old, new)
    left, right = old[span.start : span.stop], new[span.new_start : span.new_stop]
    if not left or not right or max(len(left), len(right)) > _MAX_COMPARED:
        return [span]
    opcodes = SequenceMatcher(None, left, right).get_opcodes()
    return [Hunk(*(span.start + bound for bound in code[1:])) for code in opcodes if code[0] != "equal"]


def unified_diff(old: str, new: str, old_path: str | None, new_path: str | None) -> str:
    """Return a unified diff in git's style, or "" if nothing differs. A path of None means no such file."""
    left, right = _diff_lines(old), _diff_lines(new)
    hunks = hunks_of(left, right)
    if not hunks and old_path == new_path:
        return ""
    parts = [f"--- {_label('a', old_path)}\n+++ {_label('b', new_path)}\n"]
    for group in _groups(hunks):
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.start), min(_CONTEXT, len(left) - last.stop)
        before = _range(first.start - lead, last.stop + trail)
        parts.append(f"@@ -{before} +{_range(first.new_start - lead, last.new_stop + trail)} @@\n")
        done = first.start - lead
        for hunk in group:
            parts += _marked(" ", left[done : hunk.start]) + _marked("-", left[hunk.start : hunk.stop])
            parts += _marked("+", right[hunk.new_start : hunk.new_stop])
            done = hunk.stop
        parts += _marked(" ", left[done : done + trail])
    return "".join(parts)


def _diff_lines(text: str) -> list[str]:
    """Split `text` into lines as patch and git do: only at "\\n"."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _groups(hunks: list[Hunk]) -> Iterator[list[Hunk]]:
    """Group the hunks whose context lines would touch. Each group gets one `@@` line."""
    start = 0
    for index in range(1, len(hunks) + 1):
        if index == len(hunks) or hunks[index].start - hunks[index - 1].stop > 2 * _CONTEXT:
            yield hunks[start:index]
            start = index


def _label(side: str, path: str | None) -> str:
    """Return the path for a `---` or `+++` line, quoted if it has a backslash, quote, tab or line break."""
    if path is None:
        return "/dev/null"
    escaped = path.translate({ord("\\"): "\\\\", ord('"'): '\\"', 9: "\\t", 10: "\\n", 13: "\\r"})
    return f"{side}/{path}" if escaped == path else f'"{side}/{escaped}"'


def _range(start: int, stop: int) -> str:
    """Format a range of lines for an `@@` line: `first,count`, or just the number of a single line."""
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [
        mark + (line if line.endswith("\n") else line + "\n\\ No newline at end of file\n") for line in lines
    ]
