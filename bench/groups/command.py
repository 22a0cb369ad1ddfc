"""A command from start to exit, beside a Python that only imports what the command cannot do without."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import BenchError, Measure, compare, expect
from tests.sandbox import BIN, Sandbox


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:
        root = notes.write_store(box.home / "served")
        box.start()
        edits = itertools.count()

        def edit() -> float:
            count = next(edits)
            change = ["--replace", notes.counter(0, count), notes.counter(0, count + 1)]
            return process_ms(box, BIN / "memctl", "edit", notes.note_id(0), "--store", root, *change)

        yield compare(
            "memctl_edit",
            "`memctl edit`, over `import click`",
            "ms",
            edit,
            lambda: process_ms(box, sys.executable, "-c", "import click"),
            rounds=31,
            must=1.5,
            aim=1.1,
        )
        expect("the number of edits in the files", notes.counted(root), next(edits))


def process_ms(box: Sandbox, *command: str | Path, input: bytes = b"") -> float:
    # No timeout: with one, subprocess polls for the exit, which rounds the time up.
    began = time.perf_counter()
    done = subprocess.run(command, env=box.env, cwd=box.home, input=input, capture_output=True)
    taken = time.perf_counter() - began
    if done.returncode:
        raise BenchError(f"{command[0]} exited with {done.returncode}: {done.stderr.decode().strip()}")
    return 1000 * taken
