"""`memctl mcp`: pass one session's messages to the host, and the replies back.

If the host dies or hangs, the relay sends the handshake and the unanswered requests to another. Each tool
call carries an idempotency key, so a write is still applied once.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import json
import os
import select

from memd.agents.base import field
from memd.mcp import KEY, launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RECORDING = os.path.join(os.path.dirname(__file__), "handshake.json")
"""By protocol version, what the host answers to a client's first requests. A test keeps it true."""
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
SILENCE_SECONDS = 10.0
"""After this long without an answer, the relay checks on the host. After as long again, it gives that up."""
_LAST_ANSWER_SECONDS = 4.0
"""How long to wait for an answer once the input has closed. A pipe closes it as soon as it has sent all."""
_MAX_FAILURES = 3
"""How many hosts in a row may die without an answer, before the relay serves the session itself."""
_INPUT, _OUTPUT = 0, 1


def run(store: str | None, scope: str | None = None, agent: str | None = None) -> int:
    """Relay until standard input closes. `store` defaults to the project's store."""
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    try:
        cwd = os.getcwd()
    except OSError:  # The folder is gone, which matters only to a call that needs it.
        cwd = None
    try:  # noqa: SIM105
        _Relay({"store": store, "scope": scope, "agent": agent, "cwd": cwd, "env": dict(os.environ)}).run()
    except BrokenPipeError:  # The agent has gone.
        pass
    return 0


class _Lines:
    """Splits a stream into lines, without their ends."""

    def __init__(self) -> None:
        self._start: list[bytes] = []

    def feed(self, data: bytes) -> list[bytes]:
        """Return the lines that `data` completes."""
        *ended, rest = data.split(b"\n")
        if ended:
            ended[0], self._start = b"".join([*self._start, ended[0]]), []
        self._start.append(rest)
        return ended


class _Relay:
    _host: _socket.socket
    _is_checking: bool
    """The host has been silent, and has been sent a blank line."""

    def __init__(self, session: dict[str, object]) -> None:
        self._session = json.dumps(session).encode()
        self._handshake: list[bytes] = []
        self._unanswered: dict[object, bytes] = {}
        """By id, the requests that the agent is waiting for."""
        self._answered: list[object] = []
        """The ids of the requests that the host is yet to answer, though the agent has its answer."""
        self._input, self._has_input = _Lines(), True
        self._failures = 0
        self._connect()

    def run(self) -> None:
        while self._has_input:
            sources: list[Any] = [self._host, _INPUT]
            ready, _, _ = select.select(sources, [], [], SILENCE_SECONDS if self._unanswered else None)
            if self._host in ready:
                self._read_host()
            elif ready:
                self._read_agent()
            elif self._is_checking:
                self._reconnect(_MAX_FAILURES)
            else:
                self._is_checking = True
                self._send(b"")
        while self._unanswered and select.select([self._host], [], [], _LAST_ANSWER_SECONDS)[0]:
            self._read_host()

    def _connect(self) -> None:
        self._output, self._is_ready, self._is_checking = _Lines(), False, False
        try:
            self._host = launch.connect() if self._failures < _MAX_FAILURES else launch.serve_here()
        except Exception:  # As in a sandbox, or with a read-only home. The first call then names the cause.
            self._host = launch.serve_here()
        self._host.settimeout(2 * SILENCE_SECONDS)
        replayed = [line for line in self._handshake if line not in self._unanswered.values()]
        self._answered = [id for line in replayed if (id := _id_of(_parsed(line))) is not None]
        for line in (self._session, *replayed, *self._unanswered.values()):
            self._send(line)

    def _reconnect(self, failures: int) -> None:
        self._host.close()
        if self._failures >= 2 * _MAX_FAILURES:
            raise SystemExit("memctl mcp: the server keeps failing. See `memctl log`.")
        self._failures += failures
        self._connect()

    def _send(self, line: bytes) -> None:
        try:
            self._host.sendall(line + b"\n")
        except OSError:
            _shut_down(self._host)  # The next read then finds the end, and reconnects.

    def _read_agent(self) -> None:
        data = os.read(_INPUT, 2**16)
        for line in self._input.feed(data or b"\n"):
            self._from_agent(line)
        self._has_input = bool(data)

    def _from_agent(self, line: bytes) -> None:
        message = _parsed(line)
        method, params, id = field(message, "method"), field(message, "params"), _id_of(message)
        if method == "initialize":
            self._handshake = [line]
        elif method == "notifications/initialized":
            self._handshake[1:] = [line]
        elif method == "notifications/cancelled":
            self._unanswered.pop(_id_of(params, "requestId"), None)
        elif method == "tools/call" and isinstance(params, dict):
            meta = params.get("_meta")
            params["_meta"] = {**(meta if isinstance(meta, dict) else {}), KEY: os.urandom(16).hex()}
            line = json.dumps(message).encode()
        if method and id is not None:
            if result := self._recorded(method, params):
                self._answered.append(id)
                _write(json.dumps({"jsonrpc": "2.0", "id": id, "result": result}).encode())
            else:
                self._unanswered[id] = line
        self._send(line)

    def _recorded(self, method: object, params: object) -> object:
        """Return the host's usual answer, while that is loading. Some agents wait only a second."""
        if self._is_ready or field(params, "cursor"):
            return None
        hello = field(_parsed(self._handshake[0]), "params") if self._handshake else None
        version = field(field(params, "_meta"), _VERSION_KEY) or field(hello, "protocolVersion")
        with open(RECORDING, "rb") as file:
            recorded = [each["results"] for each in json.load(file) if version in each["versions"]]
        if not (result := recorded and recorded[0].get(str(method))):
            return None
        return {**result, "protocolVersion": version} if method == "initialize" else result

    def _read_host(self) -> None:
        try:
            data = self._host.recv(2**16)
        except OSError:
            data = b""
        if not data:
            return self._reconnect(1)
        self._is_ready, self._is_checking = True, False
        for line in filter(None, self._output.feed(data)):
            message = _parsed(line)
            id = None if field(message, "method") else _id_of(message)
            if id in self._answered:
                self._answered.remove(id)
                continue
            if self._unanswered.pop(id, None):
                self._failures = 0
            _write(line)
        return None


def _parsed(line: bytes) -> object:
    """Return None for a line that is not JSON."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _id_of(message: object, key: str = "id") -> object:
    id = field(message, key)
    return id if type(id) in (str, int) else None


def _shut_down(connection: _socket.socket) -> None:
    try:  # noqa: SIM105
        connection.shutdown(_socket.SHUT_RDWR)
    except OSError:
        pass


def _write(line: bytes) -> None:
    rest = memoryview(line + b"\n")
    while rest:
        select.select([], [_OUTPUT], [])  # The agent may have given a pipe that does not block.
        rest = rest[os.write(_OUTPUT, rest) :]
