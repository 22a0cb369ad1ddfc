"""The worker's in-memory copy of each search index's vectors. Only the worker imports this module."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import numpy as np

_NEAREST = 200


class Unreadable(Exception):
    """The search index at `path` is missing or damaged."""

    def __init__(self, path: str) -> None:
        self.path = path


class _Matrix:
    """The vectors of one search index, one in each row.

    A record has one slot, which is a run of adjacent rows: its head's vector, then one for each chunk. When
    its vectors change, the record gets a new slot at the end, and the old slot is marked dead.
    """

    def __init__(self, build: str, width: int) -> None:
        self.build = build
        """Identifies the search index's file, and changes when the index is rebuilt."""
        self.at = 0
        """The last row of the `moved` table that has been loaded."""
        self.rows = np.empty((0, width), np.float32)
        self.used = 0
        self.dead = 0
        self.slots: dict[int, int] = {}
        """By record number: its slot."""
        self.numbers = np.empty(0, np.int64)
        """By slot: the record's number, or 0 if the slot is dead."""
        self.starts = np.empty(0, np.int64)
        """By slot: its first row."""
        self.has_head = np.empty(0, bool)
        """By slot: whether its first row is a head. The index has none, and a new one may be pending."""

    def follow(self, db: sqlite3.Connection) -> None:
        """Load the vectors that have changed in the search index since the last call."""
        moved = db.execute("SELECT at, n FROM moved WHERE at > ? ORDER BY at", (self.at,)).fetchall()
        numbers: list[int] = []
        starts, has_head = [], []
        for _, n in moved:
            if (slot := self.slots.pop(n, None)) is not None:
                self.numbers[slot], self.dead = 0, self.dead + 1
            parts, block = _vectors(db, n, self.rows.shape[1])
            if parts:
                has_head.append(parts[0] == 0)
                self.slots[n] = len(self.numbers) + len(numbers)
                numbers.append(n)
                starts.append(self.used)
                self._append(block)
        if moved:
            self.at = moved[-1][0]
            self.numbers = np.append(self.numbers, np.array(numbers, np.int64))
            self.starts = np.append(self.starts, np.array(starts, np.int64))
            self.has_head = np.append(self.has_head, np.array(has_head, bool))

    def _append(self, block: Any) -> None:
        end = self.used + len(block)
        if end > len(self.rows):
            larger = np.empty((2 * end, self.rows.shape[1]), np.float32)
            larger[: self.used] = self.rows[: self.used]
            self.rows = larger
        self.rows[self.used : end], self.used = block, end

    def cosines(self, query: Any) -> Any:
        """Return each slot's score: the mean of its head's cosine, its best chunk's and its average chunk's.

        By its best chunk alone, a long record would win by chance. A head or chunks that a record lacks
        count as much as what it has.
        """
        each = self.rows[: self.used] @ query.astype(np.float32)
        firsts = each[self.starts]
        chunks = np.diff(self.starts, append=self.used) - self.has_head
        total = np.add.reduceat(each, self.starts) - firsts * self.has_head
        each[self.starts[self.has_head]] = -2  # Below every cosine, so that a head is never the best chunk.
        best = np.maximum.reduceat(each, self.starts)
        heads = np.where(self.has_head, firsts, best)
        return np.where(chunks > 0, (heads + best + total / np.maximum(chunks, 1)) / 3, firsts)


def _vectors(db: sqlite3.Connection, n: int, width: int) -> tuple[list[int], Any]:
    """Return the part numbers and the vectors of record number `n`."""
    found = db.execute("SELECT part, data FROM vectors WHERE n = ? ORDER BY part", (n,)).fetchall()
    block = np.frombuffer(b"".join(data for _, data in found), "<f2").reshape(len(found), width)
    if not (np.abs(block) <= 1).all():
        raise ValueError("not a vector of length 1")
    return [part for part, _ in found], block


@contextlib.contextmanager
def _reading(path: str) -> Iterator[sqlite3.Connection]:
    """Open a search index for one request only, so that the worker never keeps a deleted one open."""
    try:
        uri = f"file:{quote(path, errors='surrogateescape')}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=1)) as db:
            db.execute("BEGIN")
            yield db
    except (sqlite3.Error, ValueError, TypeError):
        raise Unreadable(path) from None


class VectorCache:
    def __init__(self) -> None:
        self._matrices: dict[str, _Matrix] = {}

    def nearest(self, query: Any, path: str, excluded: list[int], also: list[int]) -> dict[str, Any]:
        """Return the scores of the records nearest to `query` and of those in `also`, and the lowest score.

        `excluded` and `also` hold record numbers in the search index at `path`.
        """
        matrix = self._matrices.pop(path, None)
        with _reading(path) as db:
            (build,) = db.execute("SELECT build FROM meta").fetchone()
            if not matrix or matrix.build != build or matrix.dead > len(matrix.slots):
                matrix = _Matrix(build, len(query))
            matrix.follow(db)
        self._matrices[path] = matrix
        allowed = np.flatnonzero((matrix.numbers > 0) & ~np.isin(matrix.numbers, excluded))
        if not len(allowed):
            return {"lowest": None, "cosines": []}
        cosines = matrix.cosines(query)
        cut = min(_NEAREST, len(allowed))
        slots = allowed[np.argpartition(cosines[allowed], -cut)[-cut:]].tolist()
        slots += [matrix.slots[n] for n in also if n in matrix.slots]
        pairs = zip(matrix.numbers[slots].tolist(), cosines[slots].tolist(), strict=True)
        return {"lowest": float(cosines[allowed].min()), "cosines": list(pairs)}

    def parts(self, query: Any, path: str, numbers: list[int]) -> list[list[tuple[int, float]]]:
        """Return, for each of these record numbers, the cosine between `query` and each of its parts."""
        with _reading(path) as db:
            found = [_vectors(db, n, len(query)) for n in numbers]
        return [
            list(zip(parts, (block.astype(np.float32) @ query).tolist(), strict=True))
            for parts, block in found
        ]
