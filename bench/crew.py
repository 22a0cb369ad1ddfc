"""Client processes that edit in timed rounds, and the check that their edits landed."""

import contextlib
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple, Self

from bench import machine, notes
from bench.measure import BenchError, expect
from tests.sandbox import Sandbox

Way = Literal["bare", "body", "hook"]
"""Without memd, or through it: in a note's body or in its entry."""


class Round(NamedTuple):
    median_ms: float
    per_second: float


class Crew:
    """On leaving its `with`, the files must hold every edit that was acknowledged."""

    def __init__(self, box: Sandbox, size: int) -> None:
        self._box = box
        self._edits: Counter[Path] = Counter()
        self._first_seq: dict[Path, int] = {}
        self._workers = [
            subprocess.Popen(
                [sys.executable, "-m", "bench.worker", str(number)],
                env=box.env,
                cwd=machine.CHECKOUT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for number in range(size)
        ]

    def __enter__(self) -> Self:
        for worker in self._workers:
            _answer(worker)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for worker in self._workers:
            worker.kill()
            worker.communicate()
        if failure is None:
            for root, edits in self._edits.items():
                expect(f"the number of edits in {root.name}'s files", notes.counted(root), edits)
            for root, seq in self._first_seq.items():
                expect(f"the number of commits to {root.name}", self._seq(root) - seq, self._edits[root])

    def round(self, way: Way, root: Path, ids: Sequence[Sequence[str]], seconds: float) -> Round:
        """Each worker goes round its own list of `ids`, and waits for each answer."""
        if way != "bare" and root not in self._first_seq:
            self._first_seq[root] = self._seq(root)
        start = time.monotonic() + 0.02
        for worker, own in zip(self._workers, ids, strict=True):
            with contextlib.suppress(BrokenPipeError):  # Its missing answer is reported below.
                print(json.dumps([way, str(root), own, start, seconds]), file=worker.stdin, flush=True)
        answers = [json.loads(_answer(worker)) for worker in self._workers]
        times = [taken for own, _ in answers for taken in own]
        self._edits[root] += len(times)
        return Round(1000 * median(times), len(times) / (max(end for _, end in answers) - start))

    def _seq(self, root: Path) -> int:
        with self._box.client(root) as client:
            return int(client.status()["seq"])


def _answer(worker: subprocess.Popen[str]) -> str:
    if worker.stdout and (line := worker.stdout.readline()):
        return line
    raise BenchError("a client process failed; its traceback is above")
