"""The `watch` method. Each client reads from the journal at its own pace, so nothing is queued or skipped."""

import asyncio

from memd import protocol, results
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Ordered
from memd.daemon.registry import StoreSlot, stopping
from memd.errors import Busy, NotFound
from memd.store import Store

STALL_SECONDS = 5.0
"""A client that reads nothing for this long is dropped."""
_COMMITS_PER_READ = 200


async def _watch(context: Context, params: protocol.Watch) -> protocol.Watching:
    slot = await context.slot(params)
    store = slot.open_store()
    seq = store.seq
    after = seq if params.after is None else params.after
    if after > seq:
        raise NotFound(
            f"there is no commit {after}: the latest is {seq}",
            "If the history was reset, read the store again and watch from the latest commit.",
        )
    await _commits_after(store, after, 1)  # Raises now if those commits were pruned.
    # The feed's task first runs after this reply has been sent.
    context.peer.follow(slot, _feed(context, slot, store, after))
    return {"store": slot.known.path, "after": after, "seq": seq}


async def _commits_after(store: Store, seq: int, limit: int) -> list[results.Commit]:
    return await asyncio.to_thread(store.history().commits_after, seq, limit)


async def _feed(context: Context, slot: StoreSlot, store: Store, after: int) -> None:
    """Send each commit after `after`. When that ends, send `dropped` with the reason, and hang up."""
    changed, generation = asyncio.Event(), store.generation
    slot.listeners.add(changed)
    try:
        while slot.store is not None:
            changed.clear()
            if store.generation != generation:
                raise NotFound("the store's history was lost", "Read the store again, and start a new watch.")
            commits = await _commits_after(store, after, _COMMITS_PER_READ)
            for commit in commits:
                if not await context.peer.keeps_up(STALL_SECONDS):
                    raise Busy("this reader fell behind", f"Watch again with `after` set to {after}.")
                context.notify("commit", {**commit, "store": slot.known.path})
                after = commit["seq"]
            if len(commits) < _COMMITS_PER_READ:
                await changed.wait()
        raise slot.error or stopping()
    except Exception as cause:
        error = context.services.error_for(cause)
        context.services.log.info("watch_dropped", store=slot.known.name, seq=after, kind=error.kind)
        context.notify("dropped", {**error.to_json(), "store": slot.known.path, "after": after})
        context.peer.finish()
    finally:
        slot.listeners.discard(changed)


HANDLERS: dict[str, Handler] = {"watch": Ordered(_watch)}
