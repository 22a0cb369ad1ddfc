"""`python -m soak`: run the load, check it, and print the figures. It exits 1 on any fault."""

import argparse
import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from soak import checker, levels, old_copies, plant
from soak.run import Run, run
from tests.sandbox import Sandbox

_KINDS = [
    "append",
    "several",
    "rewrite",
    "hook",
    "add",
    "remove",
    "native",
    old_copies.KIND,
    "editor",
    "checkout",
    "sweep",
    "compact",
    "migrate",
    "search",
    "peer",
    "store wiped",
    "home wiped",
]
_BAD_EVENTS = ("internal", "fault", "journal_corrupt", "journal_lost", "library")
_BAD_ANSWERS = ("internal", "io", "invalid")
_SHOWN_FAULTS = 15
_OVERDUE_SECONDS = 30
"""Under this load, a sync that has to retry its push outlasts three periods. It must end this soon after."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m soak", description="Load one store, and check it.")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes choices, not timing")
    parser.add_argument("--plant", choices=plant.BUGS, help="break this in the daemon, so that the run fails")
    arguments = parser.parse_args()
    if not arguments.seconds >= 20:
        parser.error("--seconds must be at least 20, for every actor to get a turn")
    print(f"Soaking for {arguments.seconds:g} s, with seed {arguments.seed}.", flush=True)
    with Sandbox() as box, Sandbox() as second_box:
        done = run(box, second_box, arguments.seconds, arguments.seed, arguments.plant)
        faults = [*done.faults, *_report_load(done), *_report_changes(done)]
        lines, growth = levels.judge(done.samples)
        print("", *lines, "", sep="\n")
        if not (faults := faults + growth):
            print("No faults.")
            return 0
        print(f"{len(faults):,} faults:", *faults[:_SHOWN_FAULTS], sep="\n  ")
        if not arguments.plant:
            print(f"The store, the ledger and the log are in {_keep(box, done)}")
    return 1


def _report_load(done: Run) -> list[str]:
    faults = []
    print(f"\n{done.commits:,} commits, {', '.join(f'{n} {what}' for what, n in done.disturbances.items())}.")
    for kind in _KINDS:
        answers = Counter(act.told or "done" for act in done.acts if act.kind == kind)
        print(f"  {kind:11}", ", ".join(f"{count:,} {told}" for told, count in answers.most_common()))
        faults += [f"{kind} was answered with {told}" for told in _BAD_ANSWERS if told in answers]
        if not answers:
            faults.append(f"there was no {kind}")
    events = Counter(line["event"] for line in done.log)
    shown = ("job", "job_hung", "race", "recovered", "clobbered", "hook_fault")
    print("  log        ", ", ".join(f"{events[name]:,} {name}" for name in shown))
    bad = (line for line in done.log if line["event"] in _BAD_EVENTS or line.get("kind") == "internal")
    return faults + [f"the log has {line}" for line in (*bad, *_stuck_jobs(done.log))]


def _stuck_jobs(log: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield each `job_hung` whose job neither ended soon after, nor went with its daemon."""
    lines = [(datetime.fromisoformat(line["time"]).timestamp(), line) for line in log]
    for time, hung in (each for each in lines if each[1]["event"] == "job_hung"):
        soon = (line for at, line in lines if time <= at <= time + _OVERDUE_SECONDS)
        if not any(
            line["event"] == "started" or (line["event"], line.get("job")) == ("job", hung["job"])
            for line in soon
        ):
            yield hung


def _report_changes(done: Run) -> list[str]:
    verdict = checker.check(done.acts, done.downtimes, done.files, done.history)
    for outcome in ("acknowledged", "refused", "unknown", "unleased"):
        fates = Counter({fate: n for (of, fate), n in verdict.counts.items() if of == outcome})
        excused = sum(n for fate, n in fates.items() if fate.startswith("excused"))
        print(f"\n{fates.total():,} {outcome} changes checked, {excused:,} excused:")
        for fate, count in fates.most_common():
            print(f"  {count:7,}  {fate}")
    lost = [act for act in done.acts if act.told == old_copies.LOST]
    hooked = [
        act for act in lost if act.outcome == "acknowledged" and not checker.met_downtime(act, done.downtimes)
    ]
    print(
        f"\n{len(lost) - len(hooked)} writes from old copies excused: their hooks did not reach the daemon."
    )
    return verdict.faults + [
        f"a write from an old copy, at {act.end:.1f}, lost a line unseen" for act in hooked
    ]


def _keep(box: Sandbox, done: Run) -> str:
    folder = tempfile.mkdtemp(prefix="memd-soak-")
    shutil.copytree(box.home, folder, ignore=shutil.ignore_patterns("*.sock"), dirs_exist_ok=True)
    with open(f"{folder}/seen.json", "w") as file:
        json.dump(
            {"downtimes": done.downtimes, "history": sorted(done.history), "samples": done.samples}, file
        )
    return folder


if __name__ == "__main__":
    sys.exit(main())
