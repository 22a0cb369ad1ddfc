"""Whether a repair grows in step with the store."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import machine, notes
from bench.measure import Measure, compare, expect

_LARGE = 4_000
_SMALL = 400
_ROUNDS = 3


def run(disk: Path) -> Iterator[Measure]:
    for name in ("sweep", "compact", "fix"):
        yield compare(
            name,
            f"`{name} --apply` at {_LARGE:,} notes, over {_SMALL:,}",
            "s",
            partial(_repair, disk, name, _LARGE),
            partial(_repair, disk, name, _SMALL),
            rounds=_ROUNDS,
            must=15,
        )


def _write_neglected_store(root: Path, count: int) -> Path:
    """All entries are in the index. A tenth of the notes are superseded, and a twentieth are orphans."""
    root = notes.write_store(root, count)
    for page in root.glob("MEMORY-overflow-*.md"):
        page.unlink()
    listed = (n for n in range(count) if n % 20 != 5)
    entries = "".join(f"- [Note {n}]({notes.note_id(n)}.md) — what to know about topic {n}\n" for n in listed)
    (root / "MEMORY.md").write_text(f"# Memory\n\n{entries}", encoding="utf-8")
    for number in range(0, count, 10):
        note = root / f"{notes.note_id(number)}.md"
        successor = f"superseded_by: {notes.note_id(number + 1)}\nmetadata:"
        note.write_text(note.read_text(encoding="utf-8").replace("metadata:", successor, 1), encoding="utf-8")
    return root


def _repair(disk: Path, name: str, count: int) -> float:
    with machine.sandbox(disk) as box:
        root = _write_neglected_store(box.home / "store", count)
        os.sync()
        box.start()
        client = box.client(root, timeout=600)
        expect("the number of records", client.status()["records"], count)
        began = time.perf_counter()
        result = client.call(name, apply=True)
        taken = time.perf_counter() - began
        expect(f"whether {name} changed the store", result["changed"], True)
        left = count - count // 10 if name == "sweep" else count
        expect("the number of records", client.status()["records"], left)
        return taken
