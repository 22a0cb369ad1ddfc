"""Finding the project that a store is about. `resolve` goes the other way."""

import contextlib
import os
from collections.abc import Sequence

from memd import git, paths
from memd.projects import claude_code, known_stores


def folders_of(root: str, configured: Sequence[str] = ()) -> list[str]:
    """Return the folders of the projects whose memory is at `root`, or else the `configured` ones."""
    seen = (each.root for each in known_stores.load_known_stores().sightings if each.memory == root)
    folders = [folder for folder in configured or seen if os.path.isdir(folder)]
    if not folders and (slug := claude_code.slug_of_memory(root)):
        with contextlib.suppress(PermissionError):
            return list(claude_code.projects_with_slug(slug))
    return folders


def checkout_of(root: str, configured: Sequence[str] = ()) -> str | None:
    """Return the git checkout whose code the store at `root` describes, or None if there is not exactly one.

    `configured` are the projects that the config gives the store to.
    """
    slug, around = claude_code.slug_of_memory(root), git.top(root)
    checkouts = set(map(git.top, folders_of(root, configured)))
    # The repository around Claude Code's own folder is a backup of it, and no project.
    if around and not slug and (not checkouts or {around, git.main_checkout(around)} & checkouts):
        checkouts = {around}
    found = checkouts.pop() if len(checkouts) == 1 else None
    return None if found == os.path.realpath(paths.home()) else found
