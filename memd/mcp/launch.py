"""Connects a relay to the host, and starts that if none runs."""

import _socket
import os
import sys
import zlib

from memd import paths, version


def connect() -> _socket.socket:
    """Return a connection to the host, which may still be loading. Raises OSError or MemdError."""
    address = _address()
    return _try_connect(address) or _start(address)


def serve_here() -> _socket.socket:
    """Return a connection to a server in this process, for when no host can be had."""
    import socket
    import threading

    from memd.mcp import host

    ours, theirs = socket.socketpair()
    threading.Thread(target=host.serve_one, args=(theirs,), daemon=True).start()
    return ours


def _address() -> str:
    """Each installation and each daemon has its own host, so a session after an upgrade gets the new code."""
    installed = sys.executable, version.__file__, os.stat(version.__file__).st_ctime_ns
    identity = repr((*installed, os.environ.get("PYTHONPATH"), paths.home(), paths.socket_path()))
    return paths.socket_named(f"mcp-{zlib.crc32(identity.encode()):08x}")


def _try_connect(address: str) -> _socket.socket | None:
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(1)
    try:
        paths.check_socket_dir(address)
        connection.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    return connection


def _start(address: str) -> _socket.socket:
    """Listen, and hand the socket to a new host. Other relays can then connect while that loads."""
    import contextlib
    import fcntl
    import subprocess
    import threading

    from memd.client import environment

    for folder in (paths.state_dir(), os.path.dirname(address)):
        paths.make_private_dir(folder)
    with open(os.path.join(paths.state_dir(), "mcp.lock"), "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if connection := _try_connect(address):
            return connection
        with contextlib.suppress(FileNotFoundError):
            os.unlink(address)
        with contextlib.closing(_socket.socket(_socket.AF_UNIX)) as listener:
            listener.bind(address)
            os.chmod(address, 0o600)
            listener.listen(_socket.SOMAXCONN)
            host = subprocess.Popen(
                [sys.executable, "-m", "memd.mcp.host"],
                stdin=listener.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=environment.for_daemon(paths.socket_path()),
                start_new_session=True,
            )
            threading.Thread(target=host.wait, daemon=True).start()  # Or a host that dies stays as a zombie.
            connection = _socket.socket(_socket.AF_UNIX)
            connection.connect(address)
            return connection
