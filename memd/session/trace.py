"""Logs what each session loaded, searched and opened, and its size in characters. Prompts are never stored.

The trace holds usage data and no notes, so it is written without fsync, and its errors never fail a
request.
"""

import contextlib
import glob
import os
import sqlite3
import threading
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

from msgspec import json

from memd import paths, phrases, protocol, results, times
from memd.config.settings import DAY
from memd.errors import Invalid, MemdError, NotFound
from memd.markdown import credentials
from memd.phrases import Hint
from memd.store import Store, is_corruption, resting, to_json

Kind = Literal["tools", "loaded", "injected", "searched", "opened"]

NO_SESSION = "-"
_FILE_NAME = "trace.db"
_KEEP_SECONDS = 90 * DAY
_KEEP_STEPS = 50_000
_MAX_SHOWN = 200
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -200;
CREATE TABLE IF NOT EXISTS steps (time REAL, session TEXT, kind TEXT, chars INTEGER, ids TEXT, query TEXT);
CREATE TABLE IF NOT EXISTS given (time REAL, session TEXT, records TEXT);
CREATE TABLE IF NOT EXISTS cues (time REAL, session TEXT, id TEXT, kind TEXT);
CREATE INDEX IF NOT EXISTS given_by_session ON given (session);
"""


class _TraceDatabase:
    """The SQLite database that holds one store's trace."""

    def __init__(self, store: Store) -> None:
        self._lock = threading.Lock()
        self._path = os.path.join(store.info.state_dir, _FILE_NAME)
        self._db: sqlite3.Connection | None = None
        self._closed = False

    def run(self, sql: str, *values: object) -> list[Any]:
        """Run a statement and return its rows, or [] on any error. A corrupt database is deleted."""
        with self._lock:
            if self._closed:
                return []
            resting.DATABASES.use(self)
            try:
                self._db = self._db or self._open()
                return self._db.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                if is_corruption(error):
                    self._discard()
                return []

    def _open(self) -> sqlite3.Connection:
        with contextlib.suppress(OSError):
            os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY | os.O_EXCL, 0o600))
        db = sqlite3.connect(self._path, timeout=0.1, isolation_level=None, check_same_thread=False)
        try:
            db.executescript(_SCHEMA)
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _discard(self) -> None:
        self._disconnect()
        for suffix in ("", "-wal", "-shm"):
            with contextlib.suppress(OSError):
                os.unlink(self._path + suffix)

    def rest(self) -> None:
        if self._lock.acquire(blocking=False):
            self._disconnect()
            self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None
        resting.DATABASES.leave(self)


def note(
    store: Store,
    session: str | None,
    kind: Kind,
    chars: int,
    ids: Iterable[str] = (),
    query: str | None = None,
) -> None:
    """Add a step to the session's trace. For a search, `ids` are the hits."""
    row = (
        store.info.clock.now(),
        session or NO_SESSION,
        kind,
        chars,
        to_json(list(ids)),
        query and credentials.redact(query[:2000])[:200],
    )
    with contextlib.suppress(MemdError):
        store.attached(_TraceDatabase).run("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", *row)
    if kind == "injected":
        store.info.log.info("injected", actor=session, ids=json.decode(row[4]), chars=chars, seq=store.seq)


def note_given(store: Store, session: str | None, chars: int, records: Sequence[tuple[str, str]]) -> None:
    """Add a step in which memd put records into the session's context. Each is a store's name and an id."""
    note(store, session, "injected", chars, [id for _, id in records])
    with contextlib.suppress(MemdError):
        row = store.info.clock.now(), session or NO_SESSION, to_json(list(records))
        store.attached(_TraceDatabase).run("INSERT INTO given VALUES (?, ?, ?)", *row)


def given(store: Store, session: str) -> set[tuple[str, str]]:
    """Return the records that memd has already put into this session's context."""
    rows = store.attached(_TraceDatabase).run("SELECT records FROM given WHERE session = ?", session)
    return {(name, id) for (records,) in rows for name, id in json.decode(records)}


def shown(store: Store, session: str) -> list[tuple[float, list[str]]]:
    """Return the time and the records' ids of each of the session's steps."""
    sql = "SELECT time, ids FROM steps WHERE session = ? AND ids != '[]'"
    return [(time, json.decode(ids)) for time, ids in store.attached(_TraceDatabase).run(sql, session)]


def is_first_time(store: Store, session: str, about: str) -> bool:
    """Return whether memd has yet to tell the session this, and note that it now does.

    If that cannot be noted, the answer is no: a tool that is stopped each time would never run.
    """
    sql = """INSERT INTO given SELECT ?1, ?2, ?3
             WHERE NOT EXISTS (SELECT 1 FROM given WHERE session = ?2 AND records = ?3) RETURNING 1"""
    return bool(
        store.attached(_TraceDatabase).run(sql, store.info.clock.now(), session, to_json([("", about)]))
    )


def forget_told(store: Store, session: str) -> None:
    """Start afresh with a session that has lost its context."""
    store.attached(_TraceDatabase).run("DELETE FROM given WHERE session = ?", session)


def note_cue(store: Store, session: str, id: str, kind: Literal["stop", "reminder", "sent_again"]) -> None:
    """Count what a note's cue did. Only the first call after a stop counts as sent again."""
    run = store.attached(_TraceDatabase).run
    last = "SELECT kind FROM cues WHERE session = ? AND id = ? ORDER BY rowid DESC LIMIT 1"
    if kind != "sent_again" or run(last, session, id) == [("stop",)]:
        run("INSERT INTO cues VALUES (?, ?, ?, ?)", store.info.clock.now(), session, id, kind)


def _cue_counts(store: Store, session: str | None) -> list[results.CueCount]:
    sql = """SELECT id, sum(kind = 'stop'), sum(kind = 'reminder'), sum(kind = 'sent_again') FROM cues
             WHERE ?1 IS NULL OR session = ?1 OR instr(session, ?1 || '/') = 1
             GROUP BY id ORDER BY count(*) DESC, id LIMIT ?2"""
    return [
        {"id": id, "stops": stops, "reminders": reminders, "sent_again": again}
        for id, stops, reminders, again in store.attached(_TraceDatabase).run(sql, session, _MAX_SHOWN)
    ]


def prune(store: Store) -> None:
    """Delete the rows that are past the age limit or the count limit."""
    for table in ("steps", "given", "cues"):
        old = f"DELETE FROM {table} WHERE time < ? OR rowid <= (SELECT max(rowid) FROM {table}) - ?"
        store.attached(_TraceDatabase).run(old, store.info.clock.now() - _KEEP_SECONDS, _KEEP_STEPS)


def erase_queries() -> list[str]:
    """Erase every search's query, from every store's trace. Returns the files in which that failed.

    A query may quote a purged text, and is in the trace of the searching session's store, not the record's.
    """
    failed = []
    for file in glob.glob(f"{glob.escape(paths.state_dir())}/stores/*/{_FILE_NAME}"):
        try:
            with contextlib.closing(sqlite3.connect(file, timeout=1, isolation_level=None)) as db:
                # VACUUM also drops the free pages, which hold the steps that were pruned.
                db.executescript("PRAGMA synchronous = OFF; UPDATE steps SET query = NULL; VACUUM;")
                if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    failed.append(file)
        except sqlite3.Error:
            failed.append(file)
    return failed


def _steps(store: Store) -> list[tuple[float, str, results.Step]]:
    """Return every step as (time, session, step), oldest first.

    Writes are read from the journal, so that tracing adds no work to a commit.
    """
    rows = store.attached(_TraceDatabase).run("SELECT time, session, kind, chars, ids, query FROM steps")
    written = store.history().written_since(store.info.clock.now() - _KEEP_SECONDS, _KEEP_STEPS)
    rows += [(each.time, each.actor, "written", each.chars, to_json(each.ids), None) for each in written]
    return [
        (
            time,
            session,
            {
                "time": times.iso(time),
                "kind": kind,
                "chars": chars or 0,
                "ids": json.decode(ids),
                "query": query,
            },
        )
        for time, session, kind, chars, ids, query in sorted(rows, key=lambda row: row[0])
    ]


def trace(store: Store, params: protocol.Trace) -> results.Trace:
    """Return usage statistics for all sessions, or for the session `params.of` along with its steps."""
    by_session: dict[str, list[results.Step]] = {}
    for _, session, step in _steps(store):
        by_session.setdefault(session, []).append(step)
    of = None if params.of is None else _session_for(params.of, by_session)
    if of is not None:
        by_session = {of: by_session[of]}

    steps = [step for each in by_session.values() for step in each]
    opened = {id for step in steps if step["kind"] == "opened" for id in step["ids"]}
    searches = sorted((step for step in steps if step["kind"] == "searched"), key=lambda step: step["time"])
    never_opened = sorted(doc.id for doc in store.snapshot().catalog.records() if doc.id not in opened)
    sessions = sorted(
        map(_summary, by_session, by_session.values()), key=lambda each: each["last"], reverse=True
    )
    shown = steps[-_MAX_SHOWN:] if of else []
    for step in shown:
        step["ids"] = step["ids"][:_MAX_SHOWN]
    return {
        "sessions": sessions[:_MAX_SHOWN],
        "steps": shown,
        "searches": len(searches),
        "followed": sum(map(_followed, by_session.values())),
        "found_nothing": list(
            dict.fromkeys(s["query"] for s in reversed(searches) if s["query"] and not s["ids"])
        )[:_MAX_SHOWN],
        "never_opened": never_opened[:_MAX_SHOWN],
        "never_opened_count": len(never_opened),
        "cues": _cue_counts(store, of),
    }


def _session_for(prefix: str, sessions: Collection[str]) -> str:
    """Return the session with this name, or the only one that starts so, apart from its sub-agents."""
    if prefix in sessions:
        return prefix
    found = {each for each in sessions if prefix and each.startswith(prefix)}
    names = sorted(each for each in found if each.rpartition("/")[0] not in found)
    hint = Hint(["trace"], " lists the sessions.")
    if not names:
        raise NotFound(f"there is no trace of the session {prefix}", hint)
    if len(names) > 1:
        raise Invalid(
            f"{prefix[:200]!r} is the start of several sessions: {phrases.first_few(names, 5)}", hint
        )
    return names[0]


def _summary(session: str, steps: list[results.Step]) -> results.Session:
    chars = dict.fromkeys(("tools", "loaded", "injected", "searched", "opened", "written"), 0)
    for step in steps:
        chars[step["kind"]] += step["chars"]
    return {"session": session, "first": steps[0]["time"], "last": steps[-1]["time"], "chars": chars}


def _followed(steps: list[results.Step]) -> int:
    """Return how many searches had one of their hits opened before the next search."""
    count, hits = 0, set[str]()
    for step in steps:
        if step["kind"] == "searched":
            hits = set(step["ids"])
        elif step["kind"] == "opened" and hits.intersection(step["ids"]):
            count, hits = count + 1, set()
    return count
