"""A store's search index, which follows the journal when it is asked to and never on the commit path."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from memd.errors import IoFailure, Unavailable
from memd.search import rows
from memd.search.database import Damaged, Database, IndexReplaced
from memd.store import Erased, RetiredFact, Store
from memd.store.model.catalog import Catalog

T = TypeVar("T")

_STEP_SECONDS = 0.05
_COMMITS_FOLLOWED = 2000
"""Past this many, it is quicker to compare every record."""
_TRIES = 4


class Index:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.db = Database(store.info.derived_dir)
        self._following = threading.Lock()
        self._seq: int | None = None
        """The commit that the index has reached once `_todo` is empty."""
        self._mark = ""
        self._saved = True
        self._todo: dict[str, None] = {}

    def close(self) -> None:
        self.db.close()

    def follow(self, deadline: float = math.inf, most: float = math.inf) -> bool:
        """Catch up with the store. False if that takes past `deadline`, or more than `most` records."""
        wait = -1 if deadline == math.inf else max(0.0, deadline - time.monotonic())
        if not self._following.acquire(timeout=wait):
            return False
        try:
            if not self._plan(most):
                return False
            while self._todo and time.monotonic() < deadline:
                self._step(min(deadline, time.monotonic() + _STEP_SECONDS))
            if not self._todo and not self._saved:
                self.db.query("UPDATE meta SET seq = ?, mark = ?", self._seq, self._mark)
                self._saved = True
            return not self._todo
        finally:
            self._following.release()

    def _plan(self, most: float) -> bool:
        store = self.store
        if self.db.open() or self._seq is None:
            self._seq, self._todo = None, {}
            self._seq, self._mark = self.db.meta("seq, mark")
        assert self._seq is not None
        seq = store.seq
        ids = self._changed_since(self._seq, seq)
        if ids is None:
            if store.look_up(Catalog.count) > most:
                return False
            docs = store.look_up(lambda catalog: list(catalog.docs()))
            ids = [id for (id,) in self.db.query("SELECT id FROM records")] + [doc.id for doc in docs]
        if ids or seq != self._seq:
            self._todo |= dict.fromkeys(ids)
            self._seq, self._mark, self._saved = seq, self.store.history().identity_of(seq), False
        return len(self._todo) <= most

    def _changed_since(self, since: int, seq: int) -> list[str] | None:
        if not 0 <= seq - since <= _COMMITS_FOLLOWED or self._mark != self.store.history().identity_of(since):
            return None
        if since == seq:
            return []
        try:
            commits = self.store.history().commits_after(since, seq - since)
        except Erased:
            return None
        return [id for commit in commits for id in commit["ids"]]

    def _step(self, until: float) -> None:
        store = self.store
        changes: dict[str, rows.Rows | None] = {}
        seen = []
        for id in reversed(self._todo):
            doc, wording, seq = store.current(id) or (None, None, 0)
            known = self.db.query("SELECT state FROM records WHERE id = ?", id)
            if not doc or doc.role != "record":
                changes[id] = None
            elif known != [(rows.state_of(doc, wording, False),)]:
                try:
                    changes[id] = rows.describe(doc, wording, store.read(doc, seq))
                except Erased:
                    raise IndexReplaced from None  # A purge has overtaken this step.
            seen.append(id)
            if time.monotonic() >= until:
                break
        self._write(changes)
        for id in seen:
            del self._todo[id]

    def _write(self, changes: dict[str, rows.Rows | None]) -> None:
        with self.db.transaction() as db:
            for id, new in changes.items():
                if new:
                    rows.put(db, new)
                else:
                    rows.remove(db, id)

    def take_in_retired(self) -> dict[str, RetiredFact]:
        """Index the facts that only history has. Only a search of the past pays for finding them."""
        with self._following:
            facts = {fact.doc.id: fact for fact in self.store.history().retired_facts()}
            known = dict(self.db.query("SELECT id, state FROM records WHERE retired"))
            self._write(dict.fromkeys(known.keys() - facts.keys()))
            for id, (doc, view) in facts.items():
                wording = view.title_and_hook(doc)
                if known.get(id) != rows.state_of(doc, wording, True):
                    self._write({id: rows.describe(doc, wording, doc.data or b"", retired=True)})
            return facts

    def excluded(self, now: float, valid_at: float | None = None, type: str | None = None) -> set[int]:
        """The records that a search with these filters must not give."""
        tests: dict[str, object] = {"current_until <= ?1": now}
        if valid_at is not None:
            tests = {"starts > ?1 OR ends <= ?1": valid_at}
        if type is not None:
            tests["type != ?2"] = type.casefold()
        found = self.db.query(f"SELECT n FROM records WHERE {' OR '.join(tests)}", *tests.values())
        return {n for (n,) in found}

    def id_of(self, n: int) -> str:
        found = self.db.query("SELECT id FROM records WHERE n = ?", n)
        return str(found[0][0]) if found else ""

    def number_of(self, id: str) -> int:
        found = self.db.query("SELECT n FROM records WHERE id = ?", id)
        return int(found[0][0]) if found else 0

    def use_model(self, name: str) -> None:
        """Two models' vectors cannot be compared, so another model means another index."""
        (before,) = self.db.meta("model")
        if not before:
            self.db.query("UPDATE meta SET model = ?", name)
        elif before != name:
            self.db.discard()
            raise IndexReplaced


def using(stores: Sequence[Store], work: Callable[[list[Index]], T]) -> T:
    """`work` on the stores' indexes. It starts again if one is closed under it, or proves damaged."""
    fault: Exception | None = None
    for _ in range(_TRIES):
        indexes = [store.attached(Index) for store in stores]
        try:
            return work(indexes)
        except IndexReplaced:
            continue
        except Damaged as damage:
            fault = damage
            damage.db.discard()
            for index in indexes:
                if index.db is damage.db:
                    index.store.info.log.warning("search_index_rebuilt")
        except (sqlite3.Error, OSError) as error:
            fault = error
            break
    if fault:
        hint = "Check the space and permissions of memd's state directory."
        raise IoFailure(f"cannot use the search index: {fault}", hint)
    raise Unavailable("the search index keeps being replaced", "Try again in a moment.")
