import os
import time

import pytest

from memd import protocol, times
from memd.config.settings import IndexSettings, Settings
from memd.transfer.merge import merge
from tests import prelude
from tests.rig import DAY, Rig

SAME = "---\nname: same\ndescription: shared\nmetadata:\n  modified: {}\n---\nThe same.\n"
OLD = {
    "MEMORY.md": (
        "# Old\n\n## Rules\n- NEVER force-push.\n- Be brief.\n\n## Notes\n"
        "- [A](a.md) — theirs\n- [B](b.md) — only theirs\n"
        "- [Same](same.md) — same\n- [Twin](twin.md) — twin\n"
    ),
    "a.md": "---\nmetadata:\n  id: a\n---\nTheir a.\n",
    "b.md": "See [a](a.md) and [twin](twin.md).\n",
    "same.md": SAME.format("2026-01-01"),
    "twin.md": "Twins.\n",
}
NEW = {
    "MEMORY.md": (
        "# New\n\n## Notes\n- [A](a.md) — ours\n- [Same](same.md) — same\n- [Twin](double.md) — twin\n"
        "\n## Rules\n- Be brief.\n"
    ),
    "a.md": "Our a.\n",
    "same.md": SAME.format("2026-02-02"),
    "double.md": "Twins.\n",
}


@pytest.fixture
def pair(tmp_path):
    rigs = []

    def make(old=OLD, new=NEW, **options):
        rigs.extend(
            [Rig(tmp_path / "old", old, name="old"), Rig(tmp_path / "new", new, name="new", **options)]
        )
        return rigs

    yield make
    for rig in rigs:
        rig.close()


def run(old, new, apply=True):
    return merge(old.store, new.store, protocol.Merge(source="old", apply=apply), None)


def test_equal_notes_become_one_and_namesakes_are_both_kept(pair):
    old, new = pair()
    before, source = new.files(), old.files()
    assert run(old, new, apply=False)["files"] and (new.files(), new.store.seq) == (before, 1)
    merged = run(old, new)
    assert new.text() == (
        "# New\n\n## Notes\n- [A](a.md) — ours\n- [Same](same.md) — same\n- [Twin](double.md) — twin\n"
        "- [A](a-2.md) — theirs\n- [B](b.md) — only theirs\n\n## Rules\n- Be brief.\n- NEVER force-push.\n"
    )
    assert new.ids() == ["a", "a-2", "b", "double", "same"]
    assert (new.text("a.md"), new.get("a-2")["body"]) == ("Our a.\n", "Their a.\n")
    assert new.text("b.md") == "See [a](a-2.md) and [twin](double.md).\n"
    assert old.files() == source
    assert [each for each in new.audit()["findings"] if each["severity"] != "note"] == []
    new.restart()
    assert new.store.seq == merged["seq"]
    new.undo(merged["seq"])
    assert new.files() == before


def test_a_second_merge_brings_only_what_is_new(pair):
    old, new = pair(OLD | {"MEMORY.md": OLD["MEMORY.md"].replace("only theirs", "b\n  - one\n  - two")})
    run(old, new)
    for id in ("a-2", "b"):
        new.edit(id, append="Edited since.", hook="edited")
    seq = new.store.seq
    assert not run(old, new)["changed"] and new.store.seq == seq
    old.add("c")
    assert [each["path"] for each in run(old, new)["files"]] == ["c.md", "MEMORY.md"]


def test_ages_history_and_privacy_come_along(pair):
    old, new = pair()
    old.commit({"op": "edit", "id": "a", "append": "Second."}, actor="s1", reason="why")
    old.commit({"op": "edit", "id": "a", "append": "Third."}, actor="s2")
    old.remove("twin")
    (old.root / "b.md").chmod(0o600)
    old.restart()
    new.edit("a", append="Ours, later.")
    then, between = old.history("a"), times.iso(time.time(), precise=True)
    new.clock.advance(30 * DAY)
    run(old, new)

    _, *copied = new.history("a-2")
    assert [(c["actor"], c["reason"], c["time"]) for c in copied] == [
        (c["actor"], c["reason"], c["time"]) for c in then
    ]
    assert new.get("a-2", seq=copied[1]["seq"])["body"] == "Their a.\nSecond.\n"
    assert new.get("a-2", as_of=between)["body"].endswith("Third.\n")
    assert new.get("a", as_of=then[0]["time"])["body"] == "Our a.\n"
    assert new.get("a-2")["provenance"]["changed_by"] == "s2"
    assert new.get("a-2")["provenance"]["confirmed"] == old.get("a")["provenance"]["confirmed"]
    assert abs(os.stat(new.root / "a-2.md").st_mtime - time.time()) < DAY
    assert os.stat(new.root / "b.md").st_mode & 0o777 == 0o600
    assert not new.findings("lost")
    new.restore("twin", seq=new.history("twin")[-1]["seq"])
    new.restore("a-2", seq=copied[1]["seq"])
    assert new.text("twin.md") == "Twins.\n" and new.get("a-2")["hook"] == "theirs"
    new.undo(by="s1", keep=["a-2"])


def test_an_empty_store_becomes_a_copy_even_of_an_index_that_is_too_long(pair):
    old, new = pair(OLD | {"MEMORY.md": OLD["MEMORY.md"].replace("\n", "\r\n") + "- log\r\n" * 300}, {})
    (old.root / "diagram.png").write_bytes(b"png")
    assert any("diagram.png" in each for each in run(old, new)["warnings"])
    assert new.files() == old.files()


def test_entries_that_do_not_fit_go_to_overflow_and_none_is_lost(pair):
    old, new = pair(settings=Settings(index=IndexSettings(max_lines=30)))
    old.commit(*({"op": "add", "id": f"n{n}", "title": "N", "hook": str(n)} for n in range(200)))
    run(old, new)
    assert all(each["indexed"] for each in new.list()["records"]) and len(new.ids()) == 205
    assert "NEVER force-push" in new.text() and not new.findings("over_budget")


@pytest.mark.parametrize("is_known", [False, True])
def test_plain_files_of_one_name_are_both_kept_unless_their_bytes_are_equal(pair, is_known):
    old, new = pair()
    old.commit({"op": "put", "path": "t.tsv", "text": "\ta\n"})
    if is_known:
        new.commit({"op": "put", "path": "t.tsv", "text": "a\n"})
    else:
        new.put("t.tsv", "a\n")
    run(old, new)
    assert (new.text("t.tsv"), new.get("t-2.tsv")["text"]) == ("a\n", "\ta\n")
    assert not run(old, new)["changed"]


def test_after_an_undo_a_merge_brings_a_note_whose_name_has_been_taken(pair):
    old, new = pair({"MEMORY.md": "- [D](deploy.md) — theirs\n", "deploy.md": "Theirs.\n"}, NEW)
    new.undo(run(old, new)["seq"])
    new.add("deploy", body="Ours.")
    run(old, new)
    assert new.text("deploy-2.md") == "Theirs.\n" and "(deploy-2.md) — theirs" in new.text()
    assert not run(old, new)["changed"]


@pytest.mark.parametrize("id", ["b", "a-2"])
def test_a_note_that_was_removed_after_a_merge_stays_away(pair, id):
    old, new = pair()
    run(old, new)
    new.remove(id)
    assert not run(old, new)["changed"]


def test_a_sub_item_stays_with_its_note(pair):
    index = "- [Same](same.md) — same\n  - safe to wipe\n"
    old, new = pair({"MEMORY.md": f"- [B](b.md) — b\n{index}", "b.md": "b", "same.md": OLD["same.md"]}, NEW)
    run(old, new)
    assert index in new.text() and new.text().count("safe to wipe") == 1
    assert not run(old, new)["changed"]


def test_superseded_by_follows_a_new_name(pair):
    old, new = pair({}, {"port.md": "An unrelated note.\n"})
    old.add("first", body="8080")
    old.add("port", body="9090", supersedes="first")
    run(old, new)
    assert new.get("first")["header"]["superseded_by"] == "port-2"


def test_the_author_of_an_adopted_note_stays_unknown(pair):
    old, new = pair()
    old.commit({"op": "edit", "id": "b", "append": "More."}, actor="editor")
    run(old, new)
    provenance = new.get("b")["provenance"]
    assert (provenance["author"], provenance["changed_by"]) == (None, "editor")


def two_stores(box):
    old, new = box.make_store("old", OLD), box.make_store("new", NEW)
    for store in (old, new):
        box.client(store).init()
    return old, new


def test_a_source_is_covered_again_once_its_merge_is_undone(box):
    box.start()
    old, new = two_stores(box)

    def covered():
        return {store["store"] for store in box.json("audit", "--everywhere")["stores"]}

    seq = box.json("merge", old, "--apply", "--store", new)["seq"]
    assert str(old) not in covered()
    box.client(new).undo(seq)
    assert str(old) in covered()


def test_a_merge_that_was_made_is_no_error_if_the_list_of_stores_cannot_be_saved(box):
    full = """
def full(old, new):
    raise OSError(28, "No space left on device")
patch("memd.projects.known_stores.note_successor", full)
"""
    box.start(env=prelude.install(box.home, full))
    old, new = two_stores(box)
    merged = box.json("merge", old, "--apply", "--store", new)
    assert merged["changed"] and "not marked as merged" in merged["warnings"][-1]


def test_a_merge_revives_no_superseded_note_and_drops_no_rule_of_another_section(pair):
    entry = "- [Same](same.md) — same\n"
    old, new = pair(
        {"MEMORY.md": f"# Old\n\n{entry}\n## Prod\n- Be brief.\n", "same.md": OLD["same.md"]}, NEW
    )
    run(old, new)
    new.add("later", supersedes="same")
    run(old, new)
    assert "(same.md)" not in new.text() and "## Prod\n- Be brief.\n" in new.text().replace("\n\n", "\n")
