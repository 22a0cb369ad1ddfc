import dataclasses
import os
import unicodedata

import pytest

from memd import errors, limits
from memd.config.settings import Settings
from memd.store import Store

NOTE = "---\nname: Deploy\ndescription: how: it works #1\ntype: project\n---\n\nport 8080\n"
STORE = {
    "MEMORY.md": "# Memory\n- [Deploy](deploy.md) — on 8080\n- [DB](db.md) — pg\n",
    "deploy.md": NOTE,
    "db.md": "pg\n",
}


@pytest.fixture
def rig(make_rig):
    return make_rig(STORE)


def test_add_writes_the_record_and_its_entry(rig):
    reply = rig.add("ci", "CI", "runs on push", type="reference", body="make test", set={"pinned": True})
    record = rig.get("ci")
    assert reply["records"] == [{"id": "ci", "rev": record["rev"]}]
    assert (record["title"], record["hook"], record["type"]) == ("CI", "runs on push", "reference")
    assert record["body"] == "make test\n"
    assert record["header"]["id"] == "ci"
    assert "  pinned: true\n" in record["text"]
    assert rig.text() == STORE["MEMORY.md"] + "- [CI](ci.md) — runs on push\n"


def test_invariant_by_id_never_by_position(rig):
    rev = rig.get("db")["rev"]
    rig.put("MEMORY.md", "- [DB](db.md) — pg\n")
    rig.edit("db", hook="postgres", if_rev=rev)
    assert rig.text() == "- [DB](db.md) — postgres\n"


def test_invariant_files_are_the_truth(rig):
    rig.put("db.md", "mysql\n")
    rig.edit("db", append="v8")
    assert rig.text("db.md") == "mysql\nv8\n"
    assert [commit["source"] for commit in rig.history("db")] == ["client", "outside", "outside"]


def test_invariant_all_or_nothing(rig):
    before = rig.files()
    with pytest.raises(errors.NotFound) as refusal:
        rig.commit({"op": "edit", "id": "db", "append": "x", "hook": "y"}, {"op": "remove", "id": "deplyo"})
    assert refusal.value.details | {"change": 1, "nearest": ["deploy"]} == refusal.value.details
    assert rig.files() == before
    assert rig.store.seq == 1


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
    ],
)
def test_invariant_bytes_are_kept(make_rig, encode):
    rig = make_rig({path: encode(text) for path, text in STORE.items()})
    assert rig.get("deploy")["body"] == "port 8080\n"
    rig.edit("deploy", replace={"old": "8080", "new": "9090"}, hook="on 9090")
    assert rig.files() == {path: encode(text.replace("8080", "9090")) for path, text in STORE.items()}


def test_invariant_one_writer(rig, tmp_path):
    with pytest.raises(errors.Busy):
        Store.open(dataclasses.replace(rig.store.info, state_dir=str(tmp_path / "other")))


def test_invariant_no_silent_skip(rig, tmp_path):
    (tmp_path / "private.md").write_text("outside")
    (rig.root / "link.md").symlink_to(tmp_path / "private.md")
    (rig.root / "linked").symlink_to(tmp_path)
    (rig.root / "broken.md").symlink_to("nowhere.md")
    os.mkfifo(rig.root / "pipe.md")
    rig.put("huge.md", b"x" * (limits.FILE_BYTES + 1))
    rig.put("full.md", b"x" * limits.FILE_BYTES)
    rig.put("binary.md", bytes(range(256)))
    rig.put(os.fsdecode(b"caf\xe9.md"), "latin")
    listing = rig.list()
    assert [record["id"] for record in listing["records"]] == ["binary", "db", "deploy", "full"]
    problems = {"link.md", "linked/", "broken.md", "pipe.md", "huge.md", "caf\\xe9.md"}
    assert {problem["path"] for problem in listing["problems"]} == problems
    assert listing["records"][0]["warnings"]
    for id, error in (("huge", errors.TooLarge), ("full", errors.TooLarge), ("link", errors.Invalid)):
        with pytest.raises(error):
            rig.edit(id, append="more")
    with pytest.raises(errors.Invalid, match="symlink"):
        rig.move("db", "linked/db.md")
    assert (tmp_path / "private.md").read_text() == "outside"


def test_a_symlink_is_written_through(make_rig, tmp_path):
    rig = make_rig(STORE, settings=Settings(follow_symlinks=True))
    (tmp_path / "far.md").write_text("far\n")
    (rig.root / "far.md").symlink_to(tmp_path / "far.md")
    (rig.root / "near.md").symlink_to("db.md")
    rig.edit("far", append="more")
    rig.edit("near", append="more")
    assert (rig.root / "far.md").is_symlink() and (rig.root / "near.md").is_symlink()
    assert ((tmp_path / "far.md").read_text(), rig.text("db.md")) == ("far\nmore\n", "pg\nmore\n")
    rig.remove("far")
    assert (tmp_path / "far.md").exists() and not (rig.root / "far.md").is_symlink()


@pytest.mark.parametrize("change", [{"append": "x"}, {"hook": "other"}, {"title": "Other"}])
def test_a_stale_rev_is_refused_with_the_current_text(rig, change):
    stale = rig.get("db")["rev"]
    rig.edit("db", **change)
    with pytest.raises(errors.Conflict) as refusal:
        rig.edit("db", body="mine", if_rev=stale, force=True)
    current = rig.get("db")
    assert (refusal.value.details["rev"], refusal.value.details["text"]) == (current["rev"], current["text"])


def test_one_rev_guards_several_changes_of_a_commit(rig):
    rev = rig.get("db")["rev"]
    rig.commit(*({"op": "edit", "id": "db", "append": text, "if_rev": rev} for text in "ab"))
    assert rig.text("db.md") == "pg\na\nb\n"


def test_a_refusal_leaves_no_trace_on_its_batch(rig):
    first = rig.send({"op": "edit", "id": "db", "append": "one"})
    refused = rig.send({"op": "edit", "id": "db", "append": "never"}, {"op": "remove", "id": "nothing"})
    last = rig.send({"op": "edit", "id": "db", "append": "two"})
    assert (last.result()["seq"], first.result()["seq"]) == (3, 2)
    assert isinstance(refused.exception(), errors.NotFound)
    assert rig.text("db.md") == "pg\none\ntwo\n"
    assert rig.get("db", seq=2)["text"] == "pg\none\n"


@pytest.mark.parametrize(
    "id",
    ["", "../x", "/x", "a/b", "a.md", "a b", "a\n", "x" * 101, "MEMORY", "memory-overflow-1", "readme", ".a"],
)
def test_a_bad_id_is_refused(rig, id):
    with pytest.raises(errors.Invalid):
        rig.add(id, "Title")
    assert rig.files().keys() == STORE.keys()


@pytest.mark.parametrize("id", ["x" * 100, "記" * 100, "हिंदी", "-a_1", "0123"])
def test_an_id_may_be_of_any_script(rig, id):
    rig.add(id, "Title")
    rig.restart()
    assert rig.get(id)["indexed"]


@pytest.mark.parametrize("id", ["café", "CAFÉ", "DB", "loose"])
def test_an_add_never_takes_a_name_in_use(rig, id):
    rig.put(unicodedata.normalize("NFD", "café.md"), "x")
    rig.ids()
    rig.put("loose.md", "not seen yet")
    with pytest.raises(errors.Exists) as refusal:
        rig.add(id)
    assert refusal.value.details["rev"] == rig.get(refusal.value.details["id"])["rev"]


@pytest.mark.parametrize(
    "path", ["../a.md", "/tmp/a.md", "a/../../a.md", ".git/a.md", "a.txt", "MEMORY.md", "a\n.md"]
)
def test_a_move_stays_among_the_records(rig, path):
    with pytest.raises(errors.Invalid):
        rig.move("db", path)


def test_a_move_keeps_the_id_and_mends_every_pointer(make_rig):
    hub = "- [DB](db.md)\n- [A](a.md)\n- [B](b.md)\n"
    rig = make_rig(STORE | {"archive.md": hub, "a.md": "see [DB](db.md)", "b.md": ""})
    with pytest.raises(errors.Exists):
        rig.move("db", "Deploy.md")
    rig.move("db", "infra/my db.md")
    rig.restart()
    assert (rig.get("db")["path"], rig.get("db")["hook"]) == ("infra/my db.md", "pg")
    assert rig.text("archive.md") == hub.replace("db.md", "infra/my%20db.md")
    rig.remove("db")
    assert rig.text("archive.md") == "- [A](a.md)\n- [B](b.md)\n"
    assert rig.text() == "# Memory\n- [Deploy](deploy.md) — on 8080\n"


def test_a_body_needs_its_guard(rig):
    with pytest.raises(errors.Invalid, match="overwrite"):
        rig.edit("deploy", body="new")
    rig.edit("deploy", body="new\n", force=True)
    assert rig.text("deploy.md") == NOTE.replace("port 8080", "new")


def test_many_may_create_at_once(rig):
    replies = [rig.send({"op": "edit", "id": "log", "create": True, "append": str(n)}) for n in range(5)]
    assert [reply.result()["seq"] for reply in replies] == [2, 3, 4, 5, 6]
    assert rig.get("log")["body"] == "0\n1\n2\n3\n4\n"
    assert rig.text().count("log.md") == 1


def test_the_index_is_edited_but_never_removed(rig):
    rig.edit("MEMORY", append="Prefer small commits.")
    assert rig.history()[0]["ids"] == ["MEMORY"]
    for change in ({"op": "remove"}, {"op": "move", "path": "x.md"}, {"op": "edit", "hook": "x"}):
        with pytest.raises(errors.Invalid):
            rig.commit({"id": "MEMORY", **change})


def test_a_change_to_nothing_makes_no_commit(rig):
    assert rig.edit("db", hook="pg") | {"seq": 1, "changed": False} == rig.edit("db", hook="pg")


def test_a_retry_gets_the_first_answer(rig):
    change = {"op": "edit", "id": "db", "append": "once"}
    twins = [rig.send(change, key="k"), rig.send(change, key="k")]
    first = twins[0].result()
    rig.restart()
    assert twins[1].result() == first == rig.commit(change, key="k")
    assert rig.text("db.md") == "pg\nonce\n"
    with pytest.raises(errors.Invalid, match="another request"):
        rig.commit(change | {"append": "twice"}, key="k")


def test_a_successor_takes_the_entry_and_closes_the_old_fact(rig):
    rig.add("deploy2", "Deploy", "on 9090", supersedes="deploy", set={"valid_from": "2026-03-01"})
    assert rig.text() == STORE["MEMORY.md"].replace("deploy.md) — on 8080", "deploy2.md) — on 9090")
    assert rig.ids() == ["db", "deploy2"]
    assert rig.ids(all=True) == ["db", "deploy", "deploy2"]
    assert rig.ids(valid_at="2026-01-15") == ["db", "deploy"]


def test_a_file_from_a_newer_memd_is_not_edited(rig):
    rig.put("db.md", "---\nmetadata:\n  schema: 2\n---\n")
    with pytest.raises(errors.Invalid, match="schema 2"):
        rig.edit("db", append="x")


def test_a_notebook_keeps_to_its_own_files(make_rig):
    rig = make_rig(
        {"MEMORY.md": "Prose.\n", "memory/2026-01-01.md": "day", "SOUL.md": "x", "skills/a.md": "x"}
    )
    rig.add("topic")
    assert {record["path"] for record in rig.list()["records"]} == {"memory/2026-01-01.md", "memory/topic.md"}
