"""Telling a client how a long request is going."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from memd import results
from memd.daemon import jsonrpc
from memd.upkeep.snapshot import Progress

_LOOK_SECONDS = 0.1
_REPEAT_SECONDS = 1.0
"""One step, such as writing a large commit, can outlast the client's timeout."""


@contextlib.contextmanager
def relayed(send: Callable[[bytes], None], step: str) -> Iterator[Progress]:
    """Gives a callback for any thread. The loop samples it, so the work never waits for the client."""
    latest: results.Progress = {"step": step, "done": 0, "total": 0}

    def note(step: str, done: int, total: int) -> None:
        nonlocal latest
        latest = {"step": step, "done": done, "total": total}

    async def relay() -> None:
        sent, repeat_at = None, 0.0
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if latest != sent or time.monotonic() >= repeat_at:
                sent, repeat_at = latest, time.monotonic() + _REPEAT_SECONDS
                send(jsonrpc.notification("progress", sent))

    task = asyncio.create_task(relay())
    try:
        yield note
    finally:
        task.cancel()
