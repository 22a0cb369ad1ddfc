"""Recognising a project after its folder has been renamed or moved, by what memd noted while it was there."""

import contextlib
import os
from itertools import islice

from memd import git
from memd.projects import known_stores
from memd.projects.known_stores import Remembered, Sighting
from memd.protocol import Project

_ENTRIES_READ, _MARKS = 200, 8
_WITHOUT_STORE = 100
"""How many sightings with no store are kept. A project's first note comes after its first session starts."""


def observe(project: Project, earlier: list[Sighting]) -> Sighting:
    """Return how the project looks now. git is run only if `earlier` does not have its first commits."""
    marks = _marks(project.root)
    same = (each for each in earlier if each.root == project.root and not set(marks).isdisjoint(each.marks))
    commits = next((each.commits for each in same if each.commits), None)
    if commits is None:
        commits = git.first_commits(project.folder)[-_MARKS:] if project.checkout else []
    return Sighting(project.folder, project.root, project.memory, marks, commits)


def _marks(root: str) -> list[str]:
    """Return the inode and mtime of the folder and of its oldest entries. A rename changes neither."""
    found = []
    with contextlib.suppress(OSError), os.scandir(root) as entries:
        found += [
            os.stat(root),
            *(each.stat(follow_symlinks=False) for each in islice(entries, _ENTRIES_READ)),
        ]
        found.append(os.stat(os.path.join(root, ".git", "description")))
    oldest = sorted(found, key=lambda status: (status.st_mtime_ns, status.st_ino))[:_MARKS]
    return [f"{status.st_ino}:{status.st_mtime_ns}" for status in oldest]


def note(project: Project) -> None:
    """Save how the project looks now. A failure is ignored, since it only costs a later hint."""
    new = observe(project, known_stores.load_known_stores().sightings)

    def add(saved: Remembered) -> None:
        others = [each for each in saved.sightings if (each.root, each.memory) != (new.root, new.memory)]
        if new not in saved.sightings:
            stores = {store.path for store in saved.stores}
            surplus = [each for each in others if each.memory not in stores][:-_WITHOUT_STORE]
            saved.sightings = [*(each for each in others if each not in surplus), new]

    with contextlib.suppress(OSError, ValueError):
        known_stores.update(add)
