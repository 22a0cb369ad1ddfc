"""systemd's socket activation and readiness notification."""

import contextlib
import json
import os
import socket

from memd.errors import Invalid, MemdError

_FIRST_DESCRIPTOR = 3
_TURN_AWAY_AT_MOST = 1024


def listener() -> socket.socket | None:
    """Return the listening socket that systemd passed in, or None if there is none."""
    pid, count = os.environ.pop("LISTEN_PID", None), os.environ.pop("LISTEN_FDS", None)
    os.environ.pop("LISTEN_FDNAMES", None)
    if pid != str(os.getpid()) or count in (None, "0"):
        return None
    with contextlib.suppress(OSError):
        inherited = socket.socket(fileno=_FIRST_DESCRIPTOR)
        inherited.set_inheritable(False)
        # Only a socket with a path has a mode, and a place for the lock.
        has_path = inherited.family == socket.AF_UNIX and str(inherited.getsockname()).startswith("/")
        if count == "1" and has_path and inherited.type == socket.SOCK_STREAM:
            return inherited
    raise Invalid(
        "the service manager must pass exactly one Unix stream socket, with a path",
        "Run `memctl service install` to write the units again.",
    )


def notify(state: str) -> None:
    """Send systemd a state such as "READY=1". Does nothing if systemd did not start this process."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(1)
            sender.sendto(state.encode(), f"\0{address[1:]}" if address.startswith("@") else address)


def turn_away(inherited: socket.socket, error: MemdError) -> None:
    """Tell each waiting client why memd cannot start, and close its connection.

    A connection that is left in the backlog would make systemd start memd again.
    """
    rpc_error = {"code": -32000, "message": f"memd could not start: {error.message}"}
    data = {**error.to_json(), "message": rpc_error["message"]}
    reply = json.dumps({"jsonrpc": "2.0", "id": None, "error": {**rpc_error, "data": data}}).encode() + b"\n"
    with contextlib.suppress(OSError):  # The backlog is empty, or the socket is closed.
        inherited.setblocking(False)
        for _ in range(_TURN_AWAY_AT_MOST):
            connection, _ = inherited.accept()
            with connection, contextlib.suppress(OSError):
                connection.sendall(reply)
