"""Whether the daemon's memory, descriptors and journal level off."""

import subprocess
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from soak.layout import HISTORY_MB

JUDGED_SECONDS = 120
"""In a shorter life, the daemon is still warming up."""
_MEMORY_MB = 110
"""A ceiling, and no limit on growth: glibc keeps some freed memory in a heap for each thread."""
_DESCRIPTOR_GROWTH = 4
_JOURNAL_MB = 1.5 * HISTORY_MB
_WAL_MB = 8


class Sample(NamedTuple):
    time: float
    pid: int
    memory_mb: float
    descriptors: int
    journal_mb: float
    wal_mb: float


def sample(pid: int, state: Path) -> Sample:
    def output(*command: str) -> str:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def megabytes(name: str) -> float:
        return sum(file.stat().st_size for file in state.glob(f"stores/*/{name}")) / 2**20

    if (proc := Path(f"/proc/{pid}")).exists():
        kilobytes = int((proc / "status").read_text().partition("VmRSS:")[2].split()[0])
        descriptors = len(list((proc / "fd").iterdir()))
    else:
        kilobytes = int(output("ps", "-o", "rss=", "-p", str(pid)))
        descriptors = output("lsof", "-Ff", "-p", str(pid)).count("\nf")
    journal, wal = megabytes("journal.db"), megabytes("journal.db-wal")
    return Sample(time.monotonic(), pid, kilobytes / 1024, descriptors, journal, wal)


def judge(samples: list[Sample]) -> tuple[list[str], list[str]]:
    """Lines to print, and faults. Of the last daemon's life, the last quarter is held against the second."""
    life = [each for each in samples if each.pid == samples[-1].pid]
    seconds = life[-1].time - life[0].time
    quarters = [life[len(life) * n // 4 : len(life) * (n + 1) // 4] or life for n in range(4)]
    memory = [median(each.memory_mb for each in quarter) for quarter in quarters]
    # Not the least: a store that rests for an instant has closed a dozen.
    descriptors = [median(each.descriptors for each in quarter) for quarter in quarters]
    journal = [max(each.journal_mb for each in quarter) for quarter in quarters]
    peak, wal = max(each.journal_mb for each in samples), max(each.wal_mb for each in samples)
    lines = [
        f"By quarter of the last {seconds:.0f} s, which had no kill:",
        "  memory, MB   " + "".join(f"{value:7.1f}" for value in memory),
        "  descriptors  " + "".join(f"{value:7.0f}" for value in descriptors),
        "  journal, MB  " + "".join(f"{value:7.1f}" for value in journal),
        f"The journal's peak was {peak:.1f} MB with max_mb = {HISTORY_MB}, and its log's {wal:.1f} MB.",
    ]
    faults = ["the journal outgrew its limit"] if peak > _JOURNAL_MB or wal > _WAL_MB else []
    if max(sample.memory_mb for sample in samples) > _MEMORY_MB:
        faults.append(f"the daemon took more than {_MEMORY_MB} MB")
    if seconds < JUDGED_SECONDS:
        return [*lines, "That is too short to judge descriptors."], faults
    if descriptors[3] > descriptors[1] + _DESCRIPTOR_GROWTH:
        faults.append("descriptors keep growing")
    return lines, faults
