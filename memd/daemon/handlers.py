"""The three kinds of handler that a method can have, and shortcuts that make one from a plain function."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from memd import protocol
from memd.daemon import progress
from memd.daemon.context import Context
from memd.daemon.threads import in_own_thread
from memd.store import Store
from memd.upkeep.snapshot import Progress


@dataclass(frozen=True)
class Instant:
    """Answered at once on the event loop, whatever the connection is still waiting for."""

    run: Callable[[Context, Any], object]


@dataclass(frozen=True)
class Queued:
    """Put in the store's queue, without waiting for earlier writes' answers. `submit` must not block."""

    submit: Callable[[Context, Store, Any], Future[Any]]


@dataclass(frozen=True)
class Ordered:
    """Run once the connection's earlier requests are answered."""

    run: Callable[[Context, Any], Awaitable[object]]


Handler = Instant | Queued | Ordered


def queued(submit: Callable[[Store, Any], Future[Any]]) -> Queued:
    """Return the handler for a write that needs only its store."""
    return Queued(lambda _, store, params: submit(store, params))


def short_read(read: Callable[[Store, Any], object]) -> Ordered:
    """Return a handler that calls `read` in the shared thread pool."""

    async def run(context: Context, params: protocol.InStore) -> object:
        return await asyncio.to_thread(read, await context.store(params), params)

    return Ordered(run)


def long_run(work: Callable[[Store, Any, Progress | None], object]) -> Ordered:
    """Return the handler for work on a whole store. It gets its own thread, to keep the pool free."""

    async def run(context: Context, params: protocol.InStore) -> object:
        with progress.relayed(context, params, "checking") as report:
            slot = await context.slot(params)
            async with slot.long_runs:
                store = slot.open_store()
                return await in_own_thread(lambda: work(store, params, report))

    return Ordered(run)
