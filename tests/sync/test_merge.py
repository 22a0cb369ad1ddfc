import pytest

from memd import errors, protocol
from memd.sync.conflicts import resolve

NOTE = "---\ntype: project\n---\n\none\ntwo\nthree\n"
STORE = {
    "MEMORY.md": "# Memory\n\nBe brief.\n\n- [N](n.md) — hook\n- [M](m.md) — other\n",
    "n.md": NOTE,
    "m.md": "m\n",
}


@pytest.fixture
def pair(make_rig, remote):
    a, b = make_rig(STORE), make_rig({"MEMORY.md": ""})
    remote.join(a), remote.join(b)
    assert a.files() == b.files() == {path: text.encode() for path, text in STORE.items()}
    return a, b


def meet(a, b):
    results = [rig.sync() for rig in (a, b, a)]
    assert a.files() == b.files() and not any(result["problems"] for result in results)
    assert not b.sync()["pushed"]
    return results[-1]


def test_changes_to_one_record_merge_by_id_across_a_move(pair):
    a, b = pair
    a.edit("n", append="from a", title="New", set={"risk": "high"})
    a.edit("MEMORY", append="Prose from a.")
    b.move("n", "sub/moved.md")
    b.edit("n", append="from b", hook="new hook", set={"pinned": True})
    b.edit("MEMORY", replace={"old": "brief", "new": "kind"})
    assert meet(a, b)["ok"]
    [record] = [each for each in a.list()["records"] if each["id"] != "m"]
    assert (record["id"], record["path"], record["title"], record["hook"]) == (
        "n",
        "sub/moved.md",
        "New",
        "new hook",
    )
    assert a.get("n")["body"].endswith("three\nfrom a\nfrom b\n")
    assert a.get("n")["header"] == {"type": "project", "risk": "high", "pinned": "true"}
    assert "Be kind." in a.text() and "Prose from a." in a.text()


@pytest.mark.parametrize("edit", [{"append": "kept"}, {"hook": "kept"}])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.slow(keep=1)
def test_an_edit_beats_a_delete(pair, edit, first):
    pair[first].remove("n")
    pair[first].remove("m")
    pair[1 - first].edit("n", **edit)
    meet(*pair)
    record = pair[0].get("n")
    assert pair[0].ids() == ["n"] and record["indexed"] and "kept" in record["hook"] + record["body"]
    assert "m.md" not in pair[0].text()


@pytest.mark.parametrize(
    ("id", "change"),
    [
        ("n", lambda text: {"body": text, "force": True}),
        ("n", lambda text: {"hook": text}),
        ("MEMORY", lambda text: {"replace": {"old": "Be brief.", "new": text}}),
    ],
    ids=["body", "entry", "prose"],
)
@pytest.mark.parametrize("keep", "AB")
@pytest.mark.slow(keep=1)
def test_a_true_conflict_keeps_both_texts_until_it_is_resolved(pair, id, change, keep):
    a, b = pair
    a.edit(id, **change("text A"))
    b.edit(id, **change("text B"))
    assert meet(a, b)["conflicts"] == [id]
    [copy] = a.root.glob("*.conflict-*")
    assert "text B" in copy.read_text() and "text B" not in a.text() + a.text("n.md")
    assert a.ids() == ["m", "n"] and f"resolve {id}" in a.findings("sync_conflict")[f"{id}.md"]["fix"]

    a.add("later")
    with pytest.raises(errors.Invalid):
        a.call(resolve, protocol.Resolve, id=id, keep="C")
    a.call(resolve, protocol.Resolve, id=id, keep=keep)
    assert meet(a, b)["ok"] and not copy.exists() and b.get("later")["indexed"]
    everything = b"".join(b.files().values()).decode()
    assert everything.count("text ") == everything.count(f"text {keep}") == 1 and "<!--" not in everything


def test_what_arrives_is_in_history_and_can_be_undone(pair):
    a, b = pair
    before = b.files()
    a.add("new")
    a.sync()
    assert sorted(b.sync()["pulled"]) == ["MEMORY", "new"]
    assert b.history()[0]["source"] == "sync"
    b.undo(b.store.seq)
    assert b.files() == before


def test_joining_a_remote_changes_nothing_there(make_rig, remote):
    files = {f"n{n}.md": "text\n" for n in range(260)}
    remote.join(make_rig(files | {"MEMORY.md": "".join(f"- [N]({path}) — hook\n" for path in files)}))
    head = remote.head()
    assert remote.join(make_rig({"MEMORY.md": ""}))["ok"] and remote.head() == head


def test_a_move_that_one_machine_cannot_make_leaves_one_note(pair, remote):
    a, b = pair
    b.put("plans", "a plain file")
    a.move("m", "plans/m.md")
    a.sync()
    for _ in range(2):
        assert "plans is a file" in b.sync()["problems"][0]
    assert "m.md" not in remote.paths() and a.sync()["ok"] and "(plans/m.md)" in a.text()
    (b.root / "plans").unlink()
    assert meet(a, b)["ok"] and sorted(b.files()) == ["MEMORY.md", "n.md", "plans/m.md"]


def test_a_superseded_note_stays_retired_though_its_hook_was_edited(pair):
    a, b = pair
    a.add("new", supersedes="n")
    b.edit("n", hook="edited")
    meet(a, b)
    assert "(n.md)" not in a.text()


def test_a_sub_item_comes_back_once_with_its_removed_note(pair):
    a, b = pair
    a.remove("m")
    b.edit("MEMORY", replace={"old": "— other\n", "new": "— other\n  - safe to wipe\n"})
    meet(a, b)
    assert a.text() == STORE["MEMORY.md"] + "  - safe to wipe\n"
