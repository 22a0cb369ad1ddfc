"""What each method does. To add one, give it a type in `protocol` and a row in METHODS."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from memd import protocol, results
from memd.config import claude_code, known_stores
from memd.daemon import progress
from memd.daemon.methods import recall, watch
from memd.daemon.registry import StoreSlot
from memd.daemon.threads import in_own_thread
from memd.errors import MemdError, NotFound
from memd.session import trace
from memd.store import reads, rewinds, writes
from memd.store.journal import commits
from memd.store.model import layout
from memd.store.plan import request_checks
from memd.store.writer.loop import Writer
from memd.sync import conflicts
from memd.sync import run as sync
from memd.upkeep import review
from memd.upkeep.audit import run as audit
from memd.upkeep.repair import run as repairs
from memd.upkeep.snapshot import Progress
from memd.version import PROTOCOL, __version__

if TYPE_CHECKING:
    from memd.daemon.connection import Connection

# `stores` waits this long for stores that are being adopted, then lists them as they are.
_ADOPTION_SECONDS = 3.0


@dataclass(frozen=True)
class Instant:
    """Answered on the event loop, whatever the connection is still waiting for."""

    params: type
    run: Callable[["Connection", Any], object]


@dataclass(frozen=True)
class Queued:
    """Handed to the store's queue. `submit` must not block."""

    params: type
    submit: Callable[["Connection", Writer, Any], "Future[Any]"]


@dataclass(frozen=True)
class Ordered:
    """Runs once the connection's earlier requests are answered."""

    params: type
    run: Callable[["Connection", Any], Awaitable[object]]


def makes_store(params: protocol.InStore) -> bool:
    """Whether this is a project's first note. One that is plainly bad raises, and so leaves no store."""
    if not isinstance(params, protocol.Commit):
        return False
    request_checks.check(params.changes)
    new = [
        c
        for c in params.changes
        if isinstance(c, protocol.Add) or (isinstance(c, protocol.Edit) and c.create)
    ]
    for change in new:
        layout.path_for_new(change.id, notebook=False)
    return bool(new)


def _queued(params: type, submit: Callable[[Writer, Any], "Future[Any]"]) -> Queued:
    return Queued(params, lambda _, writer, request: submit(writer, request))


def _read(params: type, read: Callable[[Writer, Any], object]) -> Ordered:
    async def run(connection: "Connection", request: protocol.InStore) -> object:
        return await asyncio.to_thread(read, (await connection.store(request)).open_writer(), request)

    return Ordered(params, run)


def _long(params: type, work: Callable[[Writer, Any, Progress | None], object]) -> Ordered:
    """Work on a whole store. It gets a thread of its own, so that plain reads keep theirs."""

    async def run(connection: "Connection", request: protocol.InStore) -> object:
        wanted = getattr(request, "progress", False)
        with progress.relayed(connection.send, "checking") if wanted else contextlib.nullcontext() as tell:
            slot = await connection.store(request)
            async with slot.long_runs:
                writer = slot.open_writer()
                return await in_own_thread(lambda: work(writer, request, tell))

    return Ordered(params, run)


def _report(writer: Writer, params: protocol.Report, tell: Progress | None) -> results.Report:
    from memd.upkeep.report.collect import report  # Most daemons never need it in memory.

    return report(writer, params, tell)


def _hello(*_: object) -> results.Hello:
    return {"version": __version__, "protocol": PROTOCOL, "pid": os.getpid()}


def _stop(connection: "Connection", _: protocol.Stop) -> object:
    connection.daemon.stop("stop")
    return {"pid": os.getpid()}


async def _status(connection: "Connection", params: protocol.Status) -> object:
    registry = connection.daemon.registry
    status = {**_hello(), "socket": connection.daemon.endpoint.path, "store": None, "budget": None}
    if params.store is None and params.cwd is None:
        return {**status, "why": "no store was named"}
    try:
        choice = await registry.choose(params)
        slot = await registry.open(choice, cwd=params.cwd)
    except NotFound as error:
        if params.store is not None:
            raise
        return {**status, "why": f"{error.message}. {error.hint}"}
    writer = slot.open_writer()
    state = await asyncio.to_thread(reads.status, writer)
    return {
        **status,
        **state,
        "store": choice.path,
        "why": choice.why,
        "name": slot.known.name,
        "managed": slot.managed,
        "scopes": [
            {"scope": each.label, "store": each.store.name, "read_only": each.store.settings.read_only}
            for each in await registry.scopes(params)
        ],
        "sync": await asyncio.to_thread(sync.status, writer.store),
        "jobs": await connection.daemon.scheduler.status(slot),
    }


async def _init(connection: "Connection", params: protocol.Init) -> results.Init:
    registry = connection.daemon.registry
    choice = await registry.choose(params)
    created = not await in_own_thread(lambda: known_stores.has_index(choice.path))
    slot = await registry.open(choice, make=True)
    if created:  # One that has only its history left was opened as it is, offline.
        await in_own_thread(lambda: registry.make(slot.known))
    await asyncio.wrap_future(writes.manage(slot.open_writer(), params))
    return {"store": choice.path, "name": slot.known.name, "created": created}


async def _stores(connection: "Connection", params: protocol.Stores) -> results.Stores:
    registry = connection.daemon.registry
    if params.forget is not None:
        await registry.forget(params.forget)
    if attempts := await registry.refresh():
        await asyncio.wait(attempts, timeout=_ADOPTION_SECONDS)
    slots = [slot for slot in registry.slots.values() if slot.known.origin != "user" or not _unmade(slot)]
    return {"stores": await in_own_thread(lambda: [_describe(slot) for slot in slots])}


def _unmade(slot: StoreSlot) -> bool:
    return slot.writer is None and (slot.error is None or isinstance(slot.error, NotFound))


def _describe(slot: StoreSlot) -> results.KnownStore:
    known, writer, error = slot.known, slot.writer, slot.error
    records, problem = None, error.message if error else "it is still being read"
    if writer is not None:
        try:
            state = reads.status(writer)
            records, problem = state["records"], state["offline"]
        except MemdError as fault:
            problem = fault.message
    return {
        "name": known.name,
        "path": known.path,
        "origin": known.origin,
        "state": "offline" if problem else "online",
        "problem": problem,
        "managed": slot.managed,
        "records": records,
        "stranded": claude_code.is_stranded(known.path),
    }


async def _sync(connection: "Connection", params: protocol.Sync) -> results.Synced:
    with progress.relayed(connection.send, "syncing") if params.progress else contextlib.nullcontext():
        slot = await connection.store(params)
        writer = slot.open_writer()
        try:
            return await in_own_thread(lambda: sync.sync(writer, params))
        finally:
            if params.remote or params.off:
                connection.daemon.scheduler.follow_sync(slot)


async def _hook(connection: "Connection", params: protocol.Hook) -> results.Hooked:
    return await connection.daemon.hooks.handle(params)


async def _watch(connection: "Connection", params: protocol.Watch) -> results.Watching:
    slot = await connection.store(params)
    return await watch.start(connection, slot, slot.open_writer().store, params.after)


METHODS: dict[str, Instant | Queued | Ordered] = {
    "hello": Instant(protocol.Hello, _hello),
    "stop": Instant(protocol.Stop, _stop),
    "status": Ordered(protocol.Status, _status),
    "stores": Ordered(protocol.Stores, _stores),
    "init": Ordered(protocol.Init, _init),
    "hook": Ordered(protocol.Hook, _hook),
    "watch": Ordered(protocol.Watch, _watch),
    "get": Ordered(protocol.Get, recall.get),
    "list": _read(protocol.List, reads.listing),
    "history": _read(protocol.History, commits.history),
    "diff": _read(protocol.Diff, commits.diff),
    "commit": Queued(protocol.Commit, recall.commit),
    "lease": _queued(protocol.Lease, writes.lease),
    "undo": _queued(protocol.Undo, rewinds.undo),
    "restore": _queued(protocol.Restore, rewinds.restore),
    "purge": _queued(protocol.Purge, rewinds.purge),
    "audit": _long(protocol.Audit, audit.audit),
    "dismiss": _long(protocol.Dismiss, lambda writer, params, _: audit.dismiss(writer, params)),
    **{name: _long(protocol.Repair, partial(repairs.repair, name)) for name in repairs.PLANNERS},
    "review": _long(protocol.Review, lambda writer, params, _: review.review(writer, params)),
    "renew": _queued(protocol.Renew, review.renew),
    "report": _long(protocol.Report, _report),
    "search": Ordered(protocol.Search, recall.search),
    "context": Ordered(protocol.Context, recall.context),
    "brief": Ordered(protocol.Brief, recall.brief),
    "handoff": Ordered(protocol.Handoff, recall.handoff),
    "sync": Ordered(protocol.Sync, _sync),
    "resolve": _queued(protocol.Resolve, conflicts.resolve),
    "trace": _read(protocol.Trace, trace.trace),
}
