"""A journal that is lost or damaged while memd runs."""

import os
import shutil
import subprocess

import pytest

from tests.daemon.wire import append
from tests.sandbox import wait_for


def delete_all(journal):
    shutil.rmtree(journal.parents[1])


def delete_file(journal):
    journal.unlink()


def truncate(journal):
    os.truncate(journal, 0)


def cut_in_half(journal):
    os.truncate(journal, journal.stat().st_size // 2)


def overwrite(journal):
    with journal.open("r+b") as file:
        file.write(b"x" * journal.stat().st_size)


def truncate_log(journal):
    os.truncate(f"{journal}-wal", 0)


@pytest.fixture
def journal(box, store, connect):
    """Its first commits are in the main file, and its last in the write-ahead log. The store is synced."""
    subprocess.run(["git", "init", "-q", "--bare", box.home / "remote"], env=box.env, check=True)
    box.start()
    assert connect().call("sync", store=store, remote=box.home / "remote", name="team")["ok"]
    connect().call("commit", store=store, changes=append("old " * 20_000))
    box.stop()
    box.start()
    connect().call("commit", store=store, changes=append("recent"))
    connect().call("search", store=store, query="recent")
    [found] = box.state.glob("stores/mem-*/journal.db")
    return found


@pytest.mark.parametrize("damage", [delete_all, delete_file, truncate, cut_in_half, overwrite, truncate_log])
@pytest.mark.slow(keep=1)
def test_it_is_noticed_and_reported_and_later_commits_last(box, store, journal, connect, damage):
    watcher, wire = connect(), connect()
    watcher.call("watch", store=store)
    damage(journal)
    wire.call("commit", store=store, changes=append("afterwards"), reason="after the damage")
    assert watcher.read()["method"] == "dropped"
    status = wire.call("status", store=store)
    assert "history" in status["problems"][0]["message"] and status["sync"]["name"] == "team"
    assert [hit["id"] for hit in wire.call("search", store=store, query="afterwards")["hits"]] == ["note"]
    box.kill()
    box.start()
    assert connect().call("history", store=store)["commits"][0]["reason"] == "after the damage"
    assert (store / "note.md").read_text().endswith("recent\nafterwards\n")


@pytest.mark.slow
def test_an_idle_daemon_notices_and_doctor_says_so(box, store, journal):
    delete_all(journal)
    wait_for(lambda: any(line["event"] == "journal_lost" for line in box.log()))
    [check] = [each for each in box.json("doctor")["checks"] if each["name"] == "stores"]
    assert check["status"] == "warning" and "history was lost" in check["message"]


@pytest.mark.slow
def test_sync_goes_on_after_a_corrupt_journal_is_set_aside_at_the_start(box, store, journal, connect):
    assert connect().call("sync", store=store)["ok"]
    box.stop()
    overwrite(journal)
    box.start()
    wire = connect()
    assert "sync" in [job["name"] for job in wire.call("status", store=store)["jobs"]]
    wire.call("commit", store=store, changes=[{"op": "add", "id": "new", "title": "New", "hook": "h"}])
    assert wire.call("sync", store=store)["pushed"] == ["MEMORY", "new"]
    [check] = [each for each in box.json("doctor")["checks"] if each["name"] == "stores"]
    subprocess.run(check["fix"].split("`")[1], shell=True, check=True)
    assert wire.call("status", store=store)["problems"] == []
