"""The SQLite file of a store's search index. It holds only derived data, so damage is fixed by a rebuild."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from typing import Any

from memd.errors import Unavailable
from memd.store import is_refusal, resting

FORMAT = 4
PART_BITS = 20
"""A row of `texts` has the rowid `record number << PART_BITS | part`.

Part 0 is the record's head: its title, hook and keywords. The chunks of its body are parts 1 and up.
A file that is no record, such as the index, is indexed like one, with an empty head.
"""

_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "temp_store = MEMORY",
    "journal_size_limit = 8388608",
)
_SCHEMA = f"""
BEGIN;
CREATE TABLE meta (
    build TEXT NOT NULL,        -- random; tells the embedding worker that the file was rebuilt
    mark TEXT NOT NULL,         -- the identity of the last commit that was indexed
    seq INTEGER NOT NULL,
    model TEXT NOT NULL,
    texts INTEGER NOT NULL
);
INSERT INTO meta VALUES (lower(hex(randomblob(8))), '', 0, '', 0);
CREATE TABLE records (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    touched REAL NOT NULL,
    starts REAL,
    ends REAL,
    current_until REAL,
    retired INTEGER NOT NULL,   -- 1 if the record exists only in history
    role TEXT NOT NULL
);
CREATE INDEX records_by_name ON records (name);
CREATE INDEX other_files ON records (role) WHERE role != 'record';
CREATE INDEX records_by_touch ON records (touched);
CREATE INDEX records_by_end ON records (current_until) WHERE current_until IS NOT NULL;
CREATE VIRTUAL TABLE texts USING fts5 (
    title, hook, keywords, body,
    written UNINDEXED,          -- the part's text as it was written, for snippets
    -- Combining marks belong to their word, apart from those that draw an emoji.
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*' separators '\ufe0e\ufe0f\u20e3'"
);
CREATE TABLE words (unaccented TEXT, word TEXT, PRIMARY KEY (unaccented, word)) WITHOUT ROWID;
CREATE TABLE links (n INTEGER NOT NULL, stem TEXT NOT NULL, link BLOB NOT NULL);
CREATE INDEX links_by_source ON links (n);
CREATE INDEX links_by_stem ON links (stem);
CREATE TABLE pending (n INTEGER NOT NULL, part INTEGER NOT NULL, digest TEXT NOT NULL, text TEXT NOT NULL);
CREATE UNIQUE INDEX pending_by_record ON pending (n, part);
CREATE INDEX pending_in_turn ON pending (part > 1, n, part);
CREATE TABLE waiting (n INTEGER PRIMARY KEY);  -- the records in `pending`, which are quicker to count
CREATE TABLE vectors (n INTEGER NOT NULL, part INTEGER NOT NULL, digest TEXT NOT NULL, data BLOB NOT NULL);
CREATE UNIQUE INDEX vectors_by_record ON vectors (n, part);
-- The records whose vectors changed, so that the embedding worker can update its copy.
CREATE TABLE moved (at INTEGER PRIMARY KEY AUTOINCREMENT, n INTEGER NOT NULL UNIQUE);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class IndexReplaced(Exception):
    """The search index was closed or replaced while in use. The caller can retry."""


class Damaged(Exception):
    """The search index is corrupt or has an unknown format, and must be rebuilt."""

    def __init__(self, db: "Database", cause: object) -> None:
        super().__init__(f"{db.path}: {cause}")
        self.db = db


def _check_version() -> None:
    if sqlite3.sqlite_version_info < (3, 27):  # The tokenizer's `remove_diacritics 2` came with it.
        version = ".".join(map(str, sqlite3.sqlite_version_info))
        raise Unavailable(
            f"search needs SQLite 3.27 or later, and this Python has {version}",
            "Install memd under a Python with a newer one, as from python.org or uv.",
        )


def _check_fts5(error: Exception) -> None:
    """Raise Unavailable if this error says that SQLite lacks the full-text module."""
    if "no such module: fts5" in str(error).lower():
        raise Unavailable(
            "search needs SQLite's FTS5 module, and this Python's SQLite was built without it",
            "Install memd with a Python that has it, such as the one from python.org or from uv.",
        )


class Database:
    """A thread-safe connection. Its lock is held for one short statement or transaction at a time."""

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, "search.db")
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._file_id: tuple[int, int] | None = None
        self._closed = False
        self._is_resting = False
        """Whether it counts as open, although its connection is closed until the next use."""

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the lock, and turn errors that indicate corruption into Damaged."""
        with self._lock:
            try:
                self._wake()
                yield
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if is_refusal(error):
                    raise
                _check_fts5(error)
                raise Damaged(self, error) from None

    def rest(self) -> None:
        if self._lock.acquire(blocking=False):
            if self._db and not self._db.in_transaction:  # This very thread may be in one.
                self._disconnect()
                self._is_resting = True
            self._lock.release()

    def _wake(self) -> None:
        if self._is_resting and self._file_id == self._identity():
            self._connect()
        self._is_resting = False
        if self._db:
            resting.DATABASES.use(self)

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=1, isolation_level=None, check_same_thread=False)
        try:
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            db.close()
            raise
        self._db = db
        resting.DATABASES.use(self)
        return db

    def open(self) -> bool:
        """Open or create the file. Return True if it was not open already, so that cached state is stale."""
        with self._locked():
            if self._closed:
                raise IndexReplaced
            if self._db and self._file_id == self._identity():
                return False
            _check_version()
            if self._db or not os.path.exists(self.path):
                self.discard()
            os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)
            if not os.path.exists(self.path):
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            db = self._connect()
            self._file_id = self._identity()
            try:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version == 0:
                    db.executescript(_SCHEMA)
            except sqlite3.Error:
                self._disconnect()  # Otherwise the next call would use a database with no tables.
                raise
            if version not in (0, FORMAT):
                raise Damaged(self, f"unsupported format version {version}")
            return True

    def _identity(self) -> tuple[int, int] | None:
        """Return the file's device and inode numbers, or None if it is missing."""
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._locked():
            if not self._db:
                raise IndexReplaced
            return self._db.execute(sql, values).fetchall()

    def meta(self, columns: str) -> Any:
        """Return these columns from the only row of the `meta` table."""
        rows = self.query(f"SELECT {columns} FROM meta")
        if len(rows) != 1:
            raise Damaged(self, "the meta table does not have exactly one row")
        return rows[0]

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._locked():
            if not self._db:
                raise IndexReplaced
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    def discard(self) -> None:
        """Delete the database files, so that the next `open` starts with an empty index."""
        with self._lock:
            if self._closed:
                return  # A newer Database may be using the same path by now.
            self._disconnect()
            for suffix in ("-wal", "-shm", ""):
                with contextlib.suppress(OSError):
                    os.unlink(self.path + suffix)

    def close(self) -> None:
        self._closed = True
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db, self._is_resting = None, False
        resting.DATABASES.leave(self)
