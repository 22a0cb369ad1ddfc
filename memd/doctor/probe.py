"""Test file systems with the daemon's own code. Run as `python -m memd.doctor.probe`.

It reads a JSON list of store folders on standard input, and prints JSON lines. It is a separate process
because a system call on a dead mount hangs, and has no timeout.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from memd import errors, system
from memd.daemon.watcher import is_remote
from memd.store.files.disk import Disk
from memd.store.files.lock import RootLock


class _FallbackDetector(Disk):
    """A `Disk` that records whether `exchange` fell back to hard links, which is not atomic."""

    fell_back = False

    def link(self, source: str, target: str) -> None:
        self.fell_back = True
        super().link(source, target)


def abilities(root: str, mounts: str) -> dict[str, object]:
    """Return whether the file system of `root` is remote, and whether swaps and locks work on it.

    `swap` and `locks` are left out if there is no writable folder outside the store to test them in.
    """
    found: dict[str, object] = {"root": root, "remote": is_remote(root, mounts)}
    device = os.stat(root).st_dev
    for folder in (Path(tempfile.gettempdir()), *Path(root).parents):
        with contextlib.suppress(OSError):
            if folder.stat().st_dev == device and not folder.is_relative_to(root):
                with tempfile.TemporaryDirectory(prefix=".memd-doctor-", dir=folder) as scratch:
                    return {**found, "swap": _swaps(Path(scratch)), "locks": _locks(scratch)}
    return found


def _swaps(scratch: Path) -> bool:
    disk, ours, theirs = _FallbackDetector(), scratch / "ours", scratch / "theirs"
    ours.write_bytes(b"ours")
    theirs.write_bytes(b"theirs")
    disk.exchange(str(ours), str(theirs))
    return not disk.fell_back and (ours.read_bytes(), theirs.read_bytes()) == (b"theirs", b"ours")


def _locks(scratch: str) -> bool:
    """Return whether a folder can be locked, and a second lock on it is then refused."""
    first, second = RootLock(scratch), RootLock(scratch)
    try:
        first.take()
        second.take()
    except errors.MemdError as error:
        return first.held and isinstance(error, errors.Busy)
    finally:
        first.release()
        second.release()
    return False


def main() -> None:
    mounts = system.mounts()
    tested_devices = set()
    for root in json.load(sys.stdin):
        print(json.dumps({"trying": root}), flush=True)
        with contextlib.suppress(OSError):  # The `stores` check reports a missing store.
            if (device := os.stat(root).st_dev) not in tested_devices:
                tested_devices.add(device)
                print(json.dumps(abilities(root, mounts)), flush=True)


if __name__ == "__main__":
    main()
