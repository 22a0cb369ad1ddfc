"""Whether an audit grows in step with the store, and whether edits go on during one."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from bench import machine, notes
from bench.measure import BenchError, Measure, compare, expect
from memd import Client

_LARGE = 10_000
_SMALL = 1_000
_ROUNDS = 5
_QUIET_SECONDS = 0.5


def run(disk: Path) -> Iterator[Measure]:
    # A daemon each, so that what a large heap costs is not charged to the small store too.
    with machine.sandbox(disk) as large_box, machine.sandbox(disk) as small_box:
        large_root = notes.write_store(large_box.home / "large", _LARGE)
        small_root = notes.write_store(small_box.home / "small", _SMALL)
        os.sync()
        large_box.start()
        small_box.start()
        large, small = large_box.client(large_root, timeout=600), small_box.client(small_root, timeout=600)
        yield compare(
            "audit",
            f"An audit of {_LARGE:,} files, over {_SMALL:,}",
            "s",
            lambda: _audit(large, _LARGE),
            lambda: _audit(small, _SMALL),
            rounds=_ROUNDS,
            must=12,
        )
        yield from _edits_meanwhile(large, large_box.client(large_root), large_root)


def _audit(client: Client, files: int) -> float:
    began = time.perf_counter()
    result = client.call("audit")
    taken = time.perf_counter() - began
    expect("the number of files audited", result["files"], files)
    return taken


def _edits_meanwhile(auditor: Client, editor: Client, root: Path) -> Iterator[Measure]:
    numbers = itertools.count()
    landed: list[int] = []

    def edit_until(over: Callable[[], bool]) -> list[float]:
        """The milliseconds of each edit that was answered in time."""
        taken: list[float] = []
        while True:
            count, note = divmod(next(numbers), notes.NOTES)
            began = time.perf_counter()
            editor.edit(notes.note_id(note), replace=(notes.counter(0, count), notes.counter(0, count + 1)))
            if over():
                return taken
            taken.append(1000 * (time.perf_counter() - began))

    def during() -> float:
        with ThreadPoolExecutor(1) as pool:
            audit = pool.submit(_audit, auditor, _LARGE)
            taken = edit_until(audit.done)
            audit.result()
        if not taken:
            raise BenchError("no edit landed during an audit")
        landed.append(len(taken))
        return median(taken)

    def without() -> float:
        end = time.perf_counter() + _QUIET_SECONDS
        return median(edit_until(lambda: time.perf_counter() > end))

    title = "An edit during that audit, over one without"
    slowdown = compare("audit_edit", title, "ms", during, without, rounds=_ROUNDS)
    expect("the number of edits in the files", notes.counted(root), next(numbers))
    yield slowdown
    yield Measure("audit_edits_landed", "Edits that land during that audit", median(landed[1:]), "edits")
