"""A real daemon in a throw-away home, under a cap on memory and processor time. Linux only."""

import os
import resource
from pathlib import Path

from tests.sandbox import Sandbox

MEMORY_BYTES = 3 * 2**30


def start(box: Sandbox, cpu_seconds: int) -> None:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))

    box.start(preexec_fn=cap)


def cpu_seconds(box: Sandbox) -> float:
    """Unlike the time on the clock, this does not depend on what else the machine is doing."""
    fields = Path(f"/proc/{box.daemon.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(box: Sandbox) -> int:
    status = Path(f"/proc/{box.daemon.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024
