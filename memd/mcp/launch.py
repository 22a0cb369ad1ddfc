"""Connects a relay to the host, and starts that if none runs.

A relay may outlive its installation, and a module of the next release would not fit those that it has loaded.
So it imports no more of memd. What needs more runs in a new process, which is this module as a program.
"""

import _socket
import os
import sys
import zlib

from memd import paths, version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_LOADING = 0
"""The mtime of a host's socket until the host has loaded."""


class Host:
    """A connection to a host, which may still be loading."""

    def __init__(self, connection: _socket.socket, address: str | None = None) -> None:
        """With no `address`, the host is a thread of this process."""
        self.connection = connection
        self.has_answered = False
        self._address = address
        self._inode = os.stat(address).st_ino if address else None

    def is_loading(self) -> bool:
        if self.has_answered:
            return False
        return not self._address or bool((status := self._status()) and status.st_mtime == _LOADING)

    def retire(self) -> None:
        """Take its address from a host that hangs, so that the next relay starts another.

        It is not killed: it may only be suspended, and then exits after its last session.
        """
        if self._address and self._status():
            import contextlib

            with contextlib.suppress(OSError), _lock():
                if self._status():
                    os.unlink(self._address)

    def _status(self) -> os.stat_result | None:
        """Return that of the host's socket, or None if it has gone or is another host's by now."""
        try:
            status = os.stat(self._address or "")
        except OSError:
            return None
        return status if status.st_ino == self._inode else None


def connect() -> Host:
    """Connect to the shared host. Raises OSError or MemdError."""
    address = _address()
    return Host(_try_connect(address) or _start(address), address)


def serve_here() -> Host:
    """Start a server in this process, for when no host can be had. Raises ImportError."""
    import importlib
    import socket
    import threading

    if _installation() != _AT_START:
        for name in [name for name in sys.modules if name.partition(".")[0] == "memd"]:
            del sys.modules[name]
        importlib.invalidate_caches()
    host = importlib.import_module("memd.mcp.host")
    ours, theirs = socket.socketpair()
    threading.Thread(target=host.serve_one, args=(theirs,), daemon=True).start()
    return Host(ours)


def _installation() -> int | None:
    """Return a number that changes when memd is installed again, or None while its files are gone."""
    try:
        return os.stat(version.__file__).st_ctime_ns
    except OSError:
        return None


_AT_START = _installation()


def _address() -> str:
    """Each installation and each daemon has its own host, so a session after an upgrade gets the new code."""
    installed = sys.executable, version.__file__, _installation()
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


def _lock() -> "BinaryIO":
    """Return a locked file. Only its holder binds or removes a host's socket."""
    import fcntl

    lock = open(os.path.join(paths.state_dir(), "mcp.lock"), "ab")  # noqa: SIM115
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def _start(address: str) -> _socket.socket:
    """Listen, and hand the socket to a new host. Other relays can then connect while that loads."""
    import contextlib
    import subprocess
    import threading

    for folder in (paths.state_dir(), os.path.dirname(address)):
        paths.make_private_dir(folder)
    with _lock():
        if connection := _try_connect(address):
            return connection
        with contextlib.suppress(FileNotFoundError):
            os.unlink(address)
        with contextlib.closing(_socket.socket(_socket.AF_UNIX)) as listener:
            listener.bind(address)
            os.chmod(address, 0o600)
            os.utime(address, (_LOADING, _LOADING))
            listener.listen(_socket.SOMAXCONN)
            starter = subprocess.Popen(
                [sys.executable, "-P", "-m", "memd.mcp.launch", address],
                stdin=listener.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            threading.Thread(target=starter.wait, daemon=True).start()  # Or it stays as a zombie.
            connection = _socket.socket(_socket.AF_UNIX)
            connection.connect(address)
            return connection


def _detach_host(address: str) -> None:
    """Start the host and leave it without a parent. Some agents kill all their descendants as they exit."""
    if os.fork():
        os._exit(0)
    from memd.client import environment

    variables = environment.for_daemon(paths.socket_path())
    os.setsid()
    os.chdir("/")
    os.execve(sys.executable, [sys.executable, "-m", "memd.mcp.host", address], variables)


if __name__ == "__main__":
    _detach_host(sys.argv[1])
