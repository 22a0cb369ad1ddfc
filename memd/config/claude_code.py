"""Find the folders in which Claude Code keeps memory. This copies its observed behaviour, and only reads."""

import json
import os
import re
import struct
from collections.abc import Iterator

from msgspec import Struct

from memd import git, system
from memd.agents.claude import config_dir as config_dir

INDEX = "MEMORY.md"
_SLUG_CHARS = 200
_SMALL_FILE = 4 * 2**20
_AGENT_FOLDERS = ("agent-memory", "agent-memory-local")


class Memory(Struct, frozen=True):
    """A memory directory, which need not exist yet."""

    path: str
    label: str
    """A short name to show the user, such as the project's."""


class Project(Struct, frozen=True):
    root: str
    """The main checkout, which all of a repository's worktrees share; outside git, the folder itself."""
    checkout: str | None
    """The top folder of the current worktree, or None outside git."""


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


def project_at(cwd: str) -> Project:
    checkout = git.top(cwd)
    return Project(git.main_checkout(checkout) if checkout else os.path.realpath(cwd), checkout)


def memory_for(project: Project, cwd: str, config: str, dir_name: str | None = None) -> Memory:
    """Return the memory directory that Claude Code uses when it runs in `cwd`.

    `config` is its settings folder, and `dir_name` is the value of CLAUDE_CODE_PROJECT_DIR_NAME.
    """
    for folder in dict.fromkeys([os.path.realpath(cwd), project.checkout or project.root, project.root]):
        if configured := _project_memory_setting(folder):
            return Memory(configured, os.path.basename(project.root))
    if configured := _memory_setting(os.path.join(config, "settings.json")):
        return Memory(configured, os.path.basename(configured))
    if dir_name and "/" not in dir_name and dir_name not in (".", ".."):
        return Memory(os.path.join(config, "projects", dir_name, "memory"), dir_name)
    path = os.path.join(config, "projects", slug(project.root), "memory")
    return Memory(path, os.path.basename(project.root))


def _project_memory_setting(project: str) -> str | None:
    folder = os.path.join(project, ".claude")
    return _memory_setting(f"{folder}/settings.local.json") or _memory_setting(f"{folder}/settings.json")


def _memory_setting(file: str) -> str | None:
    """Return the `autoMemoryDirectory` in a settings file, or None if it has no valid one."""
    try:
        value = json.loads(_read(file))["autoMemoryDirectory"]
        if isinstance(value, str) and value.startswith(("/", "~/")) and b"\0" not in os.fsencode(value):
            return os.path.normpath(os.path.expanduser(value))
    except (ValueError, LookupError, TypeError, RecursionError):
        pass  # Claude Code also ignores a settings file that it cannot use.
    return None


def _read(file: str) -> bytes:
    """Return the start of a regular file, or no bytes if it cannot be read."""
    try:
        if os.path.isfile(file):  # Opening a named pipe would block.
            with open(file, "rb") as stream:
                return stream.read(_SMALL_FILE)
    except OSError:
        pass
    return b""


def discover(config: str, projects: dict[str, str | None]) -> list[Memory]:
    """Return every memory directory that has an index. `projects` caches each slug's project folder."""
    found = list(_agent_memories(config, "agent"))
    if configured := _memory_setting(os.path.join(config, "settings.json")):
        found.append(Memory(configured, os.path.basename(configured)))
    for name in _names(os.path.join(config, "projects")):
        if name not in projects:
            projects[name] = _folder_with_slug("/", name)[0]
        project = projects[name]
        label = os.path.basename(project) if project else name.lstrip("-")[-40:]
        found.append(Memory(os.path.join(config, "projects", name, "memory"), label))
        if project:
            found += _agent_memories(os.path.join(project, ".claude"), label)
            if configured := _project_memory_setting(project):
                found.append(Memory(configured, label))
    return [memory for memory in found if os.path.isfile(os.path.join(memory.path, INDEX))]


def _agent_memories(folder: str, label: str) -> Iterator[Memory]:
    for kind in _AGENT_FOLDERS:
        for name in _names(os.path.join(folder, kind)):
            yield Memory(os.path.join(folder, kind, name), f"{label}-{name}")


def agent_memories(name: str, project: Project, config: str) -> list[Memory]:
    """Return where a sub-agent of this name may keep its memory, most specific first."""
    if "/" in name or "\0" in name or name in (".", ".."):
        return []
    roots = dict.fromkeys((project.checkout or project.root, project.root))
    label = f"{os.path.basename(project.root)}-{name}"
    own = [
        Memory(os.path.join(root, ".claude", kind, name), label)
        for root in roots
        for kind in reversed(_AGENT_FOLDERS)
    ]
    return [*own, Memory(os.path.join(config, "agent-memory", name), f"agent-{name}")]


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def is_stranded(path: str) -> bool:
    """Return whether `path` is the memory of a project folder that is certainly gone."""
    match = re.search(r"/projects/(-[A-Za-z0-9-]*)/memory\Z", path)
    return match is not None and _folder_with_slug("/", match[1]) == (None, True)


def _folder_with_slug(folder: str, wanted: str) -> tuple[str | None, bool]:
    """Return the folder at or below `folder` whose slug is `wanted`, and whether that result is certain.

    A slug cannot be decoded, because "/", "." and "-" all become "-". So this searches the existing folders.
    """
    if slug(folder) == wanted:
        return folder, True
    if not wanted.startswith("-"):
        return None, False
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return None, True
    except OSError:
        return None, False
    stem, certain = wanted[:_SLUG_CHARS] + "-", True
    for name in names:
        child = os.path.join(folder, name)
        dashed = _dashed(system.as_claude_spells(child))
        if stem.startswith(dashed[:_SLUG_CHARS] + "-"):
            if len(dashed) >= _SLUG_CHARS and slug(child) != wanted:
                certain = False  # A long slug is truncated here, so any subfolder could match it.
            elif os.path.isdir(child):
                found, child_certain = _folder_with_slug(child, wanted)
                if found:
                    return found, True
                certain &= child_certain
    return None, certain
