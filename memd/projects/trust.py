"""What a repository's settings and symlinks may reach: its checkout, and folders that the owner accepted."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from memd import git
from memd.agents import claude_settings
from memd.projects import known_stores
from memd.projects.known_stores import Remembered


def is_inside(path: str, folders: Iterable[str]) -> bool:
    """Return whether `path` is one of `folders`, or is below one. All are real paths."""
    return any(Path(path).is_relative_to(folder) for folder in folders)


class Repository(NamedTuple):
    """A project's folders, as `protocol.Project` has them."""

    folder: str
    checkout: str | None
    root: str

    @property
    def settings_files(self) -> list[str]:
        return claude_settings.project_files(self.folder, self.root)

    def may_reach(self, target: str, through: str) -> bool:
        """Return whether memd follows `through`, a settings file or a path in the project, to `target`."""
        real = os.path.realpath(target)
        return (
            is_inside(real, filter(None, self))
            or real in known_stores.load_known_stores().accepted.get(self.root, ())
            or _is_owners(through)
        )

    def sets(self, variable: str) -> bool:
        """Return whether its settings put this variable into the environment of hooks and MCP servers."""
        found = (claude_settings.find("env", dict, [file]) for file in self.settings_files)
        return any(
            env and isinstance(env.value, dict) and variable in env.value and not _is_owners(env.file)
            for env in found
        )


def _is_owners(path: str) -> bool:
    """Return whether the owner made this path below `.claude`, and it did not come with the project."""
    project, _, inside = path.rpartition("/.claude/")
    if git.top(project) != os.path.realpath(project):
        # The folder may be an unpacked download, also inside another repository.
        # Only this file is by custom never passed on.
        return inside == "settings.local.json"
    wanted, listed = Path(".claude", inside.casefold()), git.tracked(project, ".claude")
    # A committed symlink or submodule above the path counts too. So does a repository that git cannot read.
    return listed is not None and not any(wanted.is_relative_to(each.casefold()) for each in listed)


def accept(root: str, folder: str) -> None:
    """Save that the project in `root` may keep memory in `folder`."""

    def add(saved: Remembered) -> None:
        saved.accepted[root] = sorted({*saved.accepted.get(root, ()), folder})

    known_stores.update(add)
