"""The least that a safe writer does. It has no history, no guard and no index."""

import fcntl
import os
import sys
from pathlib import Path


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # As memd does: fsync stops at the drive's cache.
    else:
        os.fsync(descriptor)


class BareStore:
    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._folder = os.open(root, os.O_RDONLY)

    def replace(self, id: str, old: str, new: str) -> None:
        path, temporary = f"{self._root}/{id}.md", f"{self._root}/.{id}.tmp"
        fcntl.flock(self._folder, fcntl.LOCK_EX)
        try:
            with open(path, "rb", buffering=0) as file:
                data = file.read().replace(old.encode(), new.encode())
            with open(temporary, "wb", buffering=0) as file:
                file.write(data)
                _sync(file.fileno())
            os.replace(temporary, path)
            _sync(self._folder)
        finally:
            fcntl.flock(self._folder, fcntl.LOCK_UN)
