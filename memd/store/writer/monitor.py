"""One thread that checks every store's folder and journal, so that an idle writer need not wake to do so.

File events do not tell when a folder above the store is renamed, or when a drive is mounted or unplugged.
It also wakes a writer whose timers are due, and puts unused stores to rest.
"""

import threading
import time
from collections.abc import Callable
from functools import cache

from memd.store import resting

CHECK_SECONDS = 2.0
_STUCK_SECONDS = 3 * CHECK_SECONDS

_checks: dict[Callable[[], None], Callable[[], None]] = {}
_last_round = time.monotonic()


def add(check: Callable[[], None], wake: Callable[[], None]) -> None:
    """Call `check` every CHECK_SECONDS, or `wake` while the thread is stuck. They must not raise."""
    _checks[check] = wake
    _start_thread()


def remove(check: Callable[[], None]) -> None:
    _checks.pop(check, None)


def is_stuck() -> bool:
    """Return whether a store on a hung mount holds the thread up, so that others must check themselves."""
    return time.monotonic() - _last_round > _STUCK_SECONDS


def wake_writers_if_stuck() -> None:
    """Call this often, from another thread. A writer that has no thread cannot notice by itself."""
    for wake in list(_checks.values()) if is_stuck() else ():
        wake()


@cache
def _start_thread() -> None:
    """`cache` makes later calls do nothing."""
    threading.Thread(target=_work, name="monitor", daemon=True).start()


def _work() -> None:
    global _last_round
    while True:
        _last_round = time.monotonic()
        time.sleep(CHECK_SECONDS)
        for check in list(_checks):
            check()
        resting.rest_idle(resting.IDLE_SECONDS)
