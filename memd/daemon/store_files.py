"""Finding the store that an agent's file belongs to. These functions block."""

import contextlib
import os
import re
from typing import NamedTuple

from memd import protocol
from memd.agents import AGENTS
from memd.daemon.registry import Registry
from memd.projects import claude_code, known_stores
from memd.projects.known_stores import Known
from memd.store.model import layout

_AGENT_MEMORY = re.compile(r"(.*/agent-memory(?:-local)?/[^/]+)/")
"""Matches a path inside a sub-agent's memory folder, and captures that folder."""


class StoreFile(NamedTuple):
    """A file in a store. The file and the store may not exist yet."""

    store: Known
    path: str


def locate(registry: Registry, file: str, stores: list[Known]) -> StoreFile | None:
    """Return `file` as a file of the innermost of `stores` that holds it, or None."""
    file = _real(file)
    enclosing = [StoreFile(store, path) for store in stores if (path := _path_in(store.path, file))]
    if not (found := max(enclosing, key=lambda each: len(each.store.path), default=None)):
        return None
    store = slot.store if (slot := registry.lookup(found.store.path)) else None
    path, notebook = (store.path_for(found.path), store.folder.notebook) if store else (found.path, False)
    return StoreFile(found.store, path) if layout.belongs(path, notebook) else None


def new_stores(
    registry: Registry, params: protocol.Hook, project: protocol.Project | None, known: list[Known], file: str
) -> list[Known]:
    """Return the agent's memory folders that may hold `file`, and need not be discovered yet."""
    home, file = claude_code.config_dir(params.claude_config_dir), _real(file)
    projects = re.escape(os.path.realpath(os.path.join(home, "projects")))
    usual = re.match(f"({projects}/[^/]+/memory)/", file) or _AGENT_MEMORY.match(file)
    labels = {usual[1]: known_stores.label_of(usual[1])} if usual else {}
    labels |= {project.memory: project.label} if project else {}
    private = filter(None, (agent.private_store_of(file) for agent in AGENTS.values()))
    found = [Known(label, root, "claude") for root, label in labels.items()]
    found += [Known(label, root, "agent") for root, label in private]
    return [
        known_stores.find(known, store.path) or store
        for store in found
        if _path_in(store.path, file) and not registry.is_forgotten(store.path)
    ]


def _path_in(root: str, file: str) -> str | None:
    """Return the path of `file` in the folder `root`, however the file system lets that folder be spelled."""
    parts, depth = file.split("/"), root.rstrip("/").count("/") + 1
    folder, path = "/".join(parts[:depth]), "/".join(parts[depth:])
    with contextlib.suppress(OSError):
        if folder == root or (layout.fold(folder) == layout.fold(root) and os.path.samefile(folder, root)):
            return path
    return None


def _real(path: str) -> str:
    """Resolve symlinks in the folder only. A store knows a symlinked file by the link's own name."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
