"""Check that a commit and an outside write work, in a temporary store.

The check starts a separate daemon, so it leaves nothing in the user's history or log.
"""

import contextlib
import os
import site
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from memd import errors
from memd.client import environment
from memd.client.api import Client
from memd.client.connection import NoDaemon
from memd.doctor.check import Check

TIMEOUT_SECONDS = 20.0
_MAX_TMP_PATH_BYTES = 60
_ADVICE = "Check the load on this machine, the free space in its temporary folder, and the watch limits."


def checks() -> list[Check]:
    # The socket's path must stay short.
    folder = None if len(os.fsencode(tempfile.gettempdir())) <= _MAX_TMP_PATH_BYTES else "/tmp"
    with tempfile.TemporaryDirectory(prefix="memd-doctor-", dir=folder) as scratch:
        return [_check(Path(scratch))]


def _check(home: Path) -> Check:
    socket = str(home / "memd.sock")
    env = {**environment.for_daemon(socket), "HOME": str(home), "MEMD_HOME": str(home / "state")}
    env.pop("CLAUDE_CONFIG_DIR", None)
    # Under another HOME, Python would not find a `pip install --user`.
    env.setdefault("PYTHONUSERBASE", site.getuserbase())
    with open(home / "stderr", "wb") as stderr:
        daemon = subprocess.Popen(
            [sys.executable, "-m", "memd"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            cwd="/",
            env=env,
        )
    # `client.watch` has no timeout, so a timer ends it by killing the daemon.
    deadline = time.monotonic() + TIMEOUT_SECONDS
    alarm = threading.Timer(TIMEOUT_SECONDS, daemon.kill)
    alarm.daemon = True
    alarm.start()
    step = "start a daemon"
    try:
        with Client(home / "store", socket=socket, autostart=False, timeout=TIMEOUT_SECONDS) as client:
            _await_start(client, daemon, home / "stderr")
            step = "commit"
            client.init()
            client.add("probe", title="Probe", hook="from memctl doctor", body="committed\n")
            note = home / "store/probe.md"
            if b"committed" not in note.read_bytes():
                raise errors.Internal("the committed text is not in the file")
            step = "detect an outside write"
            with contextlib.closing(client.watch()) as commits:
                with note.open("a") as file:
                    file.write("written outside\n")
                next(each for each in commits if each["source"] == "outside" and "probe" in each["ids"])
    except errors.MemdError as error:
        timed_out = time.monotonic() >= deadline
        cause = f"nothing happened in {TIMEOUT_SECONDS:g} s" if timed_out else error.message
        fix = _ADVICE if timed_out or not error.hint else error.hint
        return Check("round_trip", "error", f"could not {step} in a temporary store: {cause}", fix)
    finally:
        alarm.cancel()
        daemon.kill()
        daemon.wait()
    return Check(
        "round_trip", "ok", "in a temporary store, a commit succeeded and an outside write was detected"
    )


def _await_start(client: Client, daemon: subprocess.Popen[bytes], stderr: Path) -> None:
    """Wait until the daemon answers. If it exits first, raise the error that it printed."""
    while daemon.poll() is None:
        with contextlib.suppress(NoDaemon):
            client.hello()
            return
        time.sleep(0.02)
    lines = stderr.read_text(errors="replace").strip().removeprefix("memd: ").split("\n")
    # Unless the daemon crashed (exit code 1), it printed a message and a hint.
    if daemon.returncode != 1 and len(lines) == 2:
        raise errors.Unavailable(*lines)
    raise errors.Unavailable(
        lines[-1] or f"the daemon exited with code {daemon.returncode}", "Reinstall memd, then try again."
    )
