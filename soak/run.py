"""Start every actor on one store, disturb the daemon now and then, and gather what there is to check."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from soak import clock, layout, levels, old_copies, outside, plant, readers
from soak.checker import Span
from soak.ledger import Act, Ledger
from soak.second_home import SecondHome
from tests import prelude
from tests.sandbox import Sandbox

_RESTS = 'patch("memd.store.resting.IDLE_SECONDS", 0)\n'
"""The store is put to rest every two seconds, however busy it is."""
_CHECKOUT = str(Path(__file__).resolve().parents[1])
_PROCESSES, _THREADS, _AGENTS = 4, 8, 3


class Run(NamedTuple):
    acts: list[Act]
    downtimes: list[Span]
    disturbances: Counter[str]
    samples: list[levels.Sample]
    files: dict[str, str]
    history: set[str]
    commits: int
    log: list[dict[str, Any]]
    faults: list[str]


def run(box: Sandbox, second_box: Sandbox, seconds: float, seed: int, bug: str | None) -> Run:
    def dice(actor: str) -> random.Random:
        return random.Random(f"{seed} {actor}")

    root, env = _prepare(box, bug)
    box.start(env=env)
    box.client(root).init()
    ledger, stop = Ledger(box.home / "ledger"), threading.Event()
    second_home = SecondHome(second_box, box, root)
    historian = readers.Historian(box.client(root))
    processes = [_start_clients(box, root, number * _THREADS, seed) for number in range(_PROCESSES)]
    with ThreadPoolExecutor(_AGENTS + 6) as pool:
        actors = [
            *(pool.submit(outside.agent, box, root, ledger, dice(f"a{n}"), stop, n) for n in range(_AGENTS)),
            pool.submit(outside.person, box, root, ledger, dice("person"), stop),
            pool.submit(old_copies.rewrite, box, root, ledger, dice("old copies"), stop),
            pool.submit(readers.upkeep, box.client(root), ledger, dice("upkeep"), stop),
            pool.submit(readers.search, box.client(root), ledger, dice("search"), stop),
            pool.submit(second_home.live, ledger, dice("second home"), stop),
            pool.submit(historian.follow, stop),
        ]
        try:
            downtimes, disturbances, samples = _disturb_and_sample(box, env, seconds, dice("killer"))
        finally:
            stop.set()
            for process in processes:
                process.communicate()
    errors = [error for actor in actors if (error := actor.exception())]
    faults = [f"an actor failed: {''.join(traceback.format_exception(error))}" for error in errors]
    faults += ["a process of clients failed" for process in processes if process.returncode]

    faults += second_home.converge()
    problems = [problem["message"] for problem in box.client(root).status()["problems"]]
    faults += [f"status reports: {problem}" for problem in problems if "lost a race" not in problem]
    if not actors[-1].exception():
        historian.catch_up()
    if code := box.stop():
        faults.append(f"the daemon exited with {code}")
    faults += [f"{file.name} was left behind" for file in root.rglob(".memd-*")]
    files = layout.files_in(root)
    faults += [f"{path} differs between the homes" for path, _ in files.items() ^ second_home.files().items()]
    seen = downtimes, disturbances, samples, files, historian.tokens, historian.seq
    return Run(ledger.read(), *seen, _log(box), faults)


def _prepare(box: Sandbox, bug: str | None) -> tuple[Path, dict[str, str]]:
    """The store, and what the daemon's environment has beyond the others'."""
    box.env["PYTHONPATH"] = _CHECKOUT
    box.write_config(layout.CONFIG)
    root = box.make_store(files=layout.first_files())
    outside.git(box, root, "init").check_returncode()
    if not outside.snapshot(box, root):
        raise RuntimeError(f"git cannot commit in {root}")
    clock.set_wrong_by(box.home, 0)
    code = clock.CODE + _RESTS + (plant.code(bug) if bug else "")
    return root, prelude.install(box.home / "prelude", code) | {"PYTHONFAULTHANDLER": "1"}


def _start_clients(box: Sandbox, root: Path, first: int, seed: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "soak.clients", *map(str, (root, first, _THREADS, seed))]
    return subprocess.Popen(command, env=box.env, cwd=box.home, stdin=subprocess.PIPE)


def _disturb_and_sample(
    box: Sandbox, env: dict[str, str], seconds: float, dice: random.Random
) -> tuple[list[Span], Counter[str], list[levels.Sample]]:
    """The second half has no kills, since a restart would hide a leak."""
    start, done = time.monotonic(), Counter[str]()
    downtimes, samples = [], []
    due = {name: start + dice.uniform(1, 4) for name in ("kills", "freezes", "clock jumps")}
    while (now := time.monotonic()) < start + seconds:
        if box.daemon.poll() is not None:
            last = f"{box.output()} {box.log()[-3:]}"
            raise RuntimeError(f"the daemon ended by itself, with status {box.daemon.returncode}: {last}")
        samples.append(levels.sample(box.daemon.pid, box.state))
        if due["clock jumps"] <= now:
            done["clock jumps"] += 1
            clock.set_wrong_by(box.home, dice.choice(clock.WRONG_BY) * (done["clock jumps"] % 2))
            due["clock jumps"] = now + dice.uniform(2, 12)
        if due["freezes"] <= now:
            done["freezes"] += 1
            box.daemon.send_signal(signal.SIGSTOP)
            time.sleep(dice.uniform(0.5, 4))
            box.daemon.send_signal(signal.SIGCONT)
            downtimes.append((now, time.monotonic()))
            due["freezes"] = time.monotonic() + dice.uniform(10, 40)
        elif due["kills"] <= now < start + seconds / 2:
            done["kills"] += 1
            box.kill()
            time.sleep(dice.uniform(0, 0.5))
            box.start(env=env)
            downtimes.append((now, time.monotonic()))
            due["kills"] = time.monotonic() + dice.uniform(0, 6)
        time.sleep(dice.uniform(0, 0.5))
    clock.set_wrong_by(box.home, 0)
    return downtimes, done, samples


def _log(box: Sandbox) -> list[dict[str, Any]]:
    """With the rotated files, and without a line that a kill tore."""
    lines = (line for file in box.state.glob("memd.log*") for line in file.read_bytes().splitlines())
    return [json.loads(line) for line in lines if line.endswith(b"}")]
