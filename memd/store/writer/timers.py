"""The writer's periodic work between jobs, and when each part of it is due."""

import contextlib
import math
import sqlite3

from memd.store.journal import retention
from memd.store.writer import backups, lifecycle
from memd.store.writer.commit import Committer

_SETTLE_SECONDS = 0.02
"""How long a batch waits for the next one to settle it, before it gets a transaction of its own."""
_TICK_SECONDS = 2.0
"""How often the root is checked, a failed store is reopened, and backups are deleted."""
_RESCAN_SECONDS = 60.0
_SAVE_USAGE_SECONDS = 30.0


class Timers:
    def __init__(self, committer: Committer) -> None:
        self._committer = committer
        self._scanner, self._recorder, self._state = committer.scanner, committer.recorder, committer.state
        self._clock = self._state.info.clock
        now = self._clock.monotonic()
        self._settle_at = self._tick_at = now
        self._rescan_at = now + _RESCAN_SECONDS
        self._save_usage_at = now + _SAVE_USAGE_SECONDS
        self._size_checked_seq, self._pruned_bytes = self._state.seq, 0

    def after_commit(self) -> None:
        self._settle_at = self._clock.monotonic() + _SETTLE_SECONDS

    def after_failure(self) -> None:
        self._tick_at = self._clock.monotonic()

    def next_due(self) -> float:
        if self._state.failure:
            return self._tick_at
        settle_at = self._settle_at if self._recorder.has_pending_swaps else math.inf
        return min(self._tick_at, settle_at, self._scanner.changed_paths.next_due or math.inf)

    def run_due(self) -> None:
        state, changed = self._state, self._scanner.changed_paths
        now = self._clock.monotonic()
        if now >= self._tick_at:
            self._tick_at = now + _TICK_SECONDS
            self._tick(now)
        must_settle = self._recorder.has_pending_swaps and now >= self._settle_at
        must_scan = changed.next_due is not None and now >= changed.next_due
        if must_settle or must_scan:
            lifecycle.follow_journal(self._committer)
        if state.failure:
            return
        if must_settle:
            self.settle()
        if must_scan:
            lifecycle.follow_root(self._committer)
            if not state.failure and (marks := changed.take(only_due=True)):
                self._scanner.scan(marks)

    def _tick(self, now: float) -> None:
        state, settings = self._state, self._state.info.settings
        if state.failure:
            lifecycle.reopen(self._committer)
            return
        lifecycle.follow_journal(self._committer)
        lifecycle.follow_root(self._committer)
        if state.failure:
            return
        backups.delete_backups(self._committer)
        backups.check_kept(self._committer)
        with contextlib.suppress(sqlite3.OperationalError):  # The next tick tries again.
            state.leases.drop_expired()
        if now >= self._rescan_at:
            self._scanner.scan_all()
            # Rescans take at most a thousandth of the time, so that a large idle store costs little.
            self._rescan_at = now + max(_RESCAN_SECONDS, 1000 * (self._clock.monotonic() - now))
        if now >= self._save_usage_at:
            self._save_usage_at = now + _SAVE_USAGE_SECONDS
            self.save_usage()
        if state.seq != self._size_checked_seq:
            self._size_checked_seq = state.seq
            with contextlib.suppress(sqlite3.OperationalError):  # The hourly prune job reports such errors.
                self._pruned_bytes = retention.keep_within_size(
                    state.journal, settings.history, state.seq, self._clock.now(), self._pruned_bytes
                )

    def save_usage(self) -> None:
        with contextlib.suppress(sqlite3.OperationalError):  # Not worth taking the store offline for.
            self._state.usage.save(self._state.journal)

    def settle(self) -> None:
        self._recorder.settle()
        backups.delete_backups(self._committer)
