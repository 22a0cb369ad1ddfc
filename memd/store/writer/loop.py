"""The one thread that works a store's queue. Everything that memd writes passes through here."""

import itertools
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from memd.errors import Internal, MemdError
from memd.store.journal import database
from memd.store.store import Store, logged_ids
from memd.store.writer import backups, commit, lifecycle
from memd.store.writer.batch import Outcome
from memd.store.writer.changed_paths import EVERYTHING
from memd.store.writer.jobs import CommitJob, Deferred, Job, Task
from memd.store.writer.queue import WriteQueue
from memd.store.writer.timers import Chores

_RETRY_SECONDS = 0.02
"""How often a job that stands aside is looked at."""


class Writer:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._inbox = WriteQueue()
        self._aside: list[Job] = []
        self._chores = Chores(store)
        self._thread = threading.Thread(target=self._work, name=f"writer {store.name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Finish what is queued, and close the store. A job that stands aside is refused."""
        self._inbox.close()
        self._thread.join()

    def submit(self, job: Job) -> Future[Any]:
        self._inbox.put(job)
        return job.future

    def hint(self, path: str | None) -> None:
        """`path` may have changed; or, with None, anything."""
        if self.store.dirty.mark(path or EVERYTHING):
            self._inbox.wake()

    def _work(self) -> None:
        while self._inbox.wait(self._idle_seconds):
            self.step()
        for job in self._aside:
            assert job.wait
            self._answer(job, job.wait.refusal)
        if not self.store.fault:
            self._guarded(self._chores.settle)
            self._guarded(self._chores.save_warmth)
        self.store.close()

    def _idle_seconds(self) -> float:
        seconds = max(0.0, self._chores.next_due() - self.store.clock.monotonic())
        return min(seconds, _RETRY_SECONDS) if self._aside else seconds

    def step(self) -> None:
        """One turn: the jobs that can go, as few batches as possible, then whatever chores are due."""
        store = self.store
        jobs, self._aside = self._aside + self._inbox.take(), []
        if jobs and not store.fault:
            self._guarded(lambda: lifecycle.follow_root(store))
        ready = []
        for job in jobs:
            if job.wait and job.wait.blocked():
                self._answer(job, job.wait)
            else:
                ready.append(job)
        seq = store.seq
        for is_request, group in itertools.groupby(ready, lambda job: isinstance(job, CommitJob)):
            if is_request:
                self._commit([job for job in group if isinstance(job, CommitJob)])
            else:
                for task in group:
                    assert isinstance(task, Task)
                    started, outcome = store.clock.monotonic(), self._run(task)
                    self._reap(started)
                    self._answer(task, outcome)
        if store.seq != seq:
            self._chores.after_commit()
        self._guarded(self._chores.do_due)

    def _commit(self, requests: list[CommitJob]) -> None:
        store = self.store
        sound, seq, started = not store.fault, store.seq, store.clock.monotonic()
        try:
            outcomes = commit.run(store, requests)
        except Exception as fault:
            outcomes = dict.fromkeys(requests, self._internal(fault))
        committed = min(len(requests), store.seq - seq)  # Planning may have recorded outside writes too.
        self._reap(started)
        self._inbox.wait_for_batch(committed, store.clock.monotonic() - started)
        for request in requests:
            self._answer(request, outcomes[request])
        if sound and store.fault:
            self._chores.after_fault()

    def _reap(self, started: float) -> None:
        """Before the answer, or a `git add` that follows it would stage the displaced files."""
        if self.store.displaced and not self.store.fault:
            self._guarded(lambda: backups.reap_since(self.store, started))

    def _run(self, task: Task) -> Any:
        if self.store.fault:
            return self.store.refusal()
        try:
            return task.run(self.store)
        except (MemdError, Deferred) as refusal:
            return refusal
        except (sqlite3.Error, OSError) as error:
            if not database.is_refusal(error):
                lifecycle.set_fault(self.store, error)
            return database.failure(error)
        except Exception as fault:
            return self._internal(fault)

    def _internal(self, fault: Exception) -> Internal:
        self.store.log.error("internal", exc_info=fault)
        lifecycle.set_fault(self.store, fault)
        return Internal(f"memd failed: {type(fault).__name__}", "`memctl log` has the details.")

    def _answer(self, job: Job, outcome: Outcome) -> None:
        if isinstance(outcome, Deferred):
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
            lifecycle.set_fault(self.store, error)
        except Exception as fault:
            self._internal(fault)
