import shutil

import pytest

from memd import errors

INDEX = "# Memory\n* **[A](a.md)**: first\n- [B](b.md) — second\n"
STORE = {"MEMORY.md": INDEX, "a.md": "a\n", "b.md": "b\n", "README.md": "about", "sub/c.md": b"\xffc\0"}


@pytest.fixture
def rig(make_rig):
    return make_rig(STORE)


def test_history_tells_who_what_and_why(rig):
    rig.commit({"op": "edit", "id": "a", "hook": "new"}, actor="s1", reason="why")
    rig.clock.advance(7200)
    rig.put("b.md", "outside\n")
    told = [(c["seq"], c["actor"], c["source"], c["reason"], c["ids"]) for c in rig.history()]
    assert told[:2] == [(3, "outside", "outside", "", ["b"]), (2, "s1", "client", "why", ["a"])]
    for filter, seqs in (
        ({"id": "a"}, [2, 1]),
        ({"id": "MEMORY"}, [2, 1]),
        ({"by": "s1"}, [2]),
        ({"since": "1h"}, [3]),
    ):
        assert [commit["seq"] for commit in rig.history(**filter)] == seqs
    assert "-b\n+outside\n" in rig.diff(3)["files"][0]["diff"]


def test_reads_as_of_a_past_time(rig):
    rev = rig.edit("a", append="two", hook="then")["records"][0]["rev"]
    rig.remove("a")
    then = rig.history()[1]["time"]
    past = rig.get("a", as_of=then)
    assert (past["text"], past["hook"], past["rev"]) == ("a\ntwo\n", "then", rev)
    assert rig.ids(as_of=then) == ["a", "b", "sub/c"]
    for params in ({"as_of": "2001-01-01"}, {"seq": 3}, {"seq": 99}):
        with pytest.raises(errors.NotFound):
            rig.get("a", **params)


CHANGES = [
    {"op": "add", "id": "n", "title": "N", "hook": "h"},
    {"op": "add", "id": "n", "title": "N", "hook": "h", "supersedes": "a"},
    {"op": "edit", "id": "a", "append": "x", "hook": "y"},
    {"op": "edit", "id": "sub/c", "hook": "y"},
    {"op": "edit", "id": "MEMORY", "replace": {"old": "# Memory", "new": "# Notes"}},
    {"op": "remove", "id": "a"},
    {"op": "move", "id": "a", "path": "deep/er/a.md"},
]


@pytest.mark.parametrize("change", CHANGES)
def test_undo_gives_the_bytes_back_and_can_be_undone(rig, change):
    before = rig.files()
    seq = rig.commit(change)["seq"]
    after = rig.files()
    undone = rig.undo(seq)["seq"]
    assert rig.files() == before
    rig.undo(undone)
    assert rig.files() == after


@pytest.mark.parametrize("change", CHANGES)
def test_undo_keeps_later_changes_to_other_entries(rig, change):
    seq = rig.commit(change)["seq"]
    rig.edit("b", hook="later")
    rig.undo(seq)
    assert rig.text() == INDEX.replace("second", "later")


def test_undo_splices_an_entry_that_shares_its_line(make_rig):
    rig = make_rig(STORE | {"MEMORY.md": "- [A](a.md) · [B](b.md)\n"})
    rig.edit("a", title="A2")
    rig.edit("b", title="B2")
    rig.undo(2)
    assert rig.text() == "- [A](a.md) · [B2](b.md)\n"


@pytest.mark.parametrize("later", [{"append": "y"}, {"hook": "y"}])
def test_undo_is_refused_after_a_later_change_to_the_record(rig, later):
    rig.edit("a", append="x")
    rig.edit("a", **later)
    with pytest.raises(errors.Conflict, match="commit 2"):
        rig.undo(2)


def test_undo_by_actor_is_one_commit(rig):
    for actor, id in (("bad", "a"), ("good", "b"), ("bad", "a")):
        rig.commit({"op": "edit", "id": id, "append": actor, "hook": f"{actor}{rig.store.seq}"}, actor=actor)
    assert rig.undo(by="bad", since="1h")["seq"] == 5
    assert (rig.text("a.md"), rig.text("b.md"), rig.text()) == (
        "a\n",
        "b\ngood\n",
        INDEX.replace("second", "good2"),
    )


def test_invariant_nothing_is_lost_to_a_stale_copy_of_the_index(rig):
    rig.add("n")
    rig.put("MEMORY.md", INDEX)
    overwrite = rig.history()[0]
    assert (overwrite["reason"], overwrite["ids"]) == ("dropped the entry of n", ["MEMORY", "n"])
    rig.add("m")
    rig.undo(overwrite["seq"])
    assert rig.get("n")["indexed"] and rig.get("m")["indexed"]


def test_restore_touches_only_its_own_entry(rig):
    rig.remove("a")
    rig.edit("b", hook="later")
    rig.restore("a", seq=1)
    assert rig.text("a.md") == "a\n"
    assert rig.text() == "# Memory\n- [B](b.md) — later\n* **[A](a.md)**: first\n"


def test_restore_all_plans_first_and_keeps_newer_files(rig):
    original = rig.files()
    rig.add("n")
    rig.move("a", "tmp.md")
    rig.move("b", "a.md")
    changed = rig.files()
    plan = rig.restore(all=True, seq=1)
    assert (plan["applied"], plan["kept"], rig.files()) == (False, ["n.md"], changed)
    rig.restore(all=True, seq=1, apply=True)
    assert rig.files() == original | {"n.md": changed["n.md"]}
    rig.restore(all=True, seq=1, apply=True, prune=True)
    assert rig.files() == original


@pytest.mark.parametrize("restart", [False, True])
def test_a_deleted_store_is_offline_until_it_is_restored(rig, restart):
    original = rig.files()
    shutil.rmtree(rig.root)
    if restart:
        rig.restart()
    with pytest.raises(errors.Unavailable, match="offline"):
        rig.edit("a", append="x")
    assert len(rig.restore(all=True, as_of="now")["files"]) == len(original)
    assert not rig.root.exists()
    rig.restore(all=True, as_of="now", apply=True)
    assert rig.files() == original
    assert rig.edit("a", append="x")["changed"]


def test_a_deleted_index_is_restored_alone(rig):
    (rig.root / "MEMORY.md").unlink()
    rig.put("a.md", "newer\n")
    rig.restore("MEMORY", seq=1)
    assert (rig.text(), rig.get("a")["text"]) == (INDEX, "newer\n")


@pytest.mark.parametrize("interleaved", [False, True])
def test_undo_by_an_actor_reverts_runs_of_commits_and_keeps_what_others_did(make_rig, interleaved):
    rig = make_rig({"MEMORY.md": "- [A](a.md) — a\n- [B](b.md) — b\n", "a.md": "a\n", "b.md": "b\n"})
    for n in range(6):
        rig.commit({"op": "edit", "id": "a", "append": str(n), "hook": f"a{n}"}, actor="X")
        rig.commit({"op": "add", "id": f"n{n}", "title": "N", "hook": str(n)}, actor="X")
        if interleaved or n == 5:
            rig.commit({"op": "edit", "id": "b", "hook": f"b{n}"}, actor="Y")
    rig.undo(by="X")
    assert rig.ids() == ["a", "b"] and rig.text("a.md") == "a\n"
    assert rig.text() == "- [A](a.md) — a\n- [B](b.md) — b5\n"
