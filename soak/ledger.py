"""What each actor did and was told. Every change carries a token that nothing else has."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct, json

INDEX = "MEMORY.md"
_TOKEN = re.compile(r"\bT[a-z]+\d+n\d+Z\b")

Outcome = Literal["acknowledged", "refused", "unknown", "unleased"]


class Act(Struct, frozen=True, omit_defaults=True):
    """Times are of the monotonic clock, which processes share. Paths are relative to the store."""

    kind: str
    start: float
    end: float
    outcome: Outcome
    """`unleased` is a write straight to a file, for which memd gave no turn."""
    paths: list[str] = []
    """INDEX stands for the overflow pages too."""
    puts: dict[str, str] = {}
    """Each new token, and its path."""
    drops: list[str] = []
    """The tokens that it read, and meant to remove."""
    told: str = ""
    moved_entries: bool = False
    # The rest is for a write straight to one file. It looked at the file once more just before, and
    # overwrote it all the same, so these say what it destroyed.
    write: tuple[float, float] | None = None
    """From that last look to the end of the write."""
    found: list[str] = []
    wrote: list[str] = []


class Ledger:
    """One file, appended to by every process and thread."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def add(self, act: Act) -> None:
        os.write(self._descriptor, json.encode(act) + b"\n")

    def read(self) -> list[Act]:
        return [json.decode(line, type=Act) for line in self._path.read_bytes().splitlines()]


def new_tokens(actor: str) -> Iterator[str]:
    return (f"T{actor}n{number}Z" for number in itertools.count())


def tokens_in(text: str) -> list[str]:
    return _TOKEN.findall(text)


def held_by(text: str) -> list[str]:
    """A file's tokens, but for its header, where memd copies the hook."""
    return tokens_in(text.partition("\n---\n")[2] if text.startswith("---\n") else text)
