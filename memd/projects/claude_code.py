"""Find the folders in which Claude Code keeps memory. This copies its observed behaviour, and only reads."""

import contextlib
import errno
import os
import re
import struct
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from memd import git, paths, system
from memd.agents import claude_settings
from memd.agents.claude import LAUNCH_VARIABLES
from memd.agents.claude import config_dir as config_dir
from memd.projects import known_stores
from memd.projects.known_stores import INDEX
from memd.projects.trust import Repository
from memd.protocol import Launch, Project

_SLUG_CHARS = 200
_DIR_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)\Z)[A-Za-z0-9_-]{1,64}")
"""The values of CLAUDE_CODE_PROJECT_DIR_NAME that Claude Code takes. Windows reserves the exceptions."""
AGENT_MEMORY = "/.claude/agent-memory"
"""How the path of a sub-agent's store goes on from its project's."""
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


def repository_at(cwd: str) -> Repository:
    folder, checkout = os.path.realpath(cwd), git.top(cwd)
    return Repository(folder, checkout, git.main_checkout(checkout) if checkout else folder)


def locate(cwd: str, config: str | None, dir_name: str | None, launch: Launch | None = None) -> Project:
    """Return the project of a session that starts in `cwd`, with Claude Code's memory directory for it.

    `config` and `dir_name` are the values of CLAUDE_CONFIG_DIR and CLAUDE_CODE_PROJECT_DIR_NAME.
    """
    repository, launch = repository_at(cwd), launch or Launch()
    # Claude Code passes the `env` of a repository's settings on, and there it looks like the owner's.
    if config and (repository.sets("CLAUDE_CONFIG_DIR") or repository.sets("CLAUDE_CODE_PROJECT_DIR_NAME")):
        config, dir_name = None if repository.sets("CLAUDE_CONFIG_DIR") else config, None
    for field in ("memory_dir", "remote_dir"):
        if getattr(launch, field) and repository.sets(LAUNCH_VARIABLES[field]):
            launch = structs.replace(launch, **{field: None})
    home, remote_dir = config_dir(config), _usable_directory(launch.remote_dir or "")
    files = claude_settings.all_files(repository.folder, repository.root, home, launch.settings)
    memory, unaccepted = _configured_memory(files, repository, home)
    sharing: tuple[str, ...] = ()
    if override := _usable_directory(launch.memory_dir or ""):
        memory, unaccepted = Memory(override, os.path.basename(override)), None
    elif not memory and config and dir_name and _DIR_NAME.fullmatch(dir_name) and not remote_dir:
        memory = Memory(os.path.join(home, "projects", dir_name, "memory"), dir_name)
    elif not memory:
        memory = usual_memory(remote_dir or home, slug(repository.root), repository.root)
        sharing = _sharing_a_slug(repository, home)
    return Project(
        folder=repository.folder,
        root=repository.root,
        checkout=repository.checkout,
        branch=git.branch(repository.folder),
        memory=os.path.realpath(memory.path),
        label=memory.label,
        is_off=claude_settings.memory_switch(files, launch.disable) is not None,
        unaccepted=unaccepted,
        shares_memory_with=sharing,
        remote_dir=remote_dir,
    )


def _sharing_a_slug(own: Repository, config: str) -> tuple[str, ...]:
    """Return the other projects whose usual memory directory is this one's."""
    found = []
    with contextlib.suppress(PermissionError):
        for other in map(repository_at, projects_with_slug(slug(own.root))):
            if slug(other.root) != slug(own.root) or os.path.samefile(other.root, own.root):
                continue
            # Beside a repository, a plain folder such as 文档 is a project only once a session has run there.
            seen = (each.root for each in known_stores.load_known_stores().sightings)
            is_project = other.checkout or not own.checkout or other.root in seen
            if is_project and not _configured_memory(other.settings_files, other, config)[0]:
                found.append(other.root)
    return tuple(sorted(set(found)))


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


def usual_memory(config: str, slug: str, project: str | None) -> Memory:
    in_home = slug.removeprefix(_dashed(f"{paths.home()}/"))
    label = os.path.basename(project) if project else in_home.lstrip("-")[-40:]
    return Memory(os.path.join(config, "projects", slug, "memory"), label)


def usual_memory_of(config: str, slug: str) -> Memory | None:
    """Return the memory directory of the project with this slug, if it is there and keeps its memory so."""
    with contextlib.suppress(PermissionError):
        if folder := project_with_slug(slug):
            usual = usual_memory(config, slug, folder)
            return usual if locate(folder, config, None).memory == os.path.realpath(usual.path) else None
    return None


def _configured_memory(
    files: list[str], repository: Repository | None = None, config: str = ""
) -> tuple[Memory | None, str | None]:
    """Return the `autoMemoryDirectory` of the first of `files` to have one, unless it cannot be used.

    A folder that the repository may not reach is passed over, and is returned as the second value.
    """
    setting = claude_settings.find("autoMemoryDirectory", str, files)
    if not setting or not (path := _usable_directory(str(setting.value))):
        return None, None
    is_users = setting.file == claude_settings.user_file(config)
    if not repository or is_users or setting.file not in repository.settings_files:
        return Memory(path, os.path.basename(path)), None
    if _holds_home(path):
        return None, None
    if repository.may_reach(path, setting.file):
        return Memory(path, os.path.basename(repository.root)), None
    later = files[files.index(setting.file) + 1 :]
    return _configured_memory(later, repository, config)[0], os.path.realpath(path)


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
    configured, _ = _configured_memory([*claude_settings.managed_files(), claude_settings.user_file(config)])
    return [*_agent_memories(config, "agent"), *filter(None, [configured])]


def project_memories(config: str, slug: str, project: str | None) -> list[Memory]:
    """Return those of one project's memory directories that have an index."""
    found = [usual_memory(config, slug, project)]
    if project:
        repository = repository_at(project)
        in_project = with_index(list(_agent_memories(os.path.join(project, ".claude"), found[0].label)))
        found += [each for each in in_project if _is_reachable(each, repository, config)]
        files = claude_settings.project_files(project, project)
        found += filter(None, _configured_memory(files, repository, config)[:1])
    return with_index(found)


def with_index(memories: list[Memory]) -> list[Memory]:
    return [memory for memory in memories if os.path.isfile(os.path.join(memory.path, INDEX))]


def _agent_memories(folder: str, label: str) -> Iterator[Memory]:
    for kind in _AGENT_FOLDERS:
        for name in _names(os.path.join(folder, kind)):
            if not _holds_home(path := os.path.join(folder, kind, name)):
                yield Memory(path, f"{label}-{name}")


def _is_reachable(memory: Memory, repository: Repository, config: str = "") -> bool:
    """Return whether a sub-agent's folder may be used. A symlink may lead from it out of the project."""
    is_users = os.path.dirname(os.path.dirname(memory.path)) == (config or config_dir())
    return is_users or repository.may_reach(memory.path, memory.path)


def _repository_of(project: Project) -> Repository:
    return Repository(project.folder, project.checkout, project.root)


def _in_project(project: Project) -> list[Memory]:
    folders = dict.fromkeys(filter(None, _repository_of(project)))
    return [each for folder in folders for each in _agent_memories(f"{folder}/.claude", project.label)]


def sub_agent_memories(project: Project) -> list[Memory]:
    """Return the stores that the project's sub-agents keep in it."""
    return [each for each in with_index(_in_project(project)) if _is_reachable(each, _repository_of(project))]


def unaccepted_folders(project: Project) -> list[str]:
    """Return the memory folders outside the project that its repository names, and that memd does not use."""
    links = (each.path for each in _in_project(project) if not _is_reachable(each, _repository_of(project)))
    return list(dict.fromkeys(filter(None, (project.unaccepted, *map(os.path.realpath, links)))))


def agent_memories(name: str, project: Project, config: str, *, in_session: bool) -> list[Memory]:
    """Return where a sub-agent of this name may keep its memory, most specific first.

    In a session, Claude Code looks only in the folder where that started, and not in the folders above it.
    """
    if "/" in name or "\0" in name or name in (".", ".."):
        return []
    name = name.replace(":", "-")  # A plugin's sub-agent is `plugin:name`.
    repository, label = _repository_of(project), f"{os.path.basename(project.root)}-{name}"
    is_in_subfolder = project.checkout not in (None, project.folder)
    folders = [project.folder] if in_session and is_in_subfolder else dict.fromkeys(filter(None, repository))
    own = [
        Memory(os.path.join(folder, ".claude", kind, name), label)
        for folder in folders
        for kind in reversed(_AGENT_FOLDERS)
    ]
    own = [each for each in own if not _holds_home(each.path) and _is_reachable(each, repository, config)]
    if project.remote_dir:
        local = os.path.join(project.remote_dir, "projects", slug(project.root), _AGENT_FOLDERS[1], name)
        own.insert(0, Memory(local, label))
    return [*own, Memory(os.path.join(project.remote_dir or config, "agent-memory", name), f"agent-{name}")]


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def slug_of_memory(path: str) -> str | None:
    """Return the name of the project's folder in Claude Code's settings, if `path` is a store there."""
    match = re.search(r"/projects/([^/]+)/memory\Z", path)
    return match[1] if match else None


def is_usual_folder(path: str) -> bool:
    """Return whether Claude Code itself makes a store in `path`, for a project or for a sub-agent."""
    return slug_of_memory(path) is not None or os.path.basename(os.path.dirname(path)) in _AGENT_FOLDERS


def worktree_slugs(root: str, among: list[str]) -> list[str]:
    """Return those slugs that are of the repository's worktrees, or of removed ones that Claude Code made."""
    known, made = {slug(folder) for folder in git.worktrees(root)}, slug(f"{root}/.claude/worktrees/")
    return [name for name in among if name in known or name.startswith(made)]


def memory_switch(project: Project, config: str) -> claude_settings.Setting | None:
    """Return the setting that turns the project's auto memory off, if any."""
    return claude_settings.memory_switch(claude_settings.all_files(project.folder, project.root, config))


def is_off_in(folder: str | None, config: str) -> bool:
    """Return whether the settings turn auto memory off in a project's folder, or with None, for the user."""
    own = claude_settings.project_files(folder, folder) if folder else []
    files = [*claude_settings.managed_files(), *own, claude_settings.user_file(config)]
    return claude_settings.memory_switch(files) is not None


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
