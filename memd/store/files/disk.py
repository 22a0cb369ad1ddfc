"""Every call that changes a store, and so every difference between operating systems in doing that.

Nothing is durable until `sync`: a file's bytes need it on the file, and a name needs it on the folder.
Tests put in a disk that fails a call, or forgets what was not synced.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Iterator

ASIDE = "~"
"""Ends the name under which a displaced file waits, for a moment, where there is no atomic swap."""

_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_NO_LINKS = _UNSUPPORTED | {errno.EPERM, errno.EMLINK}
_START_WRITING = 2  # SYNC_FILE_RANGE_WRITE
_COARSEST_TIME_NS = 2 * 10**9  # FAT
_libc = ctypes.CDLL(None, use_errno=True)

if sys.platform == "darwin":
    _EXCHANGE, _NO_REPLACE = 0x2, 0x4

    def _rename(source: bytes, target: bytes, flag: int) -> int:
        return int(_libc.renamex_np(source, target, flag))

    def _flush(descriptor: int) -> None:
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # Plain fsync stops at the drive's cache.
        except OSError as error:
            if error.errno not in _UNSUPPORTED | {errno.ENOTTY}:
                raise
            os.fsync(descriptor)

else:
    _EXCHANGE, _NO_REPLACE = 0x2, 0x1
    _AT_FDCWD = -100
    _flush = os.fsync

    def _rename(source: bytes, target: bytes, flag: int) -> int:
        return int(_libc.renameat2(_AT_FDCWD, source, _AT_FDCWD, target, flag))


class Disk:
    """Paths are absolute. With `atomic_swap` off, it works as it does on NFS or 9p."""

    def __init__(self, *, atomic_swap: bool = True) -> None:
        self._atomic_swap = atomic_swap and (hasattr(_libc, "renameat2") or hasattr(_libc, "renamex_np"))

    def write(self, path: str, data: bytes, like: os.stat_result | None, mtime_ns: int) -> None:
        """Make a new file, with the mode and owner of `like` and a later mtime than it."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC
        descriptor = os.open(path, flags, 0o600 if like else 0o666)
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            os.utime(descriptor, ns=(mtime_ns, mtime_ns))
            if like:
                _take_after(descriptor, like)
        finally:
            os.close(descriptor)

    def hasten(self, path: str) -> None:
        """Start writing a file out, so that the syncs of a batch do not each wait for the disk in turn."""
        if sys.platform == "linux":
            descriptor = os.open(path, os.O_RDONLY | os.O_CLOEXEC)
            _libc.sync_file_range(descriptor, ctypes.c_int64(0), ctypes.c_int64(0), _START_WRITING)
            os.close(descriptor)

    def sync(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY | os.O_CLOEXEC)
        try:
            _flush(descriptor)
        except OSError as error:
            # Some network file systems have no way to sync a folder.
            if error.errno not in _UNSUPPORTED or not os.path.isdir(path):
                raise
        finally:
            os.close(descriptor)

    def exchange(self, ours: str, theirs: str) -> None:
        """Swap two files. `theirs` is never missing or partial meanwhile."""
        if self._rename(ours, theirs, _EXCHANGE):
            return
        # A second name keeps the displaced file, so that it can be checked as after a true swap.
        # Only a rename by someone else between these two calls goes unseen.
        aside = ours + ASIDE
        try:
            self.link(theirs, aside)
            self.replace(ours, theirs)
        except OSError:
            with _midway():
                self.unlink(aside)
            raise
        with _midway():
            self.replace(aside, ours)

    def move(self, source: str, target: str) -> None:
        """Rename, or raise FileExistsError if `target` is there."""
        if self._rename(source, target, _NO_REPLACE):
            return
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        self.replace(source, target)

    def replace(self, source: str, target: str) -> None:
        os.replace(source, target)

    def link(self, source: str, target: str) -> None:
        """Give a file a second name, or copy it where the file system has no hard links."""
        try:
            os.link(source, target, follow_symlinks=False)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            shutil.copy2(source, target, follow_symlinks=False)
            if not os.path.islink(target):
                self.sync(target)  # A void batch puts this copy back in the file's place.

    def unlink(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)

    def mkdir(self, path: str) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)

    def _rename(self, source: str, target: str, flag: int) -> bool:
        """False if this file system does not know the flag."""
        if not self._atomic_swap:
            return False
        if _rename(os.fsencode(source), os.fsencode(target), flag) == 0:
            return True
        code = ctypes.get_errno()
        if code in _UNSUPPORTED:
            return False
        raise OSError(code, os.strerror(code), target)


@contextlib.contextmanager
def _midway() -> Iterator[None]:
    """An error here must not pass for a refusal, such as a full disk, which would have changed nothing."""
    try:
        yield
    except OSError as error:
        raise OSError(errno.EIO, f"a swap was left unfinished: {error.strerror}") from error


def _take_after(descriptor: int, like: os.stat_result) -> None:
    made = os.fstat(descriptor)
    if made.st_mtime_ns <= like.st_mtime_ns:
        # The file system rounded it down, and agents see a change only by a later mtime.
        later = like.st_mtime_ns + _COARSEST_TIME_NS
        os.utime(descriptor, ns=(later, later))
    if made.st_mode != like.st_mode:
        with _where_allowed():  # FAT has no modes.
            os.fchmod(descriptor, stat.S_IMODE(like.st_mode))
    if (made.st_uid, made.st_gid) != (like.st_uid, like.st_gid):
        # Only root may give a file away. In a shared folder the group is what lets the others in.
        for owner in (like.st_uid, -1):
            with _where_allowed():
                os.fchown(descriptor, owner, like.st_gid)
                break


@contextlib.contextmanager
def _where_allowed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # In a container, an owner that has no number there gives EINVAL.
        if error.errno not in _UNSUPPORTED | {errno.EPERM, errno.EACCES}:
            raise
