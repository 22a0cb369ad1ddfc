"""Three-way merges of a record: its header key by key, and its body line by line. None means a conflict."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from memd.errors import Invalid
from memd.markdown import record
from memd.markdown.dates import parse_date
from memd.markdown.header import read_header
from memd.markdown.patch import Hunk, hunks_of
from memd.markdown.text import eol_of, split_lines, with_eol

# Tools set these at each save, so two values are no disagreement.
_LATEST_WINS = ("confirmed", "modified", "last_updated", "valid_from")
_EITHER_WILL_DO = ("author", "id", "schema", "renewals", "originsessionid", "node_type")


class Region(NamedTuple):
    """One stretch of lines, as each side has it."""

    base: list[str]
    ours: list[str]
    theirs: list[str]

    def settled(self) -> list[str] | None:
        """Its lines, unless both sides wrote something else in the place of the same ones."""
        if self.ours in (self.base, self.theirs):
            return self.theirs
        if self.theirs == self.base:
            return self.ours
        if not self.base:  # Two appends both stay.
            shorter, longer = sorted((self.ours, self.theirs), key=len)
            return longer if longer[: len(shorter)] == shorter else self.theirs + self.ours
        for trimmed, other in ((self.ours, self.theirs), (self.theirs, self.ours)):
            if set(trimmed) <= set(self.base):  # An edit beats a delete.
                deleted = set(self.base) - set(trimmed)
                return [line for line in other if line not in deleted]
        return None


def regions(base: list[str], ours: list[str], theirs: list[str]) -> Iterator[Region]:
    """Changes that only touch are regions of their own. Those that overlap are one."""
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
    groups: list[tuple[int, int, list[tuple[Hunk, int]]]] = []
    for hunk, side in changes:
        start, stop, group = groups[-1] if groups else (-1, -1, [])
        if hunk.start < stop or start == stop == hunk.start == hunk.stop:
            groups[-1] = (start, max(stop, hunk.stop), [*group, (hunk, side)])
        else:
            groups.append((hunk.start, hunk.stop, [(hunk, side)]))
    return groups


def lines_of(text: str) -> list[str]:
    return [line.rstrip("\r\n") for line in split_lines(text)]


def merge_lines(base: str, ours: str, theirs: str) -> str | None:
    """With "\\n" line ends."""
    merged: list[str] = []
    for region in regions(*map(lines_of, (base, ours, theirs))):
        if (lines := region.settled()) is None:
            return None
        merged += lines
    return "".join(line + "\n" for line in merged)


def merge_record(base: str | None, ours: str, theirs: str) -> str | None:
    """In the line ends of `theirs`. With no base, both made the record, and one body must begin the other."""
    eol = eol_of(theirs)
    old, mine, other = (record.body_of(text) for text in (base or "", ours, theirs))
    if base is None:
        old = min(mine, other, key=len)
        if not (mine.startswith(old) and other.startswith(old)):
            return None
    body = other if mine in (old, other) else mine if other == old else merge_lines(old, mine, other)
    try:
        headed = _merge_header(base or "", ours, theirs, eol)
        return None if body is None or headed is None else record.set_body(headed, body, eol)
    except Invalid:
        return None


def _merge_header(base: str, ours: str, theirs: str, eol: str) -> str | None:
    """Some text that has the merged header."""
    headers = [read_header(text) for text in (base, ours, theirs)]
    old, mine, other = (
        with_eol(text[: header.end], "\n") for text, header in zip((base, ours, theirs), headers, strict=True)
    )
    if mine in (old, other):
        return theirs
    if other == old:
        return with_eol(ours, eol)
    was, now, rival = (header.values for header in headers)
    changed = {key: now.get(key) for key in was | now if now.get(key) not in (was.get(key), rival.get(key))}
    values = {}
    for key, value in changed.items():
        if rival.get(key) in (was.get(key), None):
            values[key] = _typed(value)
        elif key in _LATEST_WINS:
            if (parse_date(str(value)) or 0) > (parse_date(str(rival[key])) or 0):
                values[key] = value
        elif value is not None and key not in _EITHER_WILL_DO:
            return None
    gone = [key for key, value in values.items() if value is None]
    kept = {key: value for key, value in values.items() if value is not None}
    return record.set_keys(record.unset_keys(theirs, gone), kept, eol)


def _typed(value: Any) -> Any:
    """A header is read as text. These two kinds are written without quotes."""
    if value in ("true", "false"):
        return value == "true"
    return int(value) if isinstance(value, str) and value in tuple("0123456789") else value
