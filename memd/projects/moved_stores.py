"""Giving a store whose folder was moved by hand the history that it had in its old place. These block."""

import os

from memd import paths, system
from memd.projects import known_stores


def former_path(root: str, in_config: set[str]) -> str | None:
    """Return where the very folder `root` was a store before, if it has no history here.

    A copy never counts, however alike: an old backup would sync its lack of newer notes as deletions. A path
    that is `in_config` does not count either, since that store is expected back.
    """
    if os.path.exists(known_stores.state_dir_of(root)) or not known_stores.has_index(root):
        return None
    identity = system.identity_of(root)
    for path, saved in known_stores.load_known_stores().identities.items():
        has_history = os.path.isdir(known_stores.state_dir_of(path))
        is_link_to_it = os.path.realpath(path) == root
        has_left = is_link_to_it or not (path in in_config or known_stores.has_index(path))
        if saved == identity and has_history and has_left:
            return path
    return None


def take_history(old: str, root: str) -> None:
    """Rename the state directory of the closed store that was at `old`. Raises OSError."""
    known_stores.note_successor(old, root)
    os.rename(known_stores.state_dir_of(old), known_stores.state_dir_of(root))
    folder = os.open(os.path.join(paths.state_dir(), "stores"), os.O_RDONLY)
    try:
        system.flush(folder)
    finally:
        os.close(folder)
    known_stores.drop(old)
