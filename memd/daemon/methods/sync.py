"""The methods that sync one store or all of them, and that resolve a conflict."""

import asyncio
import glob
from functools import partial

from memd import phrases, protocol, results
from memd.config.loader import USER
from memd.daemon import progress
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Ordered, queued
from memd.daemon.registry import Registry
from memd.daemon.syncer import Syncer
from memd.daemon.threads import in_own_thread
from memd.errors import Denied, Invalid, MemdError, NotFound
from memd.projects import claude_code, known_stores, listing
from memd.projects.resolve import Choice
from memd.store import Store
from memd.sync import conflicts, membership, preview
from memd.sync import run as sync
from memd.sync.addresses import shown
from memd.sync.membership import LeftAlone
from memd.sync.mirror import Mirror
from memd.sync.privacy import check_private
from memd.sync.repository import check_remote


async def _sync(context: Context, params: protocol.Sync) -> results.Synced:
    syncer = context.services.syncer
    with progress.relayed(context, params, "syncing"):
        if syncer.remote and params.name and params.is_owners and not params.remote:
            chosen = await context.registry.choose(params)
            await context.registry.open(chosen, make=chosen.made_by != "init", cwd=params.cwd)
        slot = await context.slot(params)
        store = slot.open_store()
        if syncer.remote and not params.remote and not await in_own_thread(lambda: sync.is_set_up(store)):
            return await _sync_with_own(syncer, store, params)
        if remote := params.remote:
            await in_own_thread(lambda: syncer.check_not_own(remote))
        try:
            return await in_own_thread(lambda: sync.sync(store, params, stays_out=bool(syncer.remote)))
        finally:
            if params.remote or params.off:
                context.services.scheduler.follow_sync(slot)


async def _sync_with_own(syncer: Syncer, store: Store, params: protocol.Sync) -> results.Synced:
    """Sync one store through the owner's remote, under the name that the request may give it."""
    await in_own_thread(lambda: membership.follow_request(store, params))
    if not params.off:
        await syncer.fetch()
    done = await syncer.sync(store, params)
    if not params.off and (why := done.get("left_alone")):
        raise Invalid(f"{store.info.name} is not synced with your other machines, since {why}", _TO_JOIN)
    return done


_TO_JOIN = "--name NAME joins a store that is yours alone. --remote URL --name NAME gives it its own remote."


async def _sync_everywhere(context: Context, params: protocol.SyncEverywhere) -> results.SyncedEverywhere:
    registry, syncer = context.registry, context.services.syncer
    is_new = params.remote is not None and not (syncer.remote and syncer.remote.url == params.remote)
    if (is_new or params.off) and not params.is_owners:
        raise Denied(
            "only the owner chooses where their memory goes", "Ask the user to run this in a terminal."
        )
    if params.off:
        await syncer.use(None)
        return {"remote": "", "applied": True, "ok": True, "stores": [], "elsewhere": []}
    with progress.relayed(context, params, "syncing"):
        if is_new or params.claude_config_dir:
            await registry.everywhere(params)
        elif attempts := await registry.refresh():
            await asyncio.wait(attempts)
        missing = await _missing(registry, params)
        if is_new and (url := params.remote):
            try:
                check_remote(url)
                mirror, stores = Mirror(url), list(syncer.stores().values())
                where = params.cwd, params.claude_config_dir
                await in_own_thread(partial(check_private, mirror, stores, *where))
                if not params.yes:
                    planned = await in_own_thread(partial(_planned, syncer, mirror, stores, missing))
                    return _result(mirror, planned, applied=False)
                await syncer.use(mirror)
            finally:
                await syncer.drop_other_mirrors()
        syncer.reconsider()
        await in_own_thread(partial(_record_outside_writes, list(syncer.stores().values())))
        done = await syncer.round(missing)
        for slot in registry.slots.values():
            if slot.error and not isinstance(slot.error, NotFound | Denied):
                blank = preview.blank(slot.known.name, slot.known.path, "")
                done.append(blank | {"ok": False, "problems": [slot.error.message]})
        done += await in_own_thread(lambda: [*filter(None, map(_without_index, missing))])
        return _result(syncer.required(), done, applied=True)


def _record_outside_writes(stores: list[Store]) -> None:
    """Record what the watcher has seen, since a machine may end right after this sync."""
    for store in stores:
        store.refresh_paths([])


async def _missing(registry: Registry, where: protocol.InStore) -> list[Choice]:
    """Return the stores that this machine lacks: the personal one, and those of the projects that it has."""
    asked = [protocol.InStore(store=USER), *([where] if where.cwd else [])]
    chosen = await asyncio.gather(*map(registry.choose, asked), return_exceptions=True)

    def find() -> list[Choice]:
        config = claude_code.config_dir(where.claude_config_dir)
        without = (
            s
            for s in claude_code.slugs(config)
            if not known_stores.has_index(claude_code.usual_memory(config, s, None).path)
        )
        usual = (claude_code.usual_memory_of(config, slug) for slug in without)
        found = [Choice(known, "") for known in listing.as_stores(filter(None, usual))]
        by_path = {each.path: each for each in (*found, *chosen) if isinstance(each, Choice)}
        return [
            each
            for path, each in by_path.items()
            if not known_stores.exists(path) and not listing.is_excluded(path, registry.config)
        ]

    return await in_own_thread(find)


def _without_index(choice: Choice) -> results.SyncedStore | None:
    """Return a failure for a memory folder that has notes, and is no store since it has no index."""
    if known_stores.exists(choice.path) or not glob.glob("*.md", root_dir=choice.path):
        return None
    problem = (
        f"its notes were not pushed, since it has no MEMORY.md. Run `{phrases.command('init', choice.path)}`."
    )
    return preview.blank(choice.store.name, choice.path, "") | {"ok": False, "problems": [problem]}


def _planned(
    syncer: Syncer, mirror: Mirror, stores: list[Store], missing: list[Choice]
) -> list[results.SyncedStore]:
    planned = []
    for store in stores:
        try:
            member = syncer.member(store)
        except MemdError as error:
            member = LeftAlone(error.message)
        planned.append(preview.of_store(store, mirror, member))
    for choice in missing:
        if (name := syncer.name_of_missing(choice)) and name in mirror.read_heads():
            planned.append(preview.of_missing(choice.store, mirror, name))
    return planned


def _result(mirror: Mirror, stores: list[results.SyncedStore], *, applied: bool) -> results.SyncedEverywhere:
    return {
        "remote": shown(mirror.remote),
        "applied": applied,
        "ok": all(each["ok"] for each in stores),
        "stores": stores,
        "elsewhere": sorted((mirror.heads or {}).keys() - {each["name"] for each in stores}),
    }


HANDLERS: dict[str, Handler] = {
    "sync": Ordered(_sync),
    "sync_everywhere": Ordered(_sync_everywhere),
    "resolve": queued(conflicts.resolve),
}
