"""Commits, outside writes, rests and restarts in any order, against a model that is a dict for each seq."""

import itertools
import re
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from memd.store import resting
from tests.durability.checks import answer, assert_at_rest
from tests.rig import Rig

IDS = ("a", "b", "c", "d")
ids = st.sampled_from(IDS)
picks = st.integers(0, 1000)
guards = st.none() | st.just(-1) | picks
"""No guard, the current rev, or that of any earlier seq."""
notices = st.sampled_from(["watcher", "list", "restart", "get"])
notices_of_all = st.sampled_from(["watcher", "list", "restart"])
"""A `get` looks only at its own files, so it may record a write to two files as two commits."""


class Note(NamedTuple):
    path: str
    lines: tuple
    hook: str | None
    """None if it has no entry."""


def lines_of(text):
    return tuple(re.findall(r"^line\d+$", text, re.M))


class Memory(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.numbers = itertools.count()
        self.now = {id: Note(f"{id}.md", (self.fresh("line"),), self.fresh("hook")) for id in IDS[:2]}
        index = "".join(f"- [T]({note.path}) — {note.hook}\n" for note in self.now.values())
        files = {note.path: f"{note.lines[0]}\n" for note in self.now.values()}
        self.rig = Rig(folder, {"MEMORY.md": "# Memory\n" + index, **files})
        self.states = {1: dict(self.now)}
        self.revs = {}
        self.own_commits = []
        self.rests = False
        """Whether each step finds the store at rest."""

    def teardown(self):
        try:
            self.rig.idle(1800)
            assert_at_rest(self.rig)
        finally:
            self.rig.close()

    @property
    def seq(self):
        return len(self.states)

    def fresh(self, word):
        """Never the same twice, so equal notes mean equal bytes."""
        return f"{word}{next(self.numbers)}"

    def apply(self, changes):
        self.now = {id: note for id, note in (self.now | changes).items() if note}
        self.states[self.seq + 1] = self.now

    def expect(self, future, refusal, changes):
        outcome = answer(future)
        if refusal:
            assert outcome == refusal
            return
        self.apply(changes)
        self.own_commits.append(self.seq)
        assert outcome["seq"] == self.seq

    def guard(self, id, pick):
        """The fields that guard a change, and the refusal that the model foresees for it."""
        if id not in self.now:
            return {}, "not_found"
        if pick is None:
            return {}, None
        seqs = [seq for seq in self.states if (id, seq) in self.revs]
        seq = seqs[pick % len(seqs)]
        then, now = self.states[seq][id], self.now[id]
        # A move changes neither bytes nor wording, and so no rev.
        return {"if_rev": self.revs[id, seq]}, None if then[1:] == now[1:] else "conflict"

    @rule(id=ids)
    def add(self, id):
        line, hook = self.fresh("line"), self.fresh("hook")
        sent = self.rig.send({"op": "add", "id": id, "title": "T", "hook": hook, "body": line})
        self.expect(sent, "exists" if id in self.now else None, {id: Note(f"{id}.md", (line,), hook)})

    @rule(edits=st.dictionaries(ids, st.tuples(guards, st.booleans()), min_size=1, max_size=2))
    def edit(self, edits):
        changes, notes, first_refusal = [], {}, None
        for id, (pick, rewords) in edits.items():
            guard, refusal = self.guard(id, pick)
            first_refusal = first_refusal or refusal
            line, wording = self.fresh("line"), {"hook": self.fresh("hook")} if rewords else {}
            changes.append({"op": "edit", "id": id, "append": line, **guard, **wording})
            if note := self.now.get(id):
                notes[id] = note._replace(lines=(*note.lines, line), **wording)
        self.expect(self.rig.send(*changes), first_refusal, notes)

    @rule(id=ids, pick=guards)
    def remove(self, id, pick):
        guard, refusal = self.guard(id, pick)
        self.expect(self.rig.send({"op": "remove", "id": id, **guard}), refusal, {id: None})

    @rule(id=ids, pick=guards, folder=st.sampled_from(["", "old/", "old/er/"]))
    def move(self, id, pick, folder):
        guard, refusal = self.guard(id, pick)
        path = f"{folder}{self.fresh('moved')}.md"
        moved = {} if refusal else {id: self.now[id]._replace(path=path)}
        self.expect(self.rig.send({"op": "move", "id": id, "path": path, **guard}), refusal, moved)

    @precondition(lambda self: self.own_commits)
    @rule(pick=st.just(-1) | picks)
    def undo(self, pick):
        seq = self.own_commits[pick % len(self.own_commits)]
        before, after = self.states[seq - 1], self.states[seq]
        changed = [id for id in IDS if before.get(id) != after.get(id)]
        refusal = "conflict" if any(self.now.get(id) != after.get(id) for id in changed) else None
        self.expect(Asked(lambda: self.rig.undo(seq)), refusal, {id: before.get(id) for id in changed})

    def outside(self, changes, notice):
        self.apply(changes)
        if notice == "restart":
            self.rig.restart()
        elif notice == "list":
            self.rig.list()
        elif notice == "watcher":
            self.rig.store.path_changed(None)
            self.rig.idle(1)
            assert self.rig.store.seq == self.seq

    def trim(self, path):
        lines = self.rig.text().splitlines(keepends=True)
        self.rig.put("MEMORY.md", "".join(line for line in lines if f"({path})" not in line))

    def some_note(self, pick):
        return sorted(self.now.items())[pick % len(self.now)]

    def append_from_outside(self, pick):
        (id, note), line = self.some_note(pick), self.fresh("line")
        self.rig.put(note.path, self.rig.text(note.path) + line + "\n")
        return id, note._replace(lines=(*note.lines, line))

    @precondition(lambda self: self.now)
    @rule(pick=picks, notice=notices)
    def outside_edit(self, pick, notice):
        self.outside(dict([self.append_from_outside(pick)]), notice)

    @precondition(lambda self: self.now)
    @rule(pick=picks, guarded=st.booleans())
    def edit_after_an_outside_edit_that_no_one_noticed(self, pick, guarded):
        id, note = self.append_from_outside(pick)
        guard, line = {"if_rev": self.revs[id, self.seq]} if guarded else {}, self.fresh("line")
        self.apply({id: note})
        sent = self.rig.send({"op": "edit", "id": id, "append": line, **guard})
        self.expect(sent, "conflict" if guarded else None, {id: note._replace(lines=(*note.lines, line))})

    @rule(id=ids, notice=notices)
    def outside_create(self, id, notice):
        if id not in self.now:
            line = self.fresh("line")
            self.rig.put(f"{id}.md", line + "\n")
            self.outside({id: Note(f"{id}.md", (line,), None)}, notice)

    @precondition(lambda self: self.now)
    @rule(pick=picks, notice=notices_of_all)
    def outside_delete(self, pick, notice):
        id, note = self.some_note(pick)
        self.trim(note.path)
        (self.rig.root / note.path).unlink()
        self.outside({id: None}, notice)

    @precondition(lambda self: self.now)
    @rule(pick=picks, notice=notices_of_all)
    def outside_rename(self, pick, notice):
        (id, note), path = self.some_note(pick), f"{self.fresh('renamed')}.md"
        (self.rig.root / note.path).rename(self.rig.root / path)
        self.rig.put("MEMORY.md", self.rig.text().replace(f"({note.path})", f"({path})"))
        self.outside({id: note._replace(path=path)}, notice)

    @precondition(lambda self: self.now)
    @rule(pick=picks, notice=notices)
    def outside_trim(self, pick, notice):
        id, note = self.some_note(pick)
        if note.hook:
            self.trim(note.path)
            self.outside({id: note._replace(hook=None)}, notice)

    @rule(settled=st.booleans())
    def restart(self, settled):
        if settled:
            self.rig.idle()
        self.rig.restart()

    @rule()
    def toggle_resting(self):
        self.rests = not self.rests

    def read(self, seq=None):
        notes = {}
        for id in IDS:
            record = answer(Asked(lambda id=id: self.rig.get(id, seq=seq)))
            if record != "not_found":
                hook = record["hook"] if record["indexed"] else None
                notes[id] = Note(record["path"], lines_of(record["text"]), hook)
                assert self.revs.setdefault((id, seq or self.seq), record["rev"]) == record["rev"]
        return notes

    @rule(pick=picks)
    def read_the_past(self, pick):
        seq = 1 + pick % self.seq
        assert self.read(seq) == self.states[seq]

    @invariant()
    def agrees_with_the_model(self):
        assert self.read() == self.now
        assert self.rig.ids() == sorted(self.now)
        assert self.rig.store.seq == self.seq
        files = {path: lines_of(data.decode()) for path, data in self.rig.files().items()}
        assert files == {"MEMORY.md": ()} | {note.path: note.lines for note in self.now.values()}
        entries = re.findall(r"\]\((.*)\) — (.*)", self.rig.text())
        assert sorted(entries) == sorted((note.path, note.hook) for note in self.now.values() if note.hook)
        if self.rests:
            resting.rest_idle(0)


class Asked(NamedTuple):
    """A call, in the shape of a future."""

    result: object


def test_the_store_behaves_as_the_model(tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())
    seeded = settings(
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # Shrinking 30 steps on real files takes minutes.
        max_examples=30,
        stateful_step_count=30,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Memory(next(folders)), settings=seeded)
