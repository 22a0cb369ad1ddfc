"""Changes by whole lines: shown as a diff, or carried over to a text that has moved on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from memd.markdown.text import eol_of, line_end, split_lines

_CONTEXT = 3
# difflib is quadratic or worse, so a changed stretch longer than this is taken as one block.
_MAX_COMPARED = 1500


class Hunk(NamedTuple):
    """The old lines from `start` to `stop` became the new lines from `new_start` to `new_stop`."""

    start: int
    stop: int
    new_start: int
    new_stop: int


def hunks_of(old: list[str], new: list[str]) -> list[Hunk]:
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
    """`current` with the changes from `before` to `after`, or None if a line that they replace is gone."""
    if current == before:
        return after
    after_lines, lines = split_lines(after), split_lines(current)
    old, new, now = (
        [line.rstrip("\r\n") for line in each] for each in (split_lines(before), after_lines, lines)
    )
    where = _follow(old, now)
    followed = set(where.values())
    arrived = Counter(line for index, line in enumerate(now) if index not in followed)
    removed: set[int] = set()
    added: dict[int, list[str]] = {}
    for hunk in hunks_of(old, new):
        # A blank line has no identity, so that it is gone already is no conflict.
        if any(index not in where and old[index].strip() for index in range(hunk.start, hunk.stop)):
            return None
        places = [where[index] for index in range(hunk.start, hunk.stop) if index in where]
        removed.update(places)
        incoming = new[hunk.new_start : hunk.new_stop]
        if len(places) == len(incoming):
            for at, line in zip(places, incoming, strict=True):
                added.setdefault(at, []).append(line)
        elif places:
            added.setdefault(places[0], []).extend(incoming)
        elif not any(map(str.strip, incoming)) or not all(arrived[line] for line in incoming if line.strip()):
            added.setdefault(_gap(hunk, len(old), where, followed, now), []).extend(incoming)
    eol = eol_of(current if len(lines) > 1 or line_end(current) else after)
    result = []
    for index, line in enumerate(lines):
        end = line_end(line) or eol
        result += [text + (end if index in removed else eol) for text in added.get(index, ())]
        if index not in removed:
            result.append(now[index] + end)
    result += [text + eol for text in added.get(len(lines), ())]
    model = current if current and _is_finished(before) == _is_finished(after) else after
    if result and not _is_finished(model):
        result[-1] = result[-1].rstrip("\r\n")
    return "".join(result)


def _is_finished(text: str) -> bool:
    return not text or bool(line_end(text))


def _follow(old: list[str], now: list[str]) -> dict[int, int]:
    """Where each old line is now: in step with its neighbours or, if it was moved, by its text."""
    where: dict[int, int] = {}
    left: list[int] = []
    came: list[int] = []
    done = new_done = 0
    for hunk in [*hunks_of(old, now), Hunk(len(old), len(old), len(now), len(now))]:
        where.update(zip(range(done, hunk.start), range(new_done, hunk.new_start), strict=True))
        left += range(hunk.start, hunk.stop)
        came += range(hunk.new_start, hunk.new_stop)
        done, new_done = hunk.stop, hunk.new_stop
    left_count, came_count = Counter(old[index] for index in left), Counter(now[index] for index in came)
    moved = {now[index]: index for index in came if came_count[now[index]] == 1 and now[index].strip()}
    where.update(
        {index: moved[old[index]] for index in left if old[index] in moved and left_count[old[index]] == 1}
    )
    return where


def _gap(hunk: Hunk, length: int, where: dict[int, int], followed: set[int], now: list[str]) -> int:
    """Where inserted lines go: beside the nearest old neighbour that is still there."""
    for distance in range(length + 1):
        above, below = hunk.start - 1 - distance, hunk.stop + distance
        if above < 0:
            return 0
        if above in where:
            at = where[above] + 1
            # Lines that were indented under the neighbour since then are part of it.
            while at < len(now) and at not in followed and now[at].startswith((" ", "\t")):
                at += 1
            return at
        if below in where:
            return where[below]
        if below >= length:
            break
    return len(now)


def unified_diff(old: str, new: str, old_path: str | None, new_path: str | None) -> str:
    """A diff in git's style, or "" if nothing differs. A path of None is a file that does not exist."""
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
    """Only "\\n" ends a line for patch and git."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _groups(hunks: list[Hunk]) -> Iterator[list[Hunk]]:
    start = 0
    for index in range(1, len(hunks) + 1):
        if index == len(hunks) or hunks[index].start - hunks[index - 1].stop > 2 * _CONTEXT:
            yield hunks[start:index]
            start = index


def _label(side: str, path: str | None) -> str:
    if path is None:
        return "/dev/null"
    escaped = path.translate({ord("\\"): "\\\\", ord('"'): '\\"', 9: "\\t", 10: "\\n", 13: "\\r"})
    return f"{side}/{path}" if escaped == path else f'"{side}/{escaped}"'


def _range(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [
        mark + (line if line.endswith("\n") else line + "\n\\ No newline at end of file\n") for line in lines
    ]
