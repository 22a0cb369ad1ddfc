"""A power cut at any step of `merge` or `move --to` loses nothing, and the same request then finishes it."""

import shutil
from contextlib import closing

import pytest

from memd import errors, protocol
from memd.transfer.merge import merge
from memd.transfer.move import move
from tests.durability.crashes import journal_of, likeness
from tests.durability.disks import ForgetfulDisk, lay_out
from tests.rig import FakeClock, Rig

SOURCE = {"MEMORY.md": "- [A](a.md) — theirs\n- [B](b.md) — b\n", "a.md": "their a\n", "b.md": "b\n"}
TARGET = {"MEMORY.md": "- [A](a.md) — ours\n", "a.md": "our a\n"}


def merging(source, target):
    merge(source.store, target.store, protocol.Merge(source="source", apply=True, key="k"), None)


def moving(source, target):
    move(source.store, target.store, protocol.MoveTo(id="b", to="target", key="k"))


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    monkeypatch.setattr(FakeClock, "now", lambda clock: 2e9)


def power_cuts(folder, request, atomic_swap):
    """Run the request. Returns both stores' files at its end, and each state that a cut could have left."""
    rigs, states = [], {}
    for name, files in (("source", SOURCE), ("target", TARGET)):
        with closing(Rig(folder / name, files, name=name)) as rig:
            rig.edit("a", append="edited")
            rig.idle()
        rigs.append(Rig(folder / name, name=name, disk=ForgetfulDisk(rig.root, atomic_swap)))

    def cut(*_):
        journals = [journal_of(rig.home) for rig in rigs]
        for survives in ((False, False), (False, True), (True, False), (True, True)):
            disks = [
                rig.disk.after_power_cut(lambda kept=kept: kept)
                for rig, kept in zip(rigs, survives, strict=True)
            ]
            key = (*map(likeness, disks), *(gist for _, gist in journals))
            states[key] = list(zip(disks, (data for data, _ in journals), strict=True))

    for rig in rigs:
        rig.disk.before = cut
    request(*rigs)
    cut()
    for rig in rigs:
        rig.disk.before = None
        rig.close()
    return [rig.files() for rig in rigs], states.values()


@pytest.mark.parametrize("atomic_swap", [True, False], ids=["atomic", "plain"])
@pytest.mark.parametrize("request_", [merging, moving])
@pytest.mark.slow(keep=1)
def test_a_power_cut_at_any_step_loses_nothing(tmp_path, request_, atomic_swap):
    finished, states = power_cuts(tmp_path / "cut", request_, atomic_swap)
    copies_of_b = set()
    for state in states:
        shutil.rmtree(tmp_path / "cut")
        for name, (inodes, journal) in zip(("source", "target"), state, strict=True):
            lay_out(tmp_path / "cut" / name / "mem", inodes)
            (tmp_path / "cut" / name / "state").mkdir()
            (tmp_path / "cut" / name / "state/journal.db").write_bytes(journal)
        on_disk = [
            inode.data for inodes, _ in state for name, inode in inodes.items() if name.endswith(".md")
        ]
        assert {b"b\n", b"their a\nedited\n", b"our a\nedited\n"} <= set(on_disk)
        source, target = rigs = [Rig(tmp_path / "cut" / name, name=name) for name in ("source", "target")]
        copies_of_b.add(sum("b" in rig.ids() for rig in rigs))
        assert all(each["indexed"] for rig in rigs for each in rig.list()["records"])
        request_(source, target)
        assert [rig.files() for rig in rigs] == finished
        if request_ is merging:
            assert [each["source"] for each in target.history("a-2")] == ["upkeep", "merge", "merge"]
        for rig in rigs:
            rig.close()
    assert copies_of_b == {1, 2} and len(states) > 10


def test_a_record_that_is_edited_in_mid_move_stays_in_both_stores(tmp_path):
    with closing(Rig(tmp_path / "a", SOURCE)) as source, closing(Rig(tmp_path / "b", TARGET)) as target:
        target.store.on_commit(lambda: source.put("b.md", "newer\n"))
        with pytest.raises(errors.Conflict, match="in both stores"):
            moving(source, target)
        assert (source.text("b.md"), target.text("b.md")) == ("newer\n", "b\n")
