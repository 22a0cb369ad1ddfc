"""The three kinds of handler that a method can have, and shortcuts that make one from a plain function."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from memd import phrases, protocol
from memd.daemon import progress
from memd.daemon.context import Context
from memd.daemon.threads import in_own_thread
from memd.errors import NotFound
from memd.store import Store
from memd.store.model.document import Doc
from memd.upkeep.snapshot import Progress

_LARGE_BYTES = 2**18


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
    may_be_large: Callable[[Store, Any], bool] | None = None
    """Tells, with no I/O, whether the answer may take megabytes. Such requests take turns."""


Handler = Instant | Queued | Ordered


def is_large(doc: Doc | None) -> bool:
    """Return whether a file may be large. One that the catalog lacks may have only just been written."""
    return doc is None or doc.size > _LARGE_BYTES


def queued(submit: Callable[[Store, Any], Future[Any]]) -> Queued:
    """Return the handler for a write that needs only its store."""
    return Queued(lambda _, store, params: submit(store, params))


def short_read(
    read: Callable[[Store, Any], object], may_be_large: Callable[[Store, Any], bool] | None = None
) -> Ordered:
    """Return a handler that calls `read` in the shared thread pool."""

    async def run(context: Context, params: protocol.InStore) -> object:
        return await asyncio.to_thread(read, await context.store(params), params)

    return Ordered(run, may_be_large)


def long_run(work: Callable[[Store, Any, Progress | None], object]) -> Ordered:
    """Return the handler for work on a whole store. It gets its own thread, to keep the pool free."""

    async def run(context: Context, params: protocol.InStore) -> object:
        with progress.relayed(context, params, "checking") as report:
            slot = await context.slot(params)
            async with slot.long_runs:
                store = slot.open_store()
                return await in_own_thread(lambda: work(store, params, report))

    return Ordered(run)


def naming_other_scopes(
    read: Callable[[Context, Any], Awaitable[object]],
) -> Callable[[Context, Any], Awaitable[object]]:
    """Return `read`, with an error that says which of the session's scopes has the note that it misses."""

    async def run(context: Context, params: protocol.Get | protocol.Context) -> object:
        try:
            return await read(context, params)
        except NotFound as error:
            if params.store is not None or not error.details.keys() & {"nearest", "missing"}:
                raise
            tried = context.last_slot(params)
            for scope in await context.registry.scopes(structs.replace(params, scope=None)):
                if scope.store.doc(params.id) and not (tried and tried.store is scope.store):
                    # Not a Hint, whose commands get the store that was tried.
                    show = phrases.command("show", params.id, "--scope", scope.label, about=params.id)
                    message = f"{error.message}; the scope {scope.label} has {params.id}"
                    raise NotFound(message, f"Give that scope, as in `{show}`.", **error.details) from None
            raise

    return run
