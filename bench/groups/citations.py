"""The CPU time that the check of citations takes, git's included."""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import Measure, expect
from memd import times
from memd.config.settings import DAY, Settings
from memd.upkeep.audit import offline
from memd.upkeep.citations.checker import check_once

_NOTES, _FILES, _COMMITS = 1_000, 10_000, 2_000
_BROKEN_EVERY = 5
"""Each commit edits a file. Of the first thousand, every fifth also renames one that a note cites."""


def _path(number: int) -> str:
    return f"src/package{number % 100}/module{number}.py"


def _history(now: float) -> Iterator[str]:
    """Yield the input of `git fast-import`."""

    def commit(number: int) -> str:
        when = int(now - 50 * DAY + number * 1800)
        return f"commit refs/heads/main\ncommitter Bench <bench@example.com> {when} +0000\ndata 0\n"

    def file(path: str, number: int, edit: str = "") -> str:
        text = "".join(f"value_{number}_{line} = {line}\n" for line in range(30)) + edit
        return f"M 100644 inline {path}\ndata {len(text)}\n{text}\n"

    yield commit(-1000)
    yield from (file(_path(number), number) for number in range(_FILES))
    for number in range(_COMMITS):
        yield commit(number) + file(_path(_FILES - 1 - number), _FILES - 1 - number, "edited = True\n")
        if number < _NOTES and number % _BROKEN_EVERY == 0:
            yield f"D {_path(number)}\n" + file(f"lib/moved{number}.py", number, "moved = True\n")


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:
        now, project = time.time(), box.home / "project"
        subprocess.run(["git", "init", "-q", "-b", "main", project], env=box.env, check=True)
        history = "".join(_history(now)).encode()
        subprocess.run(["git", "fast-import", "--quiet"], input=history, cwd=project, env=box.env, check=True)
        root = notes.write_store(project / "memory", _NOTES)
        for number in range(_NOTES):
            note = root / f"{notes.note_id(number)}.md"
            cited = ", ".join(f"`{_path(number + _NOTES * each)}`" for each in range(5))
            dated = note.read_text().replace(
                "metadata:", f"confirmed: {times.iso(now - 60 * DAY)}\nmetadata:"
            )
            note.write_text(f"{dated}\nSee {cited} and `never/there{number}.py`.\n")

        draft = offline.read(str(root), Settings()).draft
        before = sum(os.times()[:4])
        broken = check_once(str(root), [str(project)], draft, draft.read, now)
        seconds = sum(os.times()[:4]) - before
        renamed = sum(found[0].fate.new_path is not None for found in broken.values())
        expect("the number of renames found", (len(broken), renamed), (_NOTES // _BROKEN_EVERY,) * 2)
        title = f"CPU time to check {_NOTES:,} notes' citations against {_FILES:,} files"
        yield Measure("citations", title, seconds, "s", must=3)
