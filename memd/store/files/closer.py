"""Closing the descriptors of deleted files on a background thread.

A deleted file's blocks are freed when its last descriptor closes. On a disk that discards (TRIMs) each freed
block, that takes as long as an fsync, and a commit should not wait for it.
"""

import itertools
import os
import threading
from functools import cache
from queue import SimpleQueue

_GROUP_SIZE = 16
_MAX_WAITING_GROUPS = 4

_waiting: SimpleQueue[list[int]] = SimpleQueue()


class Closer:
    """Passes descriptors to the background thread, in groups, since each handover wakes that thread.

    An instance is not thread-safe.
    """

    def __init__(self) -> None:
        self._group: list[int] = []

    @property
    def has_descriptors(self) -> bool:
        return bool(self._group)

    def add(self, descriptor: int) -> None:
        """Take ownership of a descriptor, and close it later."""
        self._group.append(descriptor)
        if len(self._group) >= _GROUP_SIZE:
            self.flush()

    def flush(self) -> None:
        """Pass on the descriptors added so far, or close them here if the background thread is behind."""
        group, self._group = self._group, []
        # Without this limit, a commit of thousands of files would run out of descriptors.
        if _waiting.qsize() >= _MAX_WAITING_GROUPS:
            _close(group)
        elif group:
            _waiting.put(group)
            _start_thread()


@cache
def _start_thread() -> None:
    """Start the background thread. `cache` makes later calls do nothing."""
    threading.Thread(target=_work, name="closer", daemon=True).start()


def _work() -> None:
    while True:
        _close(_waiting.get())


def _close(descriptors: list[int]) -> None:
    """Close each run of consecutive descriptors in one call: each call retakes the GIL from the writer."""
    for _, run in itertools.groupby(enumerate(sorted(descriptors)), lambda each: each[1] - each[0]):
        numbers = [descriptor for _, descriptor in run]
        os.closerange(numbers[0], numbers[-1] + 1)
