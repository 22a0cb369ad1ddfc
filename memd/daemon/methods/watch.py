"""`watch`. Each reader pulls from the journal at its own pace, so there is no gap and nothing to overflow."""

import asyncio
from typing import TYPE_CHECKING

from memd import results
from memd.daemon import jsonrpc
from memd.daemon.registry import StoreSlot, stopping
from memd.errors import Busy, MemdError, NotFound
from memd.store.journal.commits import commits_after
from memd.store.store import Store

if TYPE_CHECKING:
    from memd.daemon.connection import Connection

STALL_SECONDS = 5.0
_PAGE = 200


async def start(
    connection: "Connection", slot: StoreSlot, store: Store, after: int | None
) -> results.Watching:
    seq = store.seq
    if after is None:
        after = seq
    elif after > seq:
        raise NotFound(
            f"there is no commit {after}: the latest is {seq}",
            "If the history was reset, read the store again and watch from the latest commit.",
        )
    await asyncio.to_thread(commits_after, store, after, 1)  # Refuse now, if those commits were pruned.
    # The task first runs after the caller has sent the reply.
    connection.follow(slot, _follow(connection, slot, store, after))
    return {"store": slot.known.path, "after": after, "seq": seq}


async def _follow(connection: "Connection", slot: StoreSlot, store: Store, after: int) -> None:
    changed = asyncio.Event()
    slot.listeners.add(changed)
    try:
        while slot.writer is not None:
            changed.clear()
            commits = await asyncio.to_thread(commits_after, store, after, _PAGE)
            for commit in commits:
                if not await connection.keeps_up(STALL_SECONDS):
                    raise Busy("this reader fell behind", f"Watch again with `after` set to {after}.")
                connection.send(jsonrpc.notification("commit", {**commit, "store": slot.known.path}))
                after = commit["seq"]
            if len(commits) < _PAGE:
                await changed.wait()
        raise slot.error or stopping()
    except Exception as cause:
        error = cause if isinstance(cause, MemdError) else connection.explain(cause)
        connection.daemon.log.info("watch_dropped", store=slot.known.name, seq=after, kind=error.kind)
        connection.send(
            jsonrpc.notification("dropped", {**error.to_json(), "store": slot.known.path, "after": after})
        )
        connection.finish()
    finally:
        slot.listeners.discard(changed)
