"""Writing a store's files: swapping new bytes into place, and creating an empty store.

New bytes go into a temporary, which is then exchanged with the file, so no reader sees a partial file. The
temporary is then the backup of the old bytes, and is checked for an outside write that came just before the
swap.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from memd import errors
from memd.store.files.disk import BACKUP_SUFFIX, Disk
from memd.store.files.folder import TEMPORARY_PREFIX, Folder, Unreadable
from memd.store.model import layout
from memd.store.model.document import digest

_PREFIX_BYTES = TEMPORARY_PREFIX.encode()
_TEMPORARY = re.compile(
    rf"{re.escape(TEMPORARY_PREFIX)}([0-9a-f]{{8}})-[0-9a-f]{{12}}-(.*?)(?:\.link)?\.tmp{BACKUP_SUFFIX}?",
    re.S,
)


class Swap(Struct, frozen=True):
    """A batch's change to one file. The journal stores these fields, so their names are fixed."""

    order: int
    """The swap's position in its batch."""
    id: str
    path: str
    place: str
    """The file that is really swapped: `path` with symlinks resolved."""
    temporary: str
    """The file that holds the new bytes before the swap, and is the backup after it."""
    old: str | None
    """The hash of the bytes to replace. None if the file is being created."""
    new: str | None
    """The hash of the new bytes. None if the file is being removed."""
    old_mtime_ns: int
    """Lets recovery tell a file that was never swapped from one whose old bytes were written back."""
    seqs: tuple[int, ...]
    """The commits that changed this file."""
    is_staged: bool = False
    """Whether the temporary's name is durable. If it is gone, the swap was made."""


class Staged(NamedTuple):
    """A swap, with what is needed to write its temporary."""

    swap: Swap
    data: bytes | None
    """The new bytes. None if the file is being removed."""
    original: os.stat_result | None
    """The status of the file that is replaced or moved, whose mode and owner the new file keeps."""
    mode: int
    """The most that a file with no original, and a new folder for it, may allow."""
    housekeeping: bool = False
    """Whether the change, such as a move or a repair, should leave the record looking as old as it was."""
    touched: float | None = None
    """The mtime for a new file whose text is older than the file, as one from another machine is."""
    original_place: str | None = None
    """Where that original is, whose ACL and extended attributes the new file keeps."""


class Race(Exception):
    """An outside write changed a file after memd read it and before memd swapped it.

    `swapped` says whether the swap happened, and so has to be rolled back. `data` is what the outside write
    left, if that could be read.
    """

    def __init__(self, swap: Swap, *, swapped: bool, data: bytes | None = None) -> None:
        super().__init__(swap.path)
        self.swap = swap
        self.swapped = swapped
        self.data = data


class Swapper:
    """Carries out the steps of a batch on disk: `stage`, `swap_in` for each file, then `sync_folders`."""

    def __init__(self, folder: Folder, disk: Disk) -> None:
        self._folder = folder
        self._disk = disk
        self._absolute = folder.absolute

    def stage(self, files: Sequence[Staged]) -> None:
        """Write and sync the temporaries.

        On failure, delete them all and raise an OSError whose `filename` is the store path that failed.
        """
        path = ""
        try:
            for file in files:
                path = file.swap.path
                if file.data is not None:
                    temporary = self._absolute(file.swap.temporary)
                    if file.swap.old is None:
                        self.make_folder(os.path.dirname(temporary), file.mode)
                    self._disk.write(temporary, file.data, file.original, _mtime_for(file), file.mode)
                    if file.original_place:
                        self._disk.copy_extended_attributes(self._absolute(file.original_place), temporary)
                    if len(files) > 1:
                        self._disk.start_writeback(temporary)
            # Sync only after all the writes, so that the file system can flush them together.
            for file in files:
                path = file.swap.path
                if file.data is not None:
                    self._disk.sync(self._absolute(file.swap.temporary))
            self.sync_folders(file.swap for file in files if file.swap.is_staged)
        except OSError as error:
            self.discard(file.swap.temporary for file in files)
            raise OSError(error.errno, error.strerror, path) from None

    def discard(self, temporaries: Iterable[str]) -> None:
        """Delete these temporaries, ignoring errors."""
        for temporary in temporaries:
            with contextlib.suppress(OSError):  # The daemon deletes leftovers when it next starts.
                self._disk.unlink(self._absolute(temporary))

    def make_folder(self, folder: str, file_mode: int = 0o666) -> None:
        """Create a folder and its missing parents, durably, for files of this mode. The path is absolute."""
        if not os.path.isdir(folder):
            parent = os.path.dirname(folder)
            self.make_folder(parent, file_mode)
            self._disk.mkdir(folder, file_mode | (file_mode & 0o444) >> 2)
            self._disk.sync(parent)

    def swap_in(self, swap: Swap) -> None:
        """Create, remove or replace the file, and check that the backup has the expected old bytes.

        Raises Race if an outside write came first. After an OSError the file is unchanged, unless the disk
        itself is failing.
        """
        place, temporary = self._absolute(swap.place), self._absolute(swap.temporary)
        try:
            if swap.old is None:
                self._disk.move(temporary, place)
                return
            if swap.new is None:
                self._disk.move(place, temporary)
            else:
                self._disk.exchange(temporary, place)
        except (FileExistsError, FileNotFoundError, NotADirectoryError):
            raise Race(swap, swapped=False) from None
        try:
            backup = self._folder.read(swap.temporary, detect_writer=False)
        except Unreadable:
            raise Race(swap, swapped=True) from None
        # A missing backup (`git clean` may have just deleted it) is not a race: the swap could not be
        # rolled back, so a retry would apply the change twice.
        if backup and digest(backup.data) != swap.old:
            raise Race(swap, swapped=True, data=backup.data)

    def roll_back(self, swap: Swap) -> None:
        """Roll back a swap.

        Whatever is at the path moves to the temporary, which is checked for outside writes before it is
        deleted.
        """
        place, temporary = self._absolute(swap.place), self._absolute(swap.temporary)
        # These errors mean that an outside write has since removed or created the file. That write stays.
        with contextlib.suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
            if swap.old is None:
                self._disk.move(place, temporary)
            elif swap.new is None:
                self._disk.move(temporary, place)
            else:
                self._disk.exchange(temporary, place)

    def sync_folders(self, swaps: Iterable[Swap]) -> None:
        """Make the swaps durable, by syncing each folder in which a name changed."""
        folders: dict[str, None] = {}
        for swap in swaps:
            folder = os.path.dirname(swap.place)
            folders[folder] = None
            # Sync a new file's ancestors too: a failed attempt or a user's `mkdir` may not have synced them.
            while swap.old is None and folder and not os.path.isabs(folder):
                folder = os.path.dirname(folder)
                folders[folder] = None
        for folder in folders:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                self._disk.sync(os.path.normpath(self._absolute(folder)))


def _mtime_for(file: Staged) -> int:
    """Return the mtime for a staged file, which is always later than the original's.

    Agents notice a change by a later mtime. They also show the mtime as the record's age, so housekeeping
    advances it by only a second.
    """
    if not file.original:
        return time.time_ns() if file.touched is None else int(file.touched * 1e9)
    if file.housekeeping:
        return file.original.st_mtime_ns + 10**9
    return max(time.time_ns(), file.original.st_mtime_ns + 10**6)


def temporary_for(place: str, token: str, *, through_link: bool = False) -> str:
    """Return a path for a new temporary next to `place`.

    The name includes the journal's `token` and the name of the file to replace. A file written `through_link`
    is also another record, perhaps in another store, whose watcher must notice the swap. So its temporary is
    marked `.link`, which makes `is_plain_temporary` false.
    """
    parent, name = os.path.split(place)
    short = os.fsencode(name)[:200].decode(errors="ignore") + (".link" if through_link else "")
    return os.path.join(parent, f"{TEMPORARY_PREFIX}{token}-{os.urandom(6).hex()}-{short}.tmp")


def is_plain_temporary(name: bytes) -> bool:
    """Return whether this names a temporary whose swap the watcher can ignore, as its commit covers it."""
    return name.startswith(_PREFIX_BYTES) and name.endswith(b".tmp") and not name.endswith(b".link.tmp")


def parse_temporary(temporary: str) -> tuple[str, str] | None:
    """Return the journal token and the target path in a temporary's name. None for any other name."""
    parent, name = os.path.split(temporary)
    match = _TEMPORARY.fullmatch(name)
    return (match[1], os.path.join(parent, match[2])) if match else None


def create_store(root: str) -> bool:
    """Create the folder `root` and an empty index in it, both private. Return False if it has an index."""
    disk, index = Disk(), os.path.join(root, layout.INDEX)
    try:
        Swapper(Folder(root, notebook=False, follow_symlinks=False), disk).make_folder(root, 0o600)
        if os.path.lexists(index):
            return False
        disk.write(index, b"", None, time.time_ns(), 0o600)
        disk.sync(index)
        disk.sync(root)
    except FileExistsError:
        return False
    except OSError as error:
        raise errors.from_os(f"make a store in {root}", error) from None
    return True
