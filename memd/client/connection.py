"""One connection to the daemon: sends JSON-RPC requests, enforces deadlines, and explains socket errors."""

from __future__ import annotations

# `socket` wraps this module in enums, and building them takes a tenth of the time of `memctl edit`.
import _socket as socket
import errno
import json
import select
import time
from typing import TYPE_CHECKING, Any

from memd import errors, limits, paths

if TYPE_CHECKING:
    from collections.abc import Callable

    from memd import results

    OnProgress = Callable[[results.Progress], object]

_BUSY_SECONDS = 2.0
"""How long a refusal is taken for a full backlog. Not for long: a dead daemon's pid may be in use again."""
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_from_json = json.JSONDecoder().decode


class NoDaemon(errors.Unavailable):
    """Nothing listens on the socket. This is the only error after which a client may start a daemon."""


class Sandboxed(errors.Unavailable):
    """This process may not use the socket, whether or not a daemon listens there."""


class Lost(Exception):
    """The connection broke, or timed out if `silent` is true.

    If `sent` is true, the daemon may have received the request.
    """

    def __init__(self, *, sent: bool = True, silent: bool = False) -> None:
        super().__init__("did not answer in time" if silent else "closed the connection")
        self.sent = sent
        self.silent = silent


def encode(method: str, params: dict[str, Any]) -> bytes:
    """Return a request as one line of JSON. Raises Invalid or TooLarge if it cannot be sent."""
    # The id can be constant: a connection carries one request at a time, and is dropped if one goes wrong.
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    try:
        frame = _to_json(request).encode()
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 20) : error.end]
        raise errors.Invalid(
            f"the request has text or a path that is not valid UTF-8, at {near!a}",
            "Convert it to UTF-8, then try again.",
        ) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise errors.Invalid(
            f"the request cannot be written as JSON: {error}",
            "Use only text, finite numbers, booleans, lists and objects.",
        ) from None
    if len(frame) >= limits.REQUEST_BYTES:
        raise errors.TooLarge(
            f"the request has {len(frame):,} bytes, and the limit is {limits.REQUEST_BYTES // 2**20} MiB",
            "Send it as several smaller commits.",
        )
    return frame + b"\n"


class Connection:
    """A connected socket. Every deadline is a value of `time.monotonic`."""

    def __init__(self, path: str, deadline: float) -> None:
        self.path = path
        self._buffer = bytearray()
        self._unanswered = False
        try:
            paths.check_socket_dir(path)
            self._socket = _connect(path, deadline)
        except OSError as error:
            raise _explain(path, error) from None
        # Use `poll`: the socket's own timeout costs two more system calls for each send and each receive.
        self._socket.setblocking(False)
        self._readable = select.poll()
        self._readable.register(self._socket, select.POLLIN)

    def close(self) -> None:
        self._socket.close()

    def is_usable(self) -> bool:
        """Return whether an idle connection is still open, with nothing waiting to be read."""
        return not (self._buffer or self._unanswered or self._readable.poll(0))

    def request(self, frame: bytes, deadline: float, progress: OnProgress | None = None) -> Any:
        """Send a request and return its result. Raises the daemon's error, or Lost.

        Each progress notification restarts the timeout.
        """
        timeout = _seconds_left(deadline)
        self._unanswered = True
        self._send(frame, deadline)
        while (reply := self.receive(deadline)).get("method") == "progress":
            if progress:
                progress(reply["params"])
            deadline = time.monotonic() + timeout
        self._unanswered = False
        if "result" in reply:
            return reply["result"]
        error = reply.get("error")
        if not isinstance(error, dict):
            raise self._not_memd()
        data = error.get("data")
        raise errors.from_json(
            {"message": error.get("message", ""), **(data if isinstance(data, dict) else {})}
        )

    def receive(self, deadline: float | None) -> dict[str, Any]:
        """Return the next message from the daemon. With no `deadline`, wait for ever. Raises Lost."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not self._readable.poll(None if deadline is None else _milliseconds(deadline)):
                raise Lost(silent=True)
            try:
                chunk = self._socket.recv(65536)
            except BlockingIOError:
                continue
            except OSError:
                raise Lost() from None
            if not chunk:
                raise Lost()
            self._buffer += chunk
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        try:
            message = _from_json(line.decode())
        except ValueError:
            raise self._not_memd() from None
        if not isinstance(message, dict):
            raise self._not_memd()
        return message

    def _send(self, frame: bytes, deadline: float) -> None:
        done = 0
        while done < len(frame):
            try:
                done += self._socket.send(memoryview(frame)[done:] if done else frame)
            except BlockingIOError:
                writable = select.poll()
                writable.register(self._socket, select.POLLOUT)
                if not writable.poll(_milliseconds(deadline)):
                    raise Lost(sent=done > 0, silent=True) from None
            except OSError as error:
                if error.errno == errno.EPERM and not done:
                    raise _explain(self.path, error) from None
                # A daemon that refuses a connection sends the reason before closing. Let `receive` read it.
                try:
                    if self._socket.recv(1, socket.MSG_PEEK):
                        return
                except OSError:
                    pass
                raise Lost(sent=done > 0) from None

    def _not_memd(self) -> errors.MemdError:
        return errors.Unavailable(
            f"the program on {self.path} does not answer as memd does",
            "Set MEMD_SOCKET to another path, or unset it.",
        )


def _seconds_left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)


def _milliseconds(deadline: float) -> float:
    """Return the time left as a timeout for `poll`, which accepts at most 24 days."""
    return min(1000 * _seconds_left(deadline), 2**31 - 1)


def _connect(path: str, deadline: float) -> socket.socket:
    retry_refusals_until = min(deadline, time.monotonic() + _BUSY_SECONDS)
    while True:
        candidate = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            candidate.settimeout(_seconds_left(deadline))
            candidate.connect(path)
        except OSError as error:
            candidate.close()
            # Linux returns EAGAIN at once while the daemon's backlog is full.
            is_busy = error.errno == errno.EAGAIN
            if error.errno == errno.ECONNREFUSED and time.monotonic() < retry_refusals_until:
                from memd.client import pid_file

                is_busy = pid_file.may_be_busy(path)
            if not is_busy or time.monotonic() >= deadline:
                raise
            time.sleep(0.01)
        else:
            return candidate


def _explain(path: str, error: OSError) -> errors.MemdError:
    """Return the error to raise for a failed connection attempt."""
    if error.errno in (errno.ENOENT, errno.ECONNREFUSED):
        return NoDaemon(f"memd is not running: nothing listens on {path}", "Start it with `memd`.")
    if error.errno == errno.EPERM:
        return Sandboxed(
            f"a sandbox does not let this process use memd's socket, {path}",
            "Use memd's MCP tools, or edit the Markdown files directly: memd records those edits too.",
        )
    if error.errno == errno.EACCES:
        return errors.Denied(
            f"this user may not open {path}",
            "A daemon serves only its own user. Check HOME, MEMD_HOME and MEMD_SOCKET.",
        )
    if error.errno == errno.EAGAIN or isinstance(error, TimeoutError):
        return unanswered(path, Lost(sent=False, silent=True))
    return errors.Unavailable(
        f"cannot connect to {path}: {error.strerror or error}", "Check HOME, MEMD_HOME and MEMD_SOCKET."
    )


def unanswered(path: str, lost: Lost) -> errors.Unavailable:
    """Return the error to show the user for a lost connection."""
    return errors.Unavailable(
        f"the daemon on {path} {lost}",
        "See `memctl log`. If memd is stuck, end its process; the Markdown files work without it.",
    )
