"""Throughput of 16 client processes, beside the baseline's."""

from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.crew import Crew
from bench.measure import Measure, compare
from bench.notes import CLIENTS, NOTES, note_id
from tests.sandbox import Sandbox


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:
        box.start()
        yield from measure(box)


def measure(box: Sandbox) -> Iterator[Measure]:
    with Crew(box, CLIENTS) as crew:
        served, bare = notes.write_store(box.home / "served"), notes.write_store(box.home / "bare")

        def throughput(name: str, title: str, ids: list[list[str]], must: float, aim: float) -> Measure:
            return compare(
                name,
                f"{CLIENTS} clients on {title}",
                "edits/s",
                lambda: crew.round("body", served, ids, 0.6).per_second,
                lambda: crew.round("bare", bare, ids, 0.6).per_second,
                rounds=7,
                must=must,
                aim=aim,
                more_is_better=True,
            )

        apart = [[note_id(number) for number in range(client, NOTES, CLIENTS)] for client in range(CLIENTS)]
        yield throughput("clients_apart", "different notes", apart, must=0.9, aim=2)
        yield throughput("clients_together", "one note", [[note_id(0)]] * CLIENTS, must=1.5, aim=5)
