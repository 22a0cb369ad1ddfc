"""Decides which store a request refers to, from its `store` or its `cwd`. Nothing here needs a daemon."""

import contextlib
import difflib
import os
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from memd import paths, phrases
from memd.agents import AGENTS
from memd.config.loader import USER, Config
from memd.errors import Denied, Invalid, NotFound
from memd.phrases import Hint
from memd.projects import claude_code, known_stores, listing
from memd.projects.known_stores import HANDOFFS, INDEX, Known, exists, find, has_index, label_of
from memd.protocol import Audit, InStore, Project, Status

_PATH_BYTES = 4096
_NAMED = 3


class Choice(Struct, frozen=True):
    """The store that was chosen for a request."""

    store: Known
    """The store may not exist or be known yet. In that case its name is only a proposal."""
    why: str
    """The reason for the choice, as shown to the user."""
    made_by: Literal["init", "add", "use"] = "init"
    """Which operation creates this store if it is missing: only `init`, also `add`, or any use."""

    @property
    def path(self) -> str:
        return self.store.path


def handoffs(stores: Sequence[Known]) -> Choice:
    """Return the store that holds handoffs."""
    return _by_name_or_path(HANDOFFS, stores)


def choose(where: InStore, config: Config, known: Sequence[Known] | None = None) -> Choice:
    """Return the store that `where` refers to, ignoring its `scope`.

    Raises NotFound if there is no such store, and Invalid if `where` is malformed.
    """
    stores = listing.list_stores(config) if known is None else known
    if where.store is not None:
        _check_paths(where)
        return _by_name_or_path(where.store, stores)
    return _for_project(project_of(where), where, config, stores)


def project_of(where: InStore) -> Project:
    """Return the request's `project`, or else read it from its `cwd`. Raises Invalid."""
    _check_paths(where)
    if where.cwd is None:
        raise Invalid("the request names no store", "Give `store` (a name or an absolute path), or `cwd`.")
    given = where.project
    for path in (
        where.cwd,
        *((given.folder, given.root, given.memory, given.checkout or "/") if given else ()),
    ):
        if not os.path.isabs(path) or "\0" in path:
            raise Invalid(f"cwd {path!r} is not an absolute path", "Give an absolute path.")
    return given or claude_code.locate(
        where.cwd, where.claude_config_dir, where.claude_project_dir_name, where.claude_launch
    )


def _check_paths(where: InStore) -> None:
    for field in ("store", "cwd", "claude_config_dir", "claude_project_dir_name"):
        if (value := getattr(where, field)) and ("\0" in value or len(os.fsencode(value)) > _PATH_BYTES):
            raise Invalid(f"{field} has a NUL character, or is too long for a path", "Check its value.")


def check_on(project: Project, config: Config) -> None:
    """Raise Denied if memd is to give a session of this project nothing."""
    _check_not_excluded(project, config)
    if project.is_off:
        raise Denied("auto memory is off for this project, and so is memd", "Go on without memory.")


def _check_not_excluded(project: Project, config: Config) -> None:
    if listing.excludes(config, project):
        raise Denied(
            f"the config excludes {project.folder}, so memd keeps no memory for it",
            f"The owner can take it out of `exclude` in {paths.config_file()}.",
        )


def _by_name_or_path(name_or_path: str, stores: Sequence[Known]) -> Choice:
    if os.path.isabs(name_or_path):
        path = os.path.realpath(name_or_path)
        # Named after its folder, an agent's private store would take the name of the project's own.
        private = (agent.private_store_of(path) for agent in AGENTS.values())
        labels = (label for root, label in filter(None, private) if root == path)
        label = next(labels, label_of(os.path.normpath(name_or_path)))
        store = find(stores, path) or Known(label, path, "client")
    elif not name_or_path or "/" in name_or_path or name_or_path.startswith((".", "~")):
        raise Invalid(
            f"store {name_or_path!r} is neither a name nor an absolute path", "Give an absolute path."
        )
    else:
        by_name = {store.name: store for store in stores}
        if (
            name_or_path == USER and USER not in by_name
        ):  # The config has the personal store under another name.
            return _by_name_or_path(paths.user_store(), stores)
        if name_or_path not in by_name:
            near = difflib.get_close_matches(name_or_path, by_name, n=1)
            hint = "`memctl stores` lists the names. For a folder, give its path."
            raise NotFound(
                f"no store is named {name_or_path!r}", f"Did you mean {near[0]}? {hint}" if near else hint
            )
        store = by_name[name_or_path]
    personal = store.name == USER and store in stores
    return Choice(store, "it was named", "use" if personal else "init")


def _for_project(project: Project, where: InStore, config: Config, stores: Sequence[Known]) -> Choice:
    """Return the store for a working directory.

    In order: the folder itself, the store that the config assigns to its project, Claude Code's memory
    directory for the project. Only for the owner, outside any project, it is the personal store.
    """
    (check_on if where.is_from_agent else _check_not_excluded)(project, config)
    cwd, path = project.folder, project.memory
    here = find(stores, cwd)
    if here and exists(here.path) and _is_meant(here, project, where):
        return Choice(here, "the working directory is this store")
    if configured := _configured_store(config, project):
        name, folder = configured
        return Choice(
            _by_name_or_path(name, stores).store, f"the config gives it to the project {folder}", "add"
        )
    if (
        where.is_from_agent
        or project.checkout
        or project.label == where.claude_project_dir_name
        or os.path.isdir(path)
        or exists(path)
    ):
        # These two show the notice that says how to part the projects.
        if project.shares_memory_with and (where.is_from_agent or not isinstance(where, Audit | Status)):
            problem, fix = sharing_problem(project)
            raise Denied(problem, f"The owner can add it with: {fix}")
        why = f"it is Claude Code's memory directory for the project {project.root}"
        if project.checkout not in (None, project.root):
            why += f", which the worktree {project.checkout} shares"
        store = find(stores, path) or Known(project.label, path, "claude" if config.discover else "client")
        return Choice(store, why, "add")
    if has_index(cwd):
        # Falling back to the personal store would put notes where this user does not expect them.
        raise NotFound(
            f"{cwd} has a MEMORY.md, but is not in memd's list of stores",
            "To use it, pass `--store .` once. For your personal store, pass `--store user`.",
        )
    why = "the working directory is in no project, so the personal store is used"
    return Choice(_by_name_or_path(USER, stores).store, why, "use")


def _is_meant(store: Known, project: Project, where: InStore) -> bool:
    """Return whether a request from a store's own folder means that store. memd may only have read it."""
    if store.origin in ("config", "user") or store.path in known_stores.load_known_stores().initialized:
        return True
    is_project = project.folder == project.checkout or (not project.checkout and exists(project.memory))
    return not (where.is_from_agent or is_project)


def sharing_problem(project: Project) -> tuple[str, str]:
    """Return what to say of a project that shares its memory folder, and the command that starts the fix."""
    message = (
        f"Claude Code gives this project and {phrases.first_few(project.shares_memory_with, _NAMED)} one "
        "memory folder, so memd gives and saves nothing there. A setting such as "
        '{"autoMemoryDirectory": "~/memory/NAME"} gives this one a folder of its own'
    )
    return message, phrases.editor_command(claude_code.local_settings_file(project), new=True)


def _configured_store(config: Config, project: Project) -> tuple[str, str] | None:
    """Return the name of the store whose `projects` enclose the folder most closely, and that project."""
    folders = {os.path.realpath(path): name for name, s in config.stores.items() for path in s.projects}
    closest = closest_enclosing(folders, project)
    return (folders[closest], closest) if closest else None


def closest_enclosing(folders: Iterable[str], project: Project) -> str | None:
    """Return the deepest of `folders` that contains the working directory, or None.

    If none does and that is in a linked worktree, the same place in the main checkout is tried.
    """
    cwd, real = project.folder, [os.path.realpath(folder) for folder in folders]
    in_main_checkout = project.root + cwd.removeprefix(project.checkout) if project.checkout else cwd
    for place in (cwd, in_main_checkout):
        if around := [folder for folder in real if os.path.commonpath([folder, place]) == folder]:
            return max(around, key=len)
    return None


def missing(choice: Choice, cwd: str | None = None) -> NotFound:
    """Return the error to raise for a chosen store that does not exist."""
    if choice.made_by == "add":
        message = f"this project has no store yet: there is no MEMORY.md in {choice.path}"
        hint: str = Hint(["add"], " or ", ["init"], " creates it.")
    elif choice.made_by == "use":
        message = f"your personal store has no notes yet: there is no MEMORY.md in {choice.path}"
        hint = (
            "For a project's memory, run this in its folder, or pass `--store DIR`. "
            "`memctl audit --everywhere` checks every project."
        )
    else:
        message = f"{choice.path} is not a store: it has no MEMORY.md"
        hint = "Check the path, or create the store with `memctl init DIR`."
    if os.path.isfile(choice.path):
        return NotFound(f"{choice.path} is a file", "Name the folder that holds MEMORY.md.")
    if other := _miscased_index(choice.path):
        hint = f"Agents load only MEMORY.md, in capitals. If {other} is the index, rename it."
    elif cwd and has_index(cwd):
        hint = f"To use the MEMORY.md in this folder, pass `--store .`. Otherwise: {hint}"
    return NotFound(message, hint, **({"missing": "project_store"} if choice.made_by == "add" else {}))


def _miscased_index(root: str) -> str | None:
    """Return the name of a file in `root` that is MEMORY.md in another letter case, if there is one."""
    with contextlib.suppress(OSError):
        return next((name for name in os.listdir(root) if name.lower() == INDEX.lower()), None)
    return None
