"""What is wrong with a project's memory that no look at its store would show. Nothing here needs a daemon."""

import contextlib
import json
import os
from collections.abc import Iterator

from memd import phrases, results
from memd.config import claude_code, known_stores, resolve, stranded
from memd.config.resolve import Choice
from memd.protocol import InStore, Project

_NAMED = 3


def concern(where: InStore) -> bool:
    """Return whether a request leaves the choice of its store to its working directory."""
    return where.store is None and where.scope in (None, "project") and where.cwd is not None


def for_choice(where: InStore, choice: Choice, *, only_stranded: bool = False) -> list[results.Notice]:
    """Return the notices for a request, whose store is `choice`."""
    if not concern(where):
        return []
    project = resolve.project_of(where)
    is_outside = choice.made_by == "use"
    if choice.path != project.memory and not is_outside:
        return []
    found = for_project(project, claude_code.config_dir(where.claude_config_dir), only_stranded)
    if is_outside and not found and not only_stranded:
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


def for_project(project: Project, config: str, only_stranded: bool = False) -> list[results.Notice]:
    """`config` is Claude Code's settings folder. A folder that cannot be read ends the search."""
    found: list[results.Notice] = []
    checks = (_memory_off, _stranded_stores, _shared_folder, _agent_stores)
    with contextlib.suppress(OSError):
        for check in (_stranded_stores,) if only_stranded else checks:
            found += check(project, config)
    return found


def _stranded_stores(project: Project, config: str) -> Iterator[results.Notice]:
    for path, notes, why in stranded.of_project(project, config, known_stores.load_known_stores()):
        message = (
            f"{path} has {phrases.count(notes, 'note')} that no session loads, probably this project's: {why}"
        )
        yield {"kind": "stranded", "message": message, "fix": phrases.command("merge", path, "--apply")}


def _memory_off(project: Project, config: str) -> Iterator[results.Notice]:
    if switch := claude_code.memory_switch(project, config):
        message = (
            f"auto memory is off, so the agent does not load the index: {switch.file} sets {switch.value}"
        )
        yield {"kind": "memory_off", "message": message, "fix": phrases.editor_command(switch.file)}


def _shared_folder(project: Project, config: str) -> Iterator[results.Notice]:
    slug = claude_code.slug(project.root)
    if project.memory != os.path.realpath(claude_code.usual_memory(config, slug, None).path):
        return
    alike = (claude_code.locate(folder, config, None) for folder in claude_code.projects_with_slug(slug))
    if others := sorted({each.root for each in alike if each.memory == project.memory} - {project.root}):
        example = json.dumps({"autoMemoryDirectory": "~/memory/NAME"})
        message = (
            f"this project shares its memory folder with {phrases.first_few(others, _NAMED)}, so each loads "
            f"the other's notes. A setting such as {example} gives it a folder of its own"
        )
        file = claude_code.local_settings_file(project)
        yield {"kind": "shared_folder", "message": message, "fix": phrases.editor_command(file, new=True)}


def _agent_stores(project: Project, config: str) -> Iterator[results.Notice]:
    if not known_stores.has_index(project.memory):
        for memory in claude_code.sub_agent_memories(project):
            message = f"its sub-agent {os.path.basename(memory.path)} has a store: {memory.path}"
            yield {
                "kind": "agent_store",
                "message": message,
                "fix": phrases.command("audit", store=memory.path),
            }
