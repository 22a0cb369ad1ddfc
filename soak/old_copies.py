"""Sessions that rewrite one note from their own copies, however old or partial, while a client adds to it."""

import contextlib
import itertools
import json
import random
import threading
import time
from pathlib import Path
from typing import Any

from memd.errors import MemdError
from soak.layout import COPIED
from soak.ledger import Act, Ledger
from soak.outside import HOOK_SECONDS
from tests.hooks.replay import event, put
from tests.sandbox import Sandbox

KIND = "old copy"
LOST = "lost"
_KEPT_LINES = 20


class _Session:
    def __init__(self, box: Sandbox, name: str, note: Path) -> None:
        self._box, self._name, self._note = box, name, note
        # memd cannot tell what this command does to the file, so it denies nothing.
        self._command = {"tool_name": "Bash", "tool_input": {"command": f"./rewrite {note}"}}
        self.copy: list[str] = []
        self.shown: set[str] = set()
        self.slowest_hook = 0.0

    def _hook(self, name: str, **fields: Any) -> str:
        began, sent = time.monotonic(), event(name, self._name, self._box.home, **fields)
        output = self._box.memctl("hook", input=json.dumps(sent)).stdout
        self.slowest_hook = max(self.slowest_hook, time.monotonic() - began)
        return str(output)

    def read(self, limit: int | None) -> None:
        self.copy = self._note.read_text().splitlines()[:limit]
        self.shown.update(self.copy)
        response = {"file": {"content": "\n".join(self.copy)}}
        self._hook(
            "PostToolUse", tool_name="Read", tool_input={"file_path": str(self._note)}, tool_response=response
        )

    def may_write(self) -> bool:
        return '"deny"' not in self._hook("PreToolUse", **self._command)

    def write(self, line: str) -> set[str]:
        """Returns the lines that it has erased unseen."""
        self.copy = [*self.copy[-_KEPT_LINES:], line]
        self.shown.add(line)
        found = self._note.read_text().splitlines()
        put(self._note, "\n".join([*self.copy, ""]))
        self._hook("PostToolUse", **self._command, tool_response={"stdout": ""})
        return {each for each in found if each.startswith("line ")} - self.shown  # Not `migrate`'s header.


def rewrite(box: Sandbox, root: Path, ledger: Ledger, dice: random.Random, stop: threading.Event) -> None:
    note, client = root / f"{COPIED}.md", box.client(root, actor="adder")
    sessions, lines = (
        [_Session(box, f"copier{n}", note) for n in range(3)],
        map("line {}".format, itertools.count()),
    )
    while not stop.wait(dice.uniform(0.1, 0.5)):
        session, start = dice.choice(sessions), time.monotonic()
        session.slowest_hook = 0.0
        if dice.random() < 0.7:
            session.read(dice.choice([None, None, 3]))
        with contextlib.suppress(MemdError):
            client.edit(COPIED, append=next(lines))
            if not session.may_write():
                continue
            if dice.random() < 0.2:  # The prompt is open for so long that the lease ends.
                with contextlib.suppress(MemdError):
                    client.edit(COPIED, append=next(lines))
            erased = session.write(next(lines))
            told = "put back" if erased else "erased nothing unseen"
            if not erased <= set(client.get(COPIED)["text"].splitlines()):
                with contextlib.suppress(MemdError):
                    client.call("restore_lost", id=COPIED)
                told = "in a finding" if erased <= set(client.get(COPIED)["text"].splitlines()) else LOST
            outcome = "acknowledged" if session.slowest_hook < HOOK_SECONDS else "unleased"
            ledger.add(Act(KIND, start, time.monotonic(), outcome, told=told))
