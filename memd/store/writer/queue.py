"""A store's queue. Any thread puts jobs in, and the writer waits for them and takes them out."""

import threading
from collections.abc import Callable

from memd.errors import Unavailable
from memd.store.writer.jobs import CommitJob, Job

_MAX_BATCH = 256
_GATHER_SECONDS = 0.01
"""The longest that a batch waits for more jobs."""


class WriteQueue:
    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._jobs: list[Job] = []
        self._closed = False
        self._expected = 0
        """How many jobs the next batch waits for."""
        self._gather_timeout = 0.0

    def put(self, job: Job) -> None:
        with self._changed:
            if self._closed:
                raise Unavailable("memd is stopping", "Try again: memctl starts it when it is needed.")
            self._jobs.append(job)
            if not isinstance(job, CommitJob):
                self._expected = 0
            if len(self._jobs) >= self._expected:
                self._changed.notify()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def wait_for_batch(self, answered: int, seconds: float) -> None:
        """Make the next `wait` allow up to `seconds` for the `answered` clients to send their next commits.

        Busy clients would otherwise fall into two groups that alternate, at twice the fsyncs. A single
        client never waits, and nor does a task, which shares no fsyncs.
        """
        with self._changed:
            expected = min(answered + len(self._jobs), _MAX_BATCH)
            if expected > 1 and all(isinstance(job, CommitJob) for job in self._jobs):
                self._expected, self._gather_timeout = expected, min(seconds, _GATHER_SECONDS)

    def wait(self, idle_seconds: Callable[[], float]) -> bool:
        """Block until a job, a `wake` or the idle timeout. Returns False once closed and empty."""
        with self._changed:
            if self._expected:
                self._changed.wait_for(lambda: len(self._jobs) >= self._expected, self._gather_timeout)
                self._expected = 0
            if not self._jobs:
                if self._closed:
                    return False
                self._changed.wait(idle_seconds())  # Computed under the lock, so that no `wake` is missed.
            return True

    def take(self) -> list[Job]:
        with self._changed:
            taken, self._jobs = self._jobs[:_MAX_BATCH], self._jobs[_MAX_BATCH:]
        return taken
