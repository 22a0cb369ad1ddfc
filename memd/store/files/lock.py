"""The kernel lock on a store's directory, which makes one process its only writer."""

import os
import stat

import filelock

from memd import errors
from memd.errors import Busy


class RootLock:
    """An exclusive lock on a store's root directory.

    The directory itself is locked because a lock file could be deleted, and would clutter the store.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._descriptor: int | None = None
        self._identity: tuple[int, int] | None = None
        """The device and inode of the locked directory."""

    @property
    def held(self) -> bool:
        return self._descriptor is not None

    def is_current(self) -> bool:
        """Return whether the root is still the directory that was locked, or is still missing."""
        try:
            status = os.stat(self._root)
        except OSError:
            return self._identity is None
        if not stat.S_ISDIR(status.st_mode):
            return self._identity is None
        # While the descriptor is open, the inode number cannot be reused for another directory.
        return self._identity == (status.st_dev, status.st_ino)

    def take(self) -> None:
        """Lock the directory that is at the root now, if any. Raises Busy if another process has the lock."""
        self.release()
        try:
            descriptor = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise errors.from_os(f"open {self._root}", error) from None
        try:
            if not filelock.lock_descriptor(descriptor, blocking=False):
                raise Busy(
                    f"another memd has locked the store {self._root}", "Use that daemon, or stop it first."
                )
        except BaseException as error:
            os.close(descriptor)
            if isinstance(error, OSError):
                raise errors.from_os(f"lock {self._root}", error) from None
            raise
        status = os.fstat(descriptor)
        self._descriptor, self._identity = descriptor, (status.st_dev, status.st_ino)

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = self._identity = None
