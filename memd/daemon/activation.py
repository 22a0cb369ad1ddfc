"""systemd's side of a start: the socket that it passes in, and the word that memd is ready."""

import contextlib
import json
import os
import socket

from memd.errors import Invalid, MemdError

_FIRST_DESCRIPTOR = 3
_TURN_AWAY_AT_MOST = 1024


def listener() -> socket.socket | None:
    pid, count = os.environ.pop("LISTEN_PID", None), os.environ.pop("LISTEN_FDS", None)
    os.environ.pop("LISTEN_FDNAMES", None)
    if pid != str(os.getpid()) or count in (None, "0"):
        return None
    with contextlib.suppress(OSError):
        given = socket.socket(fileno=_FIRST_DESCRIPTOR)
        given.set_inheritable(False)
        # Only a socket with a path has a mode, and a place for the lock.
        named = given.family == socket.AF_UNIX and str(given.getsockname()).startswith("/")
        if count == "1" and named and given.type == socket.SOCK_STREAM:
            return given
    raise Invalid(
        "the service manager must pass exactly one Unix stream socket, with a path",
        "Run `memctl service install` to write the units again.",
    )


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.settimeout(1)
            line.sendto(state.encode(), f"\0{address[1:]}" if address.startswith("@") else address)


def turn_away(inherited: socket.socket, error: MemdError) -> None:
    """Tell those who wait why memd cannot start. Left in the backlog, they would have it started again."""
    fault = {"code": -32000, "message": f"memd could not start: {error.message}"}
    data = {**error.to_json(), "message": fault["message"]}
    reply = json.dumps({"jsonrpc": "2.0", "id": None, "error": {**fault, "data": data}}).encode() + b"\n"
    with contextlib.suppress(OSError):  # The backlog is empty, or the socket is closed.
        inherited.setblocking(False)
        for _ in range(_TURN_AWAY_AT_MOST):
            connection, _ = inherited.accept()
            with connection, contextlib.suppress(OSError):
                connection.sendall(reply)
