"""The start lock, which lets one client at a time start a daemon, and stopping a daemon's process."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from memd import errors, paths, system
from memd.client.connection import Connection, Lost, NoDaemon, encode, unanswered

STOP_SECONDS = 60.0
_ANSWER_SECONDS = 10.0


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open` that creates the file with mode 0600."""
    return os.open(path, flags, 0o600)


@contextlib.contextmanager
def start_lock() -> Iterator[Callable[[], bool]]:
    """Yield a function that tries to take the start lock without waiting, and returns whether it did.

    Only the lock's holder may start or replace a daemon. The lock is released when the block ends.
    """
    # Imported late: a client that finds a daemon running needs only the standard library.
    from filelock import lock_descriptor

    # Clients of every release `flock` this file. Deleting it would allow two holders.
    paths.make_private_dir(paths.state_dir())
    with open(os.path.join(paths.state_dir(), "start.lock"), "ab", opener=open_private) as lock:
        yield lambda: lock_descriptor(lock.fileno(), blocking=False)


@contextlib.contextmanager
def hold_start_lock() -> Iterator[None]:
    """Wait for the start lock, and hold it during the block. Raises Busy on a timeout."""
    deadline = time.monotonic() + STOP_SECONDS
    with start_lock() as try_lock:
        while not try_lock():
            if time.monotonic() > deadline:
                raise errors.Busy(
                    f"another process has been starting memd for {STOP_SECONDS:g} s", "Run `memctl doctor`."
                )
            time.sleep(0.02)
        yield


def stop(socket: str) -> int | None:
    """Stop the daemon on `socket`, wait for it to exit, and return its pid. Return None if none runs."""
    deadline = time.monotonic() + _ANSWER_SECONDS
    try:
        with contextlib.closing(Connection(socket, deadline)) as connection:
            pid = int(connection.request(encode("stop", {}), deadline)["pid"])
    except NoDaemon:
        return None
    except Lost as lost:
        raise unanswered(socket, lost) from None
    wait_until_ended(pid)
    return pid


def wait_until_ended(pid: int) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while system.is_running(pid):
        if time.monotonic() > deadline:
            raise errors.Busy(
                f"memd (pid {pid}) has not ended after {STOP_SECONDS:g} s",
                "See `memctl log`. It is safe to kill: no acknowledged write will be lost.",
                pid=pid,
            )
        time.sleep(0.01)
