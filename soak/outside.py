"""Those who write the files themselves: agents between their hooks, and a person with an editor and git."""

import json
import random
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from soak.layout import COPIED, HOT, LASTING, PASSING
from soak.ledger import INDEX, Act, Ledger, Outcome, held_by, new_tokens, tokens_in
from tests.hooks.replay import event, put
from tests.sandbox import Sandbox

HOOK_SECONDS = 1.75
"""A hook that ran this long gave up, and let the agent go on without a lease."""
_LEASE_SECONDS = 5.0


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except FileNotFoundError:
        return ""


def agent(
    box: Sandbox, root: Path, ledger: Ledger, dice: random.Random, stop: threading.Event, n: int
) -> None:
    tokens = new_tokens(f"a{n}")
    while not stop.wait(dice.uniform(0.2, 1.0)):
        path = dice.choice([INDEX, f"{dice.choice(HOT)}.md", f"{dice.choice(LASTING)}.md"])
        ledger.add(_native_write(box, f"agent{n}", root / path, next(tokens), dice))


def _native_write(box: Sandbox, session: str, file: Path, token: str, dice: random.Random) -> Act:
    slowest = 0.0

    def hook(name: str) -> str:
        nonlocal slowest
        began = time.monotonic()
        sent = event(name, session, box.home, tool_name="Edit", tool_input={"file_path": str(file)})
        done = box.memctl("hook", input=json.dumps(sent))
        done.check_returncode()
        slowest = max(slowest, time.monotonic() - began)
        return str(done.stdout)

    start, puts = time.monotonic(), {token: file.name}
    if '"deny"' in hook("PreToolUse"):
        return Act("native", start, time.monotonic(), "refused", [file.name], puts, told="deny")
    lines = _read(file).splitlines()
    entries = [at for at, line in enumerate(lines) if " — about " in line]
    if not (entries if file.name == INDEX else lines):  # In the middle of a save: an Edit finds no match.
        hook("PostToolUseFailure")
        return Act("native", start, time.monotonic(), "refused", [file.name], puts, told="no match")
    drops = []
    if file.name == INDEX:
        at = dice.choice(entries)
        drops = tokens_in(lines[at])
        lines[at] = f"{lines[at].partition(' — ')[0]} — about {token}"
    else:
        lines.append(f"noted {token}")
    text = "\n".join([*lines, ""])
    time.sleep(dice.uniform(0, 0.05))  # The gap that the lease is there to close.
    looked, found = time.monotonic(), held_by(_read(file))
    put(file, text)
    write = looked, time.monotonic()
    hook("PostToolUse")
    end = time.monotonic()
    outcome: Outcome = (
        "acknowledged" if slowest < HOOK_SECONDS and end - start < _LEASE_SECONDS else "unleased"
    )
    return Act(
        "native", start, end, outcome, [file.name], puts, drops, "", False, write, found, held_by(text)
    )


def git(box: Sandbox, root: Path, *args: str) -> subprocess.CompletedProcess[str]:
    options = ["-c", "user.name=soak", "-c", "user.email=soak@example.invalid", "-c", "gc.auto=0"]
    env = {**box.env, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *options, *args], cwd=root, env=env, capture_output=True, text=True)


def snapshot(box: Sandbox, root: Path) -> bool:
    """It fails when a file goes while git reads the folder."""
    return not (git(box, root, "add", "--", "*.md").returncode or git(box, root, "commit", "-qm.").returncode)


def person(box: Sandbox, root: Path, ledger: Ledger, dice: random.Random, stop: threading.Event) -> None:
    tokens = new_tokens("e0")
    while not stop.wait(dice.uniform(0.2, 1.0)):
        if dice.random() < 0.15:
            acts = _checkout(box, root, dice)
        else:
            path = dice.choice(
                [INDEX, *(f"{dice.choice(ids)}.md" for ids in (HOT, LASTING, LASTING, PASSING))]
            )
            acts = _save_in_place(root / path, next(tokens), dice)
        for act in acts:
            ledger.add(act)


def _save_in_place(file: Path, token: str, dice: random.Random) -> Iterator[Act]:
    start, text = time.monotonic(), _read(file)
    if not text:
        return
    puts = {} if file.name == INDEX else {token: file.name}
    text = (
        text + f"typed {token}\n" if puts else f"# Memory {dice.randrange(1000)}\n" + text.partition("\n")[2]
    )
    time.sleep(dice.uniform(0, 0.3))
    looked = time.monotonic()
    try:
        with file.open("r+") as opened:
            found = held_by(opened.read())
            opened.seek(0)
            opened.truncate()
            time.sleep(dice.uniform(0, 0.02))
            opened.write(text)
    except FileNotFoundError:
        return
    end = time.monotonic()
    yield Act(
        "editor",
        start,
        end,
        "unleased",
        [file.name],
        puts,
        write=(looked, end),
        found=found,
        wrote=held_by(text),
    )


def _checkout(box: Sandbox, root: Path, dice: random.Random) -> Iterator[Act]:
    """Commit, and a moment later put some files back as they were then."""
    start = time.monotonic()
    if not snapshot(box, root):
        return
    tracked = [
        path
        for path in git(box, root, "ls-files").stdout.split()
        if not path.startswith(("MEMORY", "peer", COPIED))
    ]
    paths = dice.sample(tracked, 6) + [INDEX] * dice.randrange(2)
    wrote = {path: held_by(git(box, root, "show", f"HEAD:{path}").stdout) for path in paths}
    time.sleep(dice.uniform(0, 0.5))
    looked, found = time.monotonic(), {path: held_by(_read(root / path)) for path in paths}
    # It fails on a file that someone makes between its unlink and its create, and still writes the others.
    told = "failed" if git(box, root, "checkout", "HEAD", "--", *paths).returncode else ""
    end = time.monotonic()
    for path in paths:
        yield Act(
            "checkout",
            start,
            end,
            "unleased",
            [path],
            told=told,
            write=(looked, end),
            found=found[path],
            wrote=wrote[path],
        )
