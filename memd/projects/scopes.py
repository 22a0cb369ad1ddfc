"""A session's scopes: the stores that it can see, narrowest first."""

import os
from collections.abc import Sequence
from typing import Literal

from msgspec import structs

from memd import paths
from memd.config.loader import EVERY_PROJECT, USER, Config
from memd.errors import Denied, Invalid, NotFound
from memd.projects import claude_code, known_stores, listing, resolve
from memd.projects.known_stores import Known
from memd.projects.resolve import Choice
from memd.protocol import InStore, Project

Kind = Literal["agent", "project", "team", "user"]


def label(kind: Kind, name: str) -> str:
    """Return the value that a request passes as `scope` to reach this store."""
    return name if kind == "team" else kind


def audience_of(store: Known, config: Config) -> Kind:
    """Return "user" or "team" for a store that reaches the sessions of many projects, or else "project"."""
    if store.name == USER or store.path == os.path.realpath(paths.user_store()):
        return "user"
    return "team" if store.origin == "config" and config.is_shared(store.name) else "project"


def scopes(where: InStore, config: Config, stores: Sequence[Known]) -> list[tuple[Kind, Choice]]:
    """Return the session's scopes: the sub-agent's, the project's, each team's, then the user's.

    Some of these stores may not exist yet. If `where` names a store, that store is the only scope.
    """
    if where.store is not None:
        return [("project", resolve.choose(where, config, stores))]
    personal = resolve.choose(InStore(store=USER), config, stores)
    where = structs.replace(where, project=(project := resolve.project_of(where)))
    if where.is_from_agent:
        resolve.check_on(project, config)
    try:
        project_scope: list[tuple[Kind, Choice]] = [("project", resolve.choose(where, config, stores))]
    except (NotFound, Denied):
        project_scope = []
    found = [
        *_subagent_scope(where, project, stores),
        *(each for each in project_scope if each[1].path != personal.path),
    ]
    for name, store in config.stores.items():
        if name != USER and (
            EVERY_PROJECT in store.shared_with or resolve.closest_enclosing(store.shared_with, project)
        ):
            shared = resolve.choose(InStore(store=name), config, stores)
            found.append(("team", Choice(shared.store, "the config shares it with this project")))
    by_path: dict[str, tuple[Kind, Choice]] = {}
    for kind, choice in (*found, ("user", personal)):
        by_path.setdefault(choice.path, (kind, choice))
    return list(by_path.values())


def _subagent_scope(where: InStore, project: Project, stores: Sequence[Known]) -> list[tuple[Kind, Choice]]:
    """Return the memory of the sub-agent that `where` names, as a list of one scope or none."""
    if where.agent is None:
        return []
    config = claude_code.config_dir(where.claude_config_dir)
    for memory in claude_code.agent_memories(where.agent, project, config, in_session=where.is_from_agent):
        if os.path.isdir(path := os.path.realpath(memory.path)):
            store = known_stores.find(stores, path) or Known(memory.label, path, "claude")
            return [("agent", Choice(store, f"it is the memory of the sub-agent {where.agent}", "add"))]
    return []


def choose(where: InStore, config: Config, known: Sequence[Known] | None = None) -> Choice:
    """Return the store that a request's `scope` or `store` names, or else the project's store."""
    stores = listing.list_stores(config) if known is None else known
    if where.scope is None:
        return resolve.choose(where, config, stores)
    if not where.scope:
        raise Invalid("the scope is empty", "Leave it out to use the project's store.")
    visible = scopes(where, config, stores)
    # Match labels before store names, since a project's store may be named "agent".
    for kind, choice in visible:
        if label(kind, choice.store.name) == where.scope:
            return choice
    for _, choice in visible:
        if choice.store.name == where.scope:
            return choice
    if where.scope == "project":
        return resolve.choose(structs.replace(where, scope=None), config, stores)
    labels = ", ".join(label(kind, choice.store.name) for kind, choice in visible)
    raise Denied(f"this session has no scope {where.scope[:100]!r}", f"Its scopes are: {labels}.")
