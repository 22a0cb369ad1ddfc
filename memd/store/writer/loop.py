"""The writer: the one thread that runs a store's jobs. Every write to a store passes through here."""

import itertools
import math
import sqlite3
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from memd.errors import MemdError, explain
from memd.store.files.disk import Disk
from memd.store.journal import database
from memd.store.state import State, StoreInfo
from memd.store.writer import backups, lifecycle, monitor
from memd.store.writer.batch import Outcome
from memd.store.writer.changed_paths import EVERYTHING
from memd.store.writer.commit import Committer
from memd.store.writer.jobs import CommitJob, Deferred, Job, Task
from memd.store.writer.queue import WriteQueue
from memd.store.writer.recorder import Recorder, logged_ids
from memd.store.writer.scanner import Scanner
from memd.store.writer.timers import Timers

_RETRY_SECONDS = 0.02
"""How often a deferred job is checked."""
_WAIT_FOR_LONG_JOB, _WAIT_FOR_ANY_JOB = 0.05, 1.0
"""The seconds after which a running job counts as a long write, if it was expected to be one and if not."""


class Writer:
    """Any thread may call `submit` and `path_changed`. `recorder`, `scanner` and `committer` are for jobs."""

    def __init__(self, info: StoreInfo, disk: Disk) -> None:
        """Open the store, on the caller's thread."""
        self.state = State(info)
        self.recorder = Recorder(self.state)
        self.scanner = Scanner(self.recorder)
        self.committer = Committer(self.scanner, disk)
        with self.state.working():
            lifecycle.open_store(self.committer)
        self._clock = info.clock
        self._queue = WriteQueue()
        self._deferred: list[Job] = []
        self._timers = Timers(self.committer)
        self._is_started = False

    def start(self) -> None:
        self._is_started, name = True, f"writer {self.state.info.name}"
        self._queue.serve_with(lambda: threading.Thread(target=self._work, name=name, daemon=True))
        monitor.add(self._wake_if_needed, self._queue.wake)

    def stop(self) -> None:
        """Take no more jobs, and wait for the thread to finish those that are queued."""
        monitor.remove(self._wake_if_needed)
        self._queue.close()
        if self._is_started:
            self._is_started = False
            with self.state.working():
                self._finish()

    def close(self) -> None:
        """Close the journal and unlock the store, once the thread has stopped."""
        lifecycle.close(self.committer)

    def submit(self, job: Job) -> Future[Any]:
        self._queue.put(job)
        return job.future

    def path_changed(self, path: str | None) -> None:
        if self.scanner.changed_paths.mark(path or EVERYTHING):
            self._queue.wake()

    def _wake_if_needed(self) -> None:
        """Runs on the monitor's thread, and keeps the time for a writer that has no thread."""
        state = self.state
        if not state.failure and not (state.root_lock.is_current() and state.journal.is_intact()):
            self._timers.tick_now()
            self._queue.wake()
        elif not self._queue.has_thread:
            now = self._clock.monotonic()
            self._timers.rescan_at_rest()
            if self._timers.next_due() <= now:
                self._queue.wake()

    def _work(self) -> None:
        while self._queue.wait(self._idle_seconds):
            self.step()

    def _finish(self) -> None:
        for job in self._deferred:
            assert job.deferred
            self._answer(job, job.deferred.refusal)
        if not self.state.failure:
            self._guarded(self._timers.settle)
            self._guarded(self._timers.save_usage)

    def _idle_seconds(self) -> float:
        seconds = max(0.0, self._timers.next_due() - self._clock.monotonic())
        return min(seconds, _RETRY_SECONDS) if self._deferred else seconds

    def step(self) -> None:
        """Run the jobs that are ready, in as few batches as possible, then the timers that are due."""
        with self.state.working():
            self._step()

    def _step(self) -> None:
        state = self.state
        jobs, self._deferred = self._deferred + self._queue.take(), []
        if jobs and not state.failure:
            self._guarded(self._follow_files)
        ready = []
        for job in jobs:
            if job.deferred and job.deferred.blocked():
                self._answer(job, job.deferred)
            else:
                ready.append(job)
        seq = state.seq
        for are_commits, group in itertools.groupby(ready, lambda job: isinstance(job, CommitJob)):
            if are_commits:
                self._commit([job for job in group if isinstance(job, CommitJob)])
            else:
                for task in group:
                    assert isinstance(task, Task)
                    started, outcome = self._begin([] if task.is_for_readers else [task]), self._run(task)
                    self._end(started)
                    self._answer(task, outcome)
        if state.seq != seq:
            self._timers.after_commit()
        self._guarded(self._timers.run_due)

    def _follow_files(self) -> None:
        lifecycle.follow_journal(self.committer)
        lifecycle.follow_root(self.committer)

    def _begin(self, jobs: Sequence[Job]) -> float:
        """Tell readers how long these jobs are worth waiting for. Returns the time."""
        now = self._clock.monotonic()
        if jobs:
            may_be_long = any(job.may_be_long for job in jobs)
            self.state.long_write_from = now + (_WAIT_FOR_LONG_JOB if may_be_long else _WAIT_FOR_ANY_JOB)
        return now

    def _end(self, started: float) -> None:
        """Called before a job is answered, so that a `git add` right after it finds no backup to stage."""
        self.state.leases.claimed = set()
        if self.recorder.backups and not self.state.failure:
            self._guarded(lambda: backups.delete_backups_since(self.committer, started))
        self.state.long_write_from = math.inf

    def _commit(self, jobs: list[CommitJob]) -> None:
        state = self.state
        had_failed, seq, started = state.failure, state.seq, self._begin(jobs)
        try:
            outcomes = self.committer.run(jobs)
        except Exception as error:
            outcomes = dict.fromkeys(jobs, self._internal(error))
        committed = min(len(jobs), state.seq - seq)  # Planning may have recorded outside writes too.
        self._end(started)
        self._queue.wait_for_batch(committed, self._clock.monotonic() - started)
        for job in jobs:
            self._answer(job, outcomes[job])
        if state.failure and not had_failed:
            self._timers.tick_now()

    def _run(self, task: Task) -> Any:
        """Return the task's result, or the error or `Deferred` that it ended with."""
        if self.state.failure:
            return self.state.offline_error()
        try:
            return task.run()
        except (MemdError, Deferred) as refusal:
            return refusal
        except (sqlite3.Error, OSError) as error:
            if not database.is_refusal(error):
                self.state.fail(error)
            return database.failure(error)
        except Exception as error:
            return self._internal(error)

    def _internal(self, error: Exception) -> MemdError:
        """Handle a bug. It may have left the state half changed, so the store is reopened."""
        self.state.info.log.error("internal", exc_info=error)
        self.state.fail(error)
        return explain(error, "write to the store")

    def _answer(self, job: Job, outcome: Outcome) -> None:
        """Complete the job's future, or defer the job if it has time left."""
        if isinstance(outcome, Deferred):
            now = self._clock.monotonic()
            job.deadline = job.deadline or now + job.timeout
            if now < job.deadline and not job.future.cancelled():
                job.deferred = outcome
                self._deferred.append(job)
                return
            outcome = outcome.refusal
        if isinstance(outcome, MemdError) and job.author:
            fields = {"kind": outcome.kind, "actor": job.author.actor, "seq": self.state.seq}
            self.state.info.log.info("refusal", **fields, **logged_ids(job.ids))
        if not job.future.set_running_or_notify_cancel():
            return
        if isinstance(outcome, MemdError):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)

    def _guarded(self, work: Callable[[], object]) -> None:
        """Run `work`. Whatever it raises, the thread survives, and the store is reopened."""
        try:
            work()
        except (sqlite3.Error, OSError, MemdError) as error:
            self.state.fail(error)
        except Exception as error:
            self._internal(error)
