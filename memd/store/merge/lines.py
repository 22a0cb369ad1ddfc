"""Merging the lines of a text.

Lines that only make sense together are one unit: a code block, a table, or a list item and what is under it.
Units are merged first, so that none is torn apart. One that both sides have changed is then merged by line.
"""

import enum
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from memd.markdown.blocks import BULLET, fence_end, fence_of
from memd.markdown.patch import Hunk, hunks_of
from memd.markdown.text import eol_of, line_end, lines_of, split_lines

_ITEM = re.compile(rf"{BULLET}[ \t]")


class Policy(enum.Enum):
    """What a merge does where the two sides disagree."""

    REFUSE = enum.auto()
    """Report a conflict, so that the caller can give up."""
    COPY = enum.auto()
    """Take theirs, and report ours, so that the caller can keep it as a copy."""
    COMBINE = enum.auto()
    """Keep both in the file."""


class Merged(NamedTuple):
    text: str
    lost: str | None = None
    """If there is a conflict, which theirs wins in `text`: the merged text in which ours wins."""


class _Sides(NamedTuple):
    """Some lines, without their ends, as they are in each version."""

    base: list[str]
    ours: list[str]
    theirs: list[str]


Lister = Callable[[str], set[str]]
"""Returns the files of which a line has an entry. Such a line is never a conflict: the caller corrects it."""


def lists_nothing(line: str) -> set[str]:
    return set()


def merge_text(base: str, ours: str, theirs: str, policy: Policy, lister: Lister = lists_nothing) -> Merged:
    """Merge two versions of a text."""
    if ours in (base, theirs):
        return Merged(theirs)
    if theirs == base:
        return Merged(ours)
    sides = _with_moves_followed(_Sides(*map(units_of, (base, ours, theirs))))
    merged, lost, has_conflict = list[str](), list[str](), False
    for region in _finest_regions(_without_repeats(sides, policy)):
        if not _is_conflict(region, policy, lister):
            lines = _merged(region, lister)
            merged += lines
            lost += lines
        elif policy is Policy.COMBINE:
            merged += _interleaved(region, repeats=True)
        else:
            merged += region.theirs
            lost += region.ours
            has_conflict = True
    text = _with_line_ends(merged, base, ours, theirs)
    return Merged(text, _with_line_ends(lost, base, ours, theirs) if has_conflict else None)


def combined(ours: str, theirs: str) -> str:
    """Return all units of two texts that have no common base. Those that line up stand once."""
    our_units, their_units = units_of(ours), units_of(theirs)
    units, done = list[str](), 0
    for hunk in hunks_of(their_units, our_units):
        units += their_units[done : hunk.stop] + our_units[hunk.new_start : hunk.new_stop]
        done = hunk.stop
    return _with_line_ends(units + their_units[done:], ours, ours, theirs)


def units_of(text: str) -> list[str]:
    """Return the units of a text. The lines of one are joined by "\\n", and the last has no end."""
    lines, units, start = lines_of(text), [], 0
    while start < len(lines):
        line, stop = lines[start], start + 1
        if fence_of(line) and (last := fence_end(lines, start)) is not None:
            stop = last + 1
        elif line.startswith("|") or _ITEM.match(line):
            goes_on = ("|",) if line.startswith("|") else (" ", "\t")
            while stop < len(lines) and lines[stop].startswith(goes_on) and lines[stop].strip():
                stop = 1 + ((fence_of(lines[stop]) and fence_end(lines, stop)) or stop)
        units.append("\n".join(lines[start:stop]))
        start = stop
    return units


def _lines_in(units: list[str]) -> list[str]:
    return [line for unit in units for line in unit.split("\n")]


def _finest_regions(sides: _Sides) -> Iterator[_Sides]:
    """Yield the regions of units, and the regions of lines inside those that both sides have edited."""
    for region in _regions(sides):
        if not region.base or _is_one_sided(region):
            yield region
            continue
        has_same_blocks = len({sum(1 for line in _lines_in(side) if fence_of(line)) for side in region}) == 1
        if has_same_blocks and min(map(len, region)) == len(region.base):
            yield from _regions(_Sides(*map(_lines_in, region)))
        else:
            yield region


def _with_moves_followed(sides: _Sides) -> _Sides:
    """Apply to a line that one side moved what the other side did to it.

    To a diff, a move is a deletion and an addition, which would bring back what the other side has deleted.
    """
    base, ours, theirs = sides
    for mover_is_ours in (True, False):
        mover, other = (ours, theirs) if mover_is_ours else (theirs, ours)
        moved = _moved_lines(base, mover)
        if not moved:
            continue
        changes = {line: new for line, new in _changed_lines(base, other).items() if line in moved}
        moved_by_both = moved & _moved_lines(base, other)
        base = _replaced(base, changes | {line: [] for line in moved_by_both})
        mover = _replaced(mover, changes)
        other = _replaced(other, {line: [] for line in moved_by_both})
        ours, theirs = (mover, other) if mover_is_ours else (other, mover)
    return _Sides(base, ours, theirs)


def _moved_lines(old: list[str], new: list[str]) -> set[str]:
    """Return the lines that changed their place. A line that stands twice cannot be followed."""
    hunks = hunks_of(old, new)
    removed = {line for hunk in hunks for line in old[hunk.start : hunk.stop]}
    added = {line for hunk in hunks for line in new[hunk.new_start : hunk.new_stop]}
    return {line for line in removed & added if line.strip() and old.count(line) == new.count(line) == 1}


def _changed_lines(old: list[str], new: list[str]) -> dict[str, list[str]]:
    """Return what became of each line that is gone: nothing, or the one line that took its place."""
    changes: dict[str, list[str]] = {}
    for hunk in hunks_of(old, new):
        removed, added = old[hunk.start : hunk.stop], new[hunk.new_start : hunk.new_stop]
        if not added:
            changes |= {line: [] for line in removed}
        elif len(removed) == len(added):
            changes |= {line: [edited] for line, edited in zip(removed, added, strict=True)}
    staying = set(new)
    return {line: became for line, became in changes.items() if line not in staying}


def _replaced(lines: list[str], changes: dict[str, list[str]]) -> list[str]:
    return [new for line in lines for new in changes.get(line, [line])]


def _without_repeats(sides: _Sides, policy: Policy) -> _Sides:
    """Leave out of theirs what ours has added elsewhere: a list item under that heading; for COMBINE any."""
    base, ours, theirs = sides

    def keys_of(units: list[str]) -> list[tuple[str, str] | None]:
        keys, heading = list[tuple[str, str] | None](), ""
        for unit in units:
            heading = unit if unit.startswith("#") and policy is not Policy.COMBINE else heading
            counts = _ITEM.match(unit) or (policy is Policy.COMBINE and unit.strip())
            keys.append((heading, unit) if counts else None)
        return keys

    old, our_keys, their_keys = set(base), keys_of(ours), keys_of(theirs)
    places = {
        our_keys[index]: hunk
        for hunk in hunks_of(base, ours)
        for index in range(hunk.new_start, hunk.new_stop)
        if our_keys[index] and ours[index] not in old
    }
    repeats = set()
    for hunk in hunks_of(base, theirs) if places else ():
        for index in range(hunk.new_start, hunk.new_stop):
            our_hunk = places.get(their_keys[index])
            if our_hunk and (our_hunk.stop < hunk.start or hunk.stop < our_hunk.start):
                repeats.add(index)
    return _Sides(base, ours, [unit for index, unit in enumerate(theirs) if index not in repeats])


def _regions(sides: _Sides) -> Iterator[_Sides]:
    """Split the versions into regions, alternately unchanged and changed.

    Overlapping changes share a region. Changes that are only adjacent get one each.
    """
    base, changed = sides.base, (sides.ours, sides.theirs)
    changes = sorted((hunk, side) for side, lines in enumerate(changed) for hunk in hunks_of(base, lines))
    done = 0
    for start, stop, group in _overlapping(changes):
        unchanged = base[done:start]
        yield _Sides(unchanged, unchanged, unchanged)
        parts = []
        for side, lines in enumerate(changed):
            part, at = [], start
            for hunk in (hunk for hunk, owner in group if owner == side):
                part += base[at : hunk.start] + lines[hunk.new_start : hunk.new_stop]
                at = hunk.stop
            parts.append(part + base[at:stop])
        yield _Sides(base[start:stop], *parts)
        done = stop
    yield _Sides(base[done:], base[done:], base[done:])


def _overlapping(changes: list[tuple[Hunk, int]]) -> list[tuple[int, int, list[tuple[Hunk, int]]]]:
    """Group sorted `(hunk, side)` pairs that overlap or insert at one line, as `(start, stop, pairs)`."""
    groups: list[tuple[int, int, list[tuple[Hunk, int]]]] = []
    for hunk, side in changes:
        start, stop, group = groups[-1] if groups else (-1, -1, [])
        if hunk.start < stop or start == stop == hunk.start == hunk.stop:
            groups[-1] = (start, max(stop, hunk.stop), [*group, (hunk, side)])
        else:
            groups.append((hunk.start, hunk.stop, [(hunk, side)]))
    return groups


def _is_one_sided(region: _Sides) -> bool:
    return region.ours in (region.base, region.theirs) or region.theirs == region.base


def _is_conflict(region: _Sides, policy: Policy, lister: Lister) -> bool:
    if _is_one_sided(region):
        return False
    prose = _Sides(*([line for line in side if line.strip() and not lister(line)] for side in region))
    for part in _regions(prose):
        if _is_one_sided(part) or not part.base:
            continue
        base, ours, theirs = map(set, part)
        our_new, their_new = ours - base, theirs - base
        both_edit = bool(our_new - their_new and their_new - our_new)
        one_edits_one_deletes = bool(our_new) != bool(their_new) and bool(base - ours - theirs)
        if both_edit or (one_edits_one_deletes and policy is Policy.REFUSE):
            return True
    return False


def _merged(region: _Sides, lister: Lister) -> list[str]:
    base, ours, theirs = region
    if _is_one_sided(region):
        return ours if theirs == base else theirs
    if not base:
        return _both_added(ours, theirs)
    # Of a line with entries that both have rewritten, ours stays.
    rewritten = {file for line in ours if line not in base for file in lister(line)}
    theirs = [line for line in theirs if line in base or not (lister(line) and lister(line) <= rewritten)]
    return _interleaved(_Sides(base, ours, theirs), repeats=False)


def _both_added(ours: list[str], theirs: list[str]) -> list[str]:
    shorter, longer = sorted((ours, theirs), key=len)
    if longer[: len(shorter)] == shorter:
        return longer
    if ours[0].startswith((" ", "\t", "|")) and not theirs[0].startswith((" ", "\t", "|")):
        return ours + theirs  # Our sub-items or rows belong to the line above.
    shared = 0
    while ours[shared] == theirs[shared] and ours[shared][:1] in ("#", ""):
        shared += 1
    rest = ours[shared:] if any(ours[:shared]) else ours
    if not any(unit.startswith("#") for unit in (*theirs[shared:], *ours[shared:])):
        rest = [unit for unit in rest if not (_ITEM.match(unit) and unit in theirs)]
    return theirs + rest


def _interleaved(region: _Sides, *, repeats: bool) -> list[str]:
    """Apply both sides' changes to the base. Without `repeats`, a line that both have added stands once."""
    base = region.base
    added: list[list[str]] = [[] for _ in range(len(base) + 1)]
    removed, taken = set[int](), Counter[str]()
    for side in (region.theirs, region.ours):
        for hunk in hunks_of(base, side):
            removed.update(range(hunk.start, hunk.stop))
            for line in side[hunk.new_start : hunk.new_stop]:
                if side is region.theirs:
                    taken[line] += 1
                elif taken[line] and not repeats:
                    taken[line] -= 1
                    continue
                added[hunk.start].append(line)
    lines = []
    for index, line in enumerate(base):
        lines += added[index] if index in removed else [*added[index], line]
    return lines + added[-1]


def _with_line_ends(lines: list[str], base: str, ours: str, theirs: str) -> str:
    """Join merged lines. They end as in ours, unless theirs has changed that."""
    is_restyled = eol_of(theirs) != eol_of(base) and all(map(_has_line_end, (base, theirs)))
    styled = theirs if is_restyled or not _has_line_end(ours) else ours
    eol, ends = eol_of(styled), {line.rstrip("\r\n"): line_end(line) for line in split_lines(styled)}
    text = "".join(line + (ends.get(line) or eol) for line in _lines_in(lines))
    last = ours if _is_unterminated(theirs) == _is_unterminated(base) else theirs
    return text.removesuffix(line_end(text)) if _is_unterminated(last) else text


def _has_line_end(text: str) -> bool:
    return "\n" in text or "\r" in text


def _is_unterminated(text: str) -> bool:
    return bool(text) and not line_end(text)
