"""Outside writes after a crash, disks that refuse, what a new file inherits, and journals gone bad."""

import errno
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from memd.errors import Unavailable
from tests.durability.checks import FILES, answer, assert_at_rest, clobbered, dead_pointers
from tests.durability.disks import SteppedDisk, fail

EDIT = {"op": "edit", "id": "a", "append": "our line"}
EDITED = FILES["a.md"] + "our line\n"


class Killed(BaseException):
    pass


@pytest.fixture
def rig(make_rig):
    return make_rig(FILES, disk=SteppedDisk())


def crash(rig, change, at):
    """Die in the middle of a commit, at the first step of this kind after its commit point."""
    steps = []

    def before(kind, path):
        if kind == at and "journaled" in steps:
            raise Killed
        steps.append(kind)

    rig.disk.before = before
    with pytest.raises(Killed):
        rig.commit(change, key="k")
    rig.disk.before = None
    rig.close()


@pytest.mark.parametrize("at", ["rename", "sync"], ids=["before the swap", "after the swap"])
@pytest.mark.parametrize("theirs", ["theirs\n", FILES["a.md"], None], ids=["new", "old bytes", "deleted"])
def test_an_outside_write_after_the_crash_stays(rig, at, theirs):
    os.utime(rig.root / "a.md", (1e9, 1e9))
    crash(rig, EDIT, at)
    rig.put("a.md", theirs) if theirs else (rig.root / "a.md").unlink()
    for _ in range(2):
        rig.open()
        assert answer(rig.send(EDIT, key="k")) == "conflict"
        assert rig.files().get("a.md") == (theirs and theirs.encode())
        assert clobbered(rig) == [EDITED]
        assert_at_rest(rig)
        rig.close()


@pytest.mark.parametrize(
    ("change", "path"),
    [({"op": "remove"}, "MEMORY.md"), ({"op": "move", "path": "z.md"}, "z.md")],
    ids=["remove", "move"],
)
def test_a_commit_that_lost_one_file_does_not_go_on_to_remove_another(rig, change, path):
    change = {**change, "id": "a"}
    crash(rig, change, "rename")
    rig.put(path, FILES.get(path, "") + "theirs\n")
    rig.open()
    assert rig.text("a.md") == FILES["a.md"]
    assert dead_pointers(rig.root) == []
    assert answer(rig.send(change, key="k")) == "conflict"
    assert_at_rest(rig)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES, errno.EROFS], ids=errno.errorcode.get)
@pytest.mark.parametrize("step", ["create", "write", "sync", "rename"])
def test_a_disk_that_refuses_one_file_refuses_only_its_request(rig, step, code):
    def before(kind, path):
        if kind == step and "b.md" in path:
            fail(kind, path, code)

    rig.disk.before = before
    futures = [rig.send({"op": "edit", "id": id, "append": "more", "hook": "new hook"}) for id in "abc"]
    rig.writer.step()
    assert [future.result()["seq"] for future in futures[::2]] == [2, 3]
    refusal = futures[1].exception()
    assert refusal.kind == "io" and "b.md" in refusal.message and os.strerror(code) in refusal.message
    assert [rig.text(f"{id}.md").count("more") for id in "abc"] == [1, 0, 1]
    assert [rig.get(id)["hook"] for id in "abc"] == ["new hook", "about b", "new hook"]
    assert_at_rest(rig)


def test_a_full_journal_refuses_only_the_request_that_does_not_fit(rig):
    with rig.state.journal.transaction() as db:
        db.execute(f"PRAGMA max_page_count = {db.execute('PRAGMA page_count').fetchone()[0] + 2}")
    futures = [rig.send({"op": "edit", "id": "b", "append": "word " * 50_000}), rig.send(EDIT)]
    assert answer(futures[0]) == "io"
    assert answer(futures[1])["seq"] == 2
    assert (rig.text("a.md"), rig.text("b.md")) == (EDITED, FILES["b.md"])
    assert_at_rest(rig)


@pytest.mark.parametrize("ahead", [-86400, 0, 86400])
def test_each_new_mtime_is_later_than_the_old(rig, ahead):
    os.utime(rig.root / "a.md", (time.time() + ahead,) * 2)
    times = [(rig.root / "a.md").stat().st_mtime_ns]
    for _ in range(5):
        rig.commit(EDIT)
        times.append((rig.root / "a.md").stat().st_mtime_ns)
    crash(rig, EDIT, "rename")
    rig.open()
    times.append((rig.root / "a.md").stat().st_mtime_ns)
    assert times == sorted(set(times))


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize(
    "change", [EDIT, {"op": "move", "id": "a", "path": "old/a.md"}], ids=["edit", "move"]
)
def test_mode_and_owner_are_kept(rig, change, crashes):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(rig.root / "a.md", *owner)
    (rig.root / "a.md").chmod(0o640)
    if crashes:
        crash(rig, change, "rename")
        rig.open()
    assert rig.commit(change, key="k")["seq"] == 2
    status = (rig.root / change.get("path", "a.md")).stat()
    assert (status.st_mode & 0o7777, status.st_uid, status.st_gid) == (0o640, *owner)


def test_an_owner_that_cannot_be_given_does_not_refuse_the_commit(rig, monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("only root can make another's file")
    os.chown(rig.root / "a.md", 1234, 5678)
    monkeypatch.setattr(os, "fchown", lambda *_: fail("chown", "a.md", errno.EINVAL))
    rig.commit(EDIT)
    assert rig.text("a.md") == EDITED


def test_a_file_system_without_swaps_or_hard_links_still_sees_a_race(make_rig, monkeypatch):
    monkeypatch.setattr(os, "link", lambda *_, **__: fail("link", "a.md", errno.EPERM))
    rig = make_rig(FILES, disk=SteppedDisk(atomic_swap=False))

    def before(kind, path):
        if kind == "link":
            rig.disk.before = None
            rig.put("a.md", "theirs\n")

    rig.disk.before = before
    rig.commit(EDIT)
    assert rig.text("a.md") == "theirs\nour line\n"
    assert_at_rest(rig)


def run_sql(sql):
    def damage(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(sql)

    return damage


DAMAGE = {
    "not a database": lambda path: path.write_bytes(b"junk" * 5000),
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed pages": lambda path: path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"\0")),
    "a version's bytes": run_sql("UPDATE versions SET middle = x'00' WHERE id = 'b'"),
    "a path": run_sql("UPDATE versions SET path = CAST(x'ff' AS TEXT) WHERE id = 'b'"),
    "a note": run_sql("UPDATE notes SET value = '{'"),
    "no notes": run_sql("DELETE FROM notes"),
    "a swap": run_sql("UPDATE swaps SET swap = '{'"),
    "a swap that starts as another shape": run_sql("UPDATE swaps SET swap = '[1, '"),
    "a lease": run_sql("INSERT INTO notes VALUES ('lease', 'a.md', '{')"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_journal_is_set_aside_loudly(rig, damage):
    rig.commit(EDIT)
    files = rig.files()
    rig.close()
    DAMAGE[damage](rig.home / "journal.db")
    damaged = (rig.home / "journal.db").read_bytes()
    rig.open()
    [aside] = [line["set_aside"] for line in rig.log if line["event"] == "journal_corrupt"]
    with open(aside, "rb") as file:
        assert file.read() == damaged
    assert aside in [problem["path"] for problem in rig.status()["problems"]]
    assert (rig.files(), rig.ids()) == (files, ["a", "b", "c"])
    assert rig.history()[-1]["reason"] == "adopted"
    assert rig.commit(EDIT)["changed"]
    rig.idle(1800)
    assert_at_rest(rig)


def assert_left_alone(rig, why):
    before = (rig.home / "journal.db").read_bytes()
    with pytest.raises(Unavailable, match=why):
        rig.open()
    assert (rig.home / "journal.db").read_bytes() == before
    assert list(rig.home.glob("*corrupt*")) == []


def test_a_newer_journal_is_left_alone(rig):
    rig.close()
    run_sql("PRAGMA user_version = 99")(rig.home / "journal.db")
    assert_left_alone(rig, "format 99")


UNKNOWN_SHAPES = {
    "swap .* field `old_mtime_ns`": "UPDATE swaps SET swap = replace(swap, 'old_mtime_ns', 'mtime')",
    "lease .* field `holder`": "UPDATE notes SET value = replace(value, 'holder', 'owner')",
    "warmth .* length 2": "REPLACE INTO notes VALUES ('warmth', 'a', '[1, 2, 3]')",
}


@pytest.mark.parametrize("cause", UNKNOWN_SHAPES)
def test_a_journal_with_valid_json_of_an_unknown_shape_is_left_alone(rig, cause):
    rig.lease("b")
    rig.commit(EDIT)
    rig.close()
    run_sql(UNKNOWN_SHAPES[cause])(rig.home / "journal.db")
    assert_left_alone(rig, cause)


def test_a_locked_journal_is_left_alone(rig):
    rig.commit(EDIT)
    rig.close()
    with closing(sqlite3.connect(rig.home / "journal.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_left_alone(rig, "locked")
    rig.open()
    assert len(rig.history()) == 2


def test_losing_the_state_directory_loses_no_record_nor_a_displaced_write(rig):
    def before(kind, path):
        if kind == "rename":
            rig.put("a.md", "theirs\n")
        elif rig.text("a.md") == EDITED:
            raise Killed  # Before the batch is made void, so their write is only in the temporary.

    rig.disk.before = before
    with pytest.raises(Killed):
        rig.commit(EDIT)
    rig.disk.before = None
    files = rig.files()
    rig.close()
    shutil.rmtree(rig.home)
    rig.open()
    rig.idle(1800)
    assert (rig.files(), rig.ids()) == (files, ["a", "b", "c"])
    assert clobbered(rig) == ["theirs\n"]
    assert_at_rest(rig)


def test_a_file_in_the_place_of_the_root_takes_the_store_offline_once(rig):
    away = rig.root.rename(rig.root.with_name("away"))
    rig.root.write_text("not a folder")
    rig.idle(9)
    assert answer(rig.send(EDIT)) == "unavailable"
    assert [line["event"] for line in rig.log].count("new_root") == 1
    rig.root.unlink()
    away.rename(rig.root)
    assert rig.commit(EDIT)["seq"] == 2


def test_a_new_file_that_is_deleted_after_a_kill_stays_deleted(rig):
    rig.add("new")
    rig.close()
    (rig.root / "new.md").unlink()
    rig.open()
    assert "new" not in rig.ids() and not rig.findings("clobbered")
