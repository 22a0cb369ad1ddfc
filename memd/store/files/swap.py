"""Putting new bytes in place so that no file is ever partial and nothing displaced goes unseen."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from memd import errors
from memd.store.files.disk import ASIDE, Disk
from memd.store.files.folder import TEMPORARY_PREFIX, Folder, Unreadable
from memd.store.model import layout
from memd.store.model.document import digest

_PREFIX_BYTES = TEMPORARY_PREFIX.encode()
_TEMPORARY = re.compile(
    rf"{re.escape(TEMPORARY_PREFIX)}([0-9a-f]{{8}})-[0-9a-f]{{12}}-(.*?)(?:\.link)?\.tmp{ASIDE}?", re.S
)


class Swap(Struct, frozen=True):
    """One file's part in a batch. A hash of None means no file."""

    order: int
    id: str
    path: str
    place: str
    temporary: str
    """Holds the new bytes before the swap, and the displaced ones after it."""
    old: str | None
    new: str | None
    old_mtime_ns: int
    seqs: tuple[int, ...]
    """The commits that changed this file."""


class Staged(NamedTuple):
    swap: Swap
    data: bytes | None
    like: os.stat_result | None
    """The file that it replaces, or that it is moved from."""
    housekeeping: bool = False


class Race(Exception):
    """An outside write got to the file between our reading it and our swap."""

    def __init__(self, swap: Swap, *, swapped: bool, data: bytes | None = None) -> None:
        super().__init__(swap.path)
        self.swap = swap
        self.swapped = swapped
        self.data = data


def temporary_for(place: str, token: str, *, through_link: bool = False) -> str:
    """A hidden name beside `place`. It tells which journal knows of it, and which file it stands in for.

    A file that is written through a symlink is also another record, or another store's. The name tells
    that too, so that its watcher does not take the swap for one that it knows of.
    """
    parent, name = os.path.split(place)
    short = os.fsencode(name)[:200].decode(errors="ignore") + (".link" if through_link else "")
    return os.path.join(parent, f"{TEMPORARY_PREFIX}{token}-{os.urandom(6).hex()}-{short}.tmp")


def is_plain_temporary(name: bytes) -> bool:
    """Whether its swap changes only the record that the commit is about."""
    return name.startswith(_PREFIX_BYTES) and name.endswith(b".md.tmp")


def parse_temporary(temporary: str) -> tuple[str, str] | None:
    """The token, and the path that it stands in for."""
    parent, name = os.path.split(temporary)
    match = _TEMPORARY.fullmatch(name)
    return (match[1], os.path.join(parent, match[2])) if match else None


class Swapper:
    def __init__(self, folder: Folder, disk: Disk) -> None:
        self._folder = folder
        self._disk = disk
        self._at = folder.absolute

    def stage(self, files: Sequence[Staged]) -> None:
        """Write and sync the temporaries. On an OSError, whose `filename` is the path, none is left."""
        path = ""
        try:
            for file in files:
                path = file.swap.path
                if file.data is not None:
                    temporary = self._at(file.swap.temporary)
                    if file.swap.old is None:
                        self.make_folder(os.path.dirname(temporary))
                    self._disk.write(temporary, file.data, file.like, _mtime_for(file))
                    if len(files) > 1:
                        self._disk.hasten(temporary)
            # After all the writes, so that the file system can flush them together.
            for file in files:
                path = file.swap.path
                if file.data is not None:
                    self._disk.sync(self._at(file.swap.temporary))
        except OSError as error:
            self.discard(file.swap.temporary for file in files)
            raise OSError(error.errno, error.strerror, path) from None

    def discard(self, temporaries: Iterable[str]) -> None:
        for temporary in temporaries:
            with contextlib.suppress(OSError):  # The next start deletes what is left.
                self._disk.unlink(self._at(temporary))

    def make_folder(self, folder: str) -> None:
        if not os.path.isdir(folder):
            parent = os.path.dirname(folder)
            self.make_folder(parent)
            self._disk.mkdir(folder)
            self._disk.sync(parent)

    def swap_in(self, swap: Swap) -> None:
        """Raises Race. After an OSError the file is as it was, unless the disk itself is failing."""
        place, temporary = self._at(swap.place), self._at(swap.temporary)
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
            displaced = self._folder.read(swap.temporary, watchful=False)
        except Unreadable:
            raise Race(swap, swapped=True) from None
        # If `git clean` has just deleted it, there is nothing to swap back, and a retry would apply twice.
        if displaced and digest(displaced.data) != swap.old:
            raise Race(swap, swapped=True, data=displaced.data)

    def swap_back(self, swap: Swap) -> None:
        """Whatever is at the path goes to the temporary, which is read once more before it is deleted."""
        place, temporary = self._at(swap.place), self._at(swap.temporary)
        # Someone removed or made the file since. That is a later outside write, and it stays.
        with contextlib.suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
            if swap.old is None:
                self._disk.move(place, temporary)
            elif swap.new is None:
                self._disk.move(temporary, place)
            else:
                self._disk.exchange(temporary, place)

    def sync_folders(self, swaps: Iterable[Swap]) -> None:
        folders: dict[str, None] = {}
        for swap in swaps:
            folder = os.path.dirname(swap.place)
            folders[folder] = None
            # Whoever made a new file's folder may not have synced it: an attempt that failed, or `mkdir`.
            while swap.old is None and folder and not os.path.isabs(folder):
                folder = os.path.dirname(folder)
                folders[folder] = None
        for folder in folders:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                self._disk.sync(os.path.normpath(self._at(folder)))


def _mtime_for(file: Staged) -> int:
    """Agents notice a change by a later mtime, and show the mtime as the record's age."""
    if not file.like:
        return time.time_ns()
    if file.housekeeping:
        return file.like.st_mtime_ns + 10**9
    return max(time.time_ns(), file.like.st_mtime_ns + 10**6)


def create_store(root: str) -> bool:
    """Give it an empty index. False if it has one."""
    disk, index = Disk(), os.path.join(root, layout.INDEX)
    try:
        Swapper(Folder(root, notebook=False, follow_symlinks=False), disk).make_folder(root)
        if os.path.lexists(index):
            return False
        disk.write(index, b"", None, time.time_ns())
        disk.sync(index)
        disk.sync(root)
    except FileExistsError:
        return False
    except OSError as error:
        raise errors.from_os(f"make a store in {root}", error) from None
    return True
