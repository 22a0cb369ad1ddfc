"""The order of answers, and `watch`. These tests share a daemon."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

from tests.daemon.wire import append, frame, start_with
from tests.sandbox import Sandbox, wait_for

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

IMPATIENT = """
patch("memd.daemon.connection._PROBE_SECONDS", 0.1)
patch("memd.daemon.methods.watch.STALL_SECONDS", 1.0)
"""


@pytest.fixture(scope="module")
def box():
    with Sandbox() as shared:
        start_with(shared, IMPATIENT)
        yield shared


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


def test_a_watch_has_every_commit_once_and_in_order(store, wire, connect):
    wire.call("commit", store=store, changes=append("before"))
    wire.send(b"".join(frame("commit", None, store=store, changes=append(f"{n}")) for n in range(450)))
    reader = connect()
    assert reader.call("watch", store=store, after=0)["after"] == 0
    commits = [reader.read()["params"] for _ in range(452)]
    assert commits == [
        {**commit, "store": str(store)} for commit in wire.call("history", store=store)["commits"][::-1]
    ]


def test_a_watch_from_the_future_is_refused(store, wire):
    assert wire.refusal("watch", store=store, after=99)["kind"] == "not_found"


@linux
def test_readers_that_left_are_let_go_without_a_commit(box, store, wire, connect):
    def sockets():
        links = []
        for fd in Path(f"/proc/{box.daemon.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                links.append(os.readlink(fd))
        return {link for link in links if link.startswith("socket:")}

    wire.call("list", store=store)
    before, readers = sockets(), [connect() for _ in range(5)]
    for reader in readers:
        reader.call("watch", store=store)
    assert len(sockets() - before) == 5
    for reader in readers:
        reader.close()
    wait_for(lambda: sockets() <= before)


def test_a_reader_that_stalls_is_told_where_to_resume_and_dropped(box, store, wire, connect):
    reader = connect()
    start = reader.call("watch", store=store)["seq"]
    for n in range(300):
        wire.send(frame("commit", None, store=store, changes=append(f"{n}"), reason="語" * 2000))
    assert wire.call("status", store=store)["seq"] == start + 300
    dropped = {"event": "watch_dropped", "store": store.name}.items()
    wait_for(lambda: any(line.items() >= dropped for line in box.log()), timeout=20)
    *commits, last = iter(reader.read, None)
    assert (last["method"], last["params"]["kind"]) == ("dropped", "busy")
    assert [commit["params"]["seq"] for commit in commits] == list(
        range(start + 1, last["params"]["after"] + 1)
    )
