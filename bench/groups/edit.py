"""One client's edit, beside the baseline's."""

from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.crew import Crew
from bench.measure import Measure, compare
from tests.sandbox import Sandbox


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:
        box.start()
        yield measure(box)


def measure(box: Sandbox) -> Measure:
    with Crew(box, 1) as crew:
        served, bare = (notes.write_store(box.home / name) for name in ("served-one", "bare-one"))
        ids = [[notes.note_id(number) for number in range(notes.NOTES)]]
        return compare(
            "edit",
            "One client's edit",
            "ms",
            lambda: crew.round("body", served, ids, 0.4).median_ms,
            lambda: crew.round("bare", bare, ids, 0.4).median_ms,
            rounds=11,
            must=3,
            aim=1.5,
        )
