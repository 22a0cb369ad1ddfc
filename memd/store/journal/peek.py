"""Reading a journal without opening its store, as an audit with no daemon does. Nothing is written."""

import contextlib
import os
import sqlite3
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from msgspec import convert, json

from memd.store.journal.database import FILE_NAME, FORMAT, read_only
from memd.store.journal.drops import Drops
from memd.store.journal.metadata import Kind
from memd.store.journal.past_secrets import Query
from memd.store.journal.trail import LAST_SEEN, LastSeen, last_seen_in

T = TypeVar("T")


class KnownFile(NamedTuple):
    id: str
    hash: str
    touched: float


@dataclass
class Peek:
    files: dict[str, KnownFile] = field(default_factory=dict)
    """By path, the latest version of each file that the journal has."""
    last_seen: dict[str, LastSeen] = field(default_factory=dict)
    """By path, the record that was last there."""
    _rows: dict[str, dict[str, Any]] = field(default_factory=dict)

    def metadata(self, kind: Kind[T]) -> T:
        return convert(self._rows.get(kind.name, {}), kind.type)


def peek(state_dir: str) -> Peek:
    """Return what the journal in `state_dir` holds. A missing, damaged or newer one reads as empty."""
    with contextlib.suppress(sqlite3.Error), _connect(state_dir) as db:
        if db.execute("PRAGMA user_version").fetchone()[0] <= FORMAT:
            rows: dict[str, dict[str, Any]] = {}
            for kind, key, value in db.execute("SELECT kind, key, value FROM notes"):
                rows.setdefault(kind, {})[key] = json.decode(value)
            latest = db.execute("SELECT path, id, hash, touched, max(seq) FROM versions GROUP BY id")
            files = {path: KnownFile(id, hash, touched) for path, id, hash, touched, _ in latest if hash}
            return Peek(files, last_seen_in(db.execute(LAST_SEEN, (sys.maxsize,))), rows)
    return Peek()


def with_query(state_dir: str, work: Callable[[Query], list[T]]) -> list[T]:
    """Return what `work` finds in the journal in `state_dir`, or nothing if there is none."""
    with contextlib.suppress(sqlite3.Error), _connect(state_dir) as db:
        return work(lambda sql, *values: db.execute(sql, values).fetchall())
    return []


def with_drops(state_dir: str, work: Callable[[Drops], list[T]]) -> list[T]:
    last = "SELECT coalesce(max(seq), 0) FROM commits"
    return with_query(state_dir, lambda query: work(Drops(query, query(last)[0][0])))


def hashes(state_dir: str) -> list[tuple[str, str]]:
    """Return the id and the hash of each version in the journal in `state_dir`."""
    return with_query(state_dir, lambda query: query("SELECT id, hash FROM versions WHERE hash IS NOT NULL"))


def _connect(state_dir: str) -> contextlib.closing[sqlite3.Connection]:
    return read_only(os.path.join(state_dir, FILE_NAME))
