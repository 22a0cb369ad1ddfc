"""Whether a search costs more in a large store, and whether embedding gets in the way of edits."""

import contextlib
import os
import signal
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import memd
from bench import machine, notes
from bench.crew import Crew
from bench.measure import BenchError, Measure, compare, expect
from bench.recall.trial import await_embedding, fetch_model
from memd.embedding import extra
from tests.sandbox import Sandbox, children

_LARGE, _SMALL = 10_000, 1_000
# The made-up notes share forty words, so all but the numbers are in nearly every note: the dearest case.
_QUERIES = (
    "why does the deploy to staging fail",
    "retry timeout of the queue worker",
    "what to know about topic 731",
    "schema migration before release 52",
    "backup",
)


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as large_box, machine.sandbox(disk) as small_box:
        large, small = _serve(large_box, _LARGE), _serve(small_box, _SMALL)
        yield _growth("search", "A keyword search", large, small, "keyword")
    if not extra.is_installed():
        print("  embedding is not measured: the `semantic` extra is missing", file=sys.stderr)
        return
    yield _edits_while_embedding(disk)


def _serve(box: Sandbox, size: int) -> memd.Client:
    root = notes.write_store(box.home / "served", size)
    os.sync()
    box.start()
    client = box.client(root, timeout=600)
    client.search(_QUERIES[0])
    return client


def _searches(client: memd.Client, mode: str) -> Callable[[], float]:
    def round() -> float:
        taken = []
        for query in _QUERIES * 2:
            began = time.perf_counter()
            found = client.search(query)
            taken.append(time.perf_counter() - began)
            expect("the kind of search", found["mode"], mode)
            expect("the number of hits", len(found["hits"]), 5)
        return 1000 * median(taken)

    return round


def _growth(name: str, what: str, large: memd.Client, small: memd.Client, mode: str) -> Measure:
    title = f"{what} at {_LARGE:,} notes, over {_SMALL:,}"
    return compare(name, title, "ms", _searches(large, mode), _searches(small, mode), rounds=7, must=5)


def _edits_while_embedding(disk: Path) -> Measure:
    """Against a twin daemon with no model. The embedding one is frozen for the twin's rounds."""
    ids = [[notes.note_id(number) for number in range(0, _LARGE, 50)]]
    with (
        machine.sandbox(disk) as box,
        machine.sandbox(disk) as twin_box,
        Crew(box, 1) as crew,
        Crew(twin_box, 1) as twin_crew,
    ):
        client = _serve(box, _LARGE)
        _serve(twin_box, _LARGE)
        fetch_model(box, None)
        before = client.search(_QUERIES[0])["pending"]

        def alone() -> float:
            os.kill(box.daemon.pid, signal.SIGSTOP)
            try:
                time.sleep(0.5)  # For the worker to finish what it was given.
                return twin_crew.round("body", twin_box.home / "served", ids, 1).median_ms
            finally:
                os.kill(box.daemon.pid, signal.SIGCONT)

        measure = compare(
            "edit_while_embedding",
            f"An edit while {_LARGE:,} notes are being embedded",
            "ms",
            lambda: crew.round("body", box.home / "served", ids, 1).median_ms,
            alone,
            rounds=9,
            must=1.3,
        )
        after = client.search(_QUERIES[0])
        embedded = _embedded(box)
        if after["mode"] != "hybrid" or not (before and after["pending"] and embedded):
            raise BenchError(f"the store was not being embedded throughout: {embedded} vectors, {after}")
        return measure


def _embedded(box: Sandbox) -> int:
    """`pending` falls only once every record's opening is done, so progress is read from the index."""
    (path,) = box.state.rglob("search.db")
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        return int(db.execute("SELECT count(*) FROM vectors").fetchone()[0])


def run_worker(disk: Path) -> Iterator[Measure]:
    if not extra.is_installed():
        print("  the worker is not measured: the `semantic` extra is missing", file=sys.stderr)
        return
    with machine.sandbox(disk) as box:
        client = _serve(box, _SMALL)
        fetch_model(box, None)
        await_embedding(client, _QUERIES[0])
        (worker,) = children(box.daemon.pid)
        title = "Resident memory of the embedding worker"
        yield Measure("worker_memory", title, machine.resident_mb(worker), "MB", must=300)


def run_hybrid(disk: Path) -> Iterator[Measure]:
    """It waits for the real model to embed both stores."""
    with machine.sandbox(disk) as large_box, machine.sandbox(disk) as small_box:
        large, small = _serve(large_box, _LARGE), _serve(small_box, _SMALL)
        fetch_model(large_box, None)
        fetch_model(small_box, None)
        for client in (small, large):
            await_embedding(client, _QUERIES[0])
        yield _growth("search_hybrid", "A hybrid search", large, small, "hybrid")
