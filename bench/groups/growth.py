"""Whether an edit costs more in a large store."""

import os
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.crew import Crew, Way
from bench.measure import Measure, compare

_LARGE = 10_000


def run(disk: Path) -> Iterator[Measure]:
    # A daemon each, so that what a large heap costs is not charged to the small store too.
    with (
        machine.sandbox(disk) as large_box,
        machine.sandbox(disk) as small_box,
        Crew(large_box, 1) as large_crew,
        Crew(small_box, 1) as small_crew,
    ):
        large = notes.write_store(large_box.home / "large", _LARGE)
        small = notes.write_store(small_box.home / "small")
        os.sync()
        for box, root in (large_box, large), (small_box, small):
            box.start()
            box.client(root, timeout=600).status()

        def growth(name: str, what: str, way: Way, must: float | None, aim: float | None) -> Measure:
            return compare(
                name,
                f"{what} at {_LARGE:,} notes, over {notes.NOTES}",
                "ms",
                lambda: large_crew.round(way, large, [_spread(_LARGE)], 0.3).median_ms,
                lambda: small_crew.round(way, small, [_spread(notes.NOTES)], 0.3).median_ms,
                rounds=9,
                must=must,
                aim=aim,
            )

        yield growth("growth", "An edit", "body", must=1.3, aim=1.05)
        yield growth("growth_entry", "An entry's edit", "hook", must=None, aim=None)


def _spread(size: int) -> list[str]:
    """As many ids from either store, in an order that crosses all of it within a short round."""
    return [notes.note_id(step * 77 % notes.NOTES * size // notes.NOTES) for step in range(notes.NOTES)]
