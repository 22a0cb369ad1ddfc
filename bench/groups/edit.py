"""One client's edit, beside the baseline's."""

from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.crew import Crew
from bench.measure import Measure, compare


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box, Crew(box, 1) as crew:
        served, bare = notes.write_store(box.home / "served"), notes.write_store(box.home / "bare")
        ids = [[notes.note_id(number) for number in range(notes.NOTES)]]
        box.start()
        yield compare(
            "edit",
            "One client's edit",
            "ms",
            lambda: crew.round("body", served, ids, 0.4).median_ms,
            lambda: crew.round("bare", bare, ids, 0.4).median_ms,
            rounds=11,
            must=3,
            aim=1.5,
        )
