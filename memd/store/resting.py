"""Letting go of what an unused store holds: its database connections and its catalog.

A `Store` is never closed for being idle, so nobody has to know whether one is in use. Each costly part rests
by itself, under its own lock, and comes back when it is next used.
"""

import resource
import time
from typing import Protocol

from memd import system

IDLE_SECONDS = 20.0
"""A part rests once it has not been used for this long."""


class Part(Protocol):
    def rest(self) -> None:
        """Let go and leave the pool, unless in use. Any thread may call this, so it waits for no lock."""


class Pool:
    """The parts of one kind that are awake. A part calls these methods while it holds its own lock."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._used: dict[Part, float] = {}

    def use(self, part: Part) -> None:
        """Note a use. If the pool overflows, the parts that were used longest ago rest."""
        is_new = part not in self._used
        self._used[part] = time.monotonic()
        if is_new and len(used := self._used.copy()) > self._size:
            for other in sorted(used, key=used.__getitem__)[: -self._size]:
                if other is not part:
                    other.rest()

    def leave(self, part: Part) -> None:
        self._used.pop(part, None)

    def rest_idle(self, seconds: float) -> bool:
        """Rest the parts that have not been used for this long. Returns whether there were any."""
        idle = [part for part, used in self._used.copy().items() if time.monotonic() - used >= seconds]
        for part in idle:
            part.rest()
        return bool(idle)


# Python seldom gives memory back, so these two are bounded even where descriptors are plenty.
CATALOGS = Pool(8)
JOURNALS = Pool(16)
DATABASES = Pool(max(8, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 16))
"""Search indexes and traces. Each takes three descriptors."""


def rest_idle(seconds: float) -> None:
    if sum(pool.rest_idle(seconds) for pool in (CATALOGS, JOURNALS, DATABASES)):
        system.give_back_memory()
