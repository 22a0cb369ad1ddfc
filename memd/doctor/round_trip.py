"""A commit and an outside write, for real. A private daemon does it, so the user's own keeps no trace."""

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
from memd.client import autostart
from memd.client.api import Client
from memd.client.connection import NoDaemon
from memd.doctor.check import Check

SECONDS = 20.0
_LONGEST_TMP = 60
_ADVICE = "Check the load on this machine, the free space in its temporary folder, and the watch limits."


def checks() -> list[Check]:
    # The socket's path must stay short.
    folder = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TMP else "/tmp"
    with tempfile.TemporaryDirectory(prefix="memd-doctor-", dir=folder) as scratch:
        return [_check(Path(scratch))]


def _check(home: Path) -> Check:
    socket = str(home / "memd.sock")
    env = {**autostart.environment(socket), "HOME": str(home), "MEMD_HOME": str(home / "state")}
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
    # A watch waits for ever, unless its daemon ends.
    deadline = time.monotonic() + SECONDS
    alarm = threading.Timer(SECONDS, daemon.kill)
    alarm.daemon = True
    alarm.start()
    step = "start a daemon"
    try:
        with Client(home / "store", socket=socket, autostart=False, timeout=SECONDS) as client:
            _await_start(client, daemon, home / "stderr")
            step = "commit"
            client.init()
            client.add("probe", title="Probe", hook="from memctl doctor", body="committed\n")
            note = home / "store/probe.md"
            if b"committed" not in note.read_bytes():
                raise errors.Internal("the file does not hold the commit")
            step = "see an outside write"
            with contextlib.closing(client.watch()) as commits:
                with note.open("a") as file:
                    file.write("written outside\n")
                next(each for each in commits if each["source"] == "outside" and "probe" in each["ids"])
    except errors.MemdError as error:
        late = time.monotonic() >= deadline
        cause = f"nothing happened in {SECONDS:g} s" if late else error.message
        fix = _ADVICE if late or not error.hint else error.hint
        return Check("round_trip", "error", f"could not {step} in a scratch store: {cause}", fix)
    finally:
        alarm.cancel()
        daemon.kill()
        daemon.wait()
    return Check("round_trip", "ok", "in a scratch store, a commit landed and an outside write was seen")


def _await_start(client: Client, daemon: subprocess.Popen[bytes], stderr: Path) -> None:
    while daemon.poll() is None:
        with contextlib.suppress(NoDaemon):
            client.hello()
            return
        time.sleep(0.02)
    said = stderr.read_text(errors="replace").strip().removeprefix("memd: ").split("\n")
    if daemon.returncode != 1 and len(said) == 2:
        raise errors.Unavailable(*said)
    raise errors.Unavailable(said[-1] or f"status {daemon.returncode}", "Reinstall memd, then try again.")
