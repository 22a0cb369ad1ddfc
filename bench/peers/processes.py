"""The processes that the benchmark started: a product's servers, its daemon, and their children."""

import asyncio
import contextlib
import os
import time
from pathlib import Path

from bench import machine
from bench.measure import BenchError

_QUIET_SECONDS = 1.5  # Longer than the second that Basic Memory waits before it indexes a changed file.
_QUIET_SHARE = 0.03  # Of a core, for each process.
_TIMEOUT_SECONDS = 120


def started() -> list[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(stat.parent.name)] = int(parent)
    family = [os.getpid()]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return family[1:]


async def settle(quiet_seconds: float = _QUIET_SECONDS) -> None:
    """Wait until the work that was put off until after the answers is done."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        before = _cpu_seconds()
        await asyncio.sleep(quiet_seconds)
        spent = (seconds - before.get(pid, 0) for pid, seconds in _cpu_seconds().items())
        if max(spent, default=0) <= _QUIET_SHARE * quiet_seconds:
            return
    raise BenchError(f"the servers are still busy {_TIMEOUT_SECONDS} s after their last answer")


def _cpu_seconds() -> dict[int, float]:
    seconds = {}
    for pid in started():
        with contextlib.suppress(OSError):
            seconds[pid] = machine.cpu_seconds(pid)
    return seconds
