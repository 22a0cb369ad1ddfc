"""`put` and `read`: whole files by path, and the plain files that they bring into a store."""

import pytest

from memd import errors, protocol
from memd.store import reads, writes
from tests.macos import conditions
from tests.rig import git_in

NOTE = {"MEMORY.md": "- [Note](note.md) — a note\n", "note.md": "first\n"}


def put(rig, path, text, if_rev=None, **fields):
    return rig.commit({"op": "put", "path": path, "text": text, "if_rev": if_rev, **fields})


def read(rig, path):
    return rig.call(reads.read, protocol.Read, path=path)


def replace(rig, path, text):
    return put(rig, path, text, read(rig, path)["rev"])


@pytest.mark.parametrize(
    "path",
    ["a.md", "dir/sub/My Note.md", "a@b.c.md", "notes.txt", "data.json", "bare", "memory", "memory.md",
     "README.md", ".hidden", ".d/x.md", "a\\b", "~x", "é.xml"],
)  # fmt: skip
def test_a_file_is_written_as_given_and_has_history(rig, path):
    if conditions.SIMULATED and path == "memory.md":
        pytest.skip("it is the index there")
    text, index = "\ufeff---\nname: x\n---\r\nmixed\nends, and no last one", rig.text()
    [made] = put(rig, path, text)["records"]
    assert (rig.text(path), rig.text()) == (text, index)
    assert read(rig, path) == {"path": path, "rev": made["rev"], "text": text}
    rig.restart()
    changed = put(rig, path, "second", made["rev"])
    removed = put(rig, path, None, changed["records"][0]["rev"])
    rig.idle(200)
    assert not (rig.root / path).exists()
    assert [each["source"] for each in rig.history(made["id"])] == ["client"] * 3
    rig.undo(removed["seq"])
    rig.undo(changed["seq"])
    assert rig.text(path) == text


def test_the_guard_refuses_what_the_caller_has_not_seen(rig):
    rev = put(rig, "a.txt", "one")["records"][0]["rev"]
    with pytest.raises(errors.Exists):
        put(rig, "a.txt", "blind")
    with pytest.raises(errors.Invalid, match="could erase"):
        put(rig, "a.txt", None)
    rig.put("a.txt", "outside")
    for text in ("stale", None):
        with pytest.raises(errors.Conflict) as refused:
            put(rig, "a.txt", text, rev)
        assert refused.value.details["text"] == "outside"
    replace(rig, "a.txt", None)
    with pytest.raises(errors.Conflict, match="does not exist"):
        put(rig, "a.txt", "stale", rev)


def test_of_two_creations_in_one_batch_the_second_is_refused(rig):
    first, second = (rig.send({"op": "put", "path": "a.txt", "text": text}) for text in "12")
    assert first.result()["changed"]
    with pytest.raises(errors.Exists):
        second.result()
    assert rig.text("a.txt") == "1"


@pytest.mark.parametrize(
    "path",
    ["", ".", "../x", "a/../../x", "/etc/x", ".git/config", "sub/.GIT/hooks/x", ".memd-1.tmp", "a\nb", "a\0",
     "n" * 300, "note.md/x", "folder", "out/x.txt", "repo/config"],
)  # fmt: skip
def test_an_unsafe_path_is_refused(make_rig, tmp_path, path):
    rig = make_rig({**NOTE, "folder/a.md": "a", ".git/HEAD": ""})
    (rig.root / "out").symlink_to(tmp_path)
    (rig.root / "repo").symlink_to(".git")
    before = sorted(tmp_path.glob("*")), sorted(rig.root.glob("*/*"))
    with pytest.raises(errors.Invalid):
        put(rig, path, "x")
    assert (sorted(tmp_path.glob("*")), sorted(rig.root.glob("*/*"))) == before


def test_a_secret_is_refused_unless_allowed_or_there_already(rig):
    text = "key AKIA" + "Q7RT2MXP4LZK9WVB\n"
    with pytest.raises(errors.Secret, match=r"a\.txt"):
        put(rig, "a.txt", text)
    put(rig, "a.txt", text, allow_secret=True)
    assert replace(rig, "a.txt", text + "more\n")["changed"]
    assert list(rig.findings("secret")) == ["a.txt"]


def test_a_plain_file_joins_the_store_only_when_it_is_named(make_rig):
    rig = make_rig({"notes.txt": "theirs", "script.py": "x", "pic.png": b"\x89\0", ".env": "k"})
    assert rig.ids() == []
    with pytest.raises(errors.Exists):
        put(rig, "notes.txt", "mine")
    assert rig.ids() == ["notes.txt"]
    rig.call(writes.manage, protocol.Init, all_files=True)
    assert rig.ids() == ["notes.txt", "pic.png", "script.py"]
    assert read(rig, "pic.png")["text"] is None
    assert rig.audit()["findings"] == []

    (rig.root / "notes.txt").unlink()
    rig.restart()
    rig.undo(rig.history("notes.txt")[0]["seq"])
    assert rig.text("notes.txt") == "theirs"
    rig.edit("notes.txt", replace={"old": "their", "new": "our"})
    assert rig.text("notes.txt") == "ours"
    with pytest.raises(errors.Invalid, match="no entry or header"):
        rig.edit("notes.txt", hook="a hook")
    rig.remove("script.py")
    assert not (rig.root / "script.py").exists()


def test_names_that_are_alike_are_different_files(rig):
    paths = ["notes", "notes.md", *(() if conditions.SIMULATED else ["Notes.md"])]
    for path in paths:
        put(rig, path, f"in {path}")
    assert [read(rig, path)["text"] for path in paths] == [f"in {path}" for path in paths]
    with pytest.raises(errors.Exists):
        rig.add("notes")
    assert rig.text("notes") == "in notes"


@pytest.mark.parametrize(("first", "second"), [("todo.md", "todo"), ("todo", "todo.md")])
def test_a_file_does_not_take_over_the_history_of_a_removed_namesake(rig, first, second):
    made = put(rig, first, "first")["seq"]
    replace(rig, first, None)
    put(rig, second, "second")
    rig.restore("todo", seq=made)
    assert (rig.text(first), rig.text(second)) == ("first", "second")


def test_nor_does_a_note_that_is_written_from_outside(rig):
    made = put(rig, "todo", "first")["seq"]
    replace(rig, "todo", None)
    (rig.root / "todo.md").write_text("second")
    assert read(rig, "todo.md")["text"] == "second"
    rig.restore("todo", seq=made)
    assert (rig.text("todo"), rig.text("todo.md")) == ("first", "second")


def test_a_restore_names_the_file_that_is_in_a_folders_place(rig):
    made = put(rig, "p/a.md", "text")["seq"]
    replace(rig, "p/a.md", None)
    (rig.root / "p").rmdir()
    put(rig, "p", "a file")
    with pytest.raises(errors.Invalid, match=r"p is a file, so it cannot hold p/a\.md"):
        rig.restore("p/a", seq=made)
    replace(rig, "p", None)
    rig.restore("p/a", seq=made)
    assert rig.text("p/a.md") == "text"


def test_a_renamed_file_keeps_its_mode(rig):
    put(rig, "a.sh", "text")
    (rig.root / "a.sh").chmod(0o750)
    rig.commit(
        {"op": "put", "path": "a.sh", "text": None, "if_rev": read(rig, "a.sh")["rev"]},
        {"op": "put", "path": "b.sh", "text": "text"},
    )
    assert (rig.root / "b.sh").stat().st_mode & 0o777 == 0o750


def test_a_renamed_file_frees_its_name(make_rig):
    rig = make_rig()
    rig.add("a", body="text")
    old = read(rig, "a.md")
    moved = rig.commit(
        {"op": "put", "path": "a.md", "text": None, "if_rev": old["rev"]},
        {"op": "put", "path": "b.md", "text": old["text"]},
    )
    assert "its entry stays" in moved["warnings"][0]
    put(rig, "a.md", "new")
    assert (rig.get("a")["path"], rig.text("b.md"), rig.text("a.md")) == ("b.md", old["text"], "new")


def test_the_index_is_written_as_given_with_a_warning_and_never_removed(make_rig):
    rig = make_rig(NOTE)
    text = "".join(f"- [N{n}](note.md) — line {n}\n" for n in range(250))
    assert "over its budget" in replace(rig, "MEMORY.md", text)["warnings"][0]
    assert rig.files() == {"MEMORY.md": text.encode(), "note.md": b"first\n"}
    with pytest.raises(errors.Invalid, match="needs its MEMORY"):
        replace(rig, "MEMORY.md", None)


def test_a_lease_holds_a_put_back(make_rig):
    rig = make_rig(NOTE)
    rig.lease("note", actor="other")
    with pytest.raises(errors.Busy):
        replace(rig, "note.md", "x")


def test_a_listing_has_size_and_time(rig):
    put(rig, "a.txt", "é")
    rig.clock.advance(86400)
    put(rig, "b.md", "four")
    first, second = rig.list()["records"]
    assert (first["size"], second["size"]) == (2, 4)
    assert first["modified"][:10] < second["modified"][:10] == rig.history()[0]["time"][:10]


def test_sync_leaves_plain_files_out(make_rig, tmp_path):
    git_in(tmp_path, "init", "--bare", "remote.git")
    one, two = make_rig(NOTE), make_rig(name="two")
    for rig in (one, two):
        put(rig, "notes.txt", rig.name)
    for rig in (one, two, one):
        assert rig.sync(remote=str(tmp_path / "remote.git"), name="s")["problems"] == []
    assert (one.text("notes.txt"), two.text("notes.txt"), two.text("note.md")) == ("mem", "two", "first\n")


def test_a_plain_file_is_never_given_a_header_or_split_at_one(rig):
    two_documents = "---\nk: 1\n---\nx: 2\n"
    put(rig, "c.yaml", "")
    rig.edit("c.yaml", append=two_documents)
    assert rig.get("c.yaml")["body"] == rig.text("c.yaml") == two_documents
    rig.edit("c.yaml", body="y: 3\n", if_rev=read(rig, "c.yaml")["rev"])
    with pytest.raises(errors.Invalid, match="plain file"):
        rig.add("b", supersedes="c.yaml")
    assert rig.text("c.yaml") == "y: 3\n"


@pytest.mark.parametrize("restarts", [False, True])
def test_a_plain_file_that_comes_back_is_in_the_store_again(rig, restarts):
    put(rig, "d.txt", "v1")
    (rig.root / "d.txt").unlink()
    rig.store.path_changed("d.txt")
    rig.idle()
    assert not rig.store.has("d.txt")
    if restarts:
        rig.restart()
    rig.put("d.txt", "v2")
    rig.store.path_changed("d.txt")
    rig.idle()
    assert rig.store.has("d.txt")


def test_a_plain_file_that_became_a_folder_is_removed(rig):
    put(rig, "plans", "v1")
    (rig.root / "plans").unlink()
    (rig.root / "plans").mkdir()
    rig.store.path_changed(None)
    rig.idle()
    put(rig, "plans/b.txt", "b")
    assert (rig.ids(), rig.audit()["findings"]) == (["plans/b.txt"], [])


def test_undoing_an_actor_keeps_a_plain_files_line_ends(rig):
    text = '{}\r\n1,"x\ny"\r\n2\r\n{}'
    put(rig, "e.csv", text.format("h", 4))
    for actor, fields in (("bad", ("H", 4)), ("other", ("H", 5))):
        change = {"op": "put", "path": "e.csv", "text": text.format(*fields)}
        rig.commit(change | {"if_rev": read(rig, "e.csv")["rev"]}, actor=actor)
    rig.undo(by="bad")
    assert rig.text("e.csv") == text.format("h", 5)
