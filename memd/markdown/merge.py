"""Three-way merges of a record: the header key by key, and the body line by line.

`base` is the common ancestor of `ours` and `theirs`. A merge returns None on a conflict.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from memd.errors import Invalid
from memd.markdown import record
from memd.markdown.dates import parse_date
from memd.markdown.header import read_header
from memd.markdown.patch import Hunk, hunks_of
from memd.markdown.text import eol_of, line_end, split_lines, with_eol

# Tools set these keys whenever they save, so different values are not a conflict.
_LATEST_WINS = ("confirmed", "modified", "last_updated", "valid_from")
_THEIRS_WINS = ("author", "id", "schema", "renewals", "originsessionid", "node_type")


class Region(NamedTuple):
    """One range of lines, as it is in each of the three versions."""

    base: list[str]
    ours: list[str]
    theirs: list[str]

    def merged(self, *, strict: bool = False) -> list[str] | None:
        """Return the merged lines, or None if the two sides replaced the same lines with different text.

        With `strict`, it is also a conflict if one side deleted a line that the other changed.
        """
        if self.ours in (self.base, self.theirs):
            return self.theirs
        if self.theirs == self.base:
            return self.ours
        if not self.base:  # Both sides inserted lines here. Keep both.
            shorter, longer = sorted((self.ours, self.theirs), key=len)
            return longer if longer[: len(shorter)] == shorter else self.theirs + self.ours
        for trimmed, other in ((self.ours, self.theirs), (self.theirs, self.ours)):
            if set(trimmed) <= set(self.base):  # One side only deleted lines. The other's edits win.
                deleted = set(self.base) - set(trimmed)
                if strict and not (deleted <= set(other) or set(other) <= set(self.base)):
                    return None
                return [line for line in other if line not in deleted]
        return None


def regions(base: list[str], ours: list[str], theirs: list[str]) -> Iterator[Region]:
    """Split the versions into regions, alternately unchanged and changed.

    Overlapping changes share a region. Changes that are only adjacent get one each.
    """
    sides = (ours, theirs)
    changes = sorted((hunk, side) for side, lines in enumerate(sides) for hunk in hunks_of(base, lines))
    done = 0
    for start, stop, group in _overlapping(changes):
        yield Region(*[base[done:start]] * 3)
        parts = []
        for side, lines in enumerate(sides):
            part, at = [], start
            for hunk in (hunk for hunk, owner in group if owner == side):
                part += base[at : hunk.start] + lines[hunk.new_start : hunk.new_stop]
                at = hunk.stop
            parts.append(part + base[at:stop])
        yield Region(base[start:stop], *parts)
        done = stop
    yield Region(*[base[done:]] * 3)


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


def lines_of(text: str) -> list[str]:
    """Return the lines of `text` without their line ends."""
    return [line.rstrip("\r\n") for line in split_lines(text)]


def merge_lines(base: str, ours: str, theirs: str, *, strict: bool = False) -> str | None:
    """Merge line by line. Return the text with "\\n" line ends, or None on a conflict."""
    merged = _merged_lines(regions(*map(lines_of, (base, ours, theirs))), strict)
    return None if merged is None else "".join(line + "\n" for line in merged)


def merge_plain(base: str, ours: str, theirs: str, *, strict: bool = False) -> str | None:
    """Merge a file that has no header, and in which each line's end matters. Return None on a conflict."""
    merged = _merged_lines(regions(*map(split_lines, (base, ours, theirs))), strict)
    return "".join(merged) if merged is not None and all(map(line_end, merged[:-1])) else None


def _merged_lines(parts: Iterator[Region], strict: bool) -> list[str] | None:
    merged: list[str] = []
    for region in parts:
        if (lines := region.merged(strict=strict)) is None:
            return None
        merged += lines
    return merged


def merge_record(base: str | None, ours: str, theirs: str, *, strict: bool = False) -> str | None:
    """Merge two versions of a record, using the line ends of `theirs`. Return None on a conflict.

    `base` is None if both sides created the record. One body must then be a prefix of the other.
    """
    eol = eol_of(theirs)
    old, mine, other = (record.body_of(text) for text in (base or "", ours, theirs))
    if base is None:
        old = min(mine, other, key=len)
        if not (mine.startswith(old) and other.startswith(old)):
            return None
    body: str | None = other if mine in (old, other) else mine
    if len({old, mine, other}) == 3:
        body = merge_lines(old, mine, other, strict=strict)
    try:
        with_header = _merge_header(base or "", ours, theirs, eol)
        return None if body is None or with_header is None else record.set_body(with_header, body, eol)
    except Invalid:
        return None


def _merge_header(base: str, ours: str, theirs: str, eol: str) -> str | None:
    """Return a record with the merged header, or None on a conflict. The caller replaces its body."""
    headers = [read_header(text) for text in (base, ours, theirs)]
    old, mine, other = (
        with_eol(text[: header.end], "\n") for text, header in zip((base, ours, theirs), headers, strict=True)
    )
    if mine in (old, other):
        return theirs
    if other == old:
        return with_eol(ours, eol)
    base_values, our_values, their_values = (header.values for header in headers)
    changed = {
        key: our_values.get(key)
        for key in base_values | our_values
        if our_values.get(key) not in (base_values.get(key), their_values.get(key))
    }
    values = {}
    for key, value in changed.items():
        if their_values.get(key) in (base_values.get(key), None):
            values[key] = _typed(value)
        elif key in _LATEST_WINS:
            if (parse_date(str(value)) or 0) > (parse_date(str(their_values[key])) or 0):
                values[key] = value
        elif value is not None and key not in _THEIRS_WINS:
            return None
    removed = [key for key, value in values.items() if value is None]
    kept = {key: value for key, value in values.items() if value is not None}
    return record.set_keys(record.unset_keys(theirs, removed), kept, eol)


def _typed(value: Any) -> Any:
    """Turn "true", "false" and single digits into a bool or an int, so that they are written unquoted."""
    if value in ("true", "false"):
        return value == "true"
    return int(value) if isinstance(value, str) and value in tuple("0123456789") else value
