"""One SQLite database for each store: every version of every file, and who wrote it and why.

The end of `append` is the commit point. Any thread may call `query` and `metadata`, but must not ask for
commits past the store's published seq, which may still be aborted. The other methods are for the writer.

An unused journal rests: its connections are closed, and the next use opens them again.
"""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import DecodeError, Struct, ValidationError, convert, json

from memd import errors
from memd.errors import Unavailable
from memd.store import resting
from memd.store.files.disk import Disk
from memd.store.files.swap import Swap
from memd.store.journal import delta
from memd.store.journal.metadata import HOLDS, MOVES, STORE, Kind
from memd.store.model.commit import Commit, Version

T = TypeVar("T")

FORMAT = 1
FILE_NAME = "journal.db"
PENDING, ABORTED, SETTLED = "pending", "void", "settled"
"""The states of a swap, as they are stored."""
_VALUES_PER_QUERY = 64

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
CREATE TABLE commits (
    seq INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,      -- microseconds since the epoch; only a label, since clocks jump
    actor TEXT NOT NULL,
    reason TEXT NOT NULL,
    source TEXT NOT NULL,
    ids TEXT NOT NULL,          -- JSON: the records whose bytes, path or entry changed
    key TEXT,
    fingerprint TEXT,           -- of the request, to tell a retry from a reused key
    result TEXT                 -- JSON: the first answer; NULL once an outside write has replaced the commit
);
CREATE UNIQUE INDEX commits_by_key ON commits (key) WHERE key IS NOT NULL;
CREATE TABLE versions (
    id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    path TEXT NOT NULL,
    hash TEXT,                  -- NULL: removed
    touched REAL NOT NULL,
    cut INTEGER NOT NULL DEFAULT 0,  -- earlier versions were pruned or purged
    depth INTEGER NOT NULL,     -- with the next three: the bytes, as a delta (see delta.py)
    head INTEGER NOT NULL,
    tail INTEGER NOT NULL,
    middle BLOB NOT NULL
);
CREATE UNIQUE INDEX versions_by_id ON versions (id, seq);
CREATE INDEX versions_by_seq ON versions (seq);
CREATE TABLE swaps (            -- a row lasts until the swap's backup is deleted
    temporary TEXT PRIMARY KEY,
    state TEXT NOT NULL,        -- pending, void (aborted) or settled
    swap TEXT NOT NULL          -- JSON
) WITHOUT ROWID;
CREATE TABLE notes (            -- see metadata.py
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,        -- JSON
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;
INSERT INTO notes VALUES ('store', 'token', '"' || lower(hex(randomblob(4))) || '"');
PRAGMA user_version = {FORMAT};
COMMIT;
"""

# secure_delete: what `purge` erases must not live on in free pages.
_WRITERS_PRAGMAS = """
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA journal_size_limit = 8388608;
"""

# After these errors the transaction is certainly not on disk. After a failed fsync, say, it may be.
_REFUSALS = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_CANTOPEN")


class Corrupt(sqlite3.DatabaseError):
    """The journal is damaged in a way that SQLite itself does not report."""


class Receipt(Struct, frozen=True):
    """What the journal remembers of a request that had an idempotency key."""

    seq: int
    fingerprint: str
    result: dict[str, Any] | None


def is_refusal(error: BaseException) -> bool:
    """Return whether this SQLite error means that the database was left unchanged."""
    return str(getattr(error, "sqlite_errorname", "")).startswith(_REFUSALS)


def is_corruption(error: BaseException) -> bool:
    name = str(getattr(error, "sqlite_errorname", ""))
    return isinstance(error, Corrupt) or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def set_aside(state_dir: str) -> str:
    """Rename a corrupt journal, so that someone can still salvage it. Returns its new path."""
    path = os.path.join(state_dir, FILE_NAME)
    aside = f"{path}.corrupt-{time.time_ns()}"
    for suffix in ("-shm", "-wal", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(path + suffix, aside + suffix)
    return aside


def read_only(path: str) -> contextlib.closing[sqlite3.Connection]:
    """Connect to a journal in a way that writes nothing."""
    file = Path(path).absolute()
    # Even a read-only connection creates a write-ahead log, unless the database is declared immutable.
    uri = f"{file.as_uri()}?{'mode=ro' if os.path.exists(f'{file}-wal') else 'immutable=1'}"
    return contextlib.closing(sqlite3.connect(uri, uri=True, timeout=1))


class Journal:
    def __init__(self, state_dir: str) -> None:
        """Open or create the journal. Corruption is raised as it is, and any other failure as Unavailable."""
        self.path = os.path.join(state_dir, FILE_NAME)
        self._deleted_backups: list[str] = []
        """Their rows are deleted in the next `append`, which saves a transaction."""
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._switching = threading.Lock()
        """Held while the journal goes to rest or wakes, which changes its files."""
        self._found_damage = self._is_resting = self._is_closed = False
        with self._writing, contextlib.ExitStack() as opened:
            opened.callback(resting.JOURNALS.leave, self)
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
                    f"It is unchanged. {errors.database_hint(error)}",
                ) from None
            self.token: str = self.metadata(STORE).get("token", "")
            """Part of the name of each temporary that this journal's commits make."""
            if not self.token:
                raise Corrupt("its token is missing")
            # Read every swap now: damage sets the journal aside only if it is found while opening.
            for (text,) in self.query("SELECT swap FROM swaps"):
                self._convert(_from_json(text), Swap, "swap")
            self._files = self._stat_files()
            opened.pop_all()

    def _connect(self, opened: contextlib.ExitStack) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=1, isolation_level=None, check_same_thread=False)
        opened.callback(db.close)  # The first pragma reads the schema, and so may raise on a corrupt file.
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
        self._db.executescript(_WRITERS_PRAGMAS)
        if found == 0:
            self._db.executescript(_SCHEMA)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.executescript(
            "BEGIN IMMEDIATE; ROLLBACK;"
        )  # Fails now if another program has the journal locked.

    def rest(self) -> None:
        with contextlib.ExitStack() as held:
            for lock in (self._writing, self._reading, self._switching):
                if not lock.acquire(blocking=False):
                    return
                held.callback(lock.release)
            # Closing would take the changes that someone else made to the files for SQLite's own.
            if not (self._is_resting or self._is_closed) and self._files and self._is_as_left():
                self._reader.close()
                self._db.close()
                self._is_resting = True
                (inode, size, *_), self._files = self._files, self._stat_files()
                # Closing only adds the log's pages to the file. Anything else was done from outside.
                self._found_damage = not (self._files and self._files[0] == inode and self._files[1] >= size)
                resting.JOURNALS.leave(self)

    def _wake(self) -> None:
        """Call this before each use of a connection, with that connection's lock."""
        if self._is_closed:
            return
        resting.JOURNALS.use(self)
        if self._is_resting:
            with self._switching:
                if self._is_resting:
                    self._reconnect()

    def _reconnect(self) -> None:
        """The files are as they were left, so they need no new integrity check."""
        with contextlib.ExitStack() as opened:
            opened.callback(resting.JOURNALS.leave, self)
            if not self._is_as_left():
                raise self.damaged("it was changed while it was not in use")
            try:
                self._db, self._reader = self._connect(opened), self._connect(opened)
                self._db.executescript(_WRITERS_PRAGMAS)
            except sqlite3.Error as error:
                if not (is_refusal(error) or is_corruption(error)):
                    # Whatever stopped it, as a rule a full disk, no transaction has begun.
                    error.sqlite_errorname = "SQLITE_IOERR_WRITE"
                self._found_damage |= is_corruption(error)
                raise
            self._is_resting = False
            self._files = self._stat_files()
            opened.pop_all()

    @contextlib.contextmanager
    def _writer(self) -> Iterator[sqlite3.Connection]:
        with self._writing:
            self._wake()
            yield self._db

    def is_intact(self) -> bool:
        """Return whether the files are as this journal left them, and no query has found damage.

        SQLite goes on using a file that was deleted or cut short, and would report commits as durable.
        Another thread may get a false alarm while the writer is in a transaction.
        """
        if self._is_as_left():
            return True
        with self._switching:
            return self._is_as_left()

    def _is_as_left(self) -> bool:
        return not self._found_damage and self._stat_files() == self._files

    def _stat_files(self) -> tuple[int, ...]:
        # Do not open them: closing any descriptor of a file would drop SQLite's locks on it.
        try:
            main = os.stat(self.path)
        except OSError:
            return ()
        found = main.st_ino, main.st_size, main.st_mtime_ns
        with contextlib.suppress(OSError):
            # A journal at rest has no log, but any program that reads it may leave an empty one.
            if (log := os.stat(self.path + "-wal")).st_size or not self._is_resting:
                return *found, log.st_ino, log.st_size
        return found

    def damaged(self, why: str) -> Corrupt:
        """Return the error for damage that the caller has found, and have the writer check the journal."""
        self._found_damage = True
        return Corrupt(why)

    def close(self) -> None:
        with self._writing, self._reading:
            self._is_closed = True
            self._reader.close()
            self._db.close()
            resting.JOURNALS.leave(self)

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._reading:
            try:
                self._wake()
            except sqlite3.Error:
                return self._query_at_rest(sql, values)
            try:
                return self._reader.execute(sql, values).fetchall()
            except sqlite3.ProgrammingError:
                raise Unavailable("the store's journal is closed", "Try again in a moment.") from None
            except sqlite3.Error as error:
                self._found_damage |= is_corruption(error)
                raise

    def _query_at_rest(self, sql: str, values: Sequence[object]) -> list[Any]:
        """Read a journal that cannot wake. Waking makes files, which a full disk does not allow."""
        try:
            with self._switching, read_only(self.path) as db:
                db.text_factory = _to_text
                return db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            hint = "Try again in a moment." if self._found_damage else errors.database_hint(error)
            raise Unavailable(f"cannot read the journal {self.path}: {error}", hint) from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._writer() as db:
            db.execute("BEGIN IMMEDIATE")
            try:
                yield db
                self.make_durable()
            except BaseException:
                with contextlib.suppress(sqlite3.Error):
                    db.execute("ROLLBACK")
                raise

    def make_durable(self) -> None:
        """End the transaction. It is a method of its own so that tests can inject a crash here."""
        self._db.execute("COMMIT")
        self._files = self._stat_files()

    def append(self, commits: Sequence[Commit] = (), swaps: Iterable[Swap] = ()) -> None:
        """Add commits and their pending swaps. The same transaction settles the earlier swaps."""
        with self.transaction() as db:
            db.executemany(
                "DELETE FROM swaps WHERE temporary = ?", [(name,) for name in self._deleted_backups]
            )
            db.execute("UPDATE swaps SET state = 'settled' WHERE state != 'settled'")
            self._insert(commits)
            self._put_swaps(swaps, PENDING)
        self._deleted_backups.clear()

    def abort(self, first_seq: int, swaps: Iterable[Swap], winner: Commit | None) -> None:
        """Delete the last batch, with its idempotency keys, and add the outside write that beat it.

        No client has seen the batch's seq numbers, so the next commits reuse them, and a watch sees no gap.
        """
        with self.transaction() as db:
            db.execute("DELETE FROM commits WHERE seq >= ?", (first_seq,))
            db.execute("DELETE FROM versions WHERE seq >= ?", (first_seq,))
            self._put_swaps(swaps, ABORTED)
            self._insert([winner] if winner else [])

    def forget_results(self, seqs: Iterable[int]) -> None:
        """Make a retry of these commits fail, since an outside write has replaced them on disk."""
        with self.transaction() as db:
            db.executemany("UPDATE commits SET result = NULL WHERE seq = ?", [(seq,) for seq in seqs])

    def last_commit(self) -> tuple[int, int]:
        """Return the last commit's seq and time, or two zeros for an empty journal."""
        [(seq, time)] = self.query("SELECT coalesce(max(seq), 0), coalesce(time, 0) FROM commits")
        return seq, time

    def used_keys(self, keys: Sequence[str]) -> set[str]:
        """Return those of `keys` that have a receipt. This is faster than `receipt` for a whole batch."""
        used: set[str] = set()
        for start in range(0, len(keys), _VALUES_PER_QUERY):
            some = keys[start : start + _VALUES_PER_QUERY]
            query = f"SELECT key FROM commits WHERE key IN ({','.join('?' * len(some))})"
            with self._writer() as db:
                used.update(key for (key,) in db.execute(query, some))
        return used

    def receipt(self, key: str) -> Receipt | None:
        with self._writer() as db:
            row = db.execute("SELECT seq, fingerprint, result FROM commits WHERE key = ?", (key,)).fetchone()
        return Receipt(row[0], row[1], row[2] and json.decode(row[2])) if row else None

    def swaps(self, state: str) -> list[Swap]:
        rows = self.query("SELECT swap FROM swaps WHERE state = ?", state)
        swaps = (self._convert(_from_json(text), Swap, "swap") for (text,) in rows)
        return sorted(swaps, key=lambda swap: swap.order)

    def forget_swap(self, swap: Swap) -> None:
        self._deleted_backups.append(swap.temporary)

    def metadata(self, kind: Kind[T]) -> T:
        rows = self.query("SELECT key, value FROM notes WHERE kind = ?", kind.name)
        return self._convert({key: _from_json(value) for key, value in rows}, kind.type, f"{kind.name} value")

    def metadata_of(self, kind: Kind[dict[str, T]], key: str) -> T | None:
        """Return one value of a kind that has too many to read them all."""
        rows = self.query("SELECT key, value FROM notes WHERE kind = ? AND key = ?", kind.name, key)
        values = {name: _from_json(value) for name, value in rows}
        return self._convert(values, kind.type, f"{kind.name} value").get(key)

    def _convert(self, value: object, shape: type[T], what: str) -> T:
        """Check a decoded value's type. Another shape is not damage: another version may have written it."""
        try:
            return convert(value, shape)
        except ValidationError as error:
            raise Unavailable(
                f"the journal {self.path} has a {what} that this memd cannot read: {error}",
                "Upgrade memd, or use the version that wrote it. The journal was left as it is.",
            ) from None

    def save_metadata(self, kind: Kind[Any], values: Mapping[str, object]) -> None:
        """Set these keys in a transaction of their own. A value of None deletes its key."""
        with self.transaction():
            self.put_metadata(kind, values)

    def credit(self, seq: int, agent: str | None, holds: Mapping[str, object]) -> None:
        """Make a recorded write this agent's, or for None nobody's, with the holds that follow from that."""
        actor, source = (agent, "agent") if agent else ("outside", "outside")
        with self.transaction() as db:
            db.execute("UPDATE commits SET actor = ?, source = ? WHERE seq = ?", (actor, source, seq))
            self.put_metadata(HOLDS, holds)

    def put_metadata(self, kind: Kind[Any], values: Mapping[str, object]) -> None:
        """Like `save_metadata`, inside the caller's transaction."""
        for key, value in values.items():
            if value is None:
                self._db.execute("DELETE FROM notes WHERE kind = ? AND key = ?", (kind.name, key))
            else:
                self._db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (kind.name, key, to_json(value)))

    def erase_freed_space(self) -> bool:
        """Empty the write-ahead log, which holds old pages. Returns False if another program prevents it."""
        with self._writer() as db, self._reading:
            db.executescript("PRAGMA incremental_vacuum;")
            (blocked, *_) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            self._files = self._stat_files()
            return not blocked

    def _put_swaps(self, swaps: Iterable[Swap], state: str) -> None:
        rows = [(swap.temporary, state, to_json(swap)) for swap in swaps]
        self._db.executemany("REPLACE INTO swaps VALUES (?, ?, ?)", rows)

    def _insert(self, commits: Sequence[Commit]) -> None:
        for commit in commits:
            self.put_metadata(HOLDS, commit.holds)
            # A later note may take the id, and nobody has asked to move that one.
            self.put_metadata(MOVES, {version.id: None for version in commit.versions if not version.new})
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
        """Return the row for one version, as a delta where possible.

        `last` has, by id, the hash and depth of the latest version that this transaction has stored.
        """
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
    # Besides a retry, history reads the result of an undo, a merge and a move to another store.
    is_kept = commit.key or not {"undone", "source", "to"}.isdisjoint(commit.result or ())
    who, result = commit.author, to_json(commit.result) if is_kept else None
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


def _from_json(text: str) -> Any:
    try:
        return json.decode(text)
    except DecodeError as error:
        raise Corrupt(f"it holds a damaged value: {error}") from None


def failure(error: sqlite3.Error | OSError) -> errors.IoFailure:
    """Return the error to report when the journal cannot be used."""
    if isinstance(error, OSError):
        return errors.from_os("write the journal", error)
    return errors.IoFailure(f"cannot use the journal: {error}", errors.database_hint(error))


def _make_private_file(path: str) -> None:
    """Create the empty database file, readable only by this user, and fsync the folders above it.

    SQLite copies this file's mode to its write-ahead log, and fsyncs only the folder that holds them.
    """
    if os.path.exists(path):
        return
    folder = os.path.dirname(path)
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    for _ in range(3):
        path = os.path.dirname(path)
        Disk().sync(path)
