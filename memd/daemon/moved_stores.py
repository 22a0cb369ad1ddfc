"""Giving a store whose folder was moved by hand the history that it had in its old place. These block."""

import contextlib
import os

from memd import paths
from memd.config import known_stores
from memd.store import Folder, Unreadable
from memd.store.files.disk import Disk
from memd.store.journal.peek import peek
from memd.store.model import layout
from memd.store.model.document import digest

_TELLING_BYTES = 100
"""An index that is shorter than this could be any store's."""


def former_path(root: str, in_config: set[str]) -> str | None:
    """Return where the store at `root` was, if it has no history, and a store with its files has vanished.

    A path that is `in_config` does not count, since that store is expected back.
    """
    if os.path.exists(known_stores.state_dir_of(root)) or not known_stores.has_index(root):
        return None
    saved = known_stores.load_known_stores()
    known = {*(store.path for store in saved.stores), *saved.configured} - in_config
    shares = {path: _share_found(path, root) for path in known if not known_stores.has_index(path)}
    return max((path for path in sorted(shares) if shares[path] > 0.5), key=shares.__getitem__, default=None)


def _share_found(old: str, root: str) -> float:
    """Return the share of the files in the journal of `old` that are in `root`, unchanged."""
    folder, files = (
        Folder(root, notebook=False, follow_symlinks=False),
        peek(known_stores.state_dir_of(old)).files,
    )
    if len(files) > 1:  # The index changes most often, and is often alike in different stores.
        files.pop(layout.INDEX, None)
    same = 0
    for path, known in files.items():
        with contextlib.suppress(Unreadable):
            if (file := folder.read(path)) and digest(file.data) == known.hash:
                same += path != layout.INDEX or len(file.data) >= _TELLING_BYTES
    return same / max(1, len(files))


def take_history(old: str, root: str) -> None:
    """Rename the state directory of the closed store that was at `old`. Raises OSError."""
    known_stores.note_successor(old, root)
    os.rename(known_stores.state_dir_of(old), known_stores.state_dir_of(root))
    Disk().sync(os.path.join(paths.state_dir(), "stores"))
    known_stores.drop(old)
