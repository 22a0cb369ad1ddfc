"""The methods that take two stores: `merge` and `move_to`."""

from msgspec import structs

from memd import protocol, results
from memd.daemon import progress
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Ordered
from memd.daemon.threads import in_own_thread
from memd.errors import Denied, Invalid, MemdError, NotFound, explain
from memd.projects import claude_code, known_stores, resolve
from memd.projects.known_stores import Known
from memd.projects.resolve import Choice
from memd.store import Store, reads, writes
from memd.transfer import merge, move


async def _merge(context: Context, params: protocol.Merge) -> results.Repaired:
    registry = context.registry
    with progress.relayed(context, params, "merging") as report:
        chosen, origin = (
            await registry.choose(params),
            await registry.choose(protocol.InStore(store=params.source)),
        )
        if chosen.made_by == "use" and params.store is None and params.scope is None:
            # A folder outside git counts as a project only once it has memory, which it now gets.
            project = resolve.project_of(await registry.projects.locate(params))
            chosen = Choice(Known(project.label, project.memory, "claude"), chosen.why, "add")
        elif claude_code.is_usual_folder(chosen.path):
            chosen = structs.replace(chosen, made_by="add")
        if chosen.path == origin.path:
            raise Invalid(f"{origin.path} is this store itself", "`memctl stores` lists the others.")
        source = (await registry.open(origin)).open_store()
        try:
            slot = await registry.open(chosen, make=params.apply and chosen.made_by != "init", cwd=params.cwd)
        except NotFound:
            if chosen.made_by == "init":
                raise
            settings = registry.config.settings_for(chosen.store.name)
            return await in_own_thread(lambda: merge.preview(source, settings))
        async with slot.long_runs:
            target = slot.open_store()
            if params.apply and not params.is_owners and await in_own_thread(lambda: move.is_shared(target)):
                raise Denied(
                    f"other people read {slot.known.name}, so only the owner merges into it",
                    "Ask the user to run this command in a terminal.",
                )
            merged = await in_own_thread(lambda: merge.merge(source, target, params, report))
        if params.apply:
            try:
                await in_own_thread(lambda: known_stores.note_successor(origin.path, chosen.path))
            except (MemdError, OSError) as error:  # The merge has been made, so this is no failure of it.
                why = explain(error, "save the list of stores").message
                merged["warnings"] = [*merged["warnings"], f"{origin.path} is not marked as merged: {why}"]
        return merged


async def _move_to(context: Context, params: protocol.MoveTo) -> results.Moved:
    registry, source = context.registry, await context.store(params)
    # A session that is tied to one store sends no `cwd`, and so has no other scope.
    where = structs.replace(params, scope=params.to, store=None if params.cwd else params.store)
    chosen = await registry.choose(where)
    try:
        target = (await registry.open(chosen, cwd=params.cwd)).open_store()
    except NotFound:
        if chosen.made_by == "init":
            raise
        await in_own_thread(lambda: _check_movable(source, params))
        target = (await registry.open(chosen, make=True)).open_store()
    if target is source:
        raise Invalid(f"{params.id} is in the scope {params.to} already", "`memctl status` lists the scopes.")
    if not params.is_owners and await in_own_thread(lambda: move.is_shared(target)):
        return await in_own_thread(lambda: move.ask_to_move(source, target, params))
    return await in_own_thread(lambda: move.move(source, target, params))


def _check_movable(source: Store, params: protocol.MoveTo) -> None:
    """Raise now what would refuse the move, so that it leaves no empty store behind."""
    writes.check_writable(source)
    reads.get(source, protocol.Get(id=params.id))


HANDLERS: dict[str, Handler] = {"merge": Ordered(_merge), "move_to": Ordered(_move_to)}
