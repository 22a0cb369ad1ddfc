"""What a store's writer does between jobs, and when each of those things is due."""

import contextlib
import math
import sqlite3

from memd.store.journal import retention
from memd.store.store import Store
from memd.store.writer import backups, lifecycle, scanner

_SETTLE_SECONDS = 0.02
"""How long a batch waits for the next to settle it."""
_TICK_SECONDS = 2.0
"""How often the root is checked, recovery is tried again, and displaced files are looked at."""
_RESCAN_SECONDS = 60.0
_SAVE_SECONDS = 30.0


class Chores:
    def __init__(self, store: Store) -> None:
        self._store = store
        now = store.clock.monotonic()
        self._settle_at = self._tick_at = now
        self._rescan_at = now + _RESCAN_SECONDS
        self._save_at = now + _SAVE_SECONDS
        self._sized_seq, self._pruned_bytes = store.seq, 0

    def after_commit(self) -> None:
        self._settle_at = self._store.clock.monotonic() + _SETTLE_SECONDS

    def after_fault(self) -> None:
        self._tick_at = self._store.clock.monotonic()

    def next_due(self) -> float:
        store = self._store
        if store.fault:
            return self._tick_at
        settle_at = self._settle_at if store.unsettled else math.inf
        return min(self._tick_at, settle_at, store.dirty.next_due or math.inf)

    def do_due(self) -> None:
        store = self._store
        now = store.clock.monotonic()
        if now >= self._tick_at:
            self._tick_at = now + _TICK_SECONDS
            self._tick(now)
        if store.fault:
            return
        if store.unsettled and now >= self._settle_at:
            self.settle()
        if store.dirty.next_due is not None and now >= store.dirty.next_due:
            lifecycle.follow_root(store)
            if not store.fault and (marks := store.dirty.take(only_due=True)):
                scanner.scan(store, marks)

    def _tick(self, now: float) -> None:
        store = self._store
        if store.fault:
            lifecycle.reopen(store)
            return
        lifecycle.follow_root(store)
        if store.fault:
            return
        backups.reap(store)
        if now >= self._rescan_at:
            scanner.scan_all(store)
            # A large store is scanned less often, so that an idle daemon stays idle.
            self._rescan_at = now + max(_RESCAN_SECONDS, 1000 * (store.clock.monotonic() - now))
        if now >= self._save_at:
            self._save_at = now + _SAVE_SECONDS
            self.save_warmth()
        if store.seq != self._sized_seq and not store.settings.read_only:
            self._sized_seq = store.seq
            with contextlib.suppress(sqlite3.OperationalError):  # The hourly job tries too, and reports it.
                self._pruned_bytes = retention.keep_within_size(store, self._pruned_bytes)

    def save_warmth(self) -> None:
        with contextlib.suppress(sqlite3.OperationalError):  # Not worth taking a store offline for.
            self._store.warmth.save(self._store.journal)

    def settle(self) -> None:
        if self._store.unsettled:
            self._store.record()
        backups.reap(self._store)
