"""What is particular to macOS. On Linux these run under `make test-macos`."""

import os
import socket
import subprocess
import threading
import time
import unicodedata
from contextlib import closing
from pathlib import Path

import pytest

from memd import protocol
from memd.client.connection import Connection, NoDaemon
from memd.errors import Exists
from memd.projects import claude_code
from memd.store import writes
from memd.store.files.disk import Disk
from memd.store.writer import backups
from tests.durability.checks import clobbered
from tests.hooks.replay import Session
from tests.macos.conditions import ON_LINUX_PATH
from tests.rig import Rig, git

pytestmark = pytest.mark.skipif(ON_LINUX_PATH, reason="needs macOS, or `make test-macos`")
CAFE = unicodedata.normalize("NFD", "café")


def test_the_conditions_hold(box, tmp_path):
    for folder in (box.home, tmp_path):
        (folder / f"{CAFE}.md").touch()
        assert (folder / "CAFÉ.md").exists() and f"{CAFE}.md" in os.listdir(folder)
    box.start()
    box.client(box.make_store("mem", {"a.md": ""})).edit("a", append="x")
    assert len(list(box.state.glob("stores/*/backups/*-*"))) == 1


def test_an_edit_does_not_wait_for_memds_own_last_write(make_rig):
    rig = make_rig({"a.md": ""})
    for line in range(5):
        answer = rig.send({"op": "edit", "id": "a", "append": str(line), "hook": str(line)})
        rig.writer.step()
        assert answer.done()


@pytest.fixture(params=["the same file system", "another file system"])
def versioned(request, tmp_path, tmp_path_factory):
    """A store under git, with its state directory on the file system of the parameter."""
    (tmp_path / "repository").mkdir()
    if request.param == "another file system":
        (tmp_path / "repository/state").symlink_to(tmp_path_factory.mktemp("state"))
    with closing(Rig(tmp_path / "repository", {"a.md": "old secret\n"})) as rig:
        git(rig, "init")
        yield rig


def copies(rig):
    roots = {Path(rig.state.journal.path).resolve().parent, rig.root.parents[2]}
    files = (path for root in roots for path in root.glob("**/*backups*/*") if path.is_file())
    return {path for path in files if b"old secret" in path.read_bytes()}


def test_a_backup_is_out_of_sight_and_purge_erases_it(versioned):
    rig = versioned
    rig.edit("a", body="new", force=True)
    assert sorted(os.listdir(rig.root)) == [".git", "MEMORY.md", "a.md"] and len(copies(rig)) == 1
    rig.restart()
    assert len(rig.purge("a")["warnings"]) == 1 and not copies(rig)


@pytest.mark.parametrize("restart", [False, True])
def test_a_late_write_to_a_backup_is_saved_without_waiting_ten_minutes(versioned, restart):
    rig = versioned
    with (rig.root / "a.md").open("a") as file:
        rig.edit("a", append="ours")
        if restart:
            rig.restart()
        rig.idle(60)
        file.write("late\n")
    rig.idle(9)
    assert clobbered(rig) == ["old secret\nlate\n"]
    rig.idle(900)
    assert not copies(rig) and clobbered(rig) == ["old secret\nlate\n"]


def test_a_burst_of_edits_keeps_few_backups_but_the_first(make_rig, monkeypatch):
    monkeypatch.setattr(backups, "_MAX_KEPT_BRIEFLY", 3)
    monkeypatch.setattr(backups, "_BRIEF_SECONDS", 60)
    rig = make_rig({"a.md": "first\n"})
    os.utime(rig.root / "a.md", (0, 0))
    for line in range(10):
        rig.edit("a", append=str(line))
    assert sorted(len(path.read_text().split()) for path in rig.home.glob("backups/*-*")) == [1, 8, 9, 10]


def test_a_decomposed_project_has_the_store_that_claude_code_loads(box):
    project = box.home / CAFE
    subprocess.run(["git", "init", "-q", project], env=box.env, check=True)
    root = box.make_store(f".claude/projects/{claude_code.slug(str(box.home))}-caf-/memory")
    box.start()
    box.json("add", "a", "--title", "A", "--hook", "h", cwd=project)
    [store] = box.json("stores")["stores"]
    assert (root / "a.md").exists() and not store["stranded"]


def test_a_hook_for_another_spelling_meets_the_same_lease(box):
    root = box.make_store("mem", {"deploy.md": "text\n"})
    box.start()
    client, one, other = box.client(root, actor="holder"), Session(box, "one"), Session(box, "other")
    token = client.lease("deploy")["token"]
    for path in (root / "Deploy.md", box.home / "MEM/DEPLOY.md"):
        assert "leased to holder" in one.before(path, patience=0)
    client.call("lease", id="deploy", release=token)
    one.write(root / "Deploy.md", "new\n")
    assert [(each["actor"], each["ids"]) for each in client.history()["commits"][:-1]] == [
        ("one", ["deploy"])
    ]
    assert one.before(root / "New.md") is None and other.before(root / "new.md", patience=0)


def test_a_record_moves_to_another_case_and_back(make_rig):
    rig = make_rig({"MEMORY.md": "- [Foo](foo.md) — h\n", "foo.md": "text\n", "old/bar.md": ""})
    seq = rig.move("foo", "Foo.md")["seq"]
    assert rig.files().keys() == {"MEMORY.md", "Foo.md", "old/bar.md"} and "(Foo.md)" in rig.text()
    assert rig.get("FOO.md")["id"] == "foo"
    rig.undo(seq)
    rig.move("foo", "OLD/foo.md")
    assert rig.text("old/foo.md") == "text\n" and "(old/foo.md)" in rig.text()
    assert [commit["source"] for commit in rig.history()] == ["client"] * 3 + ["outside"]
    with pytest.raises(Exists):
        rig.move("foo", "old/BAR.md")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("renames", range(4))
def test_a_move_to_another_case_survives_a_crash(make_rig, renames):
    class Dying(Disk):
        left = renames

        def _rename(self, *arguments):
            if not self.left:
                raise Killed
            self.left -= 1
            return super()._rename(*arguments)

        def unlink(self, path):
            raise Killed

    rig = make_rig({"MEMORY.md": "- [Foo](foo.md) — h\n", "foo.md": "text\n"}, disk=Dying())
    move = protocol.Commit(changes=[protocol.Move(id="foo", path="Foo.md")], key="k")
    with pytest.raises(Killed):
        writes.commit(rig.store, move).result()
        rig.idle(900)
    rig.restart()
    assert rig.files() == {"MEMORY.md": "- [Foo](Foo.md) — h\n".encode(), "Foo.md": b"text\n"}
    assert writes.commit(rig.store, move).result()["seq"] == rig.store.seq == 2


def test_an_id_in_either_unicode_form_is_one_record(make_rig):
    rig = make_rig({f"{CAFE}.md": "text\n"})
    rig.edit("café", append="more")
    assert rig.get("café")["text"] == rig.get("café.md")["text"] == "text\nmore\n" and rig.ids() == [CAFE]


def test_a_refused_connection_is_tried_again_while_the_daemon_lives(box):
    """Linux refuses a connection to a socket that does not listen yet, as macOS does to a busy one."""
    path = str(box.home / "s")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        with pytest.raises(NoDaemon):
            Connection(path, time.monotonic() + 10)
        Path(f"{path}.lock").write_text(str(os.getpid()))
        threading.Timer(0.1, server.listen).start()
        with closing(Connection(path, time.monotonic() + 10)) as connection:
            assert connection.is_usable()
