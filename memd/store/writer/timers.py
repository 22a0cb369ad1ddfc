"""The writer's periodic work between jobs, and when each part of it is due."""

import contextlib
import math
import random
import sqlite3

from memd.store.journal import retention
from memd.store.writer import backups, lifecycle, monitor
from memd.store.writer.commit import Committer

_SETTLE_SECONDS = 0.02
"""How long a batch waits for the next one to settle it, before it gets a transaction of its own."""
_TICK_SECONDS = monitor.CHECK_SECONDS
"""How often a failed store is reopened and backups are deleted. An idle store skips its ticks."""
_RESCAN_SECONDS = 60.0
_SAVE_USAGE_SECONDS = 30.0


class Timers:
    def __init__(self, committer: Committer) -> None:
        self._committer = committer
        self._scanner, self._recorder, self._state = committer.scanner, committer.recorder, committer.state
        self._clock = self._state.info.clock
        now = self._clock.monotonic()
        self._settle_at = self._tick_at = now
        # Stores that open together would rescan together for ever, too many to take turns.
        self._rescan_at = now + _RESCAN_SECONDS * random.uniform(0.1, 1)
        self._save_usage_at = now + _SAVE_USAGE_SECONDS
        self._size_checked_seq, self._pruned_bytes = self._state.seq, 0

    def after_commit(self) -> None:
        self._settle_at = self._clock.monotonic() + _SETTLE_SECONDS

    def next_due(self) -> float:
        if self._state.failure:
            return self._tick_at
        settle_at = self._settle_at if self._recorder.has_pending_swaps else math.inf
        tick_at = self._tick_at if self._has_chores() else max(self._tick_at, self._rescan_at)
        return min(tick_at, settle_at, self._scanner.changed_paths.next_due or math.inf)

    def _has_chores(self) -> bool:
        """Return whether a tick has more to do than the monitor does."""
        state, recorder = self._state, self._recorder
        is_new = state.seq != self._size_checked_seq or self._committer.closer.has_descriptors
        is_pending = recorder.backups or recorder.kept or state.leases.has_any or state.usage.has_unsaved
        return bool(is_new or is_pending or monitor.is_stuck())

    def tick_now(self) -> None:
        """Any thread may call this."""
        self._tick_at = -math.inf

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
            now = self._clock.monotonic()
            self._scanner.scan_all()
            self._rescanned(now)
        if now >= self._save_usage_at:
            self._save_usage_at = now + _SAVE_USAGE_SECONDS
            self.save_usage()
        if state.seq != self._size_checked_seq:
            self._size_checked_seq = state.seq
            with contextlib.suppress(sqlite3.OperationalError):  # The hourly prune job reports such errors.
                self._pruned_bytes = retention.keep_within_size(
                    state.journal, settings.history, state.seq, self._clock.now(), self._pruned_bytes
                )

    def rescan_at_rest(self) -> None:
        """Spare the writer a rescan that is due and would find nothing. The monitor calls this."""
        now = self._clock.monotonic()
        if now >= self._rescan_at and self._state.rests_unchanged():
            self._rescanned(now)

    def _rescanned(self, started: float) -> None:
        # Rescans take at most a thousandth of the time, so that a large idle store costs little.
        self._rescan_at = started + max(_RESCAN_SECONDS, 1000 * (self._clock.monotonic() - started))

    def save_usage(self) -> None:
        with contextlib.suppress(sqlite3.OperationalError):  # Not worth taking the store offline for.
            self._state.usage.save(self._state.journal)

    def settle(self) -> None:
        self._recorder.settle()
        backups.delete_backups(self._committer)
