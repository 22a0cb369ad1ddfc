"""What many stores cost while nothing happens, and what the first request to one of them then takes."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.groups.command import process_ms
from bench.measure import Measure, compare, expect
from memd.projects import claude_code
from tests import prelude
from tests.sandbox import Sandbox

_STORES = 200
_SECONDS = 60
"""A store has this long to come to rest. It also holds one periodic rescan of each store."""


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as alone, machine.sandbox(disk) as box:
        alone_pid, pid = _start(alone), _start(box)
        _use_stores(alone, 1)
        roots = iter(_use_stores(box, _STORES))
        time.sleep(_SECONDS)
        stores = f"{_STORES} idle stores"
        memory, one = machine.resident_mb(pid), machine.resident_mb(alone_pid)
        title = f"Resident memory, {stores}, over one"
        yield Measure("idle_memory", title, memory, "MB", baseline=one, ratio=memory / one, must=1.6)
        if machine.LINUX:
            cpu, wake_ups, threads = machine.cpu_seconds(pid), machine.wake_ups(pid), 0
            for _ in range(_SECONDS):
                time.sleep(1)
                threads = max(threads, machine.threads(pid))
            cpu, wake_ups = machine.cpu_seconds(pid) - cpu, machine.wake_ups(pid) - wake_ups
            yield Measure("idle_threads", f"Threads, {stores}", threads, "at most", must=30)
            yield Measure(
                "idle_wake_ups", f"Wake-ups, {stores}", wake_ups / _SECONDS, "a second", must=5, aim=1
            )
            yield Measure("idle_cpu", f"CPU, {stores}", 100 * cpu / _SECONDS, "% of a core")

        def edit() -> float:
            client = box.client(root := next(roots))
            began = time.perf_counter()
            client.edit(notes.note_id(0), replace=(notes.counter(0, 0), notes.counter(0, 1)))
            taken = time.perf_counter() - began
            expect("the number of edits in the files", notes.counted(root), 1)
            return 1000 * taken

        yield compare(
            "idle_edit",
            "An edit in an idle store, over `import click`",
            "ms",
            edit,
            lambda: process_ms(box, sys.executable, "-c", "import click"),
            rounds=31,
            must=1.0,
        )


def _start(box: Sandbox) -> int:
    """Each store's jobs first run after 2 or 3 minutes. Here they do so before it is measured."""
    code = 'patch("memd.daemon.timetable.FIRST_RUN_SECONDS", 10.0)'
    return int(box.start(env=prelude.install(box.home / "early-jobs", code)).pid)


def _use_stores(box: Sandbox, count: int) -> list[Path]:
    roots = []
    for number in range(count):
        (project := box.home.resolve() / f"project-{number}").mkdir()
        roots.append(
            notes.write_store(box.home / ".claude/projects" / claude_code.slug(str(project)) / "memory")
        )
        with box.client(roots[-1]) as client:
            expect("the number of records", client.status()["records"], notes.NOTES)
    box.client().stores()  # Discovery notes each project once.
    return roots
