import contextlib
import os
import resource
import socket
import sys
from pathlib import Path

import pytest

from memd import limits
from tests.daemon.wire import Wire, append, frame
from tests.sandbox import wait_for

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def test_an_unexpected_exception_is_internal_and_harms_nothing(box, store):
    (box.home / "sitecustomize.py").write_text(
        "import memd.store.reads as r\nr.get = lambda _, get: {}[get.id]"
    )
    box.start(env={"PYTHONPATH": str(box.home)})
    with contextlib.closing(Wire(box.socket)) as wire:
        error = wire.ask(frame("get", store=store, id="xyzzy"))["error"]
        assert (error["code"], error["data"]["kind"]) == (-32603, "internal")
        assert wire.call("commit", store=store, changes=append("x"))["changed"]
    assert [line["traceback"][-1] for line in box.log() if line["event"] == "internal"] == ["KeyError"]
    assert "xyzzy" not in str(box.log())


def test_pipelined_commits_land_in_order(store, wire):
    wire.send(b"".join(frame("commit", n, store=store, changes=append(f"{n}")) for n in range(1200)))
    seqs = {reply["id"]: reply["result"]["seq"] for reply in (wire.read() for _ in range(1200))}
    assert [seqs[n] for n in range(1200)] == sorted(set(seqs.values()))
    assert (store / "note.md").read_text().split() == ["first", *map(str, range(1200))]


def test_a_read_sees_the_commits_before_it_and_none_after(store, wire):
    for n in range(20):
        wire.send(
            frame("commit", None, store=store, changes=append(f"{n}"))
            + frame("get", n, store=store, id="note")
        )
    assert [wire.read()["result"]["text"].split()[-1] for _ in range(20)] == [f"{n}" for n in range(20)]


def test_a_parked_commit_does_not_block_its_own_connections_release(store, wire):
    token = wire.call("lease", store=store, id="note", ttl=60, actor="tidy")["token"]
    wire.send(
        frame("commit", "parked", store=store, changes=append("late"))
        + frame("get", "read", store=store, id="note")
        + frame("lease", "release", store=store, id="note", release=token)
    )
    replies = {reply["id"]: reply["result"] for reply in (wire.read() for _ in range(3))}
    assert list(replies) == ["release", "parked", "read"]
    assert replies["read"]["text"] == "first\nlate\n"


def test_a_client_that_hangs_up_loses_no_whole_request_and_sends_no_half_one(store, wire, connect):
    rude = connect()
    rude.send(
        b"".join(frame("commit", store=store, changes=append(text)) for text in ("a", "b", "half"))[:-3]
    )
    rude.close()
    wait_for(lambda: wire.call("get", store=store, id="note")["text"] == "first\na\nb\n")


@linux
def test_a_client_that_never_reads_harms_no_other(box, store, wire, connect):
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


def test_a_watch_has_every_commit_once_and_in_order(store, wire, connect):
    wire.call("commit", store=store, changes=append("before"))
    wire.send(b"".join(frame("commit", None, store=store, changes=append(f"{n}")) for n in range(450)))
    reader = connect()
    assert reader.call("watch", store=store, after=0)["after"] == 0
    commits = [reader.read()["params"] for _ in range(452)]
    assert commits == [
        {**commit, "store": str(store)} for commit in wire.call("history", store=store)["commits"][::-1]
    ]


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


def test_a_watch_from_the_future_is_refused(store, wire):
    assert wire.refusal("watch", store=store, after=99)["kind"] == "not_found"


@linux
def test_readers_that_left_are_let_go_without_a_commit(box, store, wire, connect):
    def sockets():
        links = []
        for fd in Path(f"/proc/{box.daemon.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                links.append(os.readlink(fd))
        return sum(link.startswith("socket:") for link in links)

    wire.call("list", store=store)
    before, readers = sockets(), [connect() for _ in range(5)]
    for reader in readers:
        reader.call("watch", store=store)
    assert sockets() == before + 5
    for reader in readers:
        reader.close()
    wait_for(lambda: sockets() == before)


def test_a_reader_that_stalls_is_told_where_to_resume_and_dropped(box, store, wire, connect):
    reader = connect()
    start = reader.call("watch", store=store)["seq"]
    for n in range(300):
        wire.send(frame("commit", None, store=store, changes=append(f"{n}"), reason="語" * 2000))
    assert wire.call("status", store=store)["seq"] == start + 300
    wait_for(lambda: any(line["event"] == "watch_dropped" for line in box.log()), timeout=20)
    *commits, last = iter(reader.read, None)
    assert (last["method"], last["params"]["kind"]) == ("dropped", "busy")
    assert [commit["params"]["seq"] for commit in commits] == list(
        range(start + 1, last["params"]["after"] + 1)
    )
