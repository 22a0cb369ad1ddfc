"""One SQLite database for each store: every version of every file, and who wrote it and why.

The end of `append` is the commit point. Only the store's writer thread writes; `query` is for any thread,
which must ask for nothing past the store's published seq, since a later commit may still be made void.
"""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import DecodeError, Struct, ValidationError, convert, json

from memd import errors
from memd.errors import Unavailable
from memd.store.files.disk import Disk
from memd.store.files.swap import Swap
from memd.store.journal import delta
from memd.store.model.commit import Commit, Version

FORMAT = 1
FILE_NAME = "journal.db"
_VALUES_PER_QUERY = 64

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
CREATE TABLE commits (
    seq INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,      -- microseconds since the epoch; later than the commit before
    actor TEXT NOT NULL,
    reason TEXT NOT NULL,
    source TEXT NOT NULL,
    ids TEXT NOT NULL,          -- JSON: the records whose bytes, path or entry changed
    key TEXT,
    fingerprint TEXT,           -- of the request, to tell a retry from a reused key
    result TEXT                 -- JSON: the first answer; NULL once a lost race has made it untrue
);
CREATE UNIQUE INDEX commits_by_key ON commits (key) WHERE key IS NOT NULL;
CREATE TABLE versions (
    id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    path TEXT NOT NULL,
    hash TEXT,                  -- NULL: removed
    touched REAL NOT NULL,
    cut INTEGER NOT NULL DEFAULT 0,  -- earlier versions were pruned or purged
    depth INTEGER NOT NULL,
    head INTEGER NOT NULL,
    tail INTEGER NOT NULL,
    middle BLOB NOT NULL
);
CREATE UNIQUE INDEX versions_by_id ON versions (id, seq);
CREATE INDEX versions_by_seq ON versions (seq);
CREATE TABLE swaps (            -- a row lasts until its displaced file is deleted
    temporary TEXT PRIMARY KEY,
    state TEXT NOT NULL,        -- pending, void or settled
    swap TEXT NOT NULL          -- JSON
) WITHOUT ROWID;
CREATE TABLE notes (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,        -- JSON
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;
INSERT INTO notes VALUES ('store', 'token', '"' || lower(hex(randomblob(4))) || '"');
PRAGMA user_version = {FORMAT};
COMMIT;
"""

# After these the transaction is certainly not on disk. After any other, such as a failed fsync, it may be.
_REFUSALS = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_CANTOPEN")


class Corrupt(sqlite3.DatabaseError):
    """The journal's pages are sound, but what they hold is not."""


class Receipt(Struct, frozen=True):
    seq: int
    fingerprint: str
    result: dict[str, Any] | None


def is_refusal(error: BaseException) -> bool:
    return str(getattr(error, "sqlite_errorname", "")).startswith(_REFUSALS)


def is_corruption(error: BaseException) -> bool:
    name = str(getattr(error, "sqlite_errorname", ""))
    return isinstance(error, Corrupt) or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def set_aside(home: str) -> str:
    """Move a corrupt journal out of the way, for whoever wants to salvage it. Gives its new path."""
    path = os.path.join(home, FILE_NAME)
    aside = f"{path}.corrupt-{time.time_ns()}"
    for suffix in ("-shm", "-wal", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(path + suffix, aside + suffix)
    return aside


class Journal:
    def __init__(self, home: str) -> None:
        """Open it, or make it. Raises a corruption as it comes, and leaves any other bad journal alone."""
        self.path = os.path.join(home, FILE_NAME)
        self._reaped: list[str] = []
        self._reading = threading.Lock()
        with contextlib.ExitStack() as opened:
            try:
                _make_private_file(self.path)
                self._db = self._connect(opened)
                self._prepare()
                self._reader = self._connect(opened)
            except (sqlite3.Error, OSError) as error:
                if is_corruption(error):
                    raise
                raise Unavailable(
                    f"cannot open the journal {self.path}: {error}",
                    "It was left as it is. Free the disk, mend its permissions, or close what has it open.",
                ) from None
            self.token: str = self.notes("store").get("token", "")
            """Marks this journal's temporary files."""
            if not self.token:
                raise Corrupt("it has lost its token")
            # Damage that is found now sets the journal aside. Later it would not.
            for (text,) in self.query("SELECT swap FROM swaps"):
                self._decode(text, Swap, "swap")
            opened.pop_all()

    def _connect(self, opened: contextlib.ExitStack) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=1, isolation_level=None, check_same_thread=False)
        opened.callback(db.close)  # The first pragma reads the schema, and so may meet the damage.
        db.text_factory = _to_text
        db.execute("PRAGMA cache_size = -1000")
        return db

    def _prepare(self) -> None:
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise Unavailable(
                f"the journal {self.path} has format {found}, and this memd knows only up to {FORMAT}",
                "Upgrade memd. The journal was left as it is.",
            )
        if self._db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise Corrupt("its integrity check failed")
        # secure_delete: what `purge` erases must not live on in free pages.
        for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "temp_store = MEMORY"):
            self._db.execute(f"PRAGMA {pragma}")
        if found == 0:
            self._db.executescript(_SCHEMA)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA journal_size_limit = 8388608")
        self._db.executescript("BEGIN IMMEDIATE; ROLLBACK;")  # Fails now if someone holds a lock on it.

    def close(self) -> None:
        with self._reading:
            self._reader.close()
        self._db.close()

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._reading:
            try:
                return self._reader.execute(sql, values).fetchall()
            except sqlite3.ProgrammingError:
                raise Unavailable("the store's journal is closed", "Try again in a moment.") from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield self._db
            self.make_durable()
        except BaseException:
            with contextlib.suppress(sqlite3.Error):
                self._db.execute("ROLLBACK")
            raise

    def make_durable(self) -> None:
        self._db.execute("COMMIT")

    def append(self, commits: Sequence[Commit] = (), swaps: Iterable[Swap] = ()) -> None:
        """Also settles every earlier swap, so that a steady stream of commits pays nothing for that."""
        with self.transaction() as db:
            db.executemany("DELETE FROM swaps WHERE temporary = ?", [(name,) for name in self._reaped])
            db.execute("UPDATE swaps SET state = 'settled' WHERE state != 'settled'")
            self._insert(commits)
            self._put_swaps(swaps, "pending")
        self._reaped.clear()

    def void(self, first_seq: int, swaps: Iterable[Swap], winner: Commit | None) -> None:
        """Take back the last batch, keys and all, and record the outside write that beat it.

        No one has seen the batch's numbers, so the next commits get them and a watch sees no gap.
        """
        with self.transaction() as db:
            db.execute("DELETE FROM commits WHERE seq >= ?", (first_seq,))
            db.execute("DELETE FROM versions WHERE seq >= ?", (first_seq,))
            self._put_swaps(swaps, "void")
            self._insert([winner] if winner else [])

    def disown(self, seqs: Iterable[int]) -> None:
        """A retry of these commits must not hear that they are on disk."""
        with self.transaction() as db:
            db.executemany("UPDATE commits SET result = NULL WHERE seq = ?", [(seq,) for seq in seqs])

    def has_key(self, key: str) -> bool:
        """Unlike `receipt`, this may be asked from any thread."""
        return bool(self.query("SELECT 1 FROM commits WHERE key = ?", key))

    def used_keys(self, keys: Sequence[str]) -> set[str]:
        """Those that have a receipt, in one query for a whole batch."""
        used: set[str] = set()
        for start in range(0, len(keys), _VALUES_PER_QUERY):
            some = keys[start : start + _VALUES_PER_QUERY]
            query = f"SELECT key FROM commits WHERE key IN ({','.join('?' * len(some))})"
            used.update(key for (key,) in self._db.execute(query, some))
        return used

    def receipt(self, key: str) -> Receipt | None:
        row = self._db.execute(
            "SELECT seq, fingerprint, result FROM commits WHERE key = ?", (key,)
        ).fetchone()
        return Receipt(row[0], row[1], row[2] and json.decode(row[2])) if row else None

    def swaps(self, state: str) -> list[Swap]:
        rows = self.query("SELECT swap FROM swaps WHERE state = ?", state)
        return sorted((self._decode(text, Swap, "swap") for (text,) in rows), key=lambda swap: swap.order)

    def forget_swap(self, swap: Swap) -> None:
        self._reaped.append(swap.temporary)

    def notes(self, kind: str, shape: Any = Any) -> dict[str, Any]:
        """The notes of one kind by key, each converted to `shape`."""
        rows = self.query("SELECT key, value FROM notes WHERE kind = ?", kind)
        return {key: self._decode(value, shape, f"{kind} note") for key, value in rows}

    def _decode(self, text: str, shape: Any, what: str) -> Any:
        """Broken JSON is damage. Valid JSON of another shape may be another version's, and must be kept."""
        try:
            # In two steps: a typed decode can report a wrong type before it reaches the broken part.
            return convert(json.decode(text), shape)
        except ValidationError as error:
            raise Unavailable(
                f"the journal {self.path} has a {what} that this memd cannot read: {error}",
                "Upgrade memd, or use the version that wrote it. The journal was left as it is.",
            ) from None
        except DecodeError as error:
            raise Corrupt(f"it holds a damaged value: {error}") from None

    def note(self, kind: str, values: dict[str, Any]) -> None:
        """Keep small facts about the store. A value of None deletes its key."""
        with self.transaction() as db:
            for key, value in values.items():
                if value is None:
                    db.execute("DELETE FROM notes WHERE kind = ? AND key = ?", (kind, key))
                else:
                    db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (kind, key, to_json(value)))

    def erase_freed_space(self) -> bool:
        """Empty the write-ahead log, which holds old pages. False if an outside reader prevents it."""
        with self._reading:
            self._db.executescript("PRAGMA incremental_vacuum;")
            return bool(self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0)

    def _put_swaps(self, swaps: Iterable[Swap], state: str) -> None:
        rows = [(swap.temporary, state, to_json(swap)) for swap in swaps]
        self._db.executemany("REPLACE INTO swaps VALUES (?, ?, ?)", rows)

    def _insert(self, commits: Sequence[Commit]) -> None:
        self._db.executemany(
            "INSERT INTO commits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_commit_row, commits)
        )
        last: dict[str, tuple[str | None, int]] = {}
        rows = [
            self._version_row(commit.seq, version, last) for commit in commits for version in commit.versions
        ]
        self._db.executemany("INSERT INTO versions VALUES (?, ?, ?, ?, ?, 0, ?, ?, ?, ?)", rows)

    def _version_row(
        self, seq: int, version: Version, last: dict[str, tuple[str | None, int]]
    ) -> tuple[object, ...]:
        """`last` has the hash and depth of each version that this transaction has already stored."""
        id, old, new, base = version
        stored = delta.whole(b"" if new is None else new.data or b"")
        if old and new and base is not None:
            query = "SELECT hash, depth FROM versions WHERE id = ? ORDER BY seq DESC LIMIT 1"
            hash, depth = last.get(id) or self._db.execute(query, (id,)).fetchone() or (None, 0)
            if hash == old.hash:
                stored = delta.encode(stored.middle, base, depth)
        doc = new or old
        assert doc and (new is None or new.data is not None)
        last[id] = new.hash if new else None, stored.depth
        return id, seq, doc.path, last[id][0], doc.touched, *stored


def _commit_row(commit: Commit) -> tuple[object, ...]:
    who, result = commit.author, to_json(commit.result) if commit.key else None
    ids = to_json(commit.ids)
    return (
        commit.seq,
        commit.time,
        who.actor,
        who.reason,
        who.source,
        ids,
        commit.key,
        commit.fingerprint,
        result,
    )


def to_json(value: object) -> str:
    return json.encode(value).decode()


def _to_text(stored: bytes) -> str:
    try:
        return stored.decode()
    except UnicodeDecodeError:
        raise Corrupt("it holds damaged text") from None


def failure(error: sqlite3.Error | OSError) -> errors.IoFailure:
    """The error for a client whose commit the journal refused."""
    if isinstance(error, OSError):
        return errors.from_os("write the journal", error)
    return errors.IoFailure(
        f"cannot use the journal: {error}", "Check the space and permissions of memd's state directory."
    )


def _make_private_file(path: str) -> None:
    """SQLite gives its log the mode of the database, and syncs no folder above the one they are in."""
    if os.path.exists(path):
        return
    home = os.path.dirname(path)
    os.makedirs(os.path.dirname(home), mode=0o700, exist_ok=True)
    os.makedirs(home, mode=0o700, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    for _ in range(3):
        path = os.path.dirname(path)
        Disk().sync(path)
