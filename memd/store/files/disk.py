"""Every system call that changes a store's files.

Nothing is durable until `sync`: sync the file for its bytes, and its folder for its name. Tests substitute a
disk that fails a call, or forgets what was not synced.
"""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator

from memd import system

BACKUP_SUFFIX = "~"
"""The suffix that a backup's name has for a moment during a swap, on a file system with no atomic swap."""

_NO_LINKS = system.UNSUPPORTED | {errno.EPERM, errno.EMLINK}
_COARSEST_TIME_NS = 2 * 10**9  # FAT stores mtimes in steps of two seconds.


class Disk:
    """The operations that change files. All paths are absolute.

    `atomic_swap=False` forces the fallbacks for file systems that have no atomic swap, such as NFS and 9p.
    """

    def __init__(self, *, atomic_swap: bool = True) -> None:
        self._atomic_swap = atomic_swap and system.HAS_RENAME_FLAGS

    def write(
        self, path: str, data: bytes, original: os.stat_result | None, mtime_ns: int, mode: int = 0o666
    ) -> None:
        """Create a new file with the mode and owner of `original`, and a later mtime than `original`.

        With no original, it gets `mode` less the umask.
        """
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC
        descriptor = os.open(path, flags, 0o600 if original else mode)
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            os.utime(descriptor, ns=(mtime_ns, mtime_ns))
            if original:
                _copy_attributes(descriptor, original)
        finally:
            os.close(descriptor)

    def copy_extended_attributes(self, source: str, target: str) -> None:
        """Give `target` the ACL and extended attributes of `source`, where the file system has them."""
        # If an outside write has just removed the source, the swap will notice that.
        with _ignore_if_not_allowed(), contextlib.suppress(FileNotFoundError):
            system.copy_extended_attributes(source, target)

    def start_writeback(self, path: str) -> None:
        """Start a file's writeback without waiting, so that a batch's syncs overlap."""
        system.start_writeback(path)

    def sync(self, path: str) -> None:
        """Flush a file or folder to durable storage."""
        descriptor = os.open(path, os.O_RDONLY | os.O_CLOEXEC)
        try:
            system.flush(descriptor)
        except OSError as error:
            # Some network file systems have no way to sync a folder.
            if error.errno not in system.UNSUPPORTED or not os.path.isdir(path):
                raise
        finally:
            os.close(descriptor)

    def exchange(self, temporary: str, target: str) -> None:
        """Swap two files. `target` is never missing or partly written meanwhile."""
        if self._rename(temporary, target, system.EXCHANGE):
            return
        # No atomic swap: keep a backup through a hard link, so that the caller can still check the old bytes.
        # The only write that this misses is another process's rename between `link` and `replace`.
        backup = temporary + BACKUP_SUFFIX
        try:
            self.link(target, backup)
            self.replace(temporary, target)
        except OSError:
            with _as_unfinished_swap():
                self.unlink(backup)
            raise
        with _as_unfinished_swap():
            self.replace(backup, temporary)

    def move(self, source: str, target: str) -> None:
        """Rename a file, or raise FileExistsError if `target` exists."""
        if self._rename(source, target, system.NO_REPLACE):
            return
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        self.replace(source, target)

    def replace(self, source: str, target: str) -> None:
        os.replace(source, target)

    def link(self, source: str, target: str) -> None:
        """Make a hard link, or a copy if the file system has no hard links."""
        try:
            os.link(source, target, follow_symlinks=False)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            shutil.copy2(source, target, follow_symlinks=False)
            if not os.path.islink(target):
                self.sync(target)  # A rollback puts this copy in the file's place.

    def unlink(self, path: str) -> None:
        """Delete a file if it exists."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)

    def mkdir(self, path: str, mode: int = 0o777) -> None:
        """Create a folder unless it exists."""
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, mode)

    def _rename(self, source: str, target: str, flag: int) -> bool:
        """Rename with one of `system`'s flags. Return False if the file system lacks that flag."""
        return self._atomic_swap and system.rename(source, target, flag)


@contextlib.contextmanager
def _as_unfinished_swap() -> Iterator[None]:
    """Turn any OSError into EIO, because callers take errors such as ENOSPC to mean that nothing changed."""
    try:
        yield
    except OSError as error:
        raise OSError(errno.EIO, f"a swap was left unfinished: {error.strerror}") from error


def _copy_attributes(descriptor: int, original: os.stat_result) -> None:
    """Give an open file the mode and owner of `original` where allowed, and make sure its mtime is later."""
    created = os.fstat(descriptor)
    if created.st_mtime_ns <= original.st_mtime_ns:
        # The file system rounded the mtime down, and agents notice a change only by a later mtime.
        later = original.st_mtime_ns + _COARSEST_TIME_NS
        os.utime(descriptor, ns=(later, later))
    mode = stat.S_IMODE(original.st_mode)
    if (created.st_uid, created.st_gid) != (original.st_uid, original.st_gid):
        # Only root may change the owner. Failing that, keep the group, on which a shared folder relies.
        for owner in (original.st_uid, -1):
            with _ignore_if_not_allowed():
                os.fchown(descriptor, owner, original.st_gid)
                break
        if os.fstat(descriptor).st_gid != original.st_gid:
            mode = mode & ~0o070 | (mode & 0o007) << 3 & mode  # Another group gets no more than everyone had.
    if stat.S_IMODE(created.st_mode) != mode:
        with _ignore_if_not_allowed():  # FAT has no modes.
            os.fchmod(descriptor, mode)


@contextlib.contextmanager
def _ignore_if_not_allowed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # In a container, chown to a user or group that is not mapped there fails with EINVAL.
        if error.errno not in system.UNSUPPORTED | {errno.EPERM, errno.EACCES}:
            raise
