import os
import shutil
import signal
from pathlib import Path

import pytest

from memd.version import __version__
from tests.daemon.wire import BRISK, append, frame, start_with
from tests.sandbox import wait_for


@pytest.fixture
def wire(box, connect):
    start_with(box, BRISK)
    return connect()


def test_version_and_usage(box):
    assert box.spawn("--version").wait() == 0
    assert box.output() == f"memd {__version__}\n"
    assert [box.spawn(*args).wait() for args in (["--nope"], ["status"], ["--config"])] == [64, 64, 64]


def test_a_bad_config_stops_the_start(box):
    file = box.write_config("[index]\nmax_line = 3\n")
    assert box.spawn().wait() == 5
    assert f"{file}: unknown key index.max_line" in box.output()
    assert "nearest valid name is max_lines" in box.output()
    assert not os.path.exists(box.socket)


def test_a_named_config_is_read_from_where_memd_was_started(box, store, connect):
    (box.home / "my.toml").write_text('index.max_lines = 7\n[stores.mine]\npath = "mem"')
    box.start("--config", "my.toml")
    status = connect().call("status", store="mine")
    assert (status["store"], status["managed"], status["budget"]["max_lines"]) == (str(store), True, 7)


def test_what_memd_keeps_is_private_whatever_the_umask(box, store, connect):
    box.start(umask=0)
    connect().call("list", store=store)
    paths = [box.state, box.socket, box.state / "memd.log", box.state / "stores.json"]
    assert [os.stat(path).st_mode & 0o777 for path in paths] == [0o700, 0o600, 0o600, 0o600]


def test_of_daemons_started_at_once_one_serves_and_the_rest_exit_0(box):
    daemons = [box.spawn() for _ in range(5)]
    wait_for(lambda: [daemon.poll() for daemon in daemons].count(0) == 4, timeout=30)
    assert [daemon.pid for daemon in daemons if daemon.poll() is None] == [box.pid()]


def test_a_stale_socket_heals(box):
    box.start()
    box.kill()
    assert os.path.exists(box.socket)
    assert box.start().pid == box.pid()


def test_a_file_at_the_sockets_path_is_left_alone(box):
    box.state.mkdir(parents=True)
    Path(box.socket).write_text("precious")
    assert box.spawn().wait() == 5
    assert "not a socket" in box.output()
    assert Path(box.socket).read_text() == "precious"


def test_a_deleted_socket_comes_back_and_no_second_daemon_takes_over(box, wire):
    os.unlink(box.socket)
    assert box.spawn().wait() == 0
    assert box.pid() == wire.call("hello")["pid"] == box.daemon.pid


def test_without_its_state_directory_it_makes_way_for_a_fresh_daemon(box, store, wire, connect):
    wire.call("commit", store=store, changes=append("kept"))
    # Renamed first, or the daemon could make a file there again while the folder is being emptied.
    shutil.rmtree(box.state.rename(box.home / "removed"))
    assert box.daemon.wait(10) == 6
    box.start()
    assert connect().call("get", store=store, id="note")["text"] == "first\nkept\n"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, "stop"])
@pytest.mark.slow(keep=1)
def test_stopping_drains_the_queue_and_answers(box, store, connect, how):
    box.start()
    wire = connect()
    wire.call("list", store=store)
    wire.send(b"".join(frame("commit", n, store=store, changes=append(f"{n}")) for n in range(400)))
    # The answer to this shows that all before it are in the queue.
    wire.send(frame("stop" if how == "stop" else "hello", "queued"))
    replies = {}
    for reply in iter(wire.read, None):
        replies[reply["id"]] = reply["result"]
        if reply["id"] == "queued" and how != "stop":
            box.daemon.send_signal(how)
    assert box.daemon.wait(10) == 0
    assert (len(replies), replies["queued"]["pid"]) == (401, box.daemon.pid)
    assert (store / "note.md").read_text().split() == ["first", *map(str, range(400))]
    assert sorted(os.listdir(store)) == ["MEMORY.md", "note.md"]
    assert not os.path.exists(box.socket)
    assert box.output() == ""


def test_a_parked_commit_is_answered_at_the_stop_and_a_successor_waits_its_turn(box, store, wire):
    wire.call("lease", store=store, id="note", ttl=60, actor="tidy")
    first = box.daemon
    assert wire.ask(frame("commit", "parked", store=store, changes=append("x")) + frame("stop"))["id"] == 1
    assert wire.refusal("list", store=store)["kind"] == "unavailable"
    box.start()
    assert wire.read()["error"]["data"]["kind"] == "busy"
    assert first.wait(10) == 0
    assert box.pid() == box.daemon.pid
