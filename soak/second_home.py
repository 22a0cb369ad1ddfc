"""A second machine that syncs with the store under load, writes its own notes, and is wiped now and then."""

import itertools
import random
import shutil
import subprocess
import threading
import time
from pathlib import Path

from soak import layout
from soak.ledger import Act, Ledger, Outcome, new_tokens
from tests.sandbox import Sandbox

_TURNS = ["peer", "peer", "store wiped", "peer", "peer", "home wiped", *["peer"] * 6]


class SecondHome:
    def __init__(self, box: Sandbox, first: Sandbox, first_root: Path) -> None:
        self._box, self._root = box, box.home / "mem"
        self._first, self._remote = first.client(first_root), str(first.home / "remote.git")
        subprocess.run(["git", "init", "--quiet", "--bare", self._remote], env=first.env, check=True)
        self._first.sync(remote=self._remote, name="soak")
        box.write_config(layout.SECOND_CONFIG)
        self._client = box.client(self._root)
        self._join()

    def _join(self) -> None:
        self._box.start()
        self._client.init()
        self._client.sync(remote=self._remote, name="soak")

    def live(self, ledger: Ledger, dice: random.Random, stop: threading.Event) -> None:
        tokens, kinds = new_tokens("p0"), itertools.cycle(_TURNS)
        while not stop.wait(dice.uniform(0.5, 2)):
            kind = next(kinds)
            start, puts = time.monotonic(), {}
            if kind == "peer":
                id, token = dice.choice(layout.PEERS), next(tokens)
                self._client.edit(id, append=f"learnt {token}")
                puts = {token: f"{id}.md"}
            else:
                self._wipe(whole=kind == "home wiped")
            problems = self._client.sync()["problems"]
            # What the remote has not taken may go with the next wipe.
            outcome: Outcome = "unknown" if problems else "acknowledged"
            told = "problem" if problems else ""
            ledger.add(Act(kind, start, time.monotonic(), outcome, [*puts.values()], puts, told=told))

    def _wipe(self, *, whole: bool) -> None:
        if whole:
            self._box.kill()
            shutil.rmtree(self._box.state)
        shutil.rmtree(self._root)
        if whole:
            self._join()
        else:
            self._client.init()

    def converge(self) -> list[str]:
        """Sync both homes once the load has stopped, and return the faults."""
        results = [client.sync() for client in (self._first, self._client, self._first, self._client)]
        return [
            f"the last sync reports: {problem}" for result in results[2:] for problem in result["problems"]
        ]

    def files(self) -> dict[str, str]:
        return layout.files_in(self._root)
