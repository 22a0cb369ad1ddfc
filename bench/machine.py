"""The disk that is measured, and what the system says about a process."""

import contextlib
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.measure import BenchError
from memd.version import __version__
from tests.sandbox import Sandbox

LINUX = sys.platform == "linux"
CHECKOUT = Path(__file__).resolve().parents[1]


def real_disk(wanted: Path | None) -> Path:
    """In memory an fsync is free, and every ratio would be about something else."""
    folders = [wanted] if wanted else [Path("/tmp"), Path("/var/tmp")]
    for folder in folders:
        if folder.is_dir() and os.access(folder, os.W_OK) and _file_system(folder) not in ("tmpfs", "ramfs"):
            return folder.resolve()
    tried = " or ".join(map(str, folders))
    raise BenchError(f"{tried} is not a writable folder on a real disk; name one with --dir")


@contextlib.contextmanager
def sandbox(disk: Path) -> Iterator[Sandbox]:
    """A sandbox whose stores and journals are on `disk`. A link keeps its socket's path short."""
    with tempfile.TemporaryDirectory(prefix="memd-bench-", dir=disk) as real:
        box = Sandbox()
        box.home.rmdir()
        box.home.symlink_to(real)
        try:
            with box:
                yield box
        finally:
            box.home.unlink()


def describe(disk: Path) -> dict[str, Any]:
    model = LINUX and re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    return {
        "memd": __version__,
        "python": platform.python_version(),
        "system": platform.system(),
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "file_system": _file_system(disk),
        "load": os.getloadavg()[0],
    }


def resident_mb(pid: int) -> float:
    if LINUX:
        kib = _status_field(Path(f"/proc/{pid}/status"), "VmRSS")
    else:
        kib = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))
    return kib * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    """Linux only."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def threads(pid: int) -> int:
    """Linux only."""
    return _status_field(Path(f"/proc/{pid}/status"), "Threads")


def wake_ups(pid: int) -> int:
    """How often the process's threads have gone to sleep, and so have been woken. Linux only."""
    threads = Path(f"/proc/{pid}/task").glob("*/status")
    return sum(_status_field(status, "voluntary_ctxt_switches") for status in threads)


def _status_field(status: Path, name: str) -> int:
    return int(status.read_text().partition(f"\n{name}:")[2].split()[0])


def _file_system(folder: Path) -> str:
    if not LINUX:
        return "unknown file system"
    mounts = (line.split()[1:3] for line in Path("/proc/self/mounts").read_text().splitlines())
    kinds = {Path(point.replace("\\040", " ")): kind for point, kind in mounts}
    folder = folder.resolve()
    return next(kinds[place] for place in (folder, *folder.parents) if place in kinds)
