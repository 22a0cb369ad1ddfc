"""What the socket's lock file tells about a daemon that does not answer."""

import contextlib

from memd import system


def read(socket: str) -> int | None:
    """Return the pid of the daemon that last took this socket, whether or not it still runs."""
    with contextlib.suppress(OSError, ValueError), open(f"{socket}.lock", "rb") as lock:
        return int(lock.read())
    return None


def may_be_busy(socket: str) -> bool:
    """Return whether a refused connection may only mean that the daemon's backlog is full, as on macOS."""
    pid = read(socket) if system.FULL_BACKLOG_REFUSES else None
    return pid is not None and system.is_running(pid)
