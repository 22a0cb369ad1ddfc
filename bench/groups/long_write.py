"""Whether searches and hooks wait behind a long write."""

import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from bench import machine, notes
from bench.measure import Measure, expect
from tests.hooks.replay import event

_FILES = 4_000


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box, ThreadPoolExecutor(4) as pool:
        root = notes.write_store(box.home / "store", _FILES)
        for note in map(notes.note_id, range(_FILES)):
            (root / f"{note}.md").write_text(f"# {note}\nWhat to know about {note}.\n")  # With no header.
        os.sync()
        box.start()
        client = box.client(root, timeout=600)
        client.search("know")

        def hook(name: str, **fields: object) -> None:
            sent = json.dumps(event(name, "bench", root, **fields))
            box.memctl("hook", input=sent).check_returncode()

        def write() -> None:
            for name in ("PreToolUse", "PostToolUseFailure"):
                hook(name, tool_name="Edit", tool_input={"file_path": str(root / "new.md")})

        began = time.perf_counter()
        repair = pool.submit(client.call, "migrate", apply=True)
        searches = pool.submit(_slowest, lambda: client.search("know"), repair)
        starts = pool.submit(_slowest, lambda: hook("SessionStart", source="startup"), repair)
        writes = pool.submit(_slowest, write, repair)
        expect("the number of files that were migrated", len(repair.result()["files"]), _FILES)
        taken = time.perf_counter() - began
        for name, what, slowest in (("search", "search", searches), ("start", "session start", starts)):
            title = f"The slowest {what} during `migrate --apply` on {_FILES:,} files, over the repair"
            seconds = slowest.result()
            yield Measure(f"long_write_{name}", title, seconds, "s", taken, seconds / taken, must=0.1)
        writes.result()
        timeouts = sum(line["event"] == "hook_fault" for line in box.log())
        yield Measure("long_write_timeouts", "Hooks that timed out meanwhile", timeouts, "hooks", must=0)


def _slowest(call: Callable[[], object], repair: Future[object]) -> float:
    times = []
    while not repair.done():
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
        time.sleep(0.1)
    return max(times)
