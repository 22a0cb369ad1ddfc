"""Finding the Markdown files that an agent's shell command uses. This reads the disk, and blocks."""

import glob
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from memd.agents import shell
from memd.hooks.events import Event
from memd.store.model import layout

if TYPE_CHECKING:
    from memd.agents.shell import Use

File = tuple[str, "Use"]

_MAX_FILES = 500
_MAX_LISTED = 20_000
_STRONGEST_LAST = ("maybe_write", "write", "overwrite")


def of(event: Event, earlier: list[File]) -> list[File]:
    """Return the files that the command writes, then those that it reads. It used `earlier` at its start."""
    named = dict.fromkeys(shell.uses(event.command, event.command_folder))
    # A script that names a folder above a store, such as the project's, has not named the store.
    wanted_uses = [(path, use) for path, use in named if use != "maybe_write" or not _is_above_stores(path)]
    matches = ((path, use) for pattern, use in wanted_uses for path in _expanded(pattern))
    markdown = (each for each in itertools.islice(matches, _MAX_LISTED) if layout.is_markdown(each[0]))
    found = [*earlier, *itertools.islice(markdown, _MAX_FILES)]
    written = {path: use for wanted in _STRONGEST_LAST for path, use in found if use == wanted}
    read: list[File] = list(
        dict.fromkeys((path, "read") for path, use in found if use in ("read", "maybe_write"))
    )
    # Sorted, so that two commands take their leases in one order and cannot deadlock.
    return sorted(written.items()) + read


def _is_above_stores(path: str) -> bool:
    folders = (path, *map(str, Path(path).parents))
    return os.path.isdir(path) and not any(os.path.isfile(f"{folder}/{layout.INDEX}") for folder in folders)


def _expanded(pattern: str) -> Iterator[str]:
    """Yield the files that a glob matches, and all files in a folder. A plain file need not exist."""
    folder, name = os.path.split(pattern)
    is_plain = os.path.lexists(pattern) or (glob.escape(name) == name and os.path.isdir(folder))
    if is_plain or glob.escape(pattern) == pattern:
        matches: Iterator[str] = iter([pattern])
    else:
        matches = glob.iglob(os.path.join(glob.escape(folder) if os.path.isdir(folder) else folder, name))
    for match in matches:
        yield match
        for parent, _, names in os.walk(match):
            yield from (os.path.join(parent, name) for name in names)
