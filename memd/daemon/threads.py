"""Running blocking work for the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_own_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Run `work` in a new daemon thread.

    This is for work that a huge store or a dead mount can block, which must not fill a pool or delay exit.
    """
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="memd-work", daemon=True).start()
    return asyncio.wrap_future(future)
