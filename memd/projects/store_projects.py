"""Finding the project that a store is about. `resolve` goes the other way."""

import contextlib
import os
from collections.abc import Sequence

from memd import git, paths
from memd.projects import claude_code, known_stores


def checkout_of(root: str, configured: Sequence[str] = ()) -> str | None:
    """Return the git checkout whose code the store at `root` describes, or None if there is not exactly one.

    `configured` are the projects that the config gives the store to.
    """
    slug, around = claude_code.slug_of_memory(root), git.top(root)
    folders = configured or [
        each.root for each in known_stores.load_known_stores().sightings if each.memory == root
    ]
    checkouts = {git.top(folder) for folder in folders if os.path.isdir(folder)}
    if slug and not checkouts:
        with contextlib.suppress(PermissionError):
            checkouts = set(map(git.top, claude_code.projects_with_slug(slug)))
    # The repository around Claude Code's own folder is a backup of it, and no project.
    if around and not slug and (not checkouts or {around, git.main_checkout(around)} & checkouts):
        checkouts = {around}
    found = checkouts.pop() if len(checkouts) == 1 else None
    return None if found == os.path.realpath(paths.home()) else found
