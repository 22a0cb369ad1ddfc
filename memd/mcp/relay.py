"""`memctl mcp`: pass one session's messages to the host, and the replies back.

If the host dies or hangs, the relay sends the handshake and the unanswered requests to another. Each tool
call carries an idempotency key, so a write is still applied once.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import json
import os
import select
import time

from memd import limits
from memd.agents.base import field
from memd.mcp import KEY, launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RECORDING = os.path.join(os.path.dirname(__file__), "handshake.json")
"""By protocol version, what the host answers to a client's first requests. A test keeps it true."""
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
SILENCE_SECONDS = 3.0
"""After this long without an answer, the relay checks on the host. After as long again, it gives that up."""
LOAD_SECONDS = 20.0
"""How long a host may take to load."""
_LAST_ANSWER_SECONDS = 4.0
"""How long to wait for an answer once the input has closed. A pipe closes it as soon as it has sent all."""
_MAX_FAILURES = 3
"""How many hosts in a row may die or hang without an answer, before the relay serves the session itself."""
_INPUT, _OUTPUT = 0, 1
_INVALID_REQUEST = -32600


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


class _Batch:
    """A JSON-RPC batch, whose replies go back together."""

    def __init__(self, ids: set[object]) -> None:
        self.waiting = ids
        self.replies: list[bytes] = []


class _Relay:
    _host: launch.Host
    _heard: float
    """When the host last sent anything, or was first waited for."""
    _checked: float | None
    """When the host was sent a blank line, if it has been silent since."""

    def __init__(self, session: dict[str, object]) -> None:
        self._session = json.dumps(session).encode()
        with open(RECORDING, "rb") as file:
            self._recording = file.read()
        self._handshake: list[bytes] = []
        self._is_stateless = False
        """The host has had a request of a version with no handshake, and thus refuses `initialize`."""
        self._unanswered: dict[object, bytes] = {}
        """By id, the requests that the agent is waiting for."""
        self._answered: list[object] = []
        """The ids of the requests that the host is yet to answer, though the agent has its answer."""
        self._batches: list[_Batch] = []
        self._input, self._has_input = _Lines(), True
        self._failures = 0
        self._connect()

    def run(self) -> None:
        while self._has_input:
            is_waiting = bool(self._unanswered or self._answered)
            is_full = sum(map(len, self._unanswered.values())) > limits.REQUEST_BYTES
            sources: list[Any] = [self._host.connection] if is_full else [self._host.connection, _INPUT]
            ready, _, _ = select.select(sources, [], [], SILENCE_SECONDS / 4 if is_waiting else None)
            if not is_waiting:
                self._heard, self._checked = time.monotonic(), None
            if self._host.connection in ready:
                self._read_host()
            elif not self._check_on_host() and ready:
                self._read_agent()
        self._wait_for_answers()

    def _wait_for_answers(self) -> None:
        while self._unanswered and select.select([self._host.connection], [], [], _LAST_ANSWER_SECONDS)[0]:
            self._read_host()

    # The connection to the host

    def _check_on_host(self) -> bool:
        """Send a silent host a blank line, and replace it if it stays silent. Returns whether it did that."""
        now = time.monotonic()
        if self._checked is None:
            if now - self._heard >= SILENCE_SECONDS:
                self._checked = now
                self._send(b"")
            return False
        if self._host.is_loading():
            self._checked = now
            if now - self._heard < LOAD_SECONDS:
                return False
            failures = _MAX_FAILURES  # The next one would take as long.
        elif now - self._checked < SILENCE_SECONDS:
            return False
        else:
            failures = 1
        self._host.retire()
        self._reconnect(failures)
        return True

    def _connect(self) -> None:
        try:
            self._host = launch.connect() if self._failures < _MAX_FAILURES else _serve_here()
        except Exception:  # As in a sandbox, or with a read-only home. The first call then names the cause.
            self._host = _serve_here()
        self._output, self._heard, self._checked = _Lines(), time.monotonic(), None
        ids = [_id_of(_parsed(line)) for line in self._handshake]
        self._answered = [id for id in ids if id is not None and id not in self._unanswered]
        requests = [line for line in self._unanswered.values() if line not in self._handshake]
        for line in (self._session, *self._handshake, *requests):
            self._send(line)

    def _reconnect(self, failures: int) -> None:
        self._host.connection.close()
        if self._failures >= 2 * _MAX_FAILURES:
            raise SystemExit("memctl mcp: the server keeps failing. See `memctl log`.")
        self._failures += failures
        self._connect()

    def _send(self, line: bytes) -> None:
        self._host.connection.settimeout(LOAD_SECONDS if self._host.is_loading() else 2 * SILENCE_SECONDS)
        try:
            self._host.connection.sendall(line + b"\n")
        except OSError as error:
            if isinstance(error, TimeoutError):
                self._host.retire()
            _shut_down(self._host.connection)  # The next read then finds the end, and reconnects.

    def _read_host(self) -> None:
        try:
            data = self._host.connection.recv(2**16)
        except OSError:
            data = b""
        if not data:
            return self._reconnect(1)
        self._host.has_answered = True
        for line in filter(None, self._output.feed(data)):
            message = _parsed(line)
            id = None if field(message, "method") else _id_of(message)
            if id in self._answered:
                self._answered.remove(id)
                continue
            if self._unanswered.pop(id, None):
                self._failures = 0
            self._reply(id, line)
        self._heard, self._checked = time.monotonic(), None
        return None

    # The agent's messages

    def _read_agent(self) -> None:
        data = os.read(_INPUT, 2**16)
        for line in self._input.feed(data or b"\n"):
            if isinstance(message := _parsed(line), list):
                self._from_batch(message)
            else:
                self._from_agent(message, line)
        self._has_input = bool(data)

    def _from_batch(self, members: list[object]) -> None:
        """Pass on a batch's messages one by one, since the SDK takes no batch."""
        if not members:
            return _write(_invalid(None, "the batch is empty"))
        valid = [each for each in members if _is_request_or_notification(each)]
        batch = _Batch({_id_of(each) for each in valid} - {None})
        batch.replies += [_invalid(None, "this is no request")] * (len(members) - len(valid))
        self._batches.append(batch)
        for message in valid:
            self._from_agent(message, json.dumps(message).encode())
        return self._reply(None, None)

    def _from_agent(self, message: object, line: bytes) -> None:
        method, params, id = field(message, "method"), field(message, "params"), _id_of(message)
        is_stateless = field(field(params, "_meta"), _VERSION_KEY) is not None
        if len(line) > limits.REQUEST_BYTES:
            if id is not None or not method:
                self._reply(id, _too_large(id, method, len(line), is_stateless))
            return
        if method == "ping" and id is not None and not is_stateless:
            self._reply(id, _response(id, result={}))  # The session is alive, whatever the host does.
            return
        if method == "initialize":
            if self._is_stateless:
                self._wait_for_answers()
                self._is_stateless, self._handshake = False, []
                self._reconnect(0)
            self._handshake = [line]
        elif is_stateless and not self._handshake:
            self._is_stateless = True
        if method == "notifications/initialized":
            self._handshake[1:] = [line]
        elif method == "notifications/cancelled":
            self._unanswered.pop(cancelled := _id_of(params, "requestId"), None)
            self._reply(cancelled, None)
        elif method == "tools/call" and isinstance(params, dict):
            meta = params.get("_meta")
            params["_meta"] = {**(meta if isinstance(meta, dict) else {}), KEY: os.urandom(16).hex()}
            line = json.dumps(message).encode()
        if method and id is not None:
            if result := self._recorded(method, params):
                self._answered.append(id)
                self._reply(id, _response(id, result=result))
            else:
                self._unanswered[id] = line
        self._send(line)

    def _recorded(self, method: object, params: object) -> object:
        """Return the host's usual answer, until that has answered. Some agents wait only a second."""
        if self._host.has_answered or field(params, "cursor"):
            return None
        hello = field(_parsed(self._handshake[0]), "params") if self._handshake else None
        version = field(field(params, "_meta"), _VERSION_KEY) or field(hello, "protocolVersion")
        recorded = [each["results"] for each in json.loads(self._recording) if version in each["versions"]]
        if not (result := recorded and recorded[0].get(str(method))):
            return None
        return {**result, "protocolVersion": version} if method == "initialize" else result

    def _reply(self, id: object, line: bytes | None) -> None:
        """Give the agent the reply to a request, alone or with its batch. With no `line`, it gets none."""
        if batch := next((each for each in self._batches if id in each.waiting), None):
            batch.waiting.remove(id)
            batch.replies += [line] if line else []
        elif line:
            _write(line)
        for batch in [each for each in self._batches if not each.waiting]:
            self._batches.remove(batch)
            if batch.replies:
                _write(b"[" + b",".join(batch.replies) + b"]")


def _serve_here() -> launch.Host:
    try:
        return launch.serve_here()
    except ImportError as error:
        raise SystemExit(
            f"memctl mcp: cannot load memd: {error}. Install it, and restart the agent."
        ) from None


def _is_request_or_notification(message: object) -> bool:
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        return False
    return isinstance(message.get("method"), str) and ("id" not in message or _id_of(message) is not None)


def _response(id: object, **outcome: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": id, **outcome}).encode()


def _invalid(id: object, message: str, **more: object) -> bytes:
    return _response(id, error={"code": _INVALID_REQUEST, "message": message, **more})


def _too_large(id: object, method: object, size: int, is_stateless: bool) -> bytes:
    message = f"the request has {size:,} bytes, and the limit is {limits.REQUEST_BYTES // 2**20} MiB"
    error = {"kind": "too_large", "message": message, "hint": "Nothing was done. Send less at a time."}
    if method != "tools/call":
        return _invalid(id, message, data=error)
    result = {"content": [{"type": "text", "text": json.dumps({"error": error})}], "isError": True}
    return _response(id, result={**result, "resultType": "complete"} if is_stateless else result)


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
