"""The methods that bring memory into a session. Each adds the size of its answer to the session's trace."""

import asyncio
from functools import partial

from msgspec import json

from memd import protocol, results
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Ordered, is_large, naming_other_scopes, short_read
from memd.daemon.registry import Registry
from memd.daemon.threads import in_own_thread
from memd.errors import MemdError, NotFound
from memd.hooks.seen_files import Seen, SeenFiles, first_unseen
from memd.markdown.sanitize import sanitize
from memd.projects import listing, notices, resolve
from memd.session import brief, corrections, cues, former_handoffs, handoff, trace
from memd.session.scopes import Scope
from memd.store import Store
from memd.upkeep.citations.checker import Checker


def _chars(result: object) -> int:
    return len(json.encode(result).decode())


async def _search(context: Context, params: protocol.Search) -> results.Found:
    if params.everywhere:
        return await _search_everywhere(context, params)
    scopes = await context.registry.scopes(params)

    def run() -> results.Found:
        found = context.services.engine.search(scopes, params)
        labels = {scope.name: scope.label for scope in scopes}
        for hit in found["hits"]:
            hit["scope"] = labels[hit["store"]]
        shown = "\n\n".join(f"{hit['hook']}\n\n{hit['snippet']}" for hit in found["hits"])
        found["warnings"] += corrections.for_text([scope.store for scope in scopes], shown)
        if scopes:
            ids = [hit["id"] for hit in found["hits"]]
            trace.note(scopes[0].store, params.session, "searched", _chars(found), ids, params.query)
        return found

    # The first search of a large store builds its search index, which must not hold a thread of the pool.
    return await in_own_thread(run)


async def _search_everywhere(context: Context, params: protocol.Search) -> results.Found:
    opened = await context.registry.everywhere(params)
    scopes = [
        Scope("project", store, is_unrelated=True) for store in opened.values() if isinstance(store, Store)
    ]
    found = await in_own_thread(lambda: context.services.engine.search(scopes, params))
    found["warnings"] += [
        f"{known.name}: {e.message}" for known, e in opened.items() if isinstance(e, MemdError)
    ]
    return found


async def _context(context: Context, params: protocol.Context) -> results.Context:
    store = await context.store(params)

    def run() -> results.Context:
        result = context.services.engine.context(store, params)
        result["warnings"] += filter(None, [store.attached(Checker).notice(result["id"], params.session)])
        result["warnings"] += corrections.for_text(
            [store], "\n\n".join(each["text"] for each in result["passages"]), result["id"]
        )
        store.usage.use(filter(None, [store.doc(params.id)]), store.info.clock.now())
        trace.note(store, params.session, "opened", _chars(result), [params.id])
        return result

    return await in_own_thread(run)


async def _handoffs(registry: Registry, project: protocol.Project | None, *, make: bool = False) -> Store:
    """Return the store of handoffs, with those that the project had before a move in their new places."""
    store = (await registry.open(resolve.handoffs(registry.known()), make=make)).open_store()
    if project:
        await in_own_thread(lambda: former_handoffs.follow(store, project))
    return store


async def current_handoff(registry: Registry, project: protocol.Project | None) -> results.HandoffPage | None:
    """Return the handoff for the project's worktree and branch, or None if none can be read."""
    try:
        store = await _handoffs(registry, project)
        return await asyncio.to_thread(lambda: handoff.current(store, handoff.place_of(project)))
    except MemdError:
        return None


def note_handoff_shown(seen_files: SeenFiles, session: str, page: results.HandoffPage, shown: str) -> None:
    seen_files.show(session, page["id"], sanitize(page["body"]), shown, 0)


async def _handoff(context: Context, params: protocol.Handoff) -> results.Handoff:
    registry, seen_files = context.registry, context.services.seen_files
    project = (await registry.projects.locate(params)).project
    place = handoff.place_of(project)
    if project and (params.is_from_agent or listing.excludes(registry.config, project)):
        resolve.check_on(project, registry.config)
    answer: results.Handoff = {
        "worktree": place.worktree,
        "branch": place.branch,
        "handoff": None,
        "changed": False,
        "warnings": [],
    }
    try:
        store = await _handoffs(registry, project, make=params.body is not None)
    except NotFound:
        return answer
    if params.body is not None or params.done:
        seen = seen_files.get(params.session or "", place.id)
        committed = await asyncio.wrap_future(
            handoff.write(store, params, place, lambda text: first_unseen(text, seen.lines) is None)
        )
        answer["changed"], answer["warnings"] = committed["changed"], committed["warnings"]
    page = answer["handoff"] = await asyncio.to_thread(handoff.current, store, place)
    if params.session and params.done:  # So that saying it twice ends no other session's part.
        await asyncio.to_thread(seen_files.update, params.session, place.id, lambda _: Seen())
    elif page and params.session and params.body is None:
        await asyncio.to_thread(note_handoff_shown, seen_files, params.session, page, sanitize(page["body"]))
    return answer


async def _brief(context: Context, params: protocol.Brief) -> results.Brief:
    registry = context.registry
    params = await registry.projects.locate(params)
    if params.project and (params.project.is_off or listing.excludes(registry.config, params.project)):
        return {"text": "", "ids": []}
    if params.command is not None:
        return await in_own_thread(partial(_drawn_by, params.command, await registry.scopes(params)))
    scopes, page = await registry.scopes(params), await current_handoff(registry, params.project)
    urgent, limit = await project_notices(registry, params), brief.limit_for(scopes, registry.config.settings)
    return await asyncio.to_thread(brief.brief, scopes, page, limit, urgent=urgent)


def _drawn_by(command: str, scopes: list[Scope]) -> results.Brief:
    for scope in scopes:
        scope.store.refresh()
    found = [
        drawn.to_json(scopes)
        for derived in (False, True)
        for drawn in cues.for_command(scopes, command, derived=derived)
    ]
    lines = []
    for cue in found:
        lines.append(f"{cue['id']} {'stops it once' if cue['stops'] else 'reminds'}: {cue['sentence']}")
        lines += [f"  {correction}" for correction in cue["corrections"]]
    return {"text": "\n".join(lines), "ids": [cue["id"] for cue in found], "cues": found}


async def project_notices(registry: Registry, where: protocol.InStore) -> list[str]:
    """Return a line for each thing about the project's memory that only the user can put right."""
    return [
        f"{each['message']}. Tell the user, who can run: `{each['fix']}`"
        for each in await registry.notices(where)
        if each["kind"] in notices.FOR_SESSIONS
    ]


HANDLERS: dict[str, Handler] = {
    "search": Ordered(_search),
    "context": Ordered(naming_other_scopes(_context), lambda store, params: is_large(store.doc(params.id))),
    "brief": Ordered(_brief),
    "handoff": Ordered(_handoff),
    "trace": short_read(trace.trace),
}
