"""The recall methods: they gather a session's stores, and put what each answer cost into its trace."""

import asyncio
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from msgspec import json

from memd import protocol, results
from memd.config import resolve
from memd.daemon.registry import Registry
from memd.daemon.threads import in_own_thread
from memd.errors import MemdError, NotFound
from memd.session import brief as briefs
from memd.session import handoff as handoffs
from memd.session import trace
from memd.session.scopes import Scope
from memd.store import reads, writes
from memd.store.writer.loop import Writer

if TYPE_CHECKING:
    from memd.daemon.connection import Connection

_ADDS_COMPARED = 3


def _cost(result: object) -> int:
    return len(json.encode(result).decode())


async def get(connection: "Connection", params: protocol.Get) -> results.Record:
    writer = (await connection.store(params)).open_writer()

    def run() -> results.Record:
        record = reads.get(writer, params)
        chars = len(record["text" if params.section is None else "body"])
        trace.note(writer.store, params.session, "opened", chars, [record["id"]])
        return record

    return await asyncio.to_thread(run)


async def search(connection: "Connection", params: protocol.Search) -> results.Found:
    scopes = await connection.daemon.registry.scopes(params)

    def run() -> results.Found:
        found = connection.daemon.engine.search(scopes, params)
        labels = {scope.store.name: scope.label for scope in scopes}
        for hit in found["hits"]:
            hit["scope"] = labels[hit["store"]]
        if scopes:
            ids = [hit["id"] for hit in found["hits"]]
            trace.note(scopes[0].store, params.session, "searched", _cost(found), ids, params.query)
        return found

    # The first search of a large store builds its index, which must not take a thread from plain reads.
    return await in_own_thread(run)


async def context(connection: "Connection", params: protocol.Context) -> results.Context:
    writer = (await connection.store(params)).open_writer()

    def run() -> results.Context:
        store, result = writer.store, connection.daemon.engine.context(writer, params)
        store.warmth.use(filter(None, [store.catalog.doc(params.id)]), store.clock.now())
        trace.note(store, params.session, "opened", _cost(result), [params.id])
        return result

    return await in_own_thread(run)


def commit(connection: "Connection", writer: Writer, params: protocol.Commit) -> "Future[Any]":
    """The reply to an add also names its close neighbours, which are looked for outside the queue."""
    committed = writes.commit(writer, params)
    added = [change.id for change in params.changes if isinstance(change, protocol.Add)]
    if not 0 < len(added) <= _ADDS_COMPARED:
        return committed
    daemon, answer = connection.daemon, Future[Any]()

    def finish() -> None:
        result, similar = committed.result(), {}
        try:
            for id in added if result["changed"] else ():
                similar.update({each["id"]: each for each in daemon.engine.neighbours(writer, id)})
        except Exception as fault:  # The commit stands, whatever becomes of this.
            if not isinstance(fault, MemdError):
                daemon.log.error("internal", exc_info=fault)
        answer.set_result({**result, "similar": list(similar.values())})

    def when_committed(_: object) -> None:
        if error := committed.exception():
            answer.set_exception(error)
        else:
            daemon.in_background(finish)

    committed.add_done_callback(when_committed)
    return answer


async def current_handoff(registry: Registry, cwd: str | None) -> results.HandoffPage | None:
    try:
        writer = (await registry.open(resolve.handoffs(registry.known()))).open_writer()
        return await asyncio.to_thread(lambda: handoffs.current(writer, handoffs.place_of(cwd)))
    except MemdError:
        return None


async def handoff(connection: "Connection", params: protocol.Handoff) -> results.Handoff:
    registry = connection.daemon.registry
    place = await asyncio.to_thread(handoffs.place_of, params.cwd)
    answer: results.Handoff = {
        "worktree": place.worktree,
        "branch": place.branch,
        "handoff": None,
        "changed": False,
        "warnings": [],
    }
    try:
        slot = await registry.open(resolve.handoffs(registry.known()), make=params.body is not None)
    except NotFound:
        return answer
    writer = slot.open_writer()
    if params.body is not None or params.done:
        done = await asyncio.wrap_future(handoffs.write(writer, params, place))
        answer["changed"], answer["warnings"] = done["changed"], done["warnings"]
    answer["handoff"] = await asyncio.to_thread(handoffs.current, writer, place)
    return answer


async def brief(connection: "Connection", params: protocol.Brief) -> results.Brief:
    registry = connection.daemon.registry
    scopes, page = await registry.scopes(params), await current_handoff(registry, params.cwd)
    return await asyncio.to_thread(briefs.brief, scopes, page, brief_limit(registry, scopes))


def brief_limit(registry: Registry, scopes: list[Scope]) -> int:
    return (scopes[0].store.settings if scopes else registry.config.settings).recall.brief_chars
