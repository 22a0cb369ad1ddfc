"""One process of socket clients: `python -m soak.clients ROOT FIRST COUNT SEED`, until its input closes."""

import contextlib
import random
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import memd
from memd.errors import MemdError
from soak.layout import HOT, LASTING, PASSING
from soak.ledger import INDEX, Act, Ledger, Outcome, new_tokens, tokens_in

_PAUSE_SECONDS = 0.4
_KEPT_LINES = 40


class Plan(NamedTuple):
    changes: list[dict[str, Any]]
    puts: dict[str, str]
    drops: list[str]


def append(client: memd.Client, dice: random.Random, tokens: Iterator[str]) -> Plan:
    return _appends([dice.choice(dice.choice([HOT, HOT, LASTING, LASTING, PASSING]))], tokens)


def several(client: memd.Client, dice: random.Random, tokens: Iterator[str]) -> Plan:
    """When its last record is not there, the whole commit must be refused."""
    return _appends([*dice.sample(LASTING, 2), dice.choice(PASSING)], tokens)


def _appends(ids: list[str], tokens: Iterator[str]) -> Plan:
    new = {id: next(tokens) for id in ids}
    changes = [{"op": "edit", "id": id, "append": f"learnt {token}"} for id, token in new.items()]
    return Plan(changes, {token: f"{id}.md" for id, token in new.items()}, [])


def rewrite(client: memd.Client, dice: random.Random, tokens: Iterator[str]) -> Plan:
    record, token = client.get(dice.choice(dice.choice([HOT, LASTING]))), next(tokens)
    first, *lines = record["body"].strip().split("\n")
    body = "\n".join([first, *lines[-_KEPT_LINES:], f"rewritten {token}", ""])
    time.sleep(dice.uniform(0, 0.05))
    change = {"op": "edit", "id": record["id"], "body": body, "if_rev": record["rev"]}
    return Plan([change], {token: record["path"]}, tokens_in("\n".join(lines[:-_KEPT_LINES])))


def hook(client: memd.Client, dice: random.Random, tokens: Iterator[str]) -> Plan:
    record, token = client.get(dice.choice(LASTING)), next(tokens)
    change = {"op": "edit", "id": record["id"], "hook": f"about {token}", "if_rev": record["rev"]}
    return Plan([change], {token: INDEX}, tokens_in(record["hook"] or ""))


def add(client: memd.Client, dice: random.Random, tokens: Iterator[str]) -> Plan:
    id, token = dice.choice(PASSING), next(tokens)
    change = {"op": "add", "id": id, "title": id, "hook": "passing", "type": "project", "body": token}
    return Plan([change], {token: f"{id}.md"}, [])


def remove(client: memd.Client, dice: random.Random, tokens: Iterator[str]) -> Plan:
    record = client.get(dice.choice(PASSING))
    return Plan(
        [{"op": "remove", "id": record["id"], "if_rev": record["rev"]}], {}, tokens_in(record["body"])
    )


_WEIGHTS = {append: 10, several: 2, rewrite: 4, hook: 2, add: 2, remove: 1}


def _work(root: Path, number: int, seed: str, ledger: Ledger, stop: threading.Event) -> None:
    dice, tokens = random.Random(f"{seed} client {number}"), new_tokens(f"c{number}")
    # An impatient client gives up during a restart, which is what gives `outcome_unknown`.
    with memd.Client(root, actor=f"client{number}", timeout=0.4 if number % 4 == 0 else 30) as client:
        while not stop.wait(dice.expovariate(1 / _PAUSE_SECONDS)):
            [make] = dice.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            with contextlib.suppress(memd.errors.NotFound, memd.errors.Unavailable, memd.errors.Busy):
                ledger.add(_send(client, make.__name__, make(client, dice, tokens)))


def _send(client: memd.Client, kind: str, plan: Plan) -> Act:
    start, told, moved = time.monotonic(), "", True
    outcome: Outcome = "acknowledged"
    try:
        moved = bool(client.commit(plan.changes)["overflow"])
    except MemdError as error:
        # The retry of a commit that a kill interrupted, and whose file was then written from outside.
        told = "interrupted" if error.kind == "conflict" and "seq" in error.details else error.kind
        outcome = "unknown" if told in ("outcome_unknown", "interrupted") else "refused"
    paths = sorted({*plan.puts.values(), *(f"{change['id']}.md" for change in plan.changes)})
    paths += [INDEX] if kind in ("add", "remove") else []
    return Act(kind, start, time.monotonic(), outcome, paths, plan.puts, plan.drops, told, moved)


def main(root: str, first: str, count: str, seed: str) -> None:
    ledger, stop = Ledger(Path.home() / "ledger"), threading.Event()
    with ThreadPoolExecutor(int(count)) as pool:
        numbers = range(int(first), int(first) + int(count))
        clients = [pool.submit(_work, Path(root), number, seed, ledger, stop) for number in numbers]
        sys.stdin.read()
        stop.set()
    for client in clients:
        client.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
