"""A real store and journal in this process, with the writer turned by hand and a clock that tests move."""

import itertools
import os
import subprocess
import time
from concurrent.futures import Future

import msgspec

from memd import protocol
from memd.config.settings import Settings
from memd.store import Store, StoreInfo, reads, rewinds, writes
from memd.store.files.disk import Disk
from memd.store.files.folder import QUIET_SECONDS
from memd.store.writer.loop import Writer
from memd.sync.run import sync
from memd.times import Clock
from memd.upkeep.audit import run as audit
from memd.upkeep.repair import run as repairs
from tests.macos.conditions import ON_LINUX_PATH

DAY = 86400


def git(rig, *args, check=True):
    """Run git in a rig's folder."""
    return git_in(rig.root, *args, check=check)


def git_in(folder, *args, check=True):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    env = {"HOME": os.environ["HOME"], "PATH": os.environ["PATH"]}
    return subprocess.run(["git", *identity, *args], cwd=folder, env=env, check=check, capture_output=True)


class FakeClock(Clock):
    """Runs as the real one does, and can be put forward."""

    def __init__(self):
        self.ahead = 0.0
        self.wrong_by = 0.0
        """Moves only the wall clock."""

    def now(self):
        return time.time() + self.ahead + self.wrong_by

    def monotonic(self):
        return time.monotonic() + self.ahead

    def advance(self, seconds):
        self.ahead += seconds


class ListLog(list):
    def info(self, event, **fields):
        self.append({"event": event, **fields})

    warning = error = info


def let_files_settle():
    """Where memd cannot see who has a file open, it goes by the file's ctime, which no fake clock moves."""
    if not ON_LINUX_PATH:
        time.sleep(QUIET_SECONDS)


class Turned(Future):
    """Asking for its result turns the writer until there is one, skipping the waits."""

    def result(self, timeout=None):
        for turn in itertools.takewhile(lambda _: not self.done(), itertools.count()):
            self.writer.step()
            if not self.done():
                if turn == 0:
                    let_files_settle()
                self.writer.state.info.clock.advance(0.05)
        return super().result()


class HandWriter(Writer):
    def submit(self, job):
        job.future = Turned()
        job.future.writer = self
        return super().submit(job)


class Rig:
    def __init__(self, folder, files=None, *, settings=None, disk=None, name="mem"):
        self.name = name
        self.root = folder.resolve() / "mem"
        self.home = folder / "state"
        self.settings = settings or Settings()
        self.clock = FakeClock()
        self.log = ListLog()
        if not self.root.exists():
            for path, content in {"MEMORY.md": "# Memory\n", **(files or {})}.items():
                self.put(path, content)
        self.open(disk)

    def open(self, disk=None):
        info = StoreInfo(str(self.root), str(self.home), self.name, self.settings, self.log, self.clock)
        self.disk = disk or Disk()
        self.writer = HandWriter(info, self.disk)
        self.state = self.writer.state
        self.store = Store(self.writer)

    def close(self):
        """As a kill would: nothing is settled or tidied."""
        self.store.close()

    def restart(self, disk=None):
        self.close()
        self.open(disk)

    def idle(self, seconds=3):
        """Let time pass, and the writer run its timers."""
        let_files_settle()
        for _ in range(3):
            self.clock.advance(seconds / 3)
            self.writer.step()

    def put(self, path, content):
        """An outside write."""
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def text(self, path="MEMORY.md"):
        return (self.root / path).read_bytes().decode()

    def files(self):
        found = (path for path in self.root.rglob("*.md") if path.is_file())
        return {str(path.relative_to(self.root)): path.read_bytes() for path in found}

    def call(self, method, shape, **params):
        answer = method(self.store, msgspec.convert(params, shape))
        return answer.result() if isinstance(answer, Future) else answer

    def send(self, *changes, **params):
        """Queue a commit. Those sent before the next turn make one batch."""
        return writes.commit(self.store, msgspec.convert({"changes": changes, **params}, protocol.Commit))

    def commit(self, *changes, **params):
        return self.send(*changes, **params).result()

    def add(self, id, title=None, hook="a hook", **fields):
        return self.commit({"op": "add", "id": id, "title": title or id.title(), "hook": hook, **fields})

    def edit(self, id, **fields):
        return self.commit({"op": "edit", "id": id, **fields})

    def remove(self, id, **fields):
        return self.commit({"op": "remove", "id": id, **fields})

    def move(self, id, path, **fields):
        return self.commit({"op": "move", "id": id, "path": path, **fields})

    def get(self, id, **params):
        return self.call(reads.get, protocol.Get, id=id, **params)

    def list(self, **params):
        return self.call(reads.listing, protocol.List, **params)

    def ids(self, **params):
        return [record["id"] for record in self.list(**params)["records"]]

    def status(self):
        return reads.status(self.store)

    def history(self, id=None, **params):
        return self.call(reads.history, protocol.History, id=id, **params)["commits"]

    def diff(self, seq):
        return self.call(reads.diff, protocol.Diff, seq=seq)

    def undo(self, seq=None, **params):
        return self.call(rewinds.undo, protocol.Undo, seq=seq, **params)

    def restore(self, id=None, **params):
        return self.call(rewinds.restore, protocol.Restore, id=id, **params)

    def lease(self, id, **params):
        return self.call(writes.lease, protocol.Lease, id=id, **params)

    def purge(self, id):
        return self.call(rewinds.purge, protocol.Purge, id=id, yes=True)

    def audit(self, **params):
        return self.call(audit.audit, protocol.Audit, **params)

    def findings(self, kind, **params):
        return {each["path"]: each for each in self.audit(**params)["findings"] if each["kind"] == kind}

    def sync(self, **params):
        return self.call(sync, protocol.Sync, **params)

    def repair(self, name, apply=True, **params):
        return repairs.repair(name, self.store, protocol.METHODS[name].params(apply=apply, **params))
