"""Takes one commit through every power cut and every failed call, and checks the invariants after each.

A power cut needs no run of its own: at each step the disk tells what a cut would leave. Each such state
that has not been seen before is then laid out and recovered, with cuts at every step of that too.
"""

import errno
import itertools
import random
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.durability import checks
from tests.durability.disks import ForgetfulDisk, Inode, fail, lay_out
from tests.rig import Rig

OUTSIDE = b"A line from outside.\n"
ACKNOWLEDGED, REFUSED, UNKNOWN = "acknowledged", "refused", "unknown"
PRIVATE = 0o600
_SUBSETS = 4


class Violation(BaseException):
    """Not an Exception, which the store would take for a fault of the disk, and recover from."""


@dataclass
class State:
    """The disk after a power cut, and what the clients had heard by then."""

    inodes: dict
    journal: bytes
    heard: tuple
    raced: bool
    story: str
    in_order: bool = True
    """It kept all of the unsynced operations, or none."""


class Trial:
    """`requests` make one batch, and give the same files in any order."""

    def __init__(self, folder, requests, *, atomic_swap, race=False, disk=ForgetfulDisk):
        self.folder, self.requests, self.race = folder / "run", requests, race
        self.make_disk = lambda root: disk(root, atomic_swap)
        self.random = random.Random(0)
        self.counts = Counter()
        self._seen = set()
        self._waiting = []

        rig = Rig(folder / "start", checks.FILES)
        rig.writer.recorder.mark_managed()
        rig.close()
        (rig.root / "a.md").chmod(PRIVATE)
        inodes = {path.name: Inode.of(path) for path in rig.root.iterdir()}
        self.start = State(inodes, journal_of(rig.home)[0], (UNKNOWN,) * len(requests), False, "")
        self.expected = {
            (landed, raced): self._undisturbed(landed, raced)
            for landed in itertools.product((False, True), repeat=len(requests))
            for raced in {False, race}
        }
        assert len({repr(sorted(files.items())) for files in self.expected.values()}) == len(self.expected)
        self.whole = {file for files in self.expected.values() for file in files.items()}

    def _undisturbed(self, landed, raced):
        with Run(self, self.start).opened() as run:
            run.race = False
            if raced:
                run.disk.outside_append(str(run.root / "MEMORY.md"), OUTSIDE)
            for changes in itertools.compress(self.requests, landed):
                run.rig.commit(*changes)
            return run.rig.files()

    def cut_everywhere(self):
        with Run(self, self.start, cuts=True).opened() as run:
            run.commit()
            run.check()
        assert run.raced == self.race
        for state in self._take_waiting():
            steps = self._recover(state, cuts=True)
            for step in range(steps if state.in_order else 0):
                self._recover(state, failures={step: (errno.EIO, errno.ENOSPC)[step % 2]})
        for state in self._take_waiting():
            self._recover(state)

    def fail_everywhere(self):
        faults = set()
        for first in range(self._fail({}).steps):
            for code in (errno.EIO, errno.ENOSPC):
                run = self._fail({first: code})
                # Recovery starts afresh from the disk, so two faults that leave it alike are one case.
                if run.fault and run.fault not in faults:
                    faults.add(run.fault)
                    for second in range(first + 1, run.recovered_at):
                        self._fail({first: code, second: code})
            self._fail(dict.fromkeys(range(first, first + 1000), errno.ENOSPC))

    def _fail(self, failures):
        self.counts["failed calls"] += bool(failures)
        with Run(self, self.start, failures=failures).opened() as run:
            run.commit()
            run.check()
        return run

    def _recover(self, state, **faults):
        self.counts["failed calls" if "failures" in faults else "states recovered"] += 1
        with Run(self, state, **faults).opened() as run:
            steps = run.steps
            run.check()
        return steps

    def _take_waiting(self):
        waiting, self._waiting = self._waiting, []
        return waiting

    def cut(self, run, moment):
        self.counts["cuts"] += 1
        fates = [lambda: False, lambda: True] + [lambda: self.random.random() < 0.6] * _SUBSETS
        journal, gist = run.journal
        for number, survives in enumerate(fates):
            inodes = run.disk.after_power_cut(survives)
            self.check_platter(inodes, run)
            if (key := (likeness(inodes), gist, run.heard, run.raced)) not in self._seen:
                self._seen.add(key)
                story = f"{run.story}; power cut at {moment}"
                self._waiting.append(State(inodes, journal, run.heard, run.raced, story, number < 2))

    def check_platter(self, inodes, run):
        """What holds even if memd never starts again."""
        files = {name: inode.data for name, inode in inodes.items() if name.endswith(".md")}
        if not files.items() <= self.whole:
            raise Violation("a file is torn")
        if UNKNOWN not in run.heard and files not in self.allowed(run.heard, run.raced):
            raise Violation("a power cut undoes an answer")

    def allowed(self, heard, raced):
        choices = {ACKNOWLEDGED: [True], REFUSED: [False], UNKNOWN: [False, True]}
        return [self.expected[landed, raced] for landed in itertools.product(*map(choices.get, heard))]


class Run:
    """One life of the store, from a state. `failures` gives the errno for some of its steps."""

    def __init__(self, trial, state, *, cuts=False, failures=None):
        self.trial, self.state, self.cuts, self.failures = trial, state, cuts, failures or {}
        self.root, self.home = trial.folder / "mem", trial.folder / "state"
        self.heard, self.raced, self.story = state.heard, state.raced, state.story
        self.race = trial.race and state is trial.start
        self.steps = self.recovered_at = 0
        self.fault = self._journal = None
        self._renaming = False

    @contextmanager
    def opened(self):
        lay_out(self.root, self.state.inodes)
        self.home.mkdir()
        (self.home / "journal.db").write_bytes(self.state.journal)
        # A power cut may keep the index's swap and lose a record's. Recovery then mends that.
        self.pointers_hold = not checks.dead_pointers(self.root)
        self.disk = self.trial.make_disk(self.root)
        self.disk.before = self._before
        try:
            self.rig = Rig(self.trial.folder, disk=self.disk)
            with closing(self.rig):
                yield self
        except (Exception, Violation) as error:
            error.add_note(f"After{self.story.removeprefix(';')}. The clients had heard {self.heard}.")
            raise
        finally:
            self.disk.before = None
            shutil.rmtree(self.trial.folder)

    @property
    def journal(self):
        self._journal = self._journal or journal_of(self.home)
        return self._journal

    def _before(self, kind, path):
        if kind == "journaled":
            self._journal = None
        if self.race and not self.raced and kind in ("rename", "link") and path.endswith("/MEMORY.md"):
            self.disk.outside_append(path, OUTSIDE)
            self.raced = True
        renamed, self._renaming = self._renaming, kind in ("rename", "replace", "unlink")
        if renamed and self.pointers_hold and checks.dead_pointers(self.root):
            raise Violation("a reader can follow a pointer to nothing")
        step, self.steps = self.steps, self.steps + 1
        if self.cuts:
            self.trial.cut(self, f"step {step} ({kind} {Path(path).name})")
        if code := self.failures.get(step):
            self.story += f"; {errno.errorcode[code]} at step {step} ({kind} {Path(path).name})"
            fail(kind, path, code)

    def _send(self):
        requests = enumerate(self.trial.requests)
        return [self.rig.send(*changes, key=f"key {number}") for number, changes in requests]

    def commit(self):
        futures = self._send()
        futures[-1].add_done_callback(lambda _: self._hear(futures))
        self.rig.writer.step()
        assert all(future.done() for future in futures)
        assert self.failures or set(self.heard) == {ACKNOWLEDGED}

    def _hear(self, futures):
        """At the moment of the reply, before the writer does any chore."""
        self.heard = tuple(_meaning(checks.answer(future)) for future in futures)
        if UNKNOWN not in self.heard and self.rig.files() not in self.trial.allowed(self.heard, self.raced):
            raise Violation("the files are not as the answer says")
        if self.rig.state.failure:
            self.fault = (likeness(self.disk.after_power_cut(lambda: True)), self.journal[1])
        self._cut_now("the reply")

    def _cut_now(self, moment):
        if self.cuts:
            self.trial.cut(self, moment)
        else:
            self.trial.check_platter(self.disk.after_power_cut(lambda: False), self)

    def check(self):
        rig, trial = self.rig, self.trial
        if rig.state.failure:
            # A client that retries now must not be told "nothing was changed" of a commit that will land.
            again = [_meaning(checks.answer(future)) for future in self._send()]
            pairs = zip(self.heard, again, strict=True)
            self.heard = tuple(second if first == UNKNOWN else first for first, second in pairs)
        rig.idle(6)
        self.recovered_at, self.failures = self.steps, {}
        if rig.state.failure:
            rig.idle(6)
        self._cut_now("rest")
        self.cuts = self.race = False

        everything = (True,) * len(trial.requests)
        if lost := checks.clobbered(rig):
            assert self.raced, "a write is reported lost, though nothing raced"
            if rig.files()["MEMORY.md"].endswith(OUTSIDE):
                # Recovery found the outside write in the file, where it stays.
                assert lost == [trial.expected[everything, False]["MEMORY.md"].decode()]
                assert [checks.answer(future) for future in self._send()] == ["conflict"]
                checks.assert_at_rest(rig)
                return
            assert lost == [checks.FILES["MEMORY.md"] + OUTSIDE.decode()]
            self.raced = False
        assert rig.files() in trial.allowed(self.heard, self.raced), "not all or nothing, or not as answered"

        self.heard = tuple(_meaning(checks.answer(future)) for future in self._send())
        assert set(self.heard) == {ACKNOWLEDGED}
        self._cut_now("the reply to the retry")
        assert rig.files() == trial.expected[everything, self.raced]
        assert len(rig.history(by="client")) == len(trial.requests)
        assert all(path.stat().st_mode & 0o777 == PRIVATE for path in self.root.rglob("a.md"))
        if "(unlink" in self.story and self.story.count(" at step") > 1:
            rig.restart(self.disk)  # A refused file that could not be deleted waits for the next start.
        checks.assert_at_rest(rig)


def _meaning(answer):
    if isinstance(answer, dict):
        return ACKNOWLEDGED
    return UNKNOWN if answer == "outcome_unknown" else REFUSED


def journal_of(home):
    """What its finished transactions hold, and enough of that to tell two journals of one trial apart."""
    gist = """SELECT count(*), count(result), (SELECT group_concat(DISTINCT state) FROM swaps),
              (SELECT count(*) FROM notes) FROM commits"""
    with closing(sqlite3.connect(home / "journal.db")) as db:
        return db.serialize(), db.execute(gist).fetchone()


def likeness(inodes):
    """A folder, but for the random part of its temporaries' names."""
    return tuple(sorted((re.sub(r"-[0-9a-f]{12}-", "-", name), i.data or b"") for name, i in inodes.items()))
