"""`accept`: the owner's yes to a held note, a move to a shared store, or a repository's memory folder."""

import asyncio
import os
from functools import partial

from memd import phrases, protocol, results
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Ordered
from memd.daemon.registry import Registry
from memd.daemon.threads import in_own_thread
from memd.errors import Denied, Invalid, NotFound
from memd.projects import claude_code, trust
from memd.session.scopes import Scope
from memd.store import Store, metadata, waiting
from memd.transfer import move


async def notices(registry: Registry, where: protocol.InStore) -> list[results.Notice]:
    """Return a notice for each of the request's scopes in which something waits."""
    scopes = await registry.scopes(where)
    found = await asyncio.to_thread(lambda: [waiting.in_store(scope.store) for scope in scopes])
    return [notice for each in found for notice in waiting.notice(each)]


async def _accept(context: Context, params: protocol.Accept) -> results.Accepted:
    if params.is_from_agent:
        raise Denied(
            "only the owner accepts, and not in an agent's shell", "Ask the user to run it in a terminal."
        )
    registry = context.registry
    scopes = await registry.scopes(params)
    project = (await registry.projects.locate(params)).project
    pending = await in_own_thread(lambda: _waiting(scopes, project))
    if params.id is None:
        return {"accepted": [], "waiting": pending}
    chosen = await in_own_thread(lambda: _chosen(params.id or "", scopes, pending))
    if params.decline and chosen["kind"] != "move":
        raise Invalid(
            f"{chosen['id']} is no move, and only a move can be declined",
            "It has no effect until you accept it. To be rid of a note, remove it.",
        )
    if project and chosen["kind"] == "folder":
        await in_own_thread(partial(trust.accept, project.root, chosen["id"]))
    else:
        store = next(scope.store for scope in scopes if scope.name == chosen["store"])
        if params.decline:
            await asyncio.wrap_future(store.save_metadata(metadata.MOVES, {chosen["id"]: None}))
        elif chosen["kind"] == "move":
            await _move(registry, store, chosen["id"], params)
        else:
            await asyncio.wrap_future(waiting.accept(store, chosen["id"], params.if_rev or chosen["rev"]))
    rest = [other for other in pending if other is not chosen]
    return {"accepted": [] if params.decline else [chosen], "waiting": rest}


def _waiting(scopes: list[Scope], project: protocol.Project | None) -> list[results.Waiting]:
    found: list[results.Waiting] = []
    for folder in claude_code.unaccepted_folders(project) if project else ():
        why = "this repository's own settings or symlinks put memory there"
        found.append(
            {"kind": "folder", "id": folder, "store": "", "rev": "", "title": "", "hook": "", "why": why}
        )
    for scope in scopes:
        scope.store.refresh()
        found += waiting.in_store(scope.store)
    return found


def _chosen(name: str, scopes: list[Scope], pending: list[results.Waiting]) -> results.Waiting:
    """Return the one thing that `name`, an id or a path, means. Raises NotFound or Invalid."""
    folders = [each for each in pending if each["kind"] == "folder" and each["id"] == os.path.realpath(name)]
    ids = {} if folders or name.startswith("/") else {each.name: each.store.id_for(name) for each in scopes}
    found = folders or [each for each in pending if ids.get(each["store"]) == each["id"]]
    if not found:
        raise NotFound(
            f"{name[:200]} does not wait to be accepted", "`memctl accept` goes through what does."
        )
    if len(found) > 1:
        commands = (
            phrases.command("accept", each["id"], about=each["id"], store=each["store"]) for each in found
        )
        raise Invalid(f"{name} waits in several stores", f"Name one: {' or '.join(commands)}")
    return found[0]


async def _move(registry: Registry, source: Store, id: str, params: protocol.Accept) -> None:
    asked = (await asyncio.to_thread(source.metadata, metadata.MOVES))[id]
    target = (await registry.open(await registry.choose(protocol.InStore(store=asked["path"])))).open_store()
    request = protocol.MoveTo(
        id=id, to=asked["to"], if_rev=params.if_rev, actor=params.actor, reason=params.reason
    )
    await in_own_thread(lambda: move.move(source, target, request))


HANDLERS: dict[str, Handler] = {"accept": Ordered(_accept)}
