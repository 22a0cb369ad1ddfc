"""The clients that bring no tokens: upkeep, search, and the one that reads history before it is pruned."""

import contextlib
import random
import threading
import time
from collections.abc import Callable

import memd
from memd.errors import MemdError, Unavailable
from soak.layout import LASTING
from soak.ledger import INDEX, Act, Ledger, Outcome, tokens_in


def _attempt(ledger: Ledger, kind: str, call: Callable[[], object], *, writes: bool = False) -> None:
    start, told = time.monotonic(), ""
    outcome: Outcome = "acknowledged"
    try:
        call()
    except MemdError as error:
        told, outcome = error.kind, "unknown" if error.kind == "outcome_unknown" else "refused"
    ledger.add(Act(kind, start, time.monotonic(), outcome, [INDEX] * writes, told=told, moved_entries=writes))


def upkeep(client: memd.Client, ledger: Ledger, dice: random.Random, stop: threading.Event) -> None:
    while not stop.wait(dice.uniform(1, 3)):
        kind = dice.choice(["sweep", "compact", "migrate"])
        _attempt(ledger, kind, lambda kind=kind: client.call(kind, apply=True), writes=True)


def search(client: memd.Client, ledger: Ledger, dice: random.Random, stop: threading.Event) -> None:
    while not stop.wait(dice.uniform(0.1, 0.6)):
        _attempt(ledger, "search", lambda: client.search(f"known of {dice.choice(LASTING)}"))


class Historian:
    """Asks for the diff of every commit, and keeps the tokens that history could show."""

    def __init__(self, client: memd.Client) -> None:
        self._client = client
        self.seq = 1
        self.tokens: set[str] = set()

    def follow(self, stop: threading.Event) -> None:
        while not stop.wait(0.5):
            with contextlib.suppress(Unavailable):
                self.catch_up()

    def catch_up(self) -> None:
        [latest] = self._client.history(limit=1)["commits"]
        while self.seq < latest["seq"]:
            for file in self._client.diff(self.seq + 1)["files"]:
                self.tokens.update(tokens_in(file["diff"]))
            self.seq += 1
