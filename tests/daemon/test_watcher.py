"""What the watcher sees. Each test runs on the system's own events and on polling, in a shared daemon."""

import shutil
import time

import pytest

from tests.daemon.wire import append, files, follow, start_with
from tests.macos import conditions
from tests.projects.test_claude_code import git
from tests.sandbox import Sandbox, wait_for

EAGER = """
patch("memd.daemon.watcher.POLL_SECONDS", 0.05)
patch("memd.store.writer.timers._TICK_SECONDS", 0.3)
patch("memd.store.writer.monitor.CHECK_SECONDS", 0.3)
"""


@pytest.fixture(scope="module", params=["polling"] if conditions.SIMULATED else ["events", "polling"])
def box(request):
    with Sandbox() as shared:
        start_with(shared, EAGER, MEMD_POLL=str(int(request.param == "polling")))
        yield shared
        causes = {line["cause"] for line in shared.log() if line["event"] in ("polling", "observer_failed")}
    assert causes == ({"MEMD_POLL"} if request.param == "polling" else set())


@pytest.mark.slow(keep=1)
def test_outside_writes_are_recorded_with_their_bytes(store, wire, connect):
    next_commit = follow(wire, store)
    (store / "note.md").write_text("second\n")
    assert next_commit() == ("outside", ["note"])
    (store / "a/b").mkdir(parents=True)
    (store / "a/b/LOUD.MD").write_text("deep\n")
    assert next_commit() == ("outside", ["a/b/LOUD"])
    (store / "a").rename(store.with_name(f"gone-{store.name}"))
    assert next_commit() == ("outside", ["a/b/LOUD"])
    (store / "note.md").unlink()
    assert next_commit() == ("outside", ["note"])
    reader = connect()
    seq = reader.call("status", store=store)["seq"]
    assert reader.call("get", store=store, id="note", seq=seq - 1)["text"] == "second\n"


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
    copy = shutil.copytree(store, box.home / f"copy-{how}")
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
    box.make_store(store.name, {"note.md": "other\n", **{f"sub/n{n}.md": f"{n}\n" for n in range(30)}})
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


@pytest.mark.slow(keep=1)
def test_an_idle_store_notices_that_a_folder_above_it_was_replaced(box, wire):
    """No file event tells of that."""
    store = box.make_store("above/inner", {"note.md": "first\n"})
    next_commit = follow(wire, store)
    shutil.copytree(store.parent, box.home / "next-above")
    (box.home / "next-above/inner/note.md").write_text("second\n")
    wait_for(
        lambda: time.time() - (box.home / "next-above").stat().st_ctime > 1
    )  # Its own ticks have stopped.
    store.parent.rename(box.home / "was-above")
    (box.home / "next-above").rename(store.parent)
    assert next_commit() == ("outside", ["note"])
