"""Finding the stores that a project has left behind, and that its agent no longer loads. This only reads."""

import contextlib
import filecmp
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from memd.projects import claude_code, known_stores, sightings
from memd.projects.known_stores import Remembered, Sighting
from memd.protocol import Project

_THIN = 5
"""A store with fewer notes is thin. So is one with fewer than the stranded store has."""


class Stranded(NamedTuple):
    path: str
    notes: int
    why: str
    """Why it is probably this project's."""


def of_project(project: Project, config: str, remembered: Remembered) -> list[Stranded]:
    """Return the stores that are probably the project's own, unless it has moved on without them.

    `config` is Claude Code's settings folder.
    """
    found: dict[str, Stranded] = {}
    for candidate, why in _candidates(project, config, remembered):
        path = os.path.realpath(candidate)
        is_settled = path in remembered.forgotten or known_stores.is_merged(path, remembered)
        if (
            path not in (project.memory, project.unaccepted)
            and not is_settled
            and known_stores.has_index(path)
            and not _is_copied(path, project.memory)
        ):
            notes = _count_notes(path)
            if (notes or _index_size(path)) and _count_notes(project.memory) < max(_THIN, notes):
                found.setdefault(path, Stranded(path, notes, why))
    return list(found.values())


def _candidates(project: Project, config: str, remembered: Remembered) -> Iterator[tuple[str, str]]:
    own_slug = claude_code.slug(project.root)
    if not project.memory.endswith("/memory") or not project.memory.startswith(os.path.realpath(config)):
        yield (
            claude_code.usual_memory(config, own_slug, None).path,
            "it was used before autoMemoryDirectory was set",
        )
    others = [name for name in claude_code.slugs(config) if name != own_slug]
    for name in claude_code.worktree_slugs(project.root, others):
        yield claude_code.usual_memory(config, name, None).path, "it belonged to one of its worktrees"

    seen = {each.memory: each for each in remembered.sightings}
    for each in remembered.sightings:
        is_set_elsewhere = each.root == project.root and not claude_code.slug_of_memory(each.memory)
        if is_set_elsewhere and claude_code.locate(each.folder, config, None).memory != each.memory:
            yield each.memory, "it was an earlier autoMemoryDirectory"

    now = sightings.observe(project, remembered.sightings)
    names = {os.path.basename(project.root), *_remote_names(project.root)}
    for name in others:
        usual = claude_code.usual_memory(config, name, None).path
        path = os.path.realpath(usual)
        why = _evidence(now, seen.get(path), name, names)
        if why and claude_code.is_stranded(usual):
            yield path, why


def _evidence(now: Sighting, then: Sighting | None, slug: str, names: set[str]) -> str | None:
    """Return why the project with this slug would be the one of `now`, if its folder is gone."""
    if then and not set(then.marks).isdisjoint(now.marks):
        return f"this folder was {then.root}"
    if then and then.commits:
        return None if set(then.commits).isdisjoint(now.commits) else f"this repository was in {then.root}"
    if any(slug.endswith(claude_code.slug(f"/{name}")) for name in names if re.search("[A-Za-z0-9]", name)):
        return "its project had the same name, and is gone"
    return None


def _remote_names(root: str) -> list[str]:
    """Return the names of the repository's remotes, which a clone's folder starts with."""
    with contextlib.suppress(OSError):
        if (file := Path(root, ".git", "config")).is_file():
            return re.findall(
                r"(?m)^\s*url = .*[/:]([^/:\s]+?)(?:\.git)?/?$", file.read_text(errors="replace")
            )
    return []


def _is_copied(store: str, other: str) -> bool:
    """Return whether `other` has all of a store's files as they are, as it does after a sync."""
    names = glob.glob("**/*.md", root_dir=store, recursive=True)
    return filecmp.cmpfiles(store, other, names, shallow=False)[0] == names


def _count_notes(store: str) -> int:
    return sum(
        not name.startswith("MEMORY") for name in glob.iglob("**/*.md", root_dir=store, recursive=True)
    )


def _index_size(store: str) -> int:
    with contextlib.suppress(OSError):
        return os.stat(os.path.join(store, known_stores.INDEX)).st_size
    return 0
