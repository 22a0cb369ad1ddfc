"""Autostart, stop and the log."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox import BIN, is_running


@pytest.fixture
def auto(box):
    del box.env["MEMD_AUTOSTART"]
    return box


def test_twenty_memctl_at_once_start_one_daemon_and_every_add_is_there_once(auto):
    store = auto.make_store()
    # Every Python that starts says so, which also counts a daemon that gives way at once.
    (auto.home / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if sys.orig_argv[1:] == ['-m', 'memd']:\n"
        "    open(os.path.expanduser(f'~/daemon-{os.getpid()}'), 'x').close()\n"
    )
    env = {**auto.env, "MEMD_STORE": str(store), "PYTHONPATH": str(auto.home)}
    adds = [
        subprocess.Popen(
            [BIN / "memctl", "add", f"note-{n}", "--title", f"Note {n}", "--hook", f"hook {n}"],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for n in range(20)
    ]
    # The pipes would never close if the daemon had inherited one.
    assert [(add.communicate()[1].partition(b"hint")[0], add.returncode) for add in adds] == [(b"", 0)] * 20
    assert [path.name for path in auto.home.glob("daemon-*")] == [f"daemon-{auto.pid()}"]
    entries = [line for line in (store / "MEMORY.md").read_text().split("\n") if line.startswith("- ")]
    assert sorted(entries) == sorted(f"- [Note {n}](note-{n}.md) — hook {n}" for n in range(20))


def test_the_daemon_takes_nothing_from_its_starter_and_stop_leaves_no_process(auto):
    session = {"MEMD_STORE": "user", "MEMD_LEASE": "t", "CLAUDE_CODE_SESSION_ID": "s", "GIT_DIR": "g"}
    assert auto.memctl("stores", env=session).returncode == 0
    pid = auto.pid()
    assert os.getsid(pid) == pid
    if sys.platform == "linux":
        environment = Path(f"/proc/{pid}/environ").read_text().split("\0")
        assert {each.partition("=")[0] for each in environment if each} == {"HOME", "PATH", "LANG"}
    assert auto.json("stop") == {"pid": pid}
    assert not is_running(pid)


def test_status_stop_and_log_never_start_it(auto):
    assert [auto.memctl(name).returncode for name in ("status", "stop", "log")] == [6, 0, 0]
    assert auto.json("stop") == {"pid": None}
    assert auto.memctl("list", env={"MEMD_AUTOSTART": "0"}).returncode == 6
    assert not auto.state.exists()


def test_a_bad_config_is_reported_to_whoever_starts_it(auto):
    config = auto.write_config("[index]\nmax_line = 100\n")
    done = auto.memctl("list")
    assert done.returncode == 5
    assert str(config) in done.stderr
    assert "max_lines" in done.stderr


def test_a_relative_memd_home_means_the_same_to_the_daemon(auto):
    assert auto.memctl("stores", env={"MEMD_HOME": ".local/state/memd"}).returncode == 0
    assert auto.pid()


def test_the_log_is_read_with_no_daemon(box, store):
    box.memctl("edit", "deploy", "--append", "x", "--actor", "two words")
    box.stop()
    assert box.json("log", "-n", 2)["lines"] == box.log()[-2:]
    line = next(line for line in box.memctl("log").stdout.split("\n") if 'actor="two words"' in line)
    assert line[:4].isdigit()
    assert "seq=2" in line


def test_following_the_log_survives_rotation_and_ends_quietly(box):
    box.state.mkdir(parents=True)
    log = box.state / "memd.log"
    log.write_text('{"event": "old"}\n{"event": "last"}\n{"event": "ha')
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    follower = subprocess.Popen([BIN / "memctl", "log", "-f", "-n", "1", "--json"], env=box.env, **pipes)

    def event():
        return json.loads(follower.stdout.readline())["event"]

    try:
        assert event() == "last"
        with log.open("a") as old:
            log.rename(box.state / "memd.log.1")
            old.write('lf"}\n')
        log.write_text('{"event": "new"}\nnot JSON\n')
        assert [event(), event(), event()] == ["half", "new", "not JSON"]
        follower.send_signal(signal.SIGINT)
        assert follower.communicate() == (b"", b"")
        assert follower.returncode == 130
    finally:
        follower.kill()
    assert [line["event"] for line in box.json("log", "-n", 3)["lines"]] == ["half", "new", "not JSON"]
