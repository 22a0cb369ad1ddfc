"""Adoption and restart as a store grows."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import Measure, expect
from tests.sandbox import Sandbox

_FILES = (1_000, 10_000, 100_000)


def run(disk: Path) -> Iterator[Measure]:
    smaller: dict[str, float] = {}
    for files in _FILES:
        print(f"  {files:,} files ...", file=sys.stderr)
        seconds, megabytes = _open_twice(disk, files)
        for step, taken in seconds.items():
            # The baseline is the next smaller store's time, scaled up to this store's size.
            linear = smaller[step] * files if step in smaller else None
            title = f"{step.title()}, {files:,} files"
            yield Measure(f"{step}_{files}", title, taken, "s", linear, linear and taken / linear)
            smaller[step] = taken / files
        yield Measure(f"memory_{files}", f"Resident memory, {files:,} files", megabytes, "MB")


def _open_twice(disk: Path, files: int) -> tuple[dict[str, float], float]:
    records = files - len(notes.pages(files))
    with machine.sandbox(disk) as box:
        root = notes.write_store(box.home / "served", records)
        os.sync()
        box.start()
        adoption = _until_editable(box, root, records, 0)
        expect("the daemon's exit code", box.stop(), 0)
        began = time.perf_counter()
        daemon = box.start()
        restart = time.perf_counter() - began + _until_editable(box, root, records, 1)
        expect("the number of edits in the files", notes.counted(root), 2)
        return {"adoption": adoption, "restart": restart}, machine.resident_mb(daemon.pid)


def _until_editable(box: Sandbox, root: Path, records: int, count: int) -> float:
    client = box.client(root, timeout=3600)
    began = time.perf_counter()
    client.edit(notes.note_id(0), replace=(notes.counter(0, count), notes.counter(0, count + 1)))
    taken = time.perf_counter() - began
    expect("the number of records", client.status()["records"], records)
    return taken
