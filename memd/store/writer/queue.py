"""A store's queue. Any thread puts jobs in, and the writer waits for them and takes them out.

The writer's thread runs only while there is work. It starts and ends under the queue's lock, so there is
never a second one, and no job is left without one.
"""

import contextlib
import threading
from collections.abc import Callable

from memd.errors import Unavailable
from memd.store.writer.jobs import CommitJob, Job

_MAX_BATCH = 256
_GATHER_SECONDS = 0.01
"""The longest that a batch waits for more jobs."""
_LINGER_SECONDS = 0.25
"""How long the thread waits for another job before it ends."""
_SOON_SECONDS = 2.5
"""It stays for a timer that is due this soon, as the next tick always is while there are chores."""


class WriteQueue:
    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._jobs: list[Job] = []
        self._closed = self._is_woken = False
        self._expected = 0
        """How many jobs the next batch waits for."""
        self._gather_timeout = 0.0
        self._new_thread: Callable[[], threading.Thread] | None = None
        self._thread: threading.Thread | None = None

    @property
    def has_thread(self) -> bool:
        return self._thread is not None

    def serve_with(self, new_thread: Callable[[], threading.Thread]) -> None:
        """From now on, start such a thread whenever one is needed. It must run until `wait` returns False."""
        self._new_thread = new_thread
        self.wake()

    def _start_thread(self) -> None:
        if self._new_thread and not self._thread and not self._closed:
            (thread := self._new_thread()).start()
            self._thread = thread

    def put(self, job: Job) -> None:
        with self._changed:
            if self._closed:
                raise Unavailable("memd is stopping", "Try again: memctl starts it when it is needed.")
            self._start_thread()
            self._jobs.append(job)
            if not isinstance(job, CommitJob):
                self._expected = 0
            if len(self._jobs) >= self._expected:
                self._changed.notify()

    def wake(self) -> None:
        # If the system has no thread to spare, the monitor tries again.
        with self._changed, contextlib.suppress(RuntimeError):
            self._is_woken = True
            self._start_thread()
            self._changed.notify()

    def close(self) -> None:
        """Take no more jobs, and wait for the thread to finish those that are queued."""
        with self._changed:
            self._closed, thread = True, self._thread
            self._changed.notify()
        if thread:
            thread.join()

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
        """Block until a job, a `wake` or the idle timeout. Returns False if the thread is to end."""
        with self._changed:
            if self._expected:
                self._changed.wait_for(lambda: len(self._jobs) >= self._expected, self._gather_timeout)
                self._expected = 0
            if not (self._jobs or self._is_woken or self._closed):
                seconds = idle_seconds()
                self._changed.wait(seconds if seconds <= _SOON_SECONDS else _LINGER_SECONDS)
            is_woken, self._is_woken = self._is_woken, False
            if self._jobs or (not self._closed and (is_woken or idle_seconds() <= _SOON_SECONDS)):
                return True
            self._thread = None
            return False

    def take(self) -> list[Job]:
        with self._changed:
            taken, self._jobs = self._jobs[:_MAX_BATCH], self._jobs[_MAX_BATCH:]
        return taken
