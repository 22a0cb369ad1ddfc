"""A store's search index. It catches up with the journal on demand, so it never slows a commit."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from memd.errors import IoFailure, Unavailable, database_hint
from memd.search import prose, rows
from memd.search.database import Damaged, Database, IndexReplaced
from memd.store import Erased, RetiredFact, Store
from memd.store.model.catalog import Catalog
from memd.store.model.document import digest

T = TypeVar("T")

_STEP_SECONDS = 0.05
_MAX_COMMITS_BEHIND = 2000
"""If the index is more commits behind than this, it is quicker to compare every record."""
_MAX_ATTEMPTS = 4
_LARGE_REPAIR = 300
_POSTPONED_PER_STEP = 20


class Index:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.db = Database(store.info.derived_dir)
        self._update_lock = threading.Lock()
        self._seq: int | None = None
        """The commit that the index has reached once `_todo` is empty."""
        self._commit_identity = ""
        self._saved = True
        self._pages_seq: int | None = None
        """The commit at which the pages were last indexed."""
        self._todo: dict[str, None] = {}
        self.postponed: dict[str, None] = {}
        """Indexed records that a large repair changed. It kept their words, so no search waits for them."""

    def close(self) -> None:
        self.db.close()

    def catch_up(self, deadline: float = math.inf, max_records: float = math.inf) -> bool:
        """Index the store's new commits, and return whether the index is now up to date.

        Stops at `deadline`. Indexes nothing if more than `max_records` records need checking.
        """
        wait = -1 if deadline == math.inf else max(0.0, deadline - time.monotonic())
        if not self._update_lock.acquire(timeout=wait):
            return False
        try:
            if not self._queue_changes(max_records):
                return False
            while self._todo and time.monotonic() < deadline:
                self._step(min(deadline, time.monotonic() + _STEP_SECONDS))
            if not self._todo and not self.postponed and not self._saved:
                self.db.query("UPDATE meta SET seq = ?, mark = ?", self._seq, self._commit_identity)
                self._saved = True
            return not self._todo
        finally:
            self._update_lock.release()

    def catch_up_postponed(self, deadline: float) -> bool:
        """Index some of the postponed records, and return whether none is left."""
        with self._update_lock:
            for _ in range(min(len(self.postponed), _POSTPONED_PER_STEP)):
                self._todo[self.postponed.popitem()[0]] = None
        return self.catch_up(deadline) and not self.postponed

    def _queue_changes(self, max_records: float) -> bool:
        """Add the records that may have changed to `_todo`. Return False if they exceed `max_records`."""
        store = self.store
        if self.db.open() or self._seq is None:
            self._seq, self._pages_seq, self._todo, self.postponed = None, None, {}, {}
            self._seq, self._commit_identity = self.db.meta("seq, mark")
        assert self._seq is not None
        seq = store.seq
        ids = self._changed_since(self._seq, seq)
        if ids is None:
            if store.look_up(Catalog.count) > max_records:
                return False
            docs = store.look_up(lambda catalog: list(catalog.docs()))
            ids = [id for (id,) in self.db.query("SELECT id FROM records")] + [doc.id for doc in docs]
        if ids or seq != self._seq:
            self._todo |= dict.fromkeys(ids)
            self._seq, self._commit_identity, self._saved = seq, self.store.history().identity_of(seq), False
        return len(self._todo) <= max_records

    def _changed_since(self, since: int, seq: int) -> list[str] | None:
        """Return the ids changed by the commits after `since`, or None if every record must be compared.

        Those that can wait go to `postponed` instead.
        """
        if (
            not 0 <= seq - since <= _MAX_COMMITS_BEHIND
            or self._commit_identity != self.store.history().identity_of(since)
        ):
            return None
        if since == seq:
            return []
        try:
            commits = self.store.history().commits_after(since, seq - since)
        except Erased:
            return None
        ids = []
        for commit in commits:
            if commit["source"] == "upkeep" and len(commit["ids"]) > _LARGE_REPAIR:
                indexed = {id for (id,) in self.db.query("SELECT id FROM records")}
                self.postponed |= dict.fromkeys(indexed.intersection(commit["ids"]))
                ids += [id for id in commit["ids"] if id not in indexed]
            else:
                ids += commit["ids"]
        return ids

    def _step(self, until: float) -> None:
        """Index records from `_todo` in one transaction, until the monotonic time `until`."""
        store = self.store
        changes: dict[str, rows.Rows | None] = {}
        seen = []
        for id in reversed(self._todo):
            doc, title_and_hook, seq = store.current(id) or (None, None, 0)
            known = self.db.query("SELECT state FROM records WHERE id = ?", id)
            if not doc or doc.role == "conflict":
                changes[id] = None
            elif not doc.page and known != [(rows.fingerprint(doc, title_and_hook, False),)]:
                try:
                    changes[id] = rows.describe(doc, title_and_hook, store.read(doc, seq))
                except Erased:
                    raise IndexReplaced from None  # A purge erased this version meanwhile.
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

    def index_pages(self) -> None:
        """Index the prose of the index and the overflow pages. Call `catch_up` first.

        Nearly every add changes a page, and must not wait for this. So it is no part of `catch_up`.
        """
        store = self.store
        if self._pages_seq == (seq := store.seq):
            return
        with self._update_lock:
            sql = "SELECT id, state FROM records WHERE role != 'record' AND role IN ('index', 'overflow')"
            known = dict(self.db.query(sql))
            for doc in store.look_up(Catalog.pages):
                state = digest(ascii((doc.hash, store.look_up(partial(prose.dead_stems, doc)))).encode())
                if known.pop(doc.id, None) != state:
                    self._write({doc.id: rows.describe_text(doc, state, prose.lines(store, doc))})
            self._write(dict.fromkeys(known))
            self._pages_seq = seq

    def index_retired(self) -> dict[str, RetiredFact]:
        """Index the facts that exist only in history, and return them by id.

        Finding them is slow, so only a search with `valid_at` calls this.
        """
        with self._update_lock:
            facts = {fact.doc.id: fact for fact in self.store.history().retired_facts()}
            known = dict(self.db.query("SELECT id, state FROM records WHERE retired"))
            self._write(dict.fromkeys(known.keys() - facts.keys()))
            for id, (doc, view) in facts.items():
                title_and_hook = view.title_and_hook(doc)
                if known.get(id) != rows.fingerprint(doc, title_and_hook, True):
                    self._write({id: rows.describe(doc, title_and_hook, doc.data or b"", retired=True)})
            return facts

    def excluded(self, now: float, valid_at: float | None, type: str | None, only_records: bool) -> set[int]:
        """Return the numbers of the records that these filters exclude."""
        conditions: dict[str, object] = {"current_until <= ?1": now}
        if valid_at is not None:
            conditions = {"starts > ?1 OR ends <= ?1": valid_at}
        if type is not None:
            conditions["type != ?2"] = type.casefold()
        found = self.db.query(f"SELECT n FROM records WHERE {' OR '.join(conditions)}", *conditions.values())
        return {n for (n,) in found} | (self.other_files() if only_records else set())

    def other_files(self) -> set[int]:
        """Return the numbers of the files that are no records: the pages, guides and plain files."""
        return {n for (n,) in self.db.query("SELECT n FROM records WHERE role != 'record'")}

    def id_of(self, n: int) -> str:
        """Return the id of record number `n`, or an empty string if there is none."""
        found = self.db.query("SELECT id FROM records WHERE n = ?", n)
        return str(found[0][0]) if found else ""

    def number_of(self, id: str) -> int:
        """Return the record's number in the search index, or 0 if it is not indexed."""
        found = self.db.query("SELECT n FROM records WHERE id = ?", id)
        return int(found[0][0]) if found else 0

    def use_model(self, name: str) -> None:
        """Record which model makes the vectors. If it has changed, delete the index and raise IndexReplaced.

        Vectors from different models cannot be compared.
        """
        (before,) = self.db.meta("model")
        if not before:
            self.db.query("UPDATE meta SET model = ?", name)
        elif before != name:
            self.db.discard()
            raise IndexReplaced


def with_indexes(stores: Sequence[Store], work: Callable[[list[Index]], T]) -> T:
    """Return the result of `work` on the stores' indexes. Retry if an index is replaced or is damaged."""
    failure: Exception | None = None
    for _ in range(_MAX_ATTEMPTS):
        indexes = [store.attached(Index) for store in stores]
        try:
            return work(indexes)
        except IndexReplaced:
            continue
        except Damaged as damage:
            failure = damage
            damage.db.discard()
            for index in indexes:
                if index.db is damage.db:
                    index.store.info.log.warning("search_index_rebuilt")
        except (sqlite3.Error, OSError) as error:
            failure = error
            break
    if failure:
        raise IoFailure(f"cannot use the search index: {failure}", database_hint(failure))
    raise Unavailable(
        "the search index was replaced repeatedly while it was in use", "Try again in a moment."
    )
