"""Acknowledged means durable, and all or nothing: at every I/O step of each kind of commit."""

import itertools
import os

import pytest

from tests.durability.crashes import Trial, Violation
from tests.durability.disks import ForgetfulDisk
from tests.rig import FakeClock

EDIT = {"op": "edit", "id": "a", "append": "alpha three"}
ADD = {"op": "add", "id": "new", "title": "New", "hook": "about new", "body": "fresh"}
REMOVE = {"op": "remove", "id": "c"}
MOVE = {"op": "move", "id": "a", "path": "old/notes/a.md"}
REWORD = {"op": "edit", "id": "a", "hook": "reworded", "replace": {"old": "one", "new": "1"}}

KINDS = {
    "edit": {"requests": [[EDIT]]},
    "add": {"requests": [[ADD]]},
    "remove": {"requests": [[REMOVE]]},
    "move": {"requests": [[MOVE]]},
    "multi-record": {"requests": [[EDIT, ADD, REMOVE]]},
    "batch": {"requests": [[EDIT], [REWORD], [REMOVE]]},
    "void": {"requests": [[ADD]], "race": True},
}


def cases(*quick):
    """Each kind with each way to swap. Only those that are named run without MEMD_TEST_ALL."""
    found = []
    for kind, (swap, is_atomic) in itertools.product(KINDS, {"atomic": True, "plain": False}.items()):
        name = f"{kind}-{swap}"
        found.append(pytest.param(kind, is_atomic, id=name, marks=[] if name in quick else pytest.mark.slow))
    return pytest.mark.parametrize(("kind", "atomic_swap"), found)


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    """So that each run takes the same steps, and writes the same dates."""
    monkeypatch.setattr(FakeClock, "now", lambda clock: 2e9)
    monkeypatch.setattr(FakeClock, "monotonic", lambda clock: 1000 + clock.ahead)


@cases("add-atomic", "void-atomic", "edit-plain")
@pytest.mark.slow(keep=1)
def test_invariant_acknowledged_means_durable_and_visible(tmp_path, record_property, kind, atomic_swap):
    trial = Trial(tmp_path, **KINDS[kind], atomic_swap=atomic_swap)
    trial.cut_everywhere()
    record_property("covered", dict(trial.counts))


@cases("edit-atomic", "add-plain")
@pytest.mark.slow(keep=1)
def test_a_failed_call_at_any_step_loses_nothing(tmp_path, record_property, kind, atomic_swap):
    trial = Trial(tmp_path, **KINDS[kind], atomic_swap=atomic_swap)
    trial.fail_everywhere()
    record_property("covered", dict(trial.counts))


@pytest.mark.parametrize(
    ("skipped", "violation"),
    [(os.path.isfile, "a file is torn"), (os.path.isdir, "a power cut undoes an answer")],
    ids=["file", "folder"],
)
def test_the_checker_fails_when_an_fsync_is_taken_out(tmp_path, skipped, violation):
    class Careless(ForgetfulDisk):
        def sync(self, path):
            if not skipped(path):
                super().sync(path)

    trial = Trial(tmp_path, [[EDIT]], atomic_swap=True, disk=Careless)
    with pytest.raises(Violation, match=violation):
        trial.cut_everywhere()


def test_the_journal_syncs_each_transaction(rig):
    """The simulated disk takes that for granted."""
    for _ in range(2):
        with rig.state.journal.transaction() as db:
            names = ("journal_mode", "synchronous", "fullfsync")
            assert [db.execute(f"PRAGMA {name}").fetchone()[0] for name in names] == ["wal", 2, 1]
        rig.restart()


def test_a_batch_costs_one_sync_of_its_file_one_transaction_and_one_sync_of_the_folder(rig):
    rig.add("a")
    rig.restart(disk := ForgetfulDisk(rig.root))
    steps = []
    disk.before = lambda kind, path: steps.append(kind)
    futures = [rig.send({"op": "edit", "id": "a", "append": str(number)}) for number in range(16)]
    rig.writer.step()
    assert [future.result()["seq"] for future in futures] == list(range(3, 19))
    assert steps == ["create", "write", "sync", "journal", "journaled", "rename", "sync", "unlink"]
