"""`history --sessions`, `diff --by` and `undo --by`."""

import random
import shlex

import pytest

from memd import errors, protocol
from memd.config.settings import IndexSettings, Settings
from memd.store import reads

INDEX = "# Memory\n\nBe brief.\n\n- [A](a.md) — first\n- [B](b.md) — second\n"
LINES = "one\ntwo\nthree\nfour\nfive\n"
STORE = {"MEMORY.md": INDEX, "a.md": LINES, "b.md": "b\n"}


@pytest.fixture
def rig(make_rig):
    return make_rig(STORE)


def by(rig, actor, id, op="edit", **fields):
    if "old" in fields:
        fields = {"replace": fields}
    return rig.commit({"op": op, "id": id, **fields}, actor=actor)


def net(rig, actor):
    files = rig.call(reads.diff, protocol.Diff, by=actor)["files"]
    return [
        (each["path"], [line for line in each["diff"].splitlines()[3:] if line[0] in "+-"]) for each in files
    ]


def test_sessions_are_listed_with_what_they_touched(rig):
    for actor, id in (("s1", "a"), ("s2", "b"), ("s1", "b")):
        by(rig, actor, id, append=actor)
    listed = rig.call(reads.sessions, protocol.History)["sessions"]
    assert [(each["actor"], each["commits"], each["ids"]) for each in listed] == [
        ("s1", 2, ["b", "a"]),
        ("s2", 1, ["b"]),
    ]
    assert listed[0]["first"] < listed[1]["last"] < listed[0]["last"]


def test_a_unique_prefix_names_an_actor_and_a_whole_name_wins(rig):
    for actor in ("3f2a-1", "3f9b-2", "3f9b-22"):
        by(rig, actor, "a", append=actor)
    assert [each["actor"] for each in rig.history(by="3f2")] == ["3f2a-1"]
    assert [each["actor"] for each in rig.history(by="3f9b-2")] == ["3f9b-2"]
    with pytest.raises(errors.Invalid, match="3f2a-1, 3f9b-2, 3f9b-22"):
        rig.undo(by="3f")
    for nobody in ("", "%", "x"):
        with pytest.raises(errors.NotFound):
            rig.undo(by=nobody)
    rig.undo(by="3f2")
    assert rig.text("a.md") == LINES + "3f9b-2\n3f9b-22\n"


def test_the_net_change_leaves_out_what_others_did_and_what_was_taken_back(rig):
    by(rig, "S", "a", old="one", new="1")
    by(rig, "O", "a", old="three", new="3")
    by(rig, "S", "a", old="1", new="uno")
    by(rig, "S", "n", "add", title="N", hook="h")
    by(rig, "S", "n", "remove")
    assert net(rig, "S") == [("a.md", ["-one", "+uno"])]


def test_changes_that_another_wrote_over_are_shown_one_by_one(rig):
    for actor, old, new in (("S", "one", "1"), ("O", "1", "I"), ("S", "I", "uno")):
        by(rig, actor, "a", old=old, new=new)
    assert net(rig, "S") == [("a.md", ["-one", "+1"]), ("a.md", ["-I", "+uno"])]


def test_a_dry_run_shows_the_plan_and_changes_nothing(rig):
    by(rig, "S", "a", "remove")
    before = rig.files()
    for params in ({"by": "S"}, {"seq": 2}):
        plan = rig.undo(dry_run=True, key="k", **params)
        assert [(each["path"], each["change"]) for each in plan["files"]] == [
            ("MEMORY.md", "changed"),
            ("a.md", "added"),
        ]
        assert (plan["applied"], plan["changed"], rig.store.seq, rig.files()) == (False, False, 2, before)
    assert rig.undo(by="S", key="k")["applied"]
    assert rig.files() == {path: text.encode() for path, text in STORE.items()}


def test_other_lines_of_the_same_files_are_kept(rig):
    by(rig, "S", "a", old="two", new="wrong")
    by(rig, "O", "a", old="three", new="3")
    by(rig, "S", "a", append="junk", hook="junk")
    by(rig, "O", "a", append="six", title="Alpha")
    by(rig, "S", "MEMORY", old="Be brief.", new="Ramble.")
    by(rig, "O", "n", "add", title="N", hook="new")
    rig.undo(by="S")
    assert rig.text("a.md") == "one\ntwo\n3\nfour\nfive\nsix\n"
    assert rig.text() == INDEX.replace("[A]", "[Alpha]") + "- [N](n.md) — new\n"
    assert not rig.undo(by="S")["changed"]


def test_a_date_that_both_sessions_set_in_the_header_is_no_conflict(make_rig):
    rig = make_rig(STORE | {"a.md": f"---\nmodified: 2026-01-01\n---\n{LINES}"})
    for actor, day, old in (("S", "02", "one"), ("O", "03", "five")):
        replace = {"old": old, "new": actor}
        by(rig, actor, "a", replace=replace, set={"modified": f"2026-01-{day}"})
    rig.undo(by="S")
    assert rig.get("a")["body"] == LINES.replace("five", "O")
    assert rig.get("a")["header"]["modified"] == "2026-01-03"


def test_entries_follow_the_files_that_go_or_move_back(rig):
    by(rig, "S", "a", "move", path="old/a.md")
    by(rig, "S", "n", "add", title="N", hook="junk")
    by(rig, "O", "a", hook="better")
    by(rig, "O", "b", hook="second")
    rig.undo(by="S")
    assert rig.files() == {
        "MEMORY.md": INDEX.replace("first", "better").encode(),
        "a.md": LINES.encode(),
        "b.md": b"b\n",
    }


CONFLICTS = {
    "the same line": ({"id": "a", "old": "two", "new": "x"}, lambda rig: by(rig, "O", "a", old="x", new="y")),
    "an added line": ({"id": "a", "append": "x"}, lambda rig: by(rig, "O", "a", old="x", new="y")),
    "the hook": ({"id": "a", "hook": "x"}, lambda rig: by(rig, "O", "a", hook="y")),
    "rm": ({"id": "a", "append": "x"}, lambda rig: (rig.root / "a.md").unlink()),
    "a new record": ({"id": "n", "create": True}, lambda rig: by(rig, "O", "n", append="y")),
    "a new record's hook and pin": (
        {"id": "n", "create": True},
        lambda rig: by(rig, "O", "n", hook="corrected", set={"pinned": True}),
    ),
    "a deleted line of the index": (
        {"id": "MEMORY", "old": "brief", "new": "x"},
        lambda rig: by(rig, "O", "MEMORY", old="Be x.\n", new=""),
    ),
    "prose": (
        {"id": "MEMORY", "old": "brief", "new": "x"},
        lambda rig: by(rig, "O", "MEMORY", old="x", new="y"),
    ),
}


@pytest.mark.parametrize("case", CONFLICTS)
@pytest.mark.parametrize("way", ["command", "keep"])
def test_a_conflict_names_the_record_and_both_ways_out_work(rig, case, way):
    change, later = CONFLICTS[case]
    by(rig, "S", **change)
    by(rig, "S", "b", append="junk")
    later(rig)
    rig.history()
    before = rig.files()
    with pytest.raises(errors.Conflict, match=f": {change['id']} has changed") as refused:
        rig.undo(by="S")
    assert rig.files() == before and f"--keep {change['id']}." in refused.value.hint
    if way == "keep":
        rig.undo(by="S", keep=[change["id"]])
        assert rig.files() == before | {"b.md": b"b\n"}
        return
    verb, id, *seq = shlex.split(refused.value.hint.partition("memctl ")[2])
    rig.restore(id, seq=int(seq[1])) if verb == "restore" else rig.remove(id)
    rig.undo(by="S")
    assert rig.files() == {path: text.encode() for path, text in STORE.items()}


def test_the_hint_for_the_commit_that_made_a_record_removes_it(rig):
    rig.add("n")
    rig.edit("n", append="y")
    with pytest.raises(errors.Conflict) as refused:
        rig.undo(2)
    assert refused.value.hint.endswith(": memctl remove n --store mem")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow(keep=1)
def test_an_undone_session_leaves_what_the_other_alone_would_have_made(make_rig, seed):
    """The index is small, so that entries move to overflow pages meanwhile."""
    draw, settings = random.Random(seed), Settings(index=IndexSettings(max_lines=14))
    files = {f"{who}{n}.md": f"{who} {n}\n" for who in "so" for n in range(3)}
    files["MEMORY.md"] = "# Memory\n\n" + "".join(f"- [{path}]({path}) — h\n" for path in files)
    rig = make_rig(files | {"shared.md": "s\n\no\n"}, settings=settings)
    expected = {each["id"]: (rig.get(each["id"])["body"], each["hook"]) for each in rig.list()["records"]}
    for step in range(30):
        who = draw.choice("so")
        id, op = draw.choice([id for id in rig.ids() if id[0] == who and id != "shared"]), draw.random()
        if op < 0.35:
            id = f"{who}-{step}"
            by(rig, who, id, "add", title="T", hook=str(step), body=f"{step}\n")
        elif op < 0.6:
            by(rig, who, id, append=str(step), hook=str(step))
        elif op < 0.7:
            by(rig, who, id, "move", path=f"d{step}/{id}.md")
        elif op < 0.8 and id not in ("s0", "o0"):
            by(rig, who, id, "remove")
        else:
            by(rig, who, "shared", append=f"{who}{step}")
            if who == "o":
                expected["shared"] = expected["shared"][0] + f"o{step}\n", ""
        if who == "o":
            expected.pop(id, None)
            expected |= {id: (rig.get(id)["body"], rig.get(id)["hook"])} if id in rig.ids() else {}
    rig.undo(by="s")
    assert {id: (rig.get(id)["body"], rig.get(id)["hook"]) for id in rig.ids()} == expected
    assert [
        each
        for each in rig.audit()["findings"]
        if each["path"] != "shared.md" and each["kind"] not in ("over_budget", "nearly_full")
    ] == []
