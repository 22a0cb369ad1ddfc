"""Closing deleted files on a thread of its own.

A deleted file's blocks are freed when its last descriptor closes. On a disk that is told of each freed
block, that takes as long as a sync, and no commit has to wait for it.
"""

import itertools
import os
import threading
from functools import cache
from queue import SimpleQueue

_GROUP = 16
_WAITING_GROUPS = 4

_waiting: SimpleQueue[list[int]] = SimpleQueue()


class Closer:
    """For one thread. It hands descriptors over in groups, since each handover wakes the other thread."""

    def __init__(self) -> None:
        self._group: list[int] = []

    def add(self, descriptor: int) -> None:
        self._group.append(descriptor)
        if len(self._group) >= _GROUP:
            self.flush()

    def flush(self) -> None:
        group, self._group = self._group, []
        if _waiting.qsize() >= _WAITING_GROUPS:  # Or a commit of thousands would run out of descriptors.
            _close(group)
        elif group:
            _waiting.put(group)
            _start()


@cache
def _start() -> None:
    threading.Thread(target=_work, name="closer", daemon=True).start()


def _work() -> None:
    while True:
        _close(_waiting.get())


def _close(descriptors: list[int]) -> None:
    """One call for each run of numbers, since after each call it takes the interpreter from the writer."""
    for _, run in itertools.groupby(enumerate(sorted(descriptors)), lambda each: each[1] - each[0]):
        numbers = [descriptor for _, descriptor in run]
        os.closerange(numbers[0], numbers[-1] + 1)
