"""The folder for backups that have to stay a while, out of sight of git, cloud drives and agents.

A backup is useful only as the same file that a program may still have open, so it is renamed and never
copied. The folder is in the state directory, unless the store is on another file system. Then it is a hidden
folder as near to the top of that file system as this user may write.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import structs

from memd.store.files.disk import Disk
from memd.store.files.swap import Swap
from memd.store.model.document import digest


class BackupFolder:
    """A backup's name there says which file it was and what it held, so the journal needs no row for it."""

    def __init__(self, root: str, state_dir: str, disk: Disk) -> None:
        self._root, self._disk = Path(root), disk
        self._in_state_dir = os.path.join(state_dir, "backups")
        self._hidden_name = f".memd-backups-{os.path.basename(state_dir)}.nosync"  # iCloud skips `.nosync`.
        self._chosen = self._in_state_dir

    def take(self, swap: Swap, temporary: str) -> Swap | None:
        """Move a swap's backup from the absolute path `temporary`. Returns the swap with its new place."""
        name = f"{digest(swap.path.encode())}-{swap.old or ''}-{swap.new or ''}-{os.urandom(4).hex()}"
        try:
            self._disk.replace(temporary, f"{self._chosen}/{name}")
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EXDEV) or not self._choose(temporary, name):
                return None
        return structs.replace(swap, temporary=f"{self._chosen}/{name}")

    def _choose(self, temporary: str, name: str) -> bool:
        """Move the backup to the first folder that can be made and reached by a rename."""
        for folder in self._candidates():
            try:
                self._make(folder)
                self._disk.replace(temporary, f"{folder}/{name}")
            except OSError:
                self._remove_if_empty(folder)
            else:
                self._chosen = folder
                return True
        return False

    def contents(self, paths: Callable[[], dict[str, str]]) -> Iterator[Swap]:
        """Yield a swap for each backup that is here. `paths` returns the id of every path in history."""
        files = [file for folder in filter(_is_ours, self._candidates()) for file in Path(folder).glob("*-*")]
        known = {digest(path.encode()): (id, path) for path, id in paths().items()} if files else {}
        for file in files:
            path_hash, old, new, *_ = *file.name.split("-"), ""
            id, path = known.get(path_hash, (path_hash, f"{path_hash}.md"))
            yield Swap(0, id, path, path, str(file), old or None, new or None, 0, ())

    def tidy(self) -> None:
        """Remove the folder if it is empty and among the user's own."""
        if self._chosen != self._in_state_dir:
            self._remove_if_empty(self._chosen)

    def _candidates(self) -> list[str]:
        hidden = []
        with contextlib.suppress(OSError):
            device = self._root.stat().st_dev
            around = (
                folder for folder in (self._root, *self._root.parents) if folder.stat().st_dev == device
            )
            hidden = [str(folder / self._hidden_name) for folder in around]
        return [self._in_state_dir, *reversed(hidden)]

    def _make(self, folder: str) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        if not _is_ours(folder):
            raise PermissionError(folder)
        Path(folder, ".gitignore").write_text("*\n")

    def _remove_if_empty(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            if _is_ours(folder) and set(os.listdir(folder)) <= {".gitignore"}:
                Path(folder, ".gitignore").unlink(missing_ok=True)
                os.rmdir(folder)


def _is_ours(folder: str) -> bool:
    """Return whether this is a real folder of this user's. In a shared place, anyone could have made it."""
    try:
        status = os.lstat(folder)
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
