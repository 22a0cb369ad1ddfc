"""`purge` reaches every copy that memd made, or names the one that it could not."""

import shutil
import subprocess

import pytest

from tests.daemon.wire import append

SECRET = "hunter2swordfish"
TOKEN = "ghp_" + "aB3x" * 9


def holders(box):
    files = (path for path in box.home.rglob("*") if path.is_file())
    return sorted(str(path.relative_to(box.home)) for path in files if SECRET.encode() in path.read_bytes())


def say_and_unsay(wire, store):
    wire.call("commit", store=store, changes=[{"op": "edit", "id": "note", "append": SECRET, "hook": SECRET}])
    clean = {"op": "edit", "id": "note", "body": "clean", "hook": "clean", "force": True}
    wire.call("commit", store=store, changes=[clean])


def follow_advice(box, warning):
    subprocess.run(warning.split("`")[-2], shell=True, env=box.env, check=True, capture_output=True)


def test_searches_and_backups_are_erased(box, store, wire):
    other = box.make_store("other")
    say_and_unsay(wire, store)
    for searched in (store, other):
        wire.call("search", store=searched, query=SECRET)
    assert any("trace.db" in name for name in holders(box))
    assert len(wire.call("purge", store=store, id="note", yes=True)["warnings"]) == 1
    assert holders(box) == [] and wire.call("trace", store=other)["searches"] == 1


@pytest.mark.parametrize("entry", ["[[by-name]]", "[Note](mem/note.md)"])
def test_past_entries_of_every_form_are_erased(box, wire, entry):
    root = box.make_store(
        "mem", {"MEMORY.md": f"- {entry} — {SECRET}\n", "note.md": "---\nname: by-name\n---\n"}
    )
    wire.call("commit", store=root, changes=[{"op": "edit", "id": "note", "hook": "clean"}])
    wire.call("purge", store=root, id="note", yes=True)
    assert holders(box) == []


def test_a_journal_that_was_set_aside_is_named(box, store, wire, connect):
    say_and_unsay(wire, store)
    box.stop()
    [journal] = box.state.glob("stores/mem-*/journal.db")
    journal.write_bytes(b"x" * 100 + journal.read_bytes()[100:])
    box.start()
    warning, _ = connect().call("purge", store=store, id="note", yes=True)["warnings"]
    assert holders(box)
    follow_advice(box, warning)
    assert holders(box) == []


def test_the_journal_of_a_renamed_store_is_erased_too(box, store, wire):
    say_and_unsay(wire, store)
    wire.call("purge", store=store.rename(box.home / "renamed"), id="note", yes=True)
    assert holders(box) == []


def test_the_journal_from_before_a_copy_is_named(box, store, wire):
    say_and_unsay(wire, store)
    wire.call("list", store=(renamed := shutil.copytree(store, box.home / "copy")))
    shutil.rmtree(store)
    warning, _ = wire.call("purge", store=renamed, id="note", yes=True)["warnings"]
    assert holders(box)
    follow_advice(box, warning)
    assert holders(box) == []


def test_a_conflict_copy_and_a_draft_are_named_and_a_namesake_is_not(box, store, wire):
    wire.call("list", store=box.make_store("unrelated", {"note.md": "another note\n"}))
    (store / "note.conflict-1234abcd.md").write_text(SECRET)
    (box.state / "drafts").mkdir()
    (box.state / "drafts/note-a1b2c3d4.md").write_text(SECRET)
    copy, draft, _ = wire.call("purge", store=store, id="note", yes=True)["warnings"]
    assert "note.conflict-1234abcd.md" in copy
    follow_advice(box, draft)
    assert not any("drafts" in name for name in holders(box))


def test_a_credential_in_a_reason_is_redacted(box, store, wire):
    wire.call("commit", store=store, changes=append("x"), reason=f"rotate {TOKEN}")
    assert wire.call("history", store=store)["commits"][0]["reason"] == "rotate [a GitHub token]"
    assert not any(TOKEN.encode() in path.read_bytes() for path in box.state.glob("stores/*/journal.db*"))
