"""Find the folders in which Claude Code keeps memory. This copies its observed behaviour, and only reads."""

import contextlib
import errno
import os
import re
import struct
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import Struct

from memd import git, paths, system
from memd.agents import claude_settings
from memd.agents.claude import config_dir as config_dir
from memd.protocol import Project

INDEX = "MEMORY.md"
_SLUG_CHARS = 200
_DIR_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)\Z)[A-Za-z0-9_-]{1,64}")
"""The values of CLAUDE_CODE_PROJECT_DIR_NAME that Claude Code takes. Windows reserves the exceptions."""
_AGENT_FOLDERS = ("agent-memory", "agent-memory-local")


class Memory(Struct, frozen=True):
    """A memory directory, which need not exist yet."""

    path: str
    label: str
    """A short name to show the user, such as the project's."""


def slug(path: str) -> str:
    """Return Claude Code's folder name for a project path. A long name is truncated and gets a hash."""
    path = system.as_claude_spells(path)
    dashed = _dashed(path)
    if len(dashed) <= _SLUG_CHARS:
        return dashed
    digest = 0
    for (unit,) in struct.iter_unpack("<H", path.encode("utf-16-le", "surrogatepass")):
        digest = (31 * digest + unit) % 2**32
    digest = min(digest, 2**32 - digest)  # The absolute value, as a signed 32-bit number.
    suffix = ""
    while digest or not suffix:
        digest, digit = divmod(digest, 36)
        suffix = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + suffix
    return f"{dashed[:_SLUG_CHARS]}-{suffix}"


def _dashed(text: str) -> str:
    # JavaScript counts UTF-16 units, so an emoji becomes two dashes.
    return re.sub(r"[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", text)


def locate(cwd: str, config: str | None, dir_name: str | None, started_in: str | None = None) -> Project:
    """Return the project at `cwd`, with the memory directory that Claude Code uses there.

    `config` and `dir_name` are the values of CLAUDE_CONFIG_DIR and CLAUDE_CODE_PROJECT_DIR_NAME. Within one
    checkout, a session keeps the settings of the folder that it was `started_in`.
    """
    folder, checkout = os.path.realpath(cwd), git.top(cwd)
    root = git.main_checkout(checkout) if checkout else folder
    start = (
        os.path.realpath(started_in)
        if started_in and checkout and git.top(started_in) == checkout
        else folder
    )
    memory = _memory_for(start, root, config, dir_name)
    branch, path = git.branch(folder), os.path.realpath(memory.path)
    return Project(
        folder=folder, root=root, checkout=checkout, branch=branch, memory=path, label=memory.label
    )


def session_folder(cwd: str, started_in: str | None) -> str:
    """Return the folder that decides a session's stores.

    That is the working directory, since a worktree can have stores of its own. But after a `cd` into another
    project, it is the folder in which the agent was started.
    """
    return started_in if started_in and _root_of(started_in) != _root_of(cwd) else cwd


def _root_of(folder: str) -> str:
    checkout = git.top(folder)
    return git.main_checkout(checkout) if checkout else os.path.realpath(folder)


def check_readable(project: Project) -> None:
    """Raise PermissionError if this process may not read what `locate` goes by, so that it guessed."""
    git_file = os.path.join(project.checkout or project.folder, ".git")
    for path in (project.folder, project.root, git_file, git.linked_git_dir(os.path.dirname(git_file))):
        try:
            os.close(os.open(path or "/", os.O_RDONLY | os.O_NONBLOCK))
        except PermissionError:
            raise
        except OSError:
            continue


def _memory_for(folder: str, root: str, config: str | None, dir_name: str | None) -> Memory:
    home = config_dir(config)
    own = set(claude_settings.project_files(folder, root)) - {claude_settings.user_file(home)}
    if configured := _configured_memory(claude_settings.all_files(folder, root, home), own, root):
        return configured
    if config and dir_name and _DIR_NAME.fullmatch(dir_name):
        return Memory(os.path.join(home, "projects", dir_name, "memory"), dir_name)
    return usual_memory(home, slug(root), root)


def usual_memory(config: str, slug: str, project: str | None) -> Memory:
    in_home = slug.removeprefix(_dashed(f"{paths.home()}/"))
    label = os.path.basename(project) if project else in_home.lstrip("-")[-40:]
    return Memory(os.path.join(config, "projects", slug, "memory"), label)


def _configured_memory(
    files: list[str], project_files: Collection[str] = (), root: str = ""
) -> Memory | None:
    """Return the `autoMemoryDirectory` of the first of `files` to have one, unless it cannot be used."""
    setting = claude_settings.find("autoMemoryDirectory", str, files)
    if not setting or not (path := _usable_directory(str(setting.value))):
        return None
    if setting.file not in project_files:
        return Memory(path, os.path.basename(path))
    return None if _holds_home(path) else Memory(path, os.path.basename(root))


def _usable_directory(value: str) -> str | None:
    """Return the absolute path that a setting names, or None if Claude Code would refuse it."""
    if value.startswith("~/"):
        inside = os.path.normpath(value[2:].lstrip("/"))
        if inside.partition("/")[0] in (".", ".."):
            return None
        value = os.path.join(paths.home(), inside)
    if not value.startswith("/") or re.search("[\0\ud800-\udfff]", value):
        return None
    path = unicodedata.normalize("NFC", os.path.normpath("/" + value.lstrip("/")))
    return path if len(path) > 2 else None


def _holds_home(path: str) -> bool:
    """Return whether `path` is the home folder or is above it. A repository may not make that a store."""
    home = Path(os.path.realpath(paths.home()))
    with contextlib.suppress(OSError):
        return any(os.path.samefile(path, folder) for folder in (home, *home.parents))
    return False


def discover(config: str) -> list[Memory]:
    """Return every memory directory that has an index."""
    found = with_index(user_memories(config))
    for name in slugs(config):
        project = None
        with contextlib.suppress(PermissionError):
            project = project_with_slug(name)
        found += project_memories(config, name, project)
    return found


def slugs(config: str) -> list[str]:
    return _names(os.path.join(config, "projects"))


def project_with_slug(slug: str) -> str | None:
    """Return the project's folder, if it can be found. Raises PermissionError if macOS protects the way."""
    return next(projects_with_slug(slug), None)


def projects_with_slug(slug: str) -> Iterator[str]:
    return filter(None, _folders_with_slug("/", slug))


def user_memories(config: str) -> list[Memory]:
    """Return the memory directories that belong to no project."""
    configured = _configured_memory([*claude_settings.managed_files(), claude_settings.user_file(config)])
    return [*_agent_memories(config, "agent"), *filter(None, [configured])]


def project_memories(config: str, slug: str, project: str | None) -> list[Memory]:
    """Return those of one project's memory directories that have an index."""
    found = [usual_memory(config, slug, project)]
    if project:
        found += _agent_memories(os.path.join(project, ".claude"), found[0].label)
        files = claude_settings.project_files(project, project)
        found += filter(None, [_configured_memory(files, files, project)])
    return with_index(found)


def with_index(memories: list[Memory]) -> list[Memory]:
    return [memory for memory in memories if os.path.isfile(os.path.join(memory.path, INDEX))]


def _agent_memories(folder: str, label: str) -> Iterator[Memory]:
    for kind in _AGENT_FOLDERS:
        for name in _names(os.path.join(folder, kind)):
            if not _holds_home(path := os.path.join(folder, kind, name)):
                yield Memory(path, f"{label}-{name}")


def sub_agent_memories(project: Project) -> list[Memory]:
    """Return the stores that the project's sub-agents keep in it."""
    roots = dict.fromkeys((project.checkout or project.root, project.root))
    return with_index([each for root in roots for each in _agent_memories(f"{root}/.claude", project.label)])


def agent_memories(name: str, project: Project, config: str) -> list[Memory]:
    """Return where a sub-agent of this name may keep its memory, most specific first."""
    if "/" in name or "\0" in name or name in (".", ".."):
        return []
    name = name.replace(":", "-")  # A plugin's sub-agent is `plugin:name`.
    roots = dict.fromkeys((project.checkout or project.root, project.root))
    label = f"{os.path.basename(project.root)}-{name}"
    own = [
        Memory(os.path.join(root, ".claude", kind, name), label)
        for root in roots
        for kind in reversed(_AGENT_FOLDERS)
    ]
    own = [memory for memory in own if not _holds_home(memory.path)]
    return [*own, Memory(os.path.join(config, "agent-memory", name), f"agent-{name}")]


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def slug_of_memory(path: str) -> str | None:
    """Return the name of the project's folder in Claude Code's settings, if `path` is a store there."""
    match = re.search(r"/projects/([^/]+)/memory\Z", path)
    return match[1] if match else None


def worktree_slugs(root: str, among: list[str]) -> list[str]:
    """Return those slugs that are of the repository's worktrees, or of removed ones that Claude Code made."""
    known, made = {slug(folder) for folder in git.worktrees(root)}, slug(f"{root}/.claude/worktrees/")
    return [name for name in among if name in known or name.startswith(made)]


def memory_switch(project: Project, config: str) -> claude_settings.Setting | None:
    """Return the setting that turns the project's auto memory off, if any."""
    return claude_settings.memory_switch(claude_settings.all_files(project.folder, project.root, config))


def local_settings_file(project: Project) -> str:
    return claude_settings.project_files(project.folder, project.root)[0]


def is_stranded(path: str) -> bool:
    """Return whether `path` is the memory of a project folder that is certainly gone."""
    name = slug_of_memory(path) or ""
    with contextlib.suppress(PermissionError):
        return re.fullmatch("-[A-Za-z0-9-]*", name) is not None and not any(
            True for _ in _folders_with_slug("/", name)
        )
    return False


def _folders_with_slug(folder: str, wanted: str) -> Iterator[str | None]:
    """Yield the folders at or below `folder` whose slug is `wanted`, and None where there may be more.

    A slug cannot be decoded, because "/", "." and "-" all become "-". So this searches the existing folders.
    """
    if slug(folder) == wanted:
        yield folder
        return
    try:
        names = sorted(os.listdir(folder)) if wanted.startswith("-") else []
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        if error.errno == errno.EPERM:  # Not EACCES, with which a folder's own permissions refuse.
            raise
        yield None
        return
    stem = wanted[:_SLUG_CHARS] + "-"
    for name in names:
        child = os.path.join(folder, name)
        dashed = _dashed(system.as_claude_spells(child))
        if stem.startswith(dashed[:_SLUG_CHARS] + "-"):
            if len(dashed) >= _SLUG_CHARS and slug(child) != wanted:
                yield None  # A long slug is truncated here, so any subfolder could match it.
            elif os.path.isdir(child):
                yield from _folders_with_slug(child, wanted)
