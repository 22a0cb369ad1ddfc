import errno
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from memd.daemon.watcher import Watcher, is_remote
from memd.log import open_log
from memd.settings import Settings
from memd.store.opening import open_store
from memd.store.writer import Writer
from tests.daemon.wire import append, files
from tests.sandbox import wait_for
from tests.test_claude import git

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


def follow(wire, store):
    """Returns a function that waits for the next commit. It makes no read, which could find the change."""
    wire.call("watch", store=store)
    # Watching starts with a rescan. After two settled writes, only an event can report the third.
    for text in ("a", "ab"):
        (store / "MEMORY.md").write_text((store / "MEMORY.md").read_text() + f"{text}\n")
        assert wire.read()["params"]["ids"] == ["MEMORY"]

    def next_commit():
        commit = wire.read()["params"]
        return commit["source"], sorted(commit["ids"])

    return next_commit


def test_outside_writes_are_recorded_with_their_bytes(store, wire, connect):
    next_commit = follow(wire, store)
    (store / "note.md").write_text("second\n")
    assert next_commit() == ("outside", ["note"])
    (store / "a/b").mkdir(parents=True)
    (store / "a/b/LOUD.MD").write_text("deep\n")
    assert next_commit() == ("outside", ["a/b/LOUD"])
    (store / "a").rename(store.parent / "gone")
    assert next_commit() == ("outside", ["a/b/LOUD"])
    (store / "note.md").unlink()
    assert next_commit() == ("outside", ["note"])
    reader = connect()
    seq = reader.call("status", store=store)["seq"]
    assert reader.call("get", store=store, id="note", seq=seq - 1)["text"] == "second\n"


def test_a_write_made_while_memd_was_down_is_recorded_unasked(box, store, wire):
    wire.call("list", store=store)
    box.stop()
    (store / "note.md").write_text("while down\n")
    box.start()
    wait_for(lambda: any(line["event"] == "outside_write" and line["ids"] == ["note"] for line in box.log()))


def test_an_editors_move_away_save_is_one_edit(store, wire, connect):
    next_commit = follow(wire, store)
    (store / "note.md").rename(store / "note.md~")
    (store / "note.md").write_text("saved\n")
    (store / "note.md~").unlink()
    commit = wire.read()["params"]
    assert [
        (f["id"], f["change"]) for f in connect().call("diff", store=store, seq=commit["seq"])["files"]
    ] == [("note", "changed")]
    (store / "last.md").write_text("x")
    assert next_commit() == ("outside", ["last"])


def test_own_writes_and_other_files_cause_nothing(store, wire, connect):
    next_commit, writer = follow(wire, store), connect()
    for n in range(20):
        writer.call("commit", store=store, changes=append(f"{n}"))
    written = (store / "note.md").stat().st_mtime_ns
    for name in (".hidden.md", "note.txt", "last.md"):
        (store / name).write_text("x")
    assert [next_commit() for _ in range(21)] == [("client", ["note"])] * 20 + [("outside", ["last"])]
    assert (store / "note.md").stat().st_mtime_ns == written


@pytest.mark.parametrize("how", ["moved", "deleted"])
def test_a_replaced_root_is_watched_again(box, store, wire, how):
    next_commit = follow(wire, store)
    copy = shutil.copytree(store, box.home / "copy")
    (copy / "note.md").write_text("replaced\n")
    store.rename(box.home / "old") if how == "moved" else shutil.rmtree(store)
    copy.rename(store)
    assert next_commit() == ("outside", ["note"])
    for name in ("one", "two"):
        (store / f"{name}.md").write_text(name)
        assert next_commit() == ("outside", [name])


def test_a_git_checkout_is_recorded_and_not_fought(box, store, wire, connect):
    git(store, "init", "-b", "main")
    git(store, "add", ".")
    git(store, "commit", "-m", "main")
    git(store, "checkout", "-b", "other")
    box.make_store(files={"note.md": "other\n", **{f"sub/n{n}.md": f"{n}\n" for n in range(30)}})
    git(store, "add", ".")
    git(store, "commit", "-m", "other")
    other = files(store)
    git(store, "checkout", "main")
    wire.call("watch", store=store)
    git(store, "checkout", "other")
    seen = set()
    while len(seen - {"MEMORY"}) < 31:
        seen.update(wire.read()["params"]["ids"])
    assert len(connect().call("list", store=store)["records"]) == 31
    assert files(store) == other
    git(store, "diff", "--exit-code", "HEAD")


def test_a_notebooks_notes_are_watched_also_after_their_folder_is_replaced(box, wire):
    workspace = box.make_store("workspace", {"memory/2026-01-05.md": "a day\n"})
    next_commit = follow(wire, workspace)
    shutil.rmtree(workspace / "memory")
    assert next_commit() == ("outside", ["memory/2026-01-05"])
    (workspace / "memory").mkdir()
    for day in ("06", "07"):
        (workspace / "TOOLS.md").write_text(day)
        (workspace / f"memory/2026-01-{day}.md").write_text(day)
        assert next_commit() == ("outside", [f"memory/2026-01-{day}"])


def test_polling_on_request(box, store, connect):
    box.start(env={"MEMD_POLL": "1"})
    next_commit = follow(connect(), store)
    (store / "note.md").write_text("polled\n")
    assert next_commit() == ("outside", ["note"])
    assert [line["cause"] for line in box.log() if line["event"] == "polling"] == ["MEMD_POLL"]


@linux
def test_at_the_inotify_limit_it_polls(box, store, monkeypatch):
    def exhausted(*_, **__):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr("watchdog.observers.inotify_c.InotifyFD.add_callback", exhausted)
    os.makedirs(box.state)
    log = open_log(str(box.state / "memd.log"))
    writer = Writer(open_store(str(store), str(box.state / "mem"), name="mem", settings=Settings(), log=log))
    writer.start()
    watcher = Watcher(log)
    try:
        watcher.add(writer)
        for seq in (2, 3):
            (store / "note.md").write_text("x" * seq)
            wait_for(lambda seq=seq: writer.store.seq == seq)
    finally:
        watcher.stop()
        writer.stop()
    assert [line["cause"] for line in box.log() if line["event"] == "polling"] == [
        "inotify watch limit reached"
    ]


@linux
def test_lost_events_lead_to_a_rescan(box, store, wire):
    capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if capacity > 200_000:
        pytest.skip("the kernel's queue is too long to fill quickly")
    next_commit = follow(wire, store)
    box.daemon.send_signal(signal.SIGSTOP)
    os.waitpid(box.daemon.pid, os.WUNTRACED)
    for n in range(capacity + 1):
        (store / f"{n % 2}.txt").touch()
    (store / "note.md").write_text("no event tells of this\n")
    box.daemon.send_signal(signal.SIGCONT)
    assert next_commit() == ("outside", ["note"])
    assert "events_lost" in [line["event"] for line in box.log()]
    (store / "later.md").write_text("x")
    assert next_commit() == ("outside", ["later"])


def test_network_file_systems_are_told_by_the_closest_mount():
    mounts = "/dev/a / ext4 rw\nhost:/x /mnt/my\\040share nfs4 rw\ntmpfs /mnt/my\\040share/tmp tmpfs rw\n"
    roots = ["/home/u", "/mnt/my share", "/mnt/my share/notes", "/mnt/my share2", "/mnt/my share/tmp/x"]
    assert [is_remote(root, mounts) for root in roots] == [False, True, True, False, False]
