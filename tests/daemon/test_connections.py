import contextlib
import os
import resource
import socket
import sys
from pathlib import Path

import pytest

from memd import limits
from tests.daemon.wire import BRISK, Wire, append, frame, start_with
from tests.sandbox import wait_for

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def test_an_unexpected_exception_is_internal_and_harms_nothing(box, store):
    start_with(box, 'patch("memd.store.reads.get", lambda _, get: {}[get.id])')
    with contextlib.closing(Wire(box.socket)) as wire:
        error = wire.ask(frame("get", store=store, id="xyzzy"))["error"]
        assert (error["code"], error["data"]["kind"]) == (-32603, "internal")
        assert wire.call("commit", store=store, changes=append("x"))["changed"]
    assert [line["traceback"][-1] for line in box.log() if line["event"] == "internal"] == ["KeyError"]
    assert "xyzzy" not in str(box.log())


@linux
@pytest.mark.slow
def test_a_client_that_never_reads_harms_no_other(box, store, connect):
    start_with(box, BRISK)
    wire = connect()
    (store / "big.md").write_text("word " * 100_000)
    wire.call("get", store=store, id="big")
    before, deaf = resident_mb(box.daemon.pid), connect()
    deaf.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            deaf.send(frame("get", store=store, id="big") * 1000)
    assert wire.call("commit", store=store, changes=append("still served"))["changed"]
    assert resident_mb(box.daemon.pid) - before < 30
    deaf.close()
    assert wire.call("get", store=store, id="note")["text"].endswith("still served\n")
    assert box.stop() == 0


def test_connections_past_the_limit_are_told_and_the_rest_are_served(box, connect):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    box.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard)))
    wires = [connect() for _ in range(limits.CONNECTIONS)]
    assert all(wire.call("hello") for wire in wires)
    assert connect().refusal("hello")["kind"] == "busy"
    wires[0].close()
    wait_for(lambda: box.pid() == box.daemon.pid)


@contextlib.contextmanager
def as_another_user():
    os.seteuid(65534)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_another_user_is_denied_even_if_the_modes_are_opened(box, store, wire, connect):
    with as_another_user(), socket.socket(socket.AF_UNIX) as closed, pytest.raises(PermissionError):
        closed.connect(box.socket)
    for path in (box.home, box.home / ".local", box.state.parent, box.state, box.socket):
        os.chmod(path, 0o777)
    with as_another_user():
        stranger = connect()
    assert stranger.refusal("commit", store=store, changes=append("x"))["kind"] == "denied"
    assert stranger.read() is None
    assert wire.call("get", store=store, id="note")["text"] == "first\n"


def test_a_watch_starts_now_outlives_a_half_close_and_is_told_of_the_stop(box, store, wire):
    seq = wire.call("watch", store=store)["seq"]
    wire.socket.shutdown(socket.SHUT_WR)
    (store / "note.md").write_text("from outside\n")
    commit = wire.read()["params"]
    assert (commit["seq"], commit["source"], commit["ids"]) == (seq + 1, "outside", ["note"])
    box.stop()
    last = wire.read()
    assert (last["method"], last["params"]["kind"], last["params"]["after"]) == (
        "dropped",
        "unavailable",
        seq + 1,
    )
    assert wire.read() is None


def test_a_commit_and_a_handoff_sent_just_before_closing_are_carried_out(box, store, wire, connect):
    leaving = connect()
    # The commit's answer cannot be sent, so the daemon sees the client gone before the handoff starts.
    leaving.socket.shutdown(socket.SHUT_RD)
    leaving.send(
        frame("commit", store=store, changes=append("last words"))
        + frame("handoff", 2, cwd=box.home, body="next step")
    )
    leaving.close()
    wait_for(lambda: "last words" in (store / "note.md").read_text())
    wait_for(lambda: wire.call("handoff", cwd=box.home)["handoff"])
    assert wire.call("handoff", cwd=box.home)["handoff"]["body"].strip() == "next step"


NO_SEARCH = """
from memd.errors import Unavailable
def refuse(*_):
    raise Unavailable("search is not available", "Try again.")
patch("memd.search.engine.Engine.neighbours", refuse)
"""


def test_an_add_still_has_similar_when_the_search_for_them_fails(box, store, connect):
    start_with(box, NO_SEARCH)
    added = connect().call(
        "commit", store=store, changes=[{"op": "add", "id": "a", "title": "A", "hook": "h"}]
    )
    assert added["changed"] and added["similar"] == []
