"""The methods that show the owner what agents believe, and take it back: `news`, `why` and `retract`."""

import contextlib
from typing import cast

from msgspec import structs

from memd import phrases, protocol, results
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Ordered, long_run
from memd.daemon.registry import Registry
from memd.daemon.threads import in_own_thread
from memd.errors import MemdError
from memd.markdown.phrase import Phrase
from memd.markdown.sanitize import sanitize
from memd.session import brief, corrections, why
from memd.session.scopes import Scope
from memd.store import Store
from memd.store.model.retractions import Claim
from memd.upkeep import news
from memd.upkeep.repair.retract import retract

_NAMED = 5


async def _news(context: Context, params: protocol.News) -> results.News:
    registry, result = context.registry, results.News(stores=[], warnings=[])
    if params.everywhere:
        opened = {known.name: store for known, store in (await registry.everywhere(params)).items()}
    else:
        opened = {scope.name: scope.store for scope in await registry.scopes(params)}

    def run() -> results.News:
        for name, store in opened.items():
            if isinstance(store, MemdError) or store.offline:
                error = store if isinstance(store, MemdError) else store.offline_error()
                result["warnings"].append(f"{name}: {error.message}")
            else:
                mark_read = params.mark_read and not params.is_from_agent
                result["stores"].append(news.of_store(store, params.since, mark_read=mark_read))
        return result

    return await in_own_thread(run)


async def _surroundings(
    registry: Registry, where: protocol.InStore
) -> tuple[list[Scope], protocol.Project | None]:
    """Return the request's scopes, and its project if one of them is that project's memory."""
    scopes, project = await registry.scopes(where), None
    if where.cwd and where.scope is None:
        with contextlib.suppress(MemdError):
            project = (await registry.projects.locate(structs.replace(where, store=None))).project
    is_own = project and (
        where.store is None or any(scope.store.info.root == project.memory for scope in scopes)
    )
    return scopes, project if is_own else None


async def _why(context: Context, params: protocol.Why) -> results.Why:
    scopes, project = await _surroundings(context.registry, params)
    limit = brief.limit_for(scopes, context.registry.config.settings)
    return await in_own_thread(lambda: why.why(scopes, project, params.phrase, limit))


async def _retract(context: Context, params: protocol.Retract) -> results.Repaired:
    done = cast(results.Repaired, await long_run(retract).run(context, params))
    store, (scopes, project) = await context.store(params), await _surroundings(context.registry, params)
    claim = Claim(Phrase(params.phrase), params.correction, params.replace_with or "")
    if places := await in_own_thread(lambda: corrections.elsewhere(scopes, store, project, claim)):
        named = phrases.first_few(places, _NAMED)
        done["warnings"].append(sanitize(f"memd changes only this store, and the claim is also in {named}"))
    return done


async def notices(registry: Registry, where: protocol.InStore) -> list[results.Notice]:
    scopes, project = await _surroundings(registry, where)
    return await in_own_thread(lambda: corrections.notices(scopes, project))


async def retracting_stores(registry: Registry, where: protocol.InStore, store: Store) -> list[Store]:
    """Return the stores whose retractions hold for what a session reads in `store`."""
    shared = (slot.store for slot in registry.slots.values() if slot.store and slot.store is not store)
    if where.cwd and any(map(corrections.in_store, shared)):
        with contextlib.suppress(MemdError):
            scopes = await registry.scopes(structs.replace(where, store=None, scope=None))
            return list(dict.fromkeys([store, *(scope.store for scope in scopes)]))
    return [store]


HANDLERS: dict[str, Handler] = {"news": Ordered(_news), "why": Ordered(_why), "retract": Ordered(_retract)}
