"""Finding the writes that bypassed memd, and that removed a file or made it much smaller."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from memd.store.journal import delta
from memd.store.journal.versions import CHAIN
from memd.store.model import layout


def _size(version: str) -> str:
    return f"({version}.head + {version}.tail + length({version}.middle))"


_DROPS = f"""
SELECT new.id, new.path, seq, time / 1e6, actor, new.hash IS NULL
FROM commits CROSS JOIN versions AS new USING (seq)
WHERE source IN ('outside', 'agent') AND time >= ?1 AND seq > ?3 AND seq <= ?2 AND EXISTS (
    SELECT 1 FROM versions AS old
    WHERE old.id = new.id AND old.seq = (SELECT max(seq) FROM versions WHERE id = new.id AND seq < new.seq)
    AND old.hash IS NOT NULL AND 4 * {_size("new")} <= 3 * {_size("old")} AND NOT EXISTS (
        SELECT 1 FROM versions AS later WHERE later.id = new.id AND later.seq > new.seq AND later.seq <= ?2
        AND (new.hash IS NULL OR later.hash IS NULL OR 4 * {_size("later")} > 3 * {_size("old")})))
ORDER BY seq, new.path"""


class Drop(NamedTuple):
    """One such write to one file. A `seq` past the journal's last commit is a write not yet recorded."""

    id: str
    path: str
    seq: int
    time: float
    actor: str
    is_removal: bool


class Drops:
    """The drops up to commit `seq`. `query` runs SQL on the journal, which need not be open for writing."""

    def __init__(self, query: Callable[..., list[Any]], seq: int) -> None:
        self._query, self.seq = query, seq

    def since(self, time: float, after: int = 0) -> list[Drop]:
        """Return those that took at least a quarter of a file, and that no later version has made good."""
        return [Drop(*row) for row in self._query(_DROPS, round(time * 1e6), self.seq, after)]

    def bytes_at(self, id: str, seq: int) -> bytes:
        return delta.decode(map(delta.Delta._make, self._query(CHAIN, id, seq)))

    def write_at(self, id: str, seq: int) -> Drop | None:
        """Return commit `seq` as it concerns a file, unless it or the version before it has been pruned."""
        sql = """SELECT id, path, seq, time / 1e6, actor, hash IS NULL FROM versions JOIN commits USING (seq)
                 WHERE id = ?1 AND seq = ?2 AND EXISTS (SELECT 1 FROM versions WHERE id = ?1 AND seq < ?2)"""
        return next((Drop(*row) for row in self._query(sql, id, seq)), None)

    def created_at(self, id: str) -> float | None:
        """Return when a file was first recorded, or None if it has not been. One that was adopted is old."""
        sql = "SELECT seq, time FROM versions JOIN commits USING (seq) WHERE id = ? ORDER BY seq LIMIT 1"
        return next((-math.inf if seq == 1 else time / 1e6 for seq, time in self._query(sql, id)), None)

    def records_before(self, drop: Drop) -> int:
        """Return how many records and plain files the store had."""
        latest = self._query("SELECT path, hash, max(seq) FROM versions WHERE seq < ? GROUP BY id", drop.seq)
        return sum(bool(hash) and layout.role_of(path) in ("record", "plain") for path, hash, _ in latest)

    def written_near(self, drop: Drop, seconds: float) -> list[str]:
        """Return the other files that were written around that time, after the dropped text was."""
        sql = """SELECT DISTINCT id FROM versions JOIN commits USING (seq)
                 WHERE seq > (SELECT max(seq) FROM versions WHERE id = ?1 AND seq < ?2)
                 AND id != ?1 AND abs(time / 1e6 - ?3) <= ?4"""
        return [id for (id,) in self._query(sql, drop.id, drop.seq, drop.time, seconds)]
