"""One thread that checks every store's folder and journal, so that an idle writer need not wake to do so.

File events do not tell when a folder above the store is renamed, or when a drive is mounted or unplugged.
"""

import threading
import time
from collections.abc import Callable
from functools import cache

CHECK_SECONDS = 2.0
_STUCK_SECONDS = 3 * CHECK_SECONDS

_checks: set[Callable[[], None]] = set()
_last_round = time.monotonic()


def add(check: Callable[[], None]) -> None:
    """Call `check` every CHECK_SECONDS. It must not raise."""
    _checks.add(check)
    _start_thread()


def remove(check: Callable[[], None]) -> None:
    _checks.discard(check)


def is_stuck() -> bool:
    """Return whether a store on a hung mount holds the thread up, so that others must check themselves."""
    return time.monotonic() - _last_round > _STUCK_SECONDS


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
