"""Where each line came from, worked out from the versions of its file.

A line goes by its words, so a new place or a link's new target leaves it the same line. The index and the
overflow pages count as one file. `metadata.ORIGINS` has what the versions cannot tell: the origins of lines
that came by sync, move or merge, and of those whose first version was pruned.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from msgspec import structs

from memd.markdown.dates import parse_date
from memd.markdown.text import decode, lines_of
from memd.projects.sessions import AgentSession
from memd.store.journal import delta, metadata
from memd.store.journal.database import Journal, to_json
from memd.store.journal.metadata import Origin
from memd.store.model import layout
from memd.store.model.document import Doc

_TARGET = re.compile(r"\]\(([^()\n]*)\)")
_VERSIONS = """
SELECT seq, time / 1e6, actor, source, reason, coalesce(instr(result, '"undone":'), 0),
       id, hash, cut, touched, depth, head, tail, middle
FROM versions JOIN commits USING (seq)
WHERE id IN (SELECT value FROM json_each(?1)) AND seq <= ?3 AND seq >= (
    SELECT coalesce(max(seq), 0) FROM versions AS whole WHERE id = versions.id AND seq <= ?2 AND depth = 0
) ORDER BY seq"""
MOVED = "moved from "
"""Starts the reason of the commit that receives a note from another store."""


def key_of(line: str) -> int:
    words = _TARGET.sub("]", line).lstrip("\ufeff").split()
    return zlib.crc32(" ".join(words).encode(errors="surrogatepass"))


class Step(NamedTuple):
    """One commit, as it concerns a file."""

    seq: int
    origin: Origin
    is_authored: bool
    """False if it only moved text, or brought it back, as a repair or an undo does."""
    is_first: bool
    """Whether history starts with this version, and cannot say who wrote it."""
    before: Mapping[int, str]
    after: Mapping[int, str]
    """The lines, by key."""

    @property
    def is_carried(self) -> bool:
        """Whether its new lines were written elsewhere, or before history starts."""
        return self.is_first or self.origin.source in ("sync", "merge")


class Origins:
    """The origins of a store's lines at commit `seq`. It caches them, so use one for a single request."""

    def __init__(self, journal: Journal, seq: int) -> None:
        self._journal, self._seq = journal, seq
        self._by_id: dict[str, dict[int, Origin]] = {}
        self._last_lines: dict[str, Mapping[int, str]] = {}
        self._keys: dict[str, int] = {}
        self._sessions: dict[str, AgentSession | None] = {}

    def of_line(self, id: str, line: str) -> Origin | None:
        return self.of_file(id).get(key_of(line))

    def of_file(self, id: str) -> Mapping[int, Origin]:
        """Return, by key, the origin of each line that the file has or had."""
        id = shared_id(id)
        if id not in self._by_id:
            self._by_id[id] = self._traced(id)
        return self._by_id[id]

    def lines_now(self, id: str) -> Mapping[int, str]:
        self.of_file(id)
        return self._last_lines.get(shared_id(id), {})

    def session(self, actor: str) -> AgentSession | None:
        if actor not in self._sessions:
            self._sessions[actor] = self._journal.metadata_of(metadata.SESSIONS, actor)
        return self._sessions[actor]

    def to_carry(self, id: str) -> dict[int, Origin]:
        """Return the origins of a file's present lines, as another store needs them."""
        return self._with_agents({key: self.of_file(id)[key] for key in self.lines_now(id)})

    def to_push(self, id: str, keys: Iterable[int], since: int) -> dict[int, Origin]:
        """Like `to_carry`, for these lines. Older history is read only for one not written after `since`."""
        recent: dict[int, Origin] = {}
        for step in self.steps(id, since):
            for key in step.after.keys() - step.before.keys():
                if step.is_carried:
                    recent.pop(key, None)
                elif step.is_authored:
                    recent[key] = step.origin
        return self._with_agents(
            {key: origin for key in keys if (origin := recent.get(key) or self.of_file(id).get(key))}
        )

    def _with_agents(self, found: Mapping[int, Origin]) -> dict[int, Origin]:
        return {
            key: structs.replace(origin, agent=session.agent)
            if (session := self.session(origin.actor))
            else origin
            for key, origin in found.items()
        }

    def touched(self, doc: Doc, line: str) -> float:
        """Return when a record's line was written, or when the record was confirmed if that is later."""
        origin, confirmed = self.of_line(doc.id, line), parse_date(doc.header.get("confirmed") or "")
        return min(doc.touched, max(origin.time, confirmed or 0)) if origin else doc.touched

    def carried(self, id: str) -> dict[int, Origin]:
        groups = self._journal.metadata_of(metadata.ORIGINS, shared_id(id)) or ()
        return {key: origin for origin, keys in groups for key in keys}

    def _traced(self, id: str) -> dict[int, Origin]:
        known, carried = dict[int, Origin](), self.carried(id)
        for step in self.steps(id):
            self._last_lines[id] = step.after
            for key in step.after.keys() - step.before.keys():
                if step.is_carried:
                    known[key] = carried.get(key) or step.origin
                elif step.is_authored:
                    known[key] = step.origin
                elif key not in known:
                    known[key] = carried.get(key) or _of_reworded_entry(step, key, known) or step.origin
        return known

    @cached_property
    def page_ids(self) -> list[str]:
        # Every page's id starts as the index's does.
        sql = "SELECT DISTINCT id FROM versions WHERE id >= ?1 AND id < ?1 || 'a'"
        return [id for (id,) in self._journal.query(sql, layout.INDEX_ID) if layout.is_reserved(id)]

    def steps(self, id: str, after: int = 0) -> Iterator[Step]:
        """Yield the commits since `after` that changed a file, oldest first."""
        ids = self.page_ids if layout.is_reserved(id) else [id]
        data = {id: bytearray() for id in ids}
        lines, times = dict[str, dict[int, str]](), dict[str, float]()
        before: dict[int, str] = {}
        rows = self._journal.query(_VERSIONS, to_json(ids), after, self._seq)
        for (seq, time, actor, source, reason, is_undo), versions in groupby(rows, lambda row: row[:6]):
            is_first, when = seq == 1 or (actor, reason) == ("memd", "adopted"), time
            for file, hash, cut, touched, *stored in (row[6:] for row in versions):
                delta.apply(data[file], delta.Delta(*stored))
                lines[file] = self._lines(bytes(data[file])) if hash else {}
                is_first |= bool(cut)
                # A write that memd found at its start is older than its commit.
                if hash and (is_first or (source == "outside" and times.get(file) != touched)):
                    when = min(time, touched)
                times[file] = touched
            origin = Origin(when) if is_first else Origin(when, actor, source)
            is_moved = source == "upkeep" or actor == "memd" or reason.startswith((MOVED, "restore "))
            now = {key: line for part in lines.values() for key, line in part.items()}
            if seq > after:
                yield Step(seq, origin, not (is_first or is_moved or is_undo), is_first, before, now)
            before = now

    def _lines(self, data: bytes) -> dict[int, str]:
        keys, found = self._keys, {}
        for line in lines_of(decode(data).text):
            if line.strip():
                found[keys[line] if line in keys else keys.setdefault(line, key_of(line))] = line
        return found


def shared_id(id: str) -> str:
    return layout.INDEX_ID if layout.is_reserved(id) else id


def _of_reworded_entry(step: Step, key: int, known: Mapping[int, Origin]) -> Origin | None:
    """Return the origin of the entry that a repair has shortened into this line."""
    if targets := _TARGET.findall(step.after[key])[:1]:
        for old in step.before.keys() - step.after.keys():
            if _TARGET.findall(step.before[old])[:1] == targets:
                return known.get(old)
    return None


def grouped(origins: Mapping[int, Origin]) -> list[tuple[Origin, list[int]]]:
    groups: dict[Origin, list[int]] = {}
    for key, origin in origins.items():
        groups.setdefault(origin, []).append(key)
    return list(groups.items())


def keep(journal: Journal, id: str) -> None:
    """Save the origins of a file's lines before its older versions go, in the open transaction."""
    seq = journal.last_commit()[0]
    origins = Origins(journal, seq)
    present = origins.lines_now(id)
    kept = {key: origin for key, origin in origins.of_file(id).items() if key in present}
    journal.put_metadata(metadata.ORIGINS, {shared_id(id): grouped(kept) or None})
