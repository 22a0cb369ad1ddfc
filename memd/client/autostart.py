"""Starts the daemon when nothing listens on the socket. Concurrent callers get the same daemon."""

import contextlib
import os
import subprocess
import sys
import threading
import time

from memd import errors, paths
from memd.client import environment
from memd.client.connection import Connection, NoDaemon
from memd.client.process import open_private, start_lock
from memd.service import managers

START_SECONDS = 30.0
_SERVICE_SECONDS = 5.0


def start(socket: str) -> Connection:
    """Start a daemon on `socket`, or wait while another client does, and return a connection to it."""
    deadline = time.monotonic() + START_SECONDS
    try:
        with start_lock() as try_lock:
            while True:
                if try_lock():
                    return launch(socket)
                if connection := _try_connect(socket, deadline):
                    return connection
                if time.monotonic() >= deadline:
                    raise _too_slow(socket, "")
                time.sleep(0.05)
    except OSError as error:
        raise errors.Unavailable(
            f"cannot start memd: {error}", "Run `memd` in a terminal of your own, then try again."
        ) from None


def launch(socket: str) -> Connection:
    """Connect to the daemon, starting it first if needed. The caller must hold the start lock.

    It tries to connect first, since the lock's previous holder may have just started the daemon.
    """
    return (
        _try_connect(socket, time.monotonic() + START_SECONDS)
        or _start_service(socket)
        or _start_child(
            socket, os.path.join(paths.state_dir(), "start.err"), time.monotonic() + START_SECONDS
        )
    )


def _start_service(socket: str) -> Connection | None:
    """Start the installed service and connect. Return None if there is none for `socket`, or it fails."""
    if (backend := managers.serving(socket)) is None:
        return None
    with contextlib.suppress(errors.Unavailable):
        backend.start()
        # launchctl returns before the daemon listens, and does not report a daemon that fails to start.
        # A daemon that is running gets longer, since its first start after a login can be slow.
        started = time.monotonic()
        deadline = started + START_SECONDS
        while (now := time.monotonic()) < deadline and (
            now < started + _SERVICE_SECONDS or backend.is_active()
        ):
            if connection := _try_connect(socket, deadline):
                return connection
            time.sleep(0.01)
    with contextlib.suppress(errors.Unavailable):
        backend.stop()  # Otherwise its socket would accept connections that nobody answers.
    return None


def _start_child(socket: str, stderr: str, deadline: float) -> Connection:
    """Start the daemon as a detached child process and connect. `stderr` is the file for its errors."""
    pause = 0.1
    while True:
        process = _spawn(socket, stderr)
        while True:
            code = process.poll()
            if connection := _try_connect(socket, deadline):
                return connection
            if code:
                raise _died(code, _tail(stderr))
            if time.monotonic() >= deadline:
                raise _too_slow(socket, _tail(stderr))
            if code == 0:
                break
            time.sleep(0.01)
        # The child exited with 0 because another daemon has the socket. That daemon does not listen, so it
        # is starting or stopping: wait, then try again.
        time.sleep(pause)
        pause = min(2 * pause, 2.0)
        if connection := _try_connect(socket, deadline):
            return connection


def _spawn(socket: str, stderr: str) -> subprocess.Popen[bytes]:
    with open(stderr, "ab", opener=open_private) as sink:
        sink.truncate(0)
        process = subprocess.Popen(
            [sys.executable, "-m", "memd"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=sink,
            cwd="/",
            env=environment.for_daemon(socket),
            start_new_session=True,
        )
    # A client that outlives the daemon must not keep it as a zombie.
    threading.Thread(target=process.wait, name="memd-reaper", daemon=True).start()
    return process


def _try_connect(socket: str, deadline: float) -> Connection | None:
    try:
        return Connection(socket, deadline)
    except NoDaemon:
        return None


def _tail(path: str) -> str:
    with open(path, "rb") as file:
        return file.read()[-2000:].decode(errors="replace").strip()


def _died(code: int, stderr: str) -> errors.MemdError:
    stderr = stderr.removeprefix("memd: ")
    message = f"memd could not start: {stderr or f'it ended with status {code}'}"
    if code == errors.Invalid.exit_code:
        return errors.Invalid(message, "Fix that problem, then try again.")
    return errors.Unavailable(message, "Run `memd` in a terminal to see more.")


def _too_slow(socket: str, stderr: str) -> errors.MemdError:
    return errors.Unavailable(
        f"memd did not listen on {socket} within {START_SECONDS:g} s" + (f": {stderr}" if stderr else ""),
        "See `memctl log`, or run `memd` in a terminal.",
    )
