"""The worker's copy of each index's vectors. Only the worker imports this module."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import numpy as np

_NEAREST = 200


class Unreadable(Exception):
    def __init__(self, path: str) -> None:
        self.path = path


class _Matrix:
    """A record's rows are adjacent. When they change it gets new ones, and the old slot is marked dead."""

    def __init__(self, build: str, width: int) -> None:
        self.build = build
        self.at = 0
        self.rows = np.empty((0, width), np.float32)
        self.used = 0
        self.dead = 0
        self.slots: dict[int, int] = {}
        self.numbers = np.empty(0, np.int64)
        """By slot: the record's number, or 0."""
        self.starts = np.empty(0, np.int64)

    def follow(self, db: sqlite3.Connection) -> None:
        moved = db.execute("SELECT at, n FROM moved WHERE at > ? ORDER BY at", (self.at,)).fetchall()
        numbers: list[int] = []
        starts = []
        for _, n in moved:
            if (slot := self.slots.pop(n, None)) is not None:
                self.numbers[slot], self.dead = 0, self.dead + 1
            if len(block := _vectors(db, n, self.rows.shape[1])[1]):
                self.slots[n] = len(self.numbers) + len(numbers)
                numbers.append(n)
                starts.append(self.used)
                self._append(block)
        if moved:
            self.at = moved[-1][0]
            self.numbers = np.append(self.numbers, np.array(numbers, np.int64))
            self.starts = np.append(self.starts, np.array(starts, np.int64))

    def _append(self, block: Any) -> None:
        end = self.used + len(block)
        if end > len(self.rows):
            larger = np.empty((2 * end, self.rows.shape[1]), np.float32)
            larger[: self.used] = self.rows[: self.used]
            self.rows = larger
        self.rows[self.used : end], self.used = block, end

    def cosines(self, query: Any) -> Any:
        """By slot: the mean of the head's cosine and the best chunk's. A lone row counts as both."""
        each = self.rows[: self.used] @ query.astype(np.float32)
        heads = each[self.starts]
        each[self.starts] = -2
        best = np.maximum.reduceat(each, self.starts)
        return (heads + np.where(best > -2, best, heads)) / 2


def _vectors(db: sqlite3.Connection, n: int, width: int) -> tuple[list[int], Any]:
    found = db.execute("SELECT part, data FROM vectors WHERE n = ? ORDER BY part", (n,)).fetchall()
    block = np.frombuffer(b"".join(data for _, data in found), "<f2").reshape(len(found), width)
    if not (np.abs(block) <= 1).all():
        raise ValueError("not a vector of length 1")
    return [part for part, _ in found], block


@contextlib.contextmanager
def _reading(path: str) -> Iterator[sqlite3.Connection]:
    """Open for one request only, so that a deleted index is really gone."""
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
        """The cosines of the nearest records and of those in `also`, and the lowest of all."""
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

    def parts(self, path: str, n: int, query: Any) -> list[tuple[int, float]]:
        with _reading(path) as db:
            parts, block = _vectors(db, n, len(query))
        return list(zip(parts, (block.astype(np.float32) @ query).tolist(), strict=True))
