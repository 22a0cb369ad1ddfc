"""A sync of one changed note in a large store, beside plain git on a copy of the same files."""

import itertools
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import BenchError, Measure, compare, expect

_RECORDS = 10_000
_AUTHOR = ("-c", "user.name=bench", "-c", "user.email=bench@example.com")


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:

        def git(folder: Path, *args: str | Path) -> str:
            # A repack in the background would be charged to whichever side runs next.
            command = ["git", *_AUTHOR, "-c", "gc.auto=0", *args]
            done = subprocess.run(command, env=box.env, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise BenchError(f"git {args[0]} failed: {done.stderr.strip()}")
            return done.stdout

        served, plain = (notes.write_store(box.home / name, _RECORDS) for name in ("served", "plain"))
        served_remote, plain_remote = box.home / "served.git", box.home / "plain.git"
        for remote in served_remote, plain_remote:
            git(box.home, "init", "-q", "--bare", remote)
        id, path = notes.note_id(0), f"{notes.note_id(0)}.md"

        def publish(what: str) -> None:
            git(plain, "add", what)
            git(plain, "commit", "-q", "-m", "Change a note")
            git(plain, "push", "-q", plain_remote, "HEAD:refs/heads/memd/bench")

        git(plain, "init", "-q")
        publish(".")
        box.write_config('[sync]\nevery = "1d"\n[sweep]\nmode = "report"\n')
        box.start()
        client = box.client(served, timeout=600)
        expect("the first sync's problems", client.sync(remote=served_remote, name="bench")["problems"], [])
        os.sync()
        ours, theirs = itertools.count(), itertools.count()

        def with_memd() -> float:
            count = next(ours)
            client.edit(id, replace=(notes.counter(0, count), notes.counter(0, count + 1)))
            began = time.perf_counter()
            synced = client.sync()
            taken = time.perf_counter() - began
            expect("the sync's problems", synced["problems"], [])
            return 1000 * taken

        def with_git() -> float:
            count, text = next(theirs), (plain / path).read_text()
            (plain / path).write_text(text.replace(notes.counter(0, count), notes.counter(0, count + 1)))
            began = time.perf_counter()
            publish(path)
            return 1000 * (time.perf_counter() - began)

        title = f"A sync of one note at {_RECORDS:,}, over git add, commit and push"
        yield compare("sync", title, "ms", with_memd, with_git, rounds=15, must=3)
        for remote, edits in (served_remote, ours), (plain_remote, theirs):
            pushed = git(remote, "show", f"memd/bench:{path}")
            expect(f"whether {remote.name} has the last edit", notes.counter(0, next(edits)) in pushed, True)
