"""Start every actor on one store, kill the daemon now and then, and gather what there is to check."""

import json
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from soak import layout, levels, outside, plant, readers
from soak.checker import Span
from soak.ledger import Act, Ledger
from tests import prelude
from tests.sandbox import Sandbox

_CHECKOUT = str(Path(__file__).resolve().parents[1])
_PROCESSES, _THREADS, _AGENTS = 4, 8, 3


class Run(NamedTuple):
    acts: list[Act]
    downtimes: list[Span]
    samples: list[levels.Sample]
    files: dict[str, str]
    history: set[str]
    commits: int
    log: list[dict[str, Any]]
    faults: list[str]


def run(box: Sandbox, seconds: float, seed: int, bug: str | None) -> Run:
    def dice(actor: str) -> random.Random:
        return random.Random(f"{seed} {actor}")

    root, env = _prepare(box, bug)
    box.start(env=env)
    box.client(root).init()
    ledger, stop = Ledger(box.home / "ledger"), threading.Event()
    historian = readers.Historian(box.client(root))
    processes = [_start_clients(box, root, number * _THREADS, seed) for number in range(_PROCESSES)]
    with ThreadPoolExecutor(_AGENTS + 4) as pool:
        actors = [
            *(pool.submit(outside.agent, box, root, ledger, dice(f"a{n}"), stop, n) for n in range(_AGENTS)),
            pool.submit(outside.person, box, root, ledger, dice("person"), stop),
            pool.submit(readers.upkeep, box.client(root), ledger, dice("upkeep"), stop),
            pool.submit(readers.search, box.client(root), ledger, dice("search"), stop),
            pool.submit(historian.follow, stop),
        ]
        try:
            downtimes, samples = _kill_and_sample(box, env, seconds, dice("killer"))
        finally:
            stop.set()
            for process in processes:
                process.communicate()
    faults = [f"an actor failed: {actor.exception()!r}" for actor in actors if actor.exception()]
    faults += ["a process of clients failed" for process in processes if process.returncode]

    problems = [problem["message"] for problem in box.client(root).status()["problems"]]
    faults += [f"status reports: {problem}" for problem in problems if "lost a race" not in problem]
    if not actors[-1].exception():
        historian.catch_up()
    if code := box.stop():
        faults.append(f"the daemon exited with {code}")
    if sys.platform == "linux":  # Elsewhere, displaced files are kept for minutes.
        faults += [f"{file.name} was left behind" for file in root.rglob(".memd-*")]
    files = {file.relative_to(root).as_posix(): file.read_text() for file in root.rglob("*.md")}
    return Run(ledger.read(), downtimes, samples, files, historian.tokens, historian.seq, _log(box), faults)


def _prepare(box: Sandbox, bug: str | None) -> tuple[Path, dict[str, str]]:
    """The store, and what the daemon's environment has beyond the others'."""
    box.env["PYTHONPATH"] = _CHECKOUT
    box.write_config(layout.CONFIG)
    root = box.make_store(files=layout.first_files())
    outside.git(box, root, "init").check_returncode()
    if not outside.snapshot(box, root):
        raise RuntimeError(f"git cannot commit in {root}")
    if not bug:
        return root, {}
    return root, prelude.install(box.home / "plant", plant.code(bug))


def _start_clients(box: Sandbox, root: Path, first: int, seed: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "soak.clients", *map(str, (root, first, _THREADS, seed))]
    return subprocess.Popen(command, env=box.env, cwd=box.home, stdin=subprocess.PIPE)


def _kill_and_sample(
    box: Sandbox, env: dict[str, str], seconds: float, dice: random.Random
) -> tuple[list[Span], list[levels.Sample]]:
    """The second half has no kills, since a restart would hide a leak."""
    start = time.monotonic()
    downtimes, samples, kill_at = [], [], start + dice.uniform(1, 4)
    while (now := time.monotonic()) < start + seconds:
        if box.daemon.poll() is not None:
            raise RuntimeError(f"the daemon died by itself: {box.output()}")
        samples.append(levels.sample(box.daemon.pid, box.state))
        if kill_at <= now < start + seconds / 2:
            box.kill()
            time.sleep(dice.uniform(0, 0.5))
            box.start(env=env)
            downtimes.append((now, time.monotonic()))
            kill_at = time.monotonic() + dice.uniform(0, 6)
        time.sleep(dice.uniform(0, 0.5))
    return downtimes, samples


def _log(box: Sandbox) -> list[dict[str, Any]]:
    """With the rotated files, and without a line that a kill tore."""
    lines = (line for file in box.state.glob("memd.log*") for line in file.read_bytes().splitlines())
    return [json.loads(line) for line in lines if line.endswith(b"}")]
