"""What many stores cost while nothing happens."""

import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import Measure, expect
from memd.projects import claude_code

_STORES = 50
_SECONDS = 60
"""Long enough to hold one periodic rescan of each store."""


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:
        pid = box.start().pid
        for number in range(_STORES):
            (project := box.home.resolve() / f"project-{number}").mkdir()
            root = notes.write_store(
                box.home / ".claude/projects" / claude_code.slug(str(project)) / "memory"
            )
            with box.client(root) as client:
                expect("the number of records", client.status()["records"], notes.NOTES)
        box.client().stores()  # Discovery notes each project once.
        time.sleep(3)  # For the scans that follow an adoption.
        stores = f"{_STORES} idle stores"
        if machine.LINUX:
            cpu, wake_ups = machine.cpu_seconds(pid), machine.wake_ups(pid)
            time.sleep(_SECONDS)
            cpu, wake_ups = machine.cpu_seconds(pid) - cpu, machine.wake_ups(pid) - wake_ups
            yield Measure(
                "idle_wake_ups", f"Wake-ups, {stores}", wake_ups / _SECONDS, "a second", must=5, aim=1
            )
            yield Measure("idle_cpu", f"CPU, {stores}", 100 * cpu / _SECONDS, "% of a core")
        yield Measure("idle_memory", f"Resident memory, {stores}", machine.resident_mb(pid), "MB")
