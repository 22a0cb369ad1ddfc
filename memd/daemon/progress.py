"""Sending a client `progress` notifications during a long request."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from memd import results
from memd.daemon.context import Context
from memd.upkeep.snapshot import Progress

_SAMPLE_SECONDS = 0.1
_REPEAT_SECONDS = 1.0
"""Unchanged progress is sent again this often: one step, such as a large commit, can outlast a timeout."""


@contextlib.contextmanager
def relayed(context: Context, params: object, first_step: str) -> Iterator[Progress | None]:
    """Yield a callback that any thread may report progress to, or None if the request asks for none.

    The event loop samples the latest report, so the work never waits for the client.
    """
    if not getattr(params, "progress", False):
        yield None
        return
    latest: results.Progress = {"step": first_step, "done": 0, "total": 0}

    def report(step: str, done: int, total: int) -> None:
        nonlocal latest
        latest = {"step": step, "done": done, "total": total}

    async def relay() -> None:
        sent, repeat_at = None, 0.0
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            if latest != sent or time.monotonic() >= repeat_at:
                sent, repeat_at = latest, time.monotonic() + _REPEAT_SECONDS
                context.notify("progress", sent)

    task = asyncio.create_task(relay())
    try:
        yield report
    finally:
        task.cancel()
