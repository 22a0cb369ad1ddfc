"""The methods about the daemon and its stores as wholes: status, creating and forgetting."""

import asyncio
import contextlib
import os

from memd import protocol, results
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Instant, Ordered
from memd.daemon.methods import accept
from memd.daemon.registry import StoreSlot
from memd.daemon.threads import in_own_thread
from memd.errors import Denied, MemdError, NotFound
from memd.projects import known_stores
from memd.store import reads, writes
from memd.sync import run as sync
from memd.version import PROTOCOL, __version__

_ADOPTION_SECONDS = 3.0
"""How long `stores` waits for stores that are being adopted, before it lists them as they are."""


def _hello(*_: object) -> results.Hello:
    return {"version": __version__, "protocol": PROTOCOL, "pid": os.getpid()}


def _stop(context: Context, _: protocol.Stop) -> protocol.Stopping:
    context.services.stop("stop")
    return {"pid": os.getpid()}


async def _status(context: Context, params: protocol.Status) -> object:
    registry = context.registry
    status: dict[str, object] = {
        **_hello(),
        "socket": context.services.socket_path,
        "store": None,
        "budget": None,
    }
    if params.store is None and params.cwd is None:
        return {**status, "why": "no store was named"}
    notices = [each for each in await registry.notices(params) if each["kind"] != "no_project"]
    with contextlib.suppress(MemdError):
        notices += await accept.notices(registry, params)
    status["notices"] = notices
    try:
        choice = await registry.choose(params)
        slot = await registry.open(choice, cwd=params.cwd)
    except (NotFound, Denied) as error:
        if params.store is not None or (params.scope is not None and isinstance(error, Denied)):
            raise
        return {**status, "why": f"{error.message}. {error.hint}"}
    store = slot.open_store()
    return {
        **status,
        **await asyncio.to_thread(reads.status, store),
        "store": choice.path,
        "why": choice.why,
        "name": slot.known.name,
        "managed": slot.managed,
        "scopes": [
            {"scope": each.label, "store": each.name, "read_only": each.store.info.settings.read_only}
            for each in await registry.scopes(params)
        ],
        "sync": await asyncio.to_thread(sync.status, store, context.services.syncer.remote),
        "not_embedded": await in_own_thread(lambda: context.services.engine.pending(store)),
        "jobs": await context.services.scheduler.status(slot),
    }


async def _init(context: Context, params: protocol.Init) -> results.Init:
    registry = context.registry
    choice = await registry.choose(params)
    created = not await in_own_thread(lambda: known_stores.has_index(choice.path))
    slot = await registry.open(choice, make=True)
    if created:  # A store that has only its history left was opened offline, and still has no index.
        await in_own_thread(lambda: registry.make(slot.known))
    await asyncio.wrap_future(writes.manage(slot.open_store(), params))
    if not params.is_from_agent:
        await in_own_thread(lambda: known_stores.note_initialized(choice.path))
    return {"store": choice.path, "name": slot.known.name, "created": created}


async def _stores(context: Context, params: protocol.Stores) -> results.Stores:
    registry = context.registry
    if params.forget is not None:
        await registry.forget(params.forget)
    if attempts := await registry.refresh():
        await asyncio.wait(attempts, timeout=_ADOPTION_SECONDS)
    slots = [slot for slot in registry.slots.values() if not _is_unused_default(slot)]
    stranded = await registry.projects.stranded([slot.known.path for slot in slots])
    saved = await in_own_thread(known_stores.load_known_stores)
    stores = await in_own_thread(
        lambda: [_describe(slot, slot.known.path in stranded, saved) for slot in slots]
    )
    return {"stores": stores, "unreadable": sorted(registry.projects.unreadable)}


def _is_unused_default(slot: StoreSlot) -> bool:
    """Return whether this is the personal or the handoff store, and nothing has created it yet."""
    not_created = slot.store is None and (slot.error is None or isinstance(slot.error, NotFound))
    return slot.known.origin == "user" and not_created


def _describe(slot: StoreSlot, stranded: bool, saved: known_stores.Remembered) -> results.KnownStore:
    known, store = slot.known, slot.store
    is_merged = known_stores.is_merged(known.path, saved)
    records, lost_history, problem = (
        None,
        None,
        slot.error.message if slot.error else "it is still being read",
    )
    if store is not None:
        try:
            status = reads.status(store)
            records, problem = status["records"], status["offline"]
            lost_history = None if store.failed else reads.lost_history(store)
        except MemdError as error:
            problem = error.message
    described: results.KnownStore = {
        "name": known.name,
        "path": known.path,
        "origin": known.origin,
        "state": "offline" if problem else "online",
        "problem": problem,
        "managed": slot.managed,
        "records": records,
        "stranded": stranded and not is_merged,
        "lost_history": lost_history,
    }
    if is_merged:
        described["merged_into"] = saved.successors[known.path].path
    return described


HANDLERS: dict[str, Handler] = {
    "hello": Instant(_hello),
    "stop": Instant(_stop),
    "status": Ordered(_status),
    "stores": Ordered(_stores),
    "init": Ordered(_init),
}
