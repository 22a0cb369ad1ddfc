"""A store that nobody uses holds no thread and no database, and behaves as if it did."""

import contextlib
import os
import resource
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memd import errors
from memd.store import resting
from memd.store.journal.database import Journal
from memd.store.model import packing
from tests import prelude
from tests.daemon.wire import append, start_with
from tests.hooks.replay import TWO_NOTES, Project
from tests.macos.conditions import ON_LINUX_PATH
from tests.sandbox import copy_store, shared_stores, wait_for
from tests.sync.homes import machines

SOON = """
patch("memd.store.resting.IDLE_SECONDS", 0.1)
patch("memd.store.writer.monitor.CHECK_SECONDS", 0.05)
patch("memd.store.writer.timers._TICK_SECONDS", 0.05)
patch("memd.store.writer.timers._SAVE_USAGE_SECONDS", 0.05)
patch("memd.store.writer.queue._SOON_SECONDS", 0.06)
"""
NO_EVENTS = 'patch("memd.daemon.watcher.Watcher.add", lambda *_: None)\n'
linux = pytest.mark.skipif(not ON_LINUX_PATH, reason="needs /proc and inotify")


def wait_for_rest(box):
    """SQLite deletes a write-ahead log when its last connection closes."""
    wait_for(lambda: not list(box.state.glob("stores/**/*.db-wal")))


def logged(box, event):
    return [line for line in box.log() if line["event"] == event]


def threads(box):
    return len(os.listdir(f"/proc/{box.daemon.pid}/task"))


@linux
@pytest.mark.slow
def test_many_stores_fit_in_few_descriptors_and_end_with_no_thread(box, connect):
    """Each would take nine descriptors if all stayed open."""
    count = 60
    for number in range(count):
        box.make_store(f".claude/projects/-p{number}/memory", {"note.md": f"swordfish word{number}x\n"})
    box.start(
        env=prelude.install(box.home / "patch", 'patch("memd.store.resting.IDLE_SECONDS", 1.0)'),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400)),
    )
    wire = connect()
    for number in (0, count - 1):
        found = wire.call("search", query=f"word{number}x", everywhere=True, cwd=str(box.home))
        assert len(found["hits"]) == 1 and all("keywords only" in each for each in found["warnings"])
    listed = wire.call("stores")["stores"]
    assert [(each["state"], each["records"]) for each in listed] == [("online", 1)] * count
    wait_for_rest(box)
    wait_for(lambda: threads(box) <= 20)


def test_an_outside_write_is_recorded_unasked_and_a_watch_hears_of_it(box, store, connect):
    start_with(box, SOON)
    (wire := connect()).call("watch", store=store)
    for text in ("second\n", "third\n"):
        wait_for_rest(box)
        (store / "note.md").write_text(text)
        assert wire.read()["params"]["ids"] == ["note"]


@pytest.mark.slow
def test_the_rescan_finds_what_no_event_told_of_and_otherwise_wakes_nothing(box, store, connect):
    tell = """
patch("memd.store.writer.timers._RESCAN_SECONDS", 0.3)
def told(state):
    print("same" if (is_same := unchanged(state)) else "scan", flush=True)
    return is_same
unchanged = patch("memd.store.state.State.rests_unchanged", told)
"""
    start_with(box, SOON + NO_EVENTS + tell)
    connect().call("status", store=store)
    wait_for(lambda: box.output().endswith("same\nsame\n"))
    (store / "note.md").write_text("FIRST\n")
    wait_for(lambda: [line for line in logged(box, "outside_write") if line["ids"] == ["note"]])


@pytest.mark.slow
def test_a_hung_mount_does_not_stop_the_rescans_of_other_stores(box, store, connect):
    hang = """
import threading
patch("memd.store.writer.timers._RESCAN_SECONDS", 3.0)
patch("memd.store.writer.timers.random.uniform", lambda *_: 1)
patch("memd.store.writer.monitor._STUCK_SECONDS", 1.5)
patch("memd.store.resting.rest_idle", lambda _: threading.Event().wait())
"""
    start_with(box, SOON + NO_EVENTS + hang)
    connect().call("status", store=store)
    (store / "note.md").write_text("unseen\n")
    wait_for(lambda: [line for line in logged(box, "outside_write") if line["ids"] == ["note"]])


def test_a_journal_that_is_deleted_at_rest_is_noticed_unasked(box, store, connect):
    start_with(box, SOON)
    connect().call("status", store=store)
    wait_for_rest(box)
    next(box.state.glob("stores/mem-*/journal.db")).unlink()
    wait_for(lambda: logged(box, "journal_lost"), timeout=5)  # Before the first rescan.


def test_jobs_run(box, store, connect):
    start_with(box, SOON + 'patch("memd.daemon.scheduler.HOUR", 1.0)')
    connect().call("status", store=store)
    wait_for_rest(box)
    before = len(logged(box, "job"))
    assert wait_for(lambda: logged(box, "job")[before:])[0]["ok"]


def test_a_hook_leases_a_resting_stores_file_and_the_lease_outlasts_a_rest(box):
    start_with(box, SOON)
    project = Project(box, TWO_NOTES)
    project.client.status()
    wait_for_rest(box)
    session = project.session()
    assert session.before(project.index, "Edit") is None
    wait_for_rest(box)
    assert project.session("other").before(project.index, "Edit", patience=0)
    project.index.write_text(project.index.read_text() + "more\n")
    session.after(project.index, "Edit")
    assert project.client.history()["commits"][0]["source"] == "agent"


@linux
def test_a_late_write_to_a_replaced_file_is_saved(box, store, connect):
    start_with(box, SOON)
    wire = connect()
    wire.call("status", store=store)
    with open(store / "note.md", "a") as late:
        wire.call("commit", store=store, changes=append("ours"))
        wait_for_rest(box)
        late.write("late\n")
    wait_for(lambda: logged(box, "clobbered"))


def test_a_sync_of_everything_pushes_and_pulls_resting_stores():
    with machines(2, SOON + 'patch("memd.daemon.syncer._CHECK_SECONDS", 0.1)') as (one, two):
        remote, here, there = one.remote(), one.clone("app"), two.clone("app")
        one.saves(here, "a")
        one.sync(remote)
        two.sync(remote)
        assert "hook of a" in two.given(there)
        wait_for_rest(one)
        wait_for_rest(two)
        (one.memory_of(here) / "b.md").write_text("from outside\n")
        wait_for(lambda: two.sync() and "b" in two.notes(there))


def test_clients_never_notice_a_store_that_rests_all_the_time(box, store):
    start_with(box, prelude.RESTLESS)

    def work(name):
        client = box.client(store)
        for number in range(15):
            client.edit("note", append=f"{name}{number}x")
            assert client.search(f"{name}{number}x")["hits"] and client.history("note")["commits"]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    assert len((store / "note.md").read_text().split()) == 61
    assert not logged(box, "internal") + logged(box, "fault")


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"x" * 9000)])
def test_a_journal_that_is_lost_at_rest_is_reported_and_replaced(rig, damage):
    rig.add("a")
    rig.idle()
    resting.rest_idle(0)
    damage(rig.home / "journal.db")
    rig.add("b")
    assert "journal_lost" in [line["event"] for line in rig.log]
    rig.restart()
    assert rig.ids() == ["a", "b"] and rig.history()[0]["ids"] == ["b"]


def test_a_journal_wakes_as_durable_as_it_was_and_a_reader_does_not_disturb_it(rig):
    def pragmas():
        with journal.transaction() as db:
            names = ("synchronous", "fullfsync", "secure_delete", "journal_mode", "journal_size_limit")
            return [db.execute(f"PRAGMA {name}").fetchone()[0] for name in names]

    journal = rig.state.journal
    journal.rest()
    with contextlib.closing(sqlite3.connect(f"file:{journal.path}?mode=ro", uri=True)) as other:
        other.execute("SELECT * FROM commits").fetchall()
    assert journal.is_intact() and pragmas() == [2, 1, 1, "wal", 2**23]


def test_on_a_full_disk_a_resting_journal_can_still_be_read(rig, monkeypatch):
    def full(*_):
        error = sqlite3.OperationalError("disk I/O error")
        error.sqlite_errorname = "SQLITE_IOERR_SHMSIZE"
        raise error

    rig.add("a")
    rig.idle()
    resting.rest_idle(0)
    with monkeypatch.context() as patches:
        patches.setattr(Journal, "_connect", full)
        assert rig.history()[0]["ids"] == ["a"]
        with pytest.raises(errors.IoFailure):
            rig.add("b")
    assert rig.add("b") and not rig.store.failed


def test_running_out_of_descriptors_is_not_blamed_on_the_disk(rig, tmp_path):
    rig.add("a")
    rig.idle()
    resting.rest_idle(0)
    before, hints = resource.getrlimit(resource.RLIMIT_NOFILE), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, before[1]))
    try:
        for ask in (rig.state.journal.last_commit, lambda: Journal(str(tmp_path)), lambda: rig.add("b")):
            with pytest.raises(errors.MemdError) as raised:
                ask()
            hints.append(raised.value.hint)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert all("ulimit -n" in hint and "space" not in hint for hint in hints), hints
    rig.idle()
    assert rig.add("b")


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("source", shared_stores(), ids=lambda path: path.name)
def test_a_real_catalog_unpacks_as_it_was(make_rig, tmp_path, source):
    copy_store(source, tmp_path / "real/mem")
    (tmp_path / "real/mem/MEMORY.md").touch()
    catalog = make_rig(folder=tmp_path / "real").state.snapshot().catalog
    for doc in catalog.pages():
        doc.page._entry_cache.clear()
    assert vars(packing.unpack(packing.pack(catalog))) == vars(catalog)
