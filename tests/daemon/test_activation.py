import os
import shutil
import socket
import subprocess
import sys

import pytest

import memd
from memd.daemon.endpoint import identity
from tests.sandbox import wait_for

pytestmark = pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="needs systemd's tools")


@pytest.fixture
def activate(box):
    started = []

    def start(*options):
        box.state.mkdir(parents=True, exist_ok=True)
        command = ["systemd-socket-activate", "-l", box.socket, *options, sys.executable, "-m", "memd"]
        started.append(subprocess.Popen(command, env=box.env, cwd="/", stderr=subprocess.PIPE))
        assert b"Listening" in started[-1].stderr.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_it_serves_the_managers_socket_says_when_it_is_ready_and_leaves_the_socket(box, activate):
    store = box.make_store()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(str(box.home / "notify"))
        notices.settimeout(30)
        daemon = activate("-E", f"NOTIFY_SOCKET={box.home / 'notify'}")
        before = identity(box.socket)
        box.client(store).add("a", title="A", hook="a")
        assert notices.recv(99) == b"READY=1"
        assert box.client().stop() == daemon.pid
        assert notices.recv(99) == b"STOPPING=1"
    assert daemon.wait(30) == 0
    assert (store / "a.md").exists()
    assert identity(box.socket) == before


@pytest.mark.slow
def test_it_takes_over_from_a_running_daemon_and_ends_if_its_socket_is_deleted(box, activate):
    earlier = box.start()
    daemon = activate()
    assert wait_for(box.pid, 30) == daemon.pid
    assert earlier.wait(30) == 0
    os.unlink(box.socket)
    assert daemon.wait(30) == 0
    assert not os.path.exists(box.socket)


def test_a_waiting_client_hears_of_a_bad_config(box, activate):
    box.write_config("[index]\nmax_line = 1\n")
    daemon = activate()
    with pytest.raises(memd.Invalid, match="max_line") as refused:
        box.client().stores()
    assert "max_lines" in refused.value.hint
    assert daemon.wait(30) == 5
