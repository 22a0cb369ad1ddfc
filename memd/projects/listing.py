"""The list of stores: those in the config, the built-in ones, those in stores.json, and those just found."""

import contextlib
import os
from collections.abc import Iterable

from memd import paths
from memd.agents import AGENTS
from memd.config.loader import USER, Config
from memd.projects import claude_code, known_stores, trust
from memd.projects.claude_code import Memory
from memd.projects.known_stores import HANDOFFS, Known, Remembered, find, free_name
from memd.protocol import InStore, Project


def list_stores(config: Config, found: Iterable[Known] = ()) -> list[Known]:
    """Return the stores that memd knows, and those in `found` that it may add, each under a unique name."""
    remembered = known_stores.load_known_stores()
    stores = [Known(name, os.path.realpath(store.path), "config") for name, store in config.stores.items()]
    if USER not in config.stores and not find(stores, personal := os.path.realpath(paths.user_store())):
        stores.append(Known(USER, personal, "user"))
    if HANDOFFS not in config.stores:
        stores.append(Known(HANDOFFS, os.path.realpath(os.path.join(paths.data_dir(), HANDOFFS)), "user"))
    folders = {store.path for store in stores}
    for store in (*remembered.stores, *(each for each in found if each.path not in remembered.forgotten)):
        folder = os.path.realpath(store.path)
        is_wanted = config.discover or store.origin not in ("claude", "agent")
        if folder not in folders and is_wanted and not is_excluded(store.path, config, remembered):
            folders.add(folder)
            stores.append(Known(free_name(store.name, (s.name for s in stores)), store.path, store.origin))
    return stores


def as_stores(memories: Iterable[Memory]) -> list[Known]:
    """Return these memory folders of Claude Code's, and the stores that other agents keep for themselves."""
    private = (store for agent in AGENTS.values() for store in agent.private_stores())
    return [
        *(Known(memory.label, os.path.realpath(memory.path), "claude") for memory in memories),
        *(Known(label, os.path.realpath(root), "agent") for root, label in private),
    ]


def discovered(config: Config, config_dir: str | None, project: Project | None = None) -> list[Known]:
    """Return every store that is known or can be discovered, from Claude Code's folder or from `project`."""
    found = claude_code.discover(claude_code.config_dir(config_dir)) if config.discover else []
    if project:
        found += claude_code.with_index([Memory(project.memory, project.label)])
        found += claude_code.sub_agent_memories(project)
    return list_stores(config, as_stores(found))


def everywhere(config: Config, where: InStore, project: Project | None) -> list[Known]:
    """Return the stores that `--everywhere` covers: those that exist, but for handoffs and merged ones."""
    remembered = known_stores.load_known_stores()
    return [
        store
        for store in discovered(config, where.claude_config_dir, project)
        if store.name != HANDOFFS
        and known_stores.exists(store.path)
        and not known_stores.is_merged(store.path, remembered)
    ]


def is_excluded(store: str, config: Config, remembered: Remembered | None = None) -> bool:
    """Return whether the store in this folder belongs to a project that the config excludes."""
    if not config.exclude:
        return False
    remembered, slug = remembered or known_stores.load_known_stores(), claude_code.slug_of_memory(store)
    excluded = [os.path.realpath(folder) for folder in config.exclude]
    owners = [store, remembered.projects.get(store, store)]
    owners += [each.root for each in remembered.sightings if each.memory == store]
    with contextlib.suppress(PermissionError):
        owners += claude_code.projects_with_slug(slug) if slug else ()
    is_own = any(slug == claude_code.slug(folder) for folder in excluded)
    return is_own or any(trust.is_inside(each, excluded) for each in owners)


def excludes(config: Config, project: Project) -> bool:
    excluded = [os.path.realpath(folder) for folder in config.exclude]
    return trust.is_inside(project.folder, excluded) or trust.is_inside(project.root, excluded)
