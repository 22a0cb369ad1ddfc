"""The home directory of a real daemon that was killed at work, as each format version left it.

`python -m tests.promises.killed_home` writes the archive for a new format version. An old one is never
rewritten. It is an archive because git keeps no mtimes, empty folders or nested repositories.

| Store | What it holds |
|---|---|
| notes | A lease, job times, usage, a dismissal, a lost race, today's review, pruned history, a trace |
| pending, void | A commit that is journaled but not swapped in; one that is void but not swapped back |
| shared, pulling, pushing | A finished sync that refused a file; a pull and a push that were cut short |
| tracked | An orphan that came with a git commit, which the sweep has accepted |
| notebook, salvaged | The notebook layout; a corrupt journal that was set aside |
"""

import contextlib
import hashlib
import json
import os
import sqlite3
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from memd import MemdError
from tests import prelude
from tests.promises.fixture import FOLDER, FORMAT
from tests.sandbox import BIN, Sandbox, wait_for

DAY = 86400
KILLED_AT = 1_614_600_000
"""Noon on 1 March 2021. A daemon that opens the archive has its clock set back, so nothing in it expires."""
RECORD = "---\ntype: project\n---\nfirst\n"
FILES = {"MEMORY.md": "# Memory\n- [A](a.md) — about a\n", "a.md": RECORD}
EDIT = {"op": "edit", "id": "a", "append": "our line", "hook": "new hook"}
AGENT_SETTINGS = {".claude/settings.json": " \n", ".claude.json": '{"mcpServers": { }}\n'}
"""Before setup. Codex has no folder."""
DISCOVERED, FORGOTTEN = ".claude/projects/-app/memory", ".claude/projects/-old/memory"

_SYNCED = ("shared", "pulling", "pushing")
_CONFIG = """
sweep.every = "1h"
review = { every = "1d", per_day = 1 }
sync.every = "1h"
[stores.notes]
path = "~/notes"
history = { keep = "1d", max_mb = 0.01 }
"""
_CLOCK = """
import datetime, time
shift = {at} - time.time()
now = patch("time.time", lambda: now() + shift)
now_ns = patch("time.time_ns", lambda: now_ns() + int(shift * 1e9))
class Shifted(datetime.datetime):
    now = classmethod(lambda cls, zone: cls.fromtimestamp(time.time(), zone))
patch("apscheduler.schedulers.base.datetime", Shifted)
"""
_STUCK_DISK = """
import threading
from pathlib import Path
def stuck(disk, ours, theirs):
    store = Path(theirs).parent.name
    if store == "void" and not (Path.home() / "raced").exists():
        (Path.home() / "raced").touch()
        Path(theirs).write_text("theirs\\n")
    elif store in ("pending", "void", "pulling"):
        (Path.home() / f"stuck-{store}").touch()
        threading.Event().wait()
    exchange(disk, ours, theirs)
exchange = patch("memd.store.files.disk.Disk.exchange", stuck)
"""


def archive_of(version):
    return FOLDER / f"{version}-killed-home.tar.gz"


def start(box, at, code=""):
    """Start a daemon whose clock reads `at`."""
    box.start(env={**prelude.install(box.home / "patch", _CLOCK.format(at=at) + code), "TZ": "UTC"})


def unpack(archive, box):
    """Put the archived home into `box`, with the old home's path replaced. Returns the recorded facts."""
    subprocess.run(["tar", "-xzf", archive, "-C", box.home], check=True)
    facts = json.loads((box.home / "facts.json").read_text())
    old, new = facts["home"], str(box.home)
    for file in (box.state / "stores.json", box.state / "setup.json"):
        file.write_text(file.read_text().replace(old, new))
    folders = {}
    for store in facts["stores"]:
        [folder] = box.state.glob(f"stores/*-{_digest(f'{old}/{store}')}")
        folders[store] = folder.rename(str(folder)[:-16] + _digest(f"{new}/{store}"))
    # Only this journal is edited. The others reach the daemon as they were left, write-ahead log included.
    with contextlib.closing(sqlite3.connect(folders["salvaged"] / "journal.db")) as db, db:
        before = f"{old}/{box.state.relative_to(new)}/stores/salvaged-{_digest(f'{old}/salvaged')}"
        db.execute("UPDATE notes SET value = replace(value, ?, ?)", (before, str(folders["salvaged"])))
    (box.home / ".gitconfig").write_text(f'[url "{new}/"]\ninsteadOf = {old}/\n')
    return facts


def _digest(root):
    """The end of the name of a store's state folder. A release that computed another would lose history."""
    return hashlib.sha256(root.encode()).hexdigest()[:16]


def _git(box, folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    env = box.env | {"GIT_COMMITTER_DATE": f"{KILLED_AT - 2 * DAY} +0000"}
    subprocess.run(["git", *identity, *args], cwd=folder, env=env, check=True, capture_output=True)


def _push_from_elsewhere(box, name, path, text):
    with tempfile.TemporaryDirectory() as clone:
        _git(box, clone, "clone", "--branch", f"memd/{name}", box.home / "remote.git", ".")
        Path(clone, path).write_text(text)
        _git(box, clone, "add", path)
        _git(box, clone, "commit", "-m", "from elsewhere")
        _git(box, clone, "push")


def _make_files(box):
    """Returns the stores' paths, relative to the home."""
    orphans = {f"{id}.md": RECORD + id for id in ("cold", "used", "dismissed")}
    stores = dict.fromkeys(("pending", "void", *_SYNCED, "tracked", "salvaged", DISCOVERED, FORGOTTEN), FILES)
    stores["notes"] = FILES | orphans | {"busy.md": "", "raced.md": "", "leased.md": ""}
    stores["notebook"] = {"SOUL.md": "not a note\n", "memory/2021-01-01.md": "a day\n"}
    for name, files in stores.items():
        for file in box.make_store(name, files).rglob("*.md"):
            os.utime(file, (KILLED_AT - 100 * DAY,) * 2)  # Whole seconds, which the archive keeps exactly.
    for path, text in AGENT_SETTINGS.items():
        (box.home / path).write_text(text)
    box.write_config(_CONFIG)
    _git(box, box.home, "init", "--bare", "--template=", "remote.git")
    for command in (["init", "--template="], ["add", "."], ["commit", "-m", "first"]):
        _git(box, box.home / "tracked", *command)
    (box.home / "tracked/MEMORY.md").write_text("# Memory\n")
    for command in (["switch", "-c", "dropped"], ["commit", "-am", "drop the entry"], ["switch", "-"]):
        _git(box, box.home / "tracked", *command)
    return list(stores)


def _first_day(box, stores):
    for store in stores:
        box.client(box.home / store).init()
    box.client().stores(forget=box.home / FORGOTTEN)
    for name in _SYNCED:
        assert box.client(name).sync(remote=box.home / "remote.git", name=name)["ok"]
    (box.home / "shared/refused.md").symlink_to("nowhere")
    _push_from_elsewhere(box, "shared", "refused.md", "from elsewhere\n")
    assert not box.client("shared").sync()["ok"]

    _git(box, box.home / "tracked", "merge", "dropped")
    wait_for(lambda: not box.client("tracked").list()["records"][0]["indexed"])

    notes = box.client("notes", actor="writer")
    for number in range(25):
        notes.edit("busy", append=str(number))
    with open(box.home / "notes/raced.md", "a") as late:
        notes.edit("raced", append="our line")
        late.write("a late write\n")
    wait_for(lambda: notes.status()["problems"])
    notes.dismiss("orphan", "dismissed.md")

    # Through a link, so that the agents' settings do not name this checkout.
    (memctl := box.home / "memctl").symlink_to(BIN / "memctl")
    setup = [memctl, "setup", "claude", "codex", "--yes", "--no-service"]
    subprocess.run(setup, env=box.env, cwd=box.home, check=True, capture_output=True)
    memctl.unlink()


def _third_day(box, stores):
    for store in set(stores) - {FORGOTTEN, "salvaged"}:
        client = box.client(box.home / store)
        wait_for(lambda client=client: all(job["last"] for job in client.status()["jobs"]), timeout=60)
    for _ in range(3):
        box.client("notes").get("used")


def _last_minute(box):
    """Ends with the daemon killed. Returns what it told its clients before that."""
    notes = box.client("notes", actor="holder")
    notes.call("search", query="first", session="reader")
    notes.call("get", id="a", session="reader")
    facts = {
        "lease": notes.call("lease", id="leased", ttl="1h", session="tidier"),
        "jobs": notes.status()["jobs"],
        "review": [record["id"] for record in notes.review()["records"]],
        "steps": notes.trace("reader")["steps"],
        "commits": notes.history()["commits"],
        "sync": box.client("shared").status()["sync"],
    }
    _push_from_elsewhere(box, "pulling", "a.md", RECORD.replace("first", "second"))
    box.client("pushing").edit("a", replace=("first", "second"))
    (hook := box.home / "remote.git/hooks/post-receive").parent.mkdir()
    hook.write_text(f"#!/bin/sh\nkill -KILL {box.daemon.pid}\n")
    hook.chmod(0o755)
    with ThreadPoolExecutor() as pool:
        try:
            for name in ("pending", "void"):
                pool.submit(box.client(name, timeout=5).commit, [EDIT], key="cut-short")
            pool.submit(box.client("pulling").sync)
            wait_for(lambda: len(list(box.home.glob("stuck-*"))) == 3)
            with contextlib.suppress(MemdError):
                box.client("pushing").sync()
            assert box.daemon.wait(10) == -9
        finally:
            box.kill()
    hook.unlink()
    return facts


def _without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write(archive):
    with Sandbox() as box:
        stores = _make_files(box)
        start(box, KILLED_AT - 2 * DAY)
        _first_day(box, stores)
        assert box.stop() == 0
        [journal] = box.state.glob("stores/salvaged-*/journal.db")
        journal.write_bytes(b"junk" * 100)
        start(box, KILLED_AT - 60)
        _third_day(box, stores)
        assert box.stop() == 0
        start(box, KILLED_AT, _STUCK_DISK)
        facts = {"home": str(box.home), "stores": stores, **_last_minute(box)}
        (box.home / "facts.json").write_text(json.dumps(facts, indent=1))
        with tarfile.open(archive, "x:gz") as tar:
            for path in sorted(box.home.iterdir()):
                if not path.name.startswith(("patch", "raced", "stuck-", "daemon.out")):
                    tar.add(path, path.name, filter=_without_owner)


if __name__ == "__main__":
    write(archive_of(FORMAT))
