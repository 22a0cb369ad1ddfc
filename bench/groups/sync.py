"""A sync of one changed note in a large store, and a round over many unchanged stores, beside plain git."""

import itertools
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import BenchError, Measure, compare, expect
from memd.projects import claude_code
from tests.sandbox import Sandbox

_RECORDS, _STORES = 10_000, 50
_AUTHOR = ("-c", "user.name=bench", "-c", "user.email=bench@example.com")


def run(disk: Path) -> Iterator[Measure]:
    yield from _one_note(disk)
    with machine.sandbox(disk) as box:
        yield _round(box)


def _round(box: Sandbox) -> Measure:
    """The remote is reached through a stand-in for ssh, which counts the connections."""
    connections, ssh, url = box.home / "connections", box.home / "connect", f"server:{box.home}/remote.git"
    ssh.write_text(f'#!/bin/sh\necho >> {connections}\nexec sh -c "$2"\n')
    ssh.chmod(0o755)
    box.env |= {"GIT_SSH": str(ssh), "GIT_SSH_VARIANT": "simple"}

    def git(*args: str | Path) -> None:
        subprocess.run(["git", *args], env=box.env, cwd=box.home, check=True, capture_output=True)

    for number in range(_STORES):
        git("init", project := box.home.resolve() / f"project-{number}")
        git("-C", project, "remote", "add", "origin", f"https://example.com/project-{number}")
        notes.write_store(box.home / ".claude/projects" / claude_code.slug(str(project)) / "memory")
    git("init", "--bare", "remote.git")
    box.start()
    client = box.client(timeout=600)
    first = client.sync_everywhere(remote=url, yes=True)
    expect("the stores pushed", sum(bool(each["pushed"]) for each in first["stores"]), _STORES)
    git("clone", "--mirror", url, "plain.git")

    def timed(work: Callable[[], object]) -> float:
        connections.write_text("")
        began = time.perf_counter()
        work()
        taken = time.perf_counter() - began
        expect("the connections", connections.read_text().count("\n"), 1)
        return 1000 * taken

    return compare(
        "sync round",
        f"`sync --everywhere` of {_STORES} unchanged stores, over `git fetch`",
        "ms",
        lambda: timed(client.sync_everywhere),
        lambda: timed(lambda: git("--git-dir=plain.git", "fetch", "--quiet")),
        rounds=15,
        must=3,
    )


def _one_note(disk: Path) -> Iterator[Measure]:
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
