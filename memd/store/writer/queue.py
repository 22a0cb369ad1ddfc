"""A store's queue: any thread puts jobs in, and its writer waits for them and takes them out."""

import threading
from collections.abc import Callable

from memd.errors import Unavailable
from memd.store.writer.jobs import CommitJob, Job

_TURN_JOBS = 256
_GATHER_SECONDS = 0.01


class WriteQueue:
    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._jobs: list[Job] = []
        self._closed = False
        self._expected = 0
        self._patience = 0.0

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
        """Let the next batch wait for the clients that are about to be answered, for as long as theirs took.

        Busy clients would otherwise settle into two groups that take turns, at twice the syncs. A client
        that is alone never waits, and nor does a task, which shares no syncs.
        """
        with self._changed:
            company = min(answered + len(self._jobs), _TURN_JOBS)
            if company > 1 and all(isinstance(job, CommitJob) for job in self._jobs):
                self._expected, self._patience = company, min(seconds, _GATHER_SECONDS)

    def wait(self, idle_seconds: Callable[[], float]) -> bool:
        """Until there is a job, a `wake`, or the time is up. False once it is closed and empty."""
        with self._changed:
            if self._expected:
                self._changed.wait_for(lambda: len(self._jobs) >= self._expected, self._patience)
                self._expected = 0
            if not self._jobs:
                if self._closed:
                    return False
                self._changed.wait(idle_seconds())  # Asked under the lock, so that no `wake` is missed.
            return True

    def take(self) -> list[Job]:
        with self._changed:
            taken, self._jobs = self._jobs[:_TURN_JOBS], self._jobs[_TURN_JOBS:]
        return taken
