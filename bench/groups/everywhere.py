"""Whether an audit of all stores grows in step with their number."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import Measure, compare, expect
from memd.projects import claude_code

_STORES = 50


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:
        for number in range(_STORES):
            (project := box.home.resolve() / f"project-{number}").mkdir()
            last = notes.write_store(
                box.home / ".claude/projects" / claude_code.slug(str(project)) / "memory"
            )

        def audit(stores: int, *flags: str) -> float:
            began = time.perf_counter()
            result = json.loads(box.memctl("audit", "--json", *flags).stdout)
            taken = time.perf_counter() - began
            files = sum(each["files"] for each in result.get("stores", [result]))
            expect("the number of files audited", files, stores * notes.NOTES)
            return taken

        title = f"`audit --everywhere` on {_STORES} stores of {notes.NOTES} notes, over `audit` on one"
        yield compare(
            "everywhere",
            title,
            "s",
            lambda: audit(_STORES, "--everywhere"),
            lambda: audit(1, "--store", str(last)),
            rounds=5,
            must=60,
        )
