"""The processes that the benchmark started: a product's servers, its daemon, and their children."""

import asyncio
import contextlib
import os
import time
from pathlib import Path

from bench import machine
from bench.measure import BenchError
from tests.sandbox import Sandbox

_QUIET_SECONDS = 1.5  # Longer than the second that Basic Memory waits before it indexes a changed file.
_QUIET_SHARE = 0.03  # Of a core, for each process.
_TIMEOUT_SECONDS = 120


def started(box: Sandbox) -> list[int]:
    """They are found by their home, since memd's host outlives the session that started it."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if os.fsencode(f"HOME={box.home}") in environment.read_bytes().split(b"\0"):
                found.append(int(environment.parent.name))
    return found


async def settle(box: Sandbox, quiet_seconds: float = _QUIET_SECONDS) -> None:
    """Wait until the work that was put off until after the answers is done."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        before = _cpu_seconds(box)
        await asyncio.sleep(quiet_seconds)
        spent = (seconds - before.get(pid, 0) for pid, seconds in _cpu_seconds(box).items())
        if max(spent, default=0) <= _QUIET_SHARE * quiet_seconds:
            return
    raise BenchError(f"the servers are still busy {_TIMEOUT_SECONDS} s after their last answer")


def _cpu_seconds(box: Sandbox) -> dict[int, float]:
    seconds = {}
    for pid in started(box):
        with contextlib.suppress(OSError):
            seconds[pid] = machine.cpu_seconds(pid)
    return seconds
