"""Line-based diffs: computes them, formats them, and applies them to a text that has changed since."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from memd.markdown.text import eol_of, line_end, split_lines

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


def hunks_of(old: list[str], new: list[str]) -> list[Hunk]:
    """Return the changes that turn `old` into `new`, in order."""
    shared = min(len(old), len(new))
    head = next((index for index in range(shared) if old[index] != new[index]), shared)
    tail = next((index for index in range(shared - head) if old[~index] != new[~index]), shared - head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    if not left and not right:
        return []
    if max(len(left), len(right)) > _MAX_COMPARED:
        return [Hunk(head, head + len(left), head, head + len(right))]
    opcodes = SequenceMatcher(None, left, right).get_opcodes()
    return [Hunk(*(head + bound for bound in code[1:])) for code in opcodes if code[0] != "equal"]


def reapply(before: str, after: str, current: str) -> str | None:
    """Apply the changes between `before` and `after` to `current`, keeping the line ends of `current`.

    Return None on a conflict, which is when `current` has lost a line that the changes replace or remove.
    """
    if current == before:
        return after
    after_lines, lines = split_lines(after), split_lines(current)
    old, new, now = (
        [line.rstrip("\r\n") for line in each] for each in (split_lines(before), after_lines, lines)
    )
    positions = _track_lines(old, now)
    tracked = set(positions.values())
    added_since = Counter(line for index, line in enumerate(now) if index not in tracked)
    removed: set[int] = set()
    added: dict[int, list[str]] = {}
    for hunk in hunks_of(old, new):
        # Blank lines are interchangeable, so a missing one is not a conflict.
        if any(index not in positions and old[index].strip() for index in range(hunk.start, hunk.stop)):
            return None
        places = [positions[index] for index in range(hunk.start, hunk.stop) if index in positions]
        removed.update(places)
        incoming = new[hunk.new_start : hunk.new_stop]
        if len(places) == len(incoming):
            for at, line in zip(places, incoming, strict=True):
                added.setdefault(at, []).append(line)
        elif places:
            added.setdefault(places[0], []).extend(incoming)
        elif not any(map(str.strip, incoming)) or not all(
            added_since[line] for line in incoming if line.strip()
        ):
            # A pure insertion. It is skipped if `current` has already gained the same lines.
            added.setdefault(_insertion_point(hunk, len(old), positions, tracked, now), []).extend(incoming)
    eol = eol_of(current if len(lines) > 1 or line_end(current) else after)
    result = []
    for index, line in enumerate(lines):
        end = line_end(line) or eol
        result += [text + (end if index in removed else eol) for text in added.get(index, ())]
        if index not in removed:
            result.append(now[index] + end)
    result += [text + eol for text in added.get(len(lines), ())]
    # `current` decides whether there is a final newline, unless the changes added or removed it.
    ending_source = current if current and _ends_in_newline(before) == _ends_in_newline(after) else after
    if result and not _ends_in_newline(ending_source):
        result[-1] = result[-1].rstrip("\r\n")
    return "".join(result)


def _ends_in_newline(text: str) -> bool:
    """Return whether `text` ends in a line end. An empty text counts too."""
    return not text or bool(line_end(text))


def _track_lines(old: list[str], now: list[str]) -> dict[int, int]:
    """Map the index of each line of `old` that still exists to its index in `now`.

    The diff matches most lines. A moved line is matched by its text, if no other changed line has that text.
    """
    positions: dict[int, int] = {}
    removed: list[int] = []
    added: list[int] = []
    done = new_done = 0
    for hunk in [*hunks_of(old, now), Hunk(len(old), len(old), len(now), len(now))]:
        positions.update(zip(range(done, hunk.start), range(new_done, hunk.new_start), strict=True))
        removed += range(hunk.start, hunk.stop)
        added += range(hunk.new_start, hunk.new_stop)
        done, new_done = hunk.stop, hunk.new_stop
    removed_count, added_count = (
        Counter(old[index] for index in removed),
        Counter(now[index] for index in added),
    )
    moved = {now[index]: index for index in added if added_count[now[index]] == 1 and now[index].strip()}
    positions.update(
        {
            index: moved[old[index]]
            for index in removed
            if old[index] in moved and removed_count[old[index]] == 1
        }
    )
    return positions


def _insertion_point(
    hunk: Hunk, old_length: int, positions: dict[int, int], tracked: set[int], now: list[str]
) -> int:
    """Return the index in `now` for a hunk's new lines: next to the nearest old line that still exists."""
    for distance in range(old_length + 1):
        above, below = hunk.start - 1 - distance, hunk.stop + distance
        if above < 0:
            return 0
        if above in positions:
            at = positions[above] + 1
            # Indented lines that were added under that line belong to it, so insert after them.
            while at < len(now) and at not in tracked and now[at].startswith((" ", "\t")):
                at += 1
            return at
        if below in positions:
            return positions[below]
        if below >= old_length:
            break
    return len(now)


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
