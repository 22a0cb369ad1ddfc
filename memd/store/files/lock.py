"""The kernel lock on a store's directory, which makes one process its only writer."""

import os
import stat

import filelock

from memd import errors
from memd.errors import Busy


class Ownership:
    """On the directory itself: a lock file could be deleted, and would be a file of ours in the store."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._descriptor: int | None = None
        self._identity: tuple[int, int] | None = None

    @property
    def held(self) -> bool:
        return self._descriptor is not None

    def is_current(self) -> bool:
        """Whether the root is still the directory that was locked, or is still missing."""
        try:
            status = os.stat(self._root)
        except OSError:
            return self._identity is None
        if not stat.S_ISDIR(status.st_mode):
            return self._identity is None
        # The open descriptor keeps the inode's number from being given to another directory.
        return self._identity == (status.st_dev, status.st_ino)

    def take(self) -> None:
        """Lock the directory that is at the root now, if there is one."""
        self.release()
        try:
            descriptor = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise errors.from_os(f"open {self._root}", error) from None
        try:
            if not filelock.lock_descriptor(descriptor, blocking=False):
                raise Busy(f"another memd has the store {self._root}", "Use that one, or stop it first.")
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
