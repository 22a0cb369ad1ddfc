"""Disks that act on a real folder, tell of each I/O step, and know what a power cut would leave."""

import errno
import os
import sqlite3
from dataclasses import dataclass, replace
from pathlib import Path

from memd.store.files.disk import Disk


def fail(kind, path, code):
    """Raise what this step raises when the disk answers `code`."""
    if not kind.startswith("journal"):
        raise OSError(code, os.strerror(code), path)
    error = sqlite3.OperationalError(os.strerror(code))
    # Once the transaction is written, only its flush can fail, and SQLite has one name for that.
    full = code == errno.ENOSPC and kind == "journal"
    error.sqlite_errorname = "SQLITE_FULL" if full else "SQLITE_IOERR_FSYNC"
    raise error


class SteppedDisk(Disk):
    """Calls `before(kind, path)` ahead of each system call that changes the store."""

    newest = None

    def __init__(self, atomic_swap=True):
        super().__init__(atomic_swap=atomic_swap)
        self.before = None
        SteppedDisk.newest = self

    def step(self, kind, path):
        if self.before:
            self.before(kind, path)

    def did(self, kind, *paths):
        pass

    def write(self, path, data, like, mtime_ns, mode=0o666):
        self.step("create", path)
        super().write(path, data, like, mtime_ns, mode)
        self.did("create", path)
        try:
            self.step("write", path)
        except OSError:
            os.truncate(path, len(data) // 2)
            raise

    def sync(self, path):
        self.step("sync", path)
        os.stat(path)
        self.did("sync", path)

    def _rename(self, source, target, flag):
        if not self._atomic_swap:
            return False
        self.step("rename", target)
        assert super()._rename(source, target, flag), "this file system has no atomic swap"
        self.did("exchange" if os.path.lexists(source) else "replace", source, target)
        return True

    def replace(self, source, target):
        self.step("replace", target)
        super().replace(source, target)
        self.did("replace", source, target)

    def link(self, source, target):
        self.step("link", source)
        super().link(source, target)
        self.did("link", source, target)

    def unlink(self, path):
        if os.path.lexists(path):
            self.step("unlink", path)
            super().unlink(path)
            self.did("unlink", path)

    def mkdir(self, path, mode=0o777):
        self.step("mkdir", path)
        super().mkdir(path, mode)
        self.did("mkdir", path)


@dataclass(eq=False)
class Inode:
    data: bytes | None
    """None for a folder."""
    mtime_ns: int = 0
    mode: int = 0
    synced: bool = True

    @classmethod
    def of(cls, path, synced=True):
        if os.path.isdir(path):
            return cls(None)
        status = os.stat(path)
        return cls(Path(path).read_bytes(), status.st_mtime_ns, status.st_mode & 0o777, synced)


class ForgetfulDisk(SteppedDisk):
    """Promises no more than POSIX does: a file's sync keeps its bytes, and a folder's sync its names.

    Operations on one name reach the platter in order. Those on different names do so in any order.
    """

    def __init__(self, root, atomic_swap=True):
        super().__init__(atomic_swap)
        self._root = str(root)
        self._live = {str(path): Inode.of(path) for path in root.rglob("*")}
        self._durable = dict(self._live)
        self._unsynced = []
        """Each operation is the names that it touched, and what they led to after it."""

    def did(self, kind, path, target=None):
        live = self._live
        match kind:
            case "sync":
                return self._sync(path)
            case "create" | "mkdir":
                operation = {path: Inode.of(path, synced=False)}
            case "unlink":
                operation = {path: None}
            case "exchange":
                operation = {path: live[target], target: live[path]}
            case "replace":
                operation = {path: None, target: live[path]}
            case "link":
                operation = {path: live[path], target: live[path]}
        live.update(operation)
        return self._unsynced.append(operation)

    def _sync(self, path):
        if not os.path.isdir(path):
            self._live[path].synced = True
            return
        operations, self._unsynced = self._unsynced, []
        for operation in operations:
            (folder,) = {os.path.dirname(name) for name in operation}
            if folder == path:
                self._durable.update(operation)
            else:
                self._unsynced.append(operation)

    def outside_append(self, path, data):
        """By another program, which syncs it."""
        with open(path, "ab") as file:
            file.write(data)
        vars(self._live[path]).update(vars(Inode.of(path)))

    def after_power_cut(self, survives):
        """The folder, by relative path. `survives()` decides for each unsynced operation."""
        names, lost = dict(self._durable), set()
        for operation in self._unsynced:
            if lost.isdisjoint(operation) and survives():
                names.update(operation)
            else:
                lost.update(operation)
        left = {}
        for path, inode in sorted(names.items()):
            name = path[len(self._root) + 1 :]
            if inode and ("/" not in name or os.path.dirname(name) in left):
                torn = not inode.synced and inode.data
                left[name] = replace(inode, data=inode.data[: len(inode.data) // 2] if torn else inode.data)
        return left


def lay_out(root, inodes):
    root.mkdir(parents=True)
    for name, inode in inodes.items():
        path = root / name
        if inode.data is None:
            path.mkdir()
        else:
            path.write_bytes(inode.data)
            path.chmod(inode.mode)
            os.utime(path, ns=(inode.mtime_ns, inode.mtime_ns))
