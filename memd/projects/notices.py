"""What is wrong with a project's memory that no look at its store would show. Nothing here needs a daemon."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence

from memd import phrases, results
from memd.config.loader import Config
from memd.errors import Denied, NotFound
from memd.projects import claude_code, known_stores, listing, resolve, stranded
from memd.projects.known_stores import Known
from memd.protocol import InStore, Project

FOR_SESSIONS = ("stranded", "shared_folder", "unaccepted_folder")
"""The kinds that a session is told of at its start."""


def concern(where: InStore) -> bool:
    """Return whether a request leaves the choice of its store to its working directory."""
    return where.store is None and where.scope in (None, "project") and where.cwd is not None


def for_request(
    where: InStore, config: Config, stores: Sequence[Known] | None = None
) -> list[results.Notice]:
    """Return the notices for a request's project."""
    if not concern(where):
        return []
    project, home = resolve.project_of(where), claude_code.config_dir(where.claude_config_dir)
    try:
        choice = resolve.choose(where, config, stores)
    except NotFound:
        return []
    except Denied:
        return (
            []
            if listing.excludes(config, project)
            else [*_memory_off(project, home), *_shared(project, home)]
        )
    is_outside = choice.made_by == "use"
    if choice.path != project.memory and not is_outside:
        return []
    found = for_project(project, home)
    if is_outside and not found:
        message = "this folder is in no project, so only your personal store is checked, and no project's"
        return [{"kind": "no_project", "message": message, "fix": "memctl audit --everywhere"}]
    return found


def for_store(path: str, config: str) -> list[results.Notice]:
    """Return the notices of the project whose usual memory is in `path`."""
    with contextlib.suppress(PermissionError):
        if folder := claude_code.project_with_slug(claude_code.slug_of_memory(path) or ""):
            project = claude_code.locate(folder, config, None)
            return for_project(project, config) if project.memory == path else []
    return []


def for_project(project: Project, config: str) -> list[results.Notice]:
    """`config` is Claude Code's settings folder. A folder that cannot be read ends the search."""
    found: list[results.Notice] = []
    with contextlib.suppress(OSError):
        for check in (_memory_off, _unaccepted, _shared, _stranded_stores, _agent_stores, _lost_agent_stores):
            found += check(project, config)
    return found


def _unaccepted(project: Project, config: str) -> Iterator[results.Notice]:
    for folder in claude_code.unaccepted_folders(project):
        message = (
            f"the repository puts memory in {folder}, outside it, which memd does not use until you accept it"
        )
        fix = f"cd {shlex.quote(project.folder)} && {phrases.command('accept', folder)}"
        yield {"kind": "unaccepted_folder", "message": message, "fix": fix}


def _stranded_stores(project: Project, config: str) -> Iterator[results.Notice]:
    for path, notes, why in stranded.of_project(project, config, known_stores.load_known_stores()):
        message = (
            f"{path} has {phrases.count(notes, 'note')} that no session loads, probably this project's: {why}"
        )
        fix = _merge_command(path, project.memory)
        yield {"kind": "stranded", "message": message, "fix": fix}


def _memory_off(project: Project, config: str) -> Iterator[results.Notice]:
    if switch := claude_code.memory_switch(project, config):
        message = (
            f"auto memory is off, so the agent does not load the index: {switch.file} sets {switch.value}"
        )
        yield {"kind": "memory_off", "message": message, "fix": phrases.editor_command(switch.file)}


def _shared(project: Project, config: str) -> Iterator[results.Notice]:
    if project.shares_memory_with:
        message, fix = resolve.sharing_problem(project)
        yield {"kind": "shared_folder", "message": message, "fix": fix}


def _merge_command(source: str, target: str) -> str:
    merge = phrases.command("merge", source, "--apply", store=target)
    is_ready = known_stores.has_index(target) or claude_code.is_usual_folder(target)
    return merge if is_ready else f"{phrases.command('init', target)} && {merge}"


def _lost_agent_stores(project: Project, config: str) -> Iterator[results.Notice]:
    """Name each store of a sub-agent that went with its worktree."""
    remembered = known_stores.load_known_stores()
    for store in remembered.stores:
        worktree, found, inside = store.path.rpartition(claude_code.AGENT_MEMORY)
        is_gone = (
            found and remembered.projects.get(store.path) == project.root and not os.path.isdir(worktree)
        )
        if is_gone and known_stores.exists(store.path) and not known_stores.is_merged(store.path, remembered):
            message = f"the sub-agent's store {store.path} went with its worktree, but history has its notes"
            fix = _merge_command(store.path, project.root + found + inside)
            yield {"kind": "lost_agent_store", "message": message, "fix": fix}


def _agent_stores(project: Project, config: str) -> Iterator[results.Notice]:
    if not known_stores.has_index(project.memory):
        for memory in claude_code.sub_agent_memories(project):
            message = f"its sub-agent {os.path.basename(memory.path)} has a store: {memory.path}"
            yield {
                "kind": "agent_store",
                "message": message,
                "fix": phrases.command("audit", store=memory.path),
            }
