"""The groups of measures. To add one, write a module with a `run`, and give it a line here."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from bench.groups import (
    audit,
    citations,
    clients,
    command,
    edit,
    everywhere,
    floor,
    growth,
    hook,
    idle,
    long_write,
    macos,
    memory,
    oversight,
    repairs,
    scale,
    search,
    sync,
)
from bench.measure import Measure
from bench.recall import trial


class Group(NamedTuple):
    run: Callable[[Path], Iterable[Measure]]
    """Takes a folder on a real disk."""
    about: str
    by_default: bool = True


GROUPS = {
    "edit": Group(edit.run, "one client's edit"),
    "clients": Group(clients.run, "16 clients, on different notes and on one"),
    "floor": Group(floor.run, "`edit` and `clients`, on a server that only commits", by_default=False),
    "command": Group(command.run, "`memctl edit`, as a whole process"),
    "hook": Group(hook.run, "`memctl hook`, as a whole process"),
    "growth": Group(growth.run, "an edit at 10,000 notes"),
    "audit": Group(audit.run, "an audit of 10,000 files, and edits during it"),
    "citations": Group(citations.run, "the check of 1,000 notes against a repository of 10,000 files"),
    "everywhere": Group(everywhere.run, "`audit --everywhere` over 50 stores"),
    "oversight": Group(oversight.run, "`why`, `news --everywhere`, and the hook after a new note"),
    "repairs": Group(repairs.run, "`sweep`, `compact` and `fix` at 4,000 notes"),
    "long_write": Group(long_write.run, "searches and hooks during `migrate` on 4,000 files"),
    "macos": Group(macos.run, "an edit under the conditions of macOS"),
    "memory": Group(memory.run, "resident memory with one store"),
    "idle": Group(idle.run, "200 stores while nothing happens"),
    "search": Group(search.run, "a search at 10,000 notes, and edits while they are being embedded"),
    "worker": Group(search.run_worker, "the embedding worker's memory at 1,000 notes"),
    "hybrid": Group(search.run_hybrid, "a hybrid search at 10,000 notes; embeds them all", by_default=False),
    "recall": Group(trial.run, "recall at 5, by each kind of search; downloads the model", by_default=False),
    "sync": Group(sync.run, "a sync of one note at 10,000, and of 50 unchanged stores"),
    "scale": Group(scale.run, "adoption and restart up to 100,000 files", by_default=False),
}
