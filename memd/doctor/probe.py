"""Tries a file system with the daemon's own code: `python -m memd.doctor.probe`, store roots on stdin.

It is a process of its own because a dead mount would hang it, and no call can be made to give up on one.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from memd import errors
from memd.daemon.watcher import is_remote
from memd.store.files.disk import Disk
from memd.store.files.lock import Ownership


class _Witness(Disk):
    fell_back = False

    def link(self, source: str, target: str) -> None:
        self.fell_back = True
        super().link(source, target)


def abilities(root: str, mounts: str) -> dict[str, object]:
    """`swap` and `locks` are missing if there is no place outside the store to try them."""
    found: dict[str, object] = {"root": root, "remote": is_remote(root, mounts)}
    device = os.stat(root).st_dev
    for folder in (Path(tempfile.gettempdir()), *Path(root).parents):
        with contextlib.suppress(OSError):
            if folder.stat().st_dev == device and not folder.is_relative_to(root):
                with tempfile.TemporaryDirectory(prefix=".memd-doctor-", dir=folder) as scratch:
                    return {**found, "swap": _swaps(Path(scratch)), "locks": _locks(scratch)}
    return found


def _swaps(scratch: Path) -> bool:
    disk, ours, theirs = _Witness(), scratch / "ours", scratch / "theirs"
    ours.write_bytes(b"ours")
    theirs.write_bytes(b"theirs")
    disk.exchange(str(ours), str(theirs))
    return not disk.fell_back and (ours.read_bytes(), theirs.read_bytes()) == (b"theirs", b"ours")


def _locks(scratch: str) -> bool:
    first, second = Ownership(scratch), Ownership(scratch)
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
    mounts = ""
    with contextlib.suppress(OSError):
        mounts = os.fsdecode(Path("/proc/self/mounts").read_bytes())
    tried = set()
    for root in json.load(sys.stdin):
        print(json.dumps({"trying": root}), flush=True)
        with contextlib.suppress(OSError):  # A missing store is another check's concern.
            if (device := os.stat(root).st_dev) not in tried:
                tried.add(device)
                print(json.dumps(abilities(root, mounts)), flush=True)


if __name__ == "__main__":
    main()
