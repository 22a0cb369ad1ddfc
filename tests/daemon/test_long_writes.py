"""Reads and hooks never wait behind a long write, and a hook whose caller has given up does nothing."""

import json
import signal

import pytest

from tests.daemon.wire import append, frame, start_with
from tests.hooks.replay import Session, event
from tests.sandbox import wait_for

# The writer stops in the middle of a commit, for as long as ~/hold exists.
HOLD = """
import os, time
def stage(self, files):
    if os.path.exists(os.path.expanduser("~/hold")):
        open(os.path.expanduser("~/held"), "w").close()
    while os.path.exists(os.path.expanduser("~/hold")):
        time.sleep(0.01)
    original(self, files)
original = patch("memd.store.files.swap.Swapper.stage", stage)
"""


@pytest.fixture
def release(box, store, connect):
    """Starts a `migrate` that changes note.md. Calling the result lets it finish."""
    start_with(box, HOLD)
    repairing = connect()
    (box.home / "hold").touch()
    repairing.send(frame("migrate", store=store, apply=True))
    wait_for((box.home / "held").exists)

    def release():
        (box.home / "hold").unlink()
        assert repairing.read()["result"]["changed"]

    return release


def test_reads_are_answered_during_a_long_write(box, store, release, connect):
    (store / "new.md").write_text("from outside\n")
    client = box.client(store, timeout=5)
    assert [hit["id"] for hit in client.search("first")["hits"]] == ["note"]
    assert client.get("note")["text"] == "first\n" and client.status()["seq"] == 1
    assert len(client.history()["commits"]) == len(client.list()["records"]) == 1
    sent = event("SessionStart", "s", store, source="startup")
    assert "output" in client.call("hook", event=sent)
    release()
    assert len(client.list()["records"]) == 2


@pytest.mark.slow
def test_an_agent_writes_during_a_long_write_but_not_to_its_files(box, store, release):
    one, other = Session(box, "one"), Session(box, "other")
    assert "being written by memd" in one.before(store / "note.md", patience=0.2)
    assert one.before(store / "new.md") is None
    assert "being written by one" in other.before(store / "new.md", patience=0.2)
    one.write(store / "new.md", "first draft\n")
    one.write(store / "new.md", "second draft\n")
    release()
    [commit] = box.client(store).history("new")["commits"]
    assert (commit["actor"], commit["source"]) == ("one", "agent")


def test_hooks_that_timed_out_on_a_frozen_daemon_take_no_lease(box, store, wire):
    wire.call("list", store=store)
    box.freeze()
    sent = event(
        "PreToolUse", "gone", box.home, tool_name="Write", tool_input={"file_path": str(store / "note.md")}
    )
    assert box.memctl("hook", input=json.dumps(sent)).stdout == ""
    box.daemon.send_signal(signal.SIGCONT)
    wire.call("list", store=store)
    assert Session(box, "live").before(store / "note.md", "Edit", patience=0) is None
    assert [line["fault"] for line in box.log() if line["event"] == "hook_fault"] == ["timeout"]


def test_writes_of_every_kind_are_carried_out_after_the_client_has_gone(box, store, wire, connect):
    other = box.make_store("other", {"orphan.md": "text\n"})
    wire.call("list", store=other)
    leaving = connect()
    leaving.send(frame("hello"))
    wait_for(lambda: leaving.socket.recv(1, 2))  # An answer that is left unread makes the close a reset.
    box.freeze()
    leaving.send(
        frame("hello")
        + frame("commit", store=store, changes=append("last words"))
        + frame("init", store=box.home / "fresh")
        + frame("fix", store=other, apply=True)
        + frame("handoff", cwd=box.home, body="next step")
        + frame("stores", forget=other)
    )
    leaving.close()
    box.daemon.send_signal(signal.SIGCONT)
    wait_for(lambda: any(line["event"] == "store_forgotten" for line in box.log()))
    assert "last words" in (store / "note.md").read_text() and (box.home / "fresh/MEMORY.md").exists()
    assert "orphan.md" in (other / "MEMORY.md").read_text() and wire.call("handoff", cwd=box.home)["handoff"]
