"""The daemon's socket, and the lock file beside it that decides which process may listen there."""

import contextlib
import os
import socket
import stat
import time

from memd import limits, paths
from memd.errors import Denied, Invalid, MemdError, Unavailable, from_os

# Long enough for a daemon that is stopping to drain its queues.
_HANDOVER_SECONDS = 15.0


class Endpoint:
    """The socket's path and its lock.

    `inherited` is a socket that the service manager passed in. memd never unlinks or binds that path.
    """

    def __init__(self, path: str, inherited: socket.socket | None = None) -> None:
        self.path = path
        self.inherited = inherited
        self._lock_path = f"{path}.lock"
        self._lock: int | None = None
        self._bound = identity(path) if inherited else None

    def claim(self) -> bool:
        """Take the lock, or return False if another daemon serves the socket."""
        deadline = time.monotonic() + _HANDOVER_SECONDS
        # A daemon that holds the lock but does not listen is starting or stopping, so wait to see which.
        # If the service manager has taken over the path, the old daemon notices within 2 s and stops.
        while self.inherited or not self.answers():
            if self.try_lock():
                return True
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"another memd holds {self._lock_path}, but does not listen on the socket",
                    "That file holds the pid of the other memd. End that process, then try again.",
                )
            time.sleep(0.05)
        return False

    def try_lock(self) -> bool:
        """Take the lock without waiting, and write our pid into its file. Return whether it worked."""
        from filelock import lock_descriptor

        folder = os.path.dirname(self.path)
        if folder == paths.fallback_dir() or not os.path.isdir(folder):
            paths.make_private_dir(folder)
        try:
            fd = os.open(self._lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                if self._lock is not None and os.path.sameopenfile(fd, self._lock):
                    return True
                if not lock_descriptor(fd, blocking=False):
                    return False
                self._lock = os.dup(fd)
                with contextlib.suppress(OSError):  # The pid is only for people, and the disk may be full.
                    os.ftruncate(fd, 0)
                    os.write(fd, b"%d\n" % os.getpid())
                return True
            finally:
                os.close(fd)
        except OSError as error:
            raise _explain(f"lock {self._lock_path}", error) from None

    def answers(self) -> bool:
        """Return whether any process listens on the socket."""
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            paths.check_socket_dir(self.path)
            probe.setblocking(False)
            with contextlib.suppress(BlockingIOError):  # Its backlog is full, so it does listen.
                probe.connect(self.path)
            return True
        return False

    def listen(self) -> socket.socket:
        """Return the listening socket. The caller must hold the lock, since an old socket file is deleted."""
        if self.inherited:
            return self.inherited
        try:
            with contextlib.suppress(FileNotFoundError):
                if not stat.S_ISSOCK(os.lstat(self.path).st_mode):
                    raise Invalid(
                        f"{self.path} exists, but is not a socket",
                        "Move it away, or set MEMD_SOCKET to another path.",
                    )
                os.unlink(self.path)
            with contextlib.ExitStack() as cleanup:
                listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(self.path)
                os.chmod(self.path, 0o600)  # Nobody can connect before `listen`.
                listener.listen(limits.CONNECTIONS)
                self._bound = identity(self.path)
                cleanup.pop_all()
            return listener
        except OSError as error:
            raise _explain(f"listen on {self.path}", error) from None

    def is_ours(self) -> bool:
        """Return whether the file at the path is still the socket that this daemon listens on."""
        return self._bound is not None and identity(self.path) == self._bound

    def remove(self) -> None:
        """Delete the socket file after the socket has closed, unless another process has replaced it."""
        # Once our socket is closed, a newer one may have its inode.
        if not self.inherited and self.is_ours() and not self.answers():
            with contextlib.suppress(OSError):
                os.unlink(self.path)


def identity(path: str) -> tuple[int, int] | None:
    """Return the device and inode of `path`, or None if it cannot be reached."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _explain(doing: str, error: OSError) -> MemdError:
    if isinstance(error, PermissionError):
        return Denied(
            f"cannot {doing}: {error.strerror}",
            "Check the folder's permissions. An agent's sandbox may forbid sockets: start memd outside it. "
            "The agent can still use MCP, or edit the files.",
        )
    return from_os(doing, error)
