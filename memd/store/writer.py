"""A store's queue, and the one thread that works it. Everything that memd writes passes through here."""

import contextlib
import itertools
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from memd.errors import Internal, MemdError, Unavailable
from memd.store import commit, displaced, journal, opening, retention, scan
from memd.store.batch import Outcome
from memd.store.dirty import EVERYTHING
from memd.store.jobs import Job, Request, Task, Wait
from memd.store.store import Store, logged_ids

_RETRY_SECONDS = 0.02
"""How often a job that stands aside is looked at, and how long a batch waits for the next to settle it."""
_TICK_SECONDS = 2.0
"""How often the root is checked, recovery is tried again, and displaced files are looked at."""
_RESCAN_SECONDS = 60.0
_SAVE_SECONDS = 30.0
_BATCH_REQUESTS = 256


class Writer:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._wake = threading.Condition(threading.Lock())
        self._queue: list[Job] = []
        self._aside: list[Job] = []
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name=f"writer {store.name}", daemon=True)
        now = store.clock.monotonic()
        self._settle_at = self._tick_at = now
        self._rescan_at = now + _RESCAN_SECONDS
        self._save_at = now + _SAVE_SECONDS
        self._sized_seq, self._pruned_bytes = store.seq, 0

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Finish what is queued, and close the store. A job that stands aside is refused."""
        with self._wake:
            self._stopping = True
            self._wake.notify()
        self._thread.join()

    def submit(self, job: Job) -> Future[Any]:
        with self._wake:
            if self._stopping:
                raise Unavailable("memd is stopping", "Try again: memctl starts it when it is needed.")
            self._queue.append(job)
            self._wake.notify()
        return job.future

    def hint(self, path: str | None) -> None:
        """`path` may have changed; or, with None, anything."""
        if self.store.dirty.mark(path or EVERYTHING):
            with self._wake:
                self._wake.notify()

    def _work(self) -> None:
        while True:
            with self._wake:
                if not self._queue:
                    if self._stopping:
                        break
                    self._wake.wait(self._idle_seconds())
            self.step()
        for job in self._aside:
            assert job.wait
            self._answer(job, job.wait.refusal)
        if not self.store.fault:
            self._guarded(self._settle)
            self._guarded(self._save_warmth)
        self.store.close()

    def _idle_seconds(self) -> float:
        if self._aside:
            return _RETRY_SECONDS
        due = [self._tick_at]
        if not self.store.fault:
            due += filter(
                None, (self.store.dirty.next_due, self._settle_at if self.store.unsettled else None)
            )
        return max(0.0, min(due) - self.store.clock.monotonic())

    def step(self) -> None:
        """One turn: the jobs that can go, as few batches as possible, then whatever chores are due."""
        with self._wake:
            fresh, self._queue = self._queue[:_BATCH_REQUESTS], self._queue[_BATCH_REQUESTS:]
        jobs, self._aside = self._aside + fresh, []
        if jobs and not self.store.fault:
            self._guarded(lambda: opening.follow_root(self.store))
        ready = []
        for job in jobs:
            if job.wait and job.wait.blocked():
                self._answer(job, job.wait)
            else:
                ready.append(job)
        seq, started = self.store.seq, self.store.clock.monotonic()
        for is_request, group in itertools.groupby(ready, lambda job: isinstance(job, Request)):
            if is_request:
                self._commit([job for job in group if isinstance(job, Request)])
            else:
                for task in group:
                    assert isinstance(task, Task)
                    self._answer(task, self._run(task))
        if self.store.seq != seq and not self.store.fault:
            self._settle_at = self.store.clock.monotonic() + _RETRY_SECONDS
            # Only those of this turn: where each waits for minutes, there can be thousands.
            self._guarded(lambda: displaced.reap(self.store, since=started))
        self._guarded(self._chores)

    def _commit(self, requests: list[Request]) -> None:
        sound, waiting, started = (
            not self.store.fault,
            len(self.store.displaced),
            self.store.clock.monotonic(),
        )
        try:
            outcomes = commit.run(self.store, requests)
        except Exception as fault:
            outcomes = dict.fromkeys(requests, self._internal(fault))
        if len(self.store.displaced) - waiting > 2 * len(requests) and not self.store.fault:
            # So many would take a while to go, and a `git add` that follows the answer would find them.
            self._guarded(lambda: displaced.reap(self.store, since=started))
        for request in requests:
            self._answer(request, outcomes[request])
        if sound and self.store.fault:
            self._tick_at = self.store.clock.monotonic()

    def _run(self, task: Task) -> Any:
        if self.store.fault:
            return self.store.refusal()
        try:
            return task.run(self.store)
        except (MemdError, Wait) as refusal:
            return refusal
        except (sqlite3.Error, OSError) as error:
            if not journal.is_refusal(error):
                opening.set_fault(self.store, error)
            return journal.failure(error)
        except Exception as fault:
            return self._internal(fault)

    def _internal(self, fault: Exception) -> Internal:
        self.store.log.error("internal", exc_info=fault)
        opening.set_fault(self.store, fault)
        return Internal(f"memd failed: {type(fault).__name__}", "`memctl log` has the details.")

    def _answer(self, job: Job, outcome: Outcome) -> None:
        if isinstance(outcome, Wait):
            now = self.store.clock.monotonic()
            job.deadline = job.deadline or now + job.patience
            if now < job.deadline and not job.future.cancelled():
                job.wait = outcome
                self._aside.append(job)
                return
            outcome = outcome.refusal
        if isinstance(outcome, MemdError) and job.author:
            fields = {"kind": outcome.kind, "actor": job.author.actor, "seq": self.store.seq}
            self.store.log.info("refusal", **fields, **logged_ids(job.ids))
        if not job.future.set_running_or_notify_cancel():
            return
        if isinstance(outcome, MemdError):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)

    def _guarded(self, chore: Callable[[], object]) -> None:
        """Whatever goes wrong in a chore, the thread lives on and the store recovers."""
        try:
            chore()
        except (sqlite3.Error, OSError, MemdError) as error:
            opening.set_fault(self.store, error)
        except Exception as fault:
            self._internal(fault)

    def _chores(self) -> None:
        store = self.store
        now = store.clock.monotonic()
        if now >= self._tick_at:
            self._tick_at = now + _TICK_SECONDS
            self._tick(now)
        if store.fault:
            return
        if store.unsettled and now >= self._settle_at:
            self._settle()
        if store.dirty.next_due is not None and now >= store.dirty.next_due:
            opening.follow_root(store)
            if not store.fault and (marks := store.dirty.take(only_due=True)):
                scan.scan(store, marks)

    def _tick(self, now: float) -> None:
        store = self.store
        if store.fault:
            opening.reopen(store)
            return
        opening.follow_root(store)
        if store.fault:
            return
        displaced.reap(store)
        if now >= self._rescan_at:
            scan.scan_all(store)
            # A large store is scanned less often, so that an idle daemon stays idle.
            self._rescan_at = now + max(_RESCAN_SECONDS, 1000 * (store.clock.monotonic() - now))
        if now >= self._save_at:
            self._save_at = now + _SAVE_SECONDS
            self._save_warmth()
        if store.seq != self._sized_seq and not store.settings.read_only:
            self._sized_seq = store.seq
            with contextlib.suppress(sqlite3.OperationalError):  # The hourly job tries too, and reports it.
                self._pruned_bytes = retention.keep_within_size(store, self._pruned_bytes)

    def _save_warmth(self) -> None:
        with contextlib.suppress(sqlite3.OperationalError):  # Not worth taking a store offline for.
            self.store.warmth.save(self.store.journal)

    def _settle(self) -> None:
        if self.store.unsettled:
            self.store.record()
        displaced.reap(self.store)
