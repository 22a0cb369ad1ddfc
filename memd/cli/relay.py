"""`memctl hook`: pass an agent's event to the daemon, and its answer back.

It runs around the agent's own tools, so it imports next to nothing, and whatever happens it exits 0 within
two seconds: any other ending would get in the agent's way.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import json
import os
import sys
import time

from memd import agents, paths
from memd.agents.base import Agent, text_field

_LIFETIME_SECONDS = 1.75
_LEASE_WAIT_SECONDS = 1.5
_INPUT_BYTES = 64 * 2**20
_PROMPT_CHARS = 4000
_SESSION_KINDS = ("session_start", "sub_agent_start", "prompt")


class _Fault(Exception):
    """Its one argument goes to the log, so it must not quote the input."""


def run(args: list[str]) -> int:
    started = time.monotonic()
    _signal.signal(_signal.SIGALRM, _give_up)
    _signal.setitimer(_signal.ITIMER_REAL, _LIFETIME_SECONDS)
    try:
        client = _client(args)
        raw = _read_event()
        if event := _event_for_daemon(raw, agents.sender_of(raw, client)):
            output = _ask(event, client, started)
            if output:
                sys.stdout.write(json.dumps(output) + "\n")
                sys.stdout.flush()
    except _Fault as fault:
        _log(fault.args[0])
    except BaseException as error:
        _log(type(error).__name__)
    # Python's own way out takes a tenth of the hook's time, and exits 120 if the agent has closed our output.
    os._exit(0)


def _give_up(*_: object) -> None:
    _log("timeout")
    os._exit(0)


def _client(args: list[str]) -> str | None:
    words = [word for arg in args if arg != "--json" for word in arg.split("=")]
    if len(words) == 2 and words[0] == "--client" and words[1] in agents.AGENTS:
        return words[1]
    if words:
        _log("unknown option")
    return None


def _read_event() -> dict[str, object]:
    try:
        event = json.loads(sys.stdin.buffer.read(_INPUT_BYTES).decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        raise _Fault("the input is not JSON") from None
    if not isinstance(event, dict) or not isinstance(event.get("hook_event_name"), str):
        raise _Fault("the input is not a hook event")
    return event


def _event_for_daemon(raw: dict[str, object], sender: Agent) -> dict[str, object] | None:
    """Return the event cut down to what the daemon reads, or None if the event does not concern memd."""
    event, kind = dict(raw), sender.events.get(str(raw["hook_event_name"]))
    if variable := sender.project_variable:
        event[variable.lower()] = os.environ.get(variable)
    if kind in _SESSION_KINDS:
        return {**event, "prompt": str(event.get("prompt") or "")[:_PROMPT_CHARS]}
    if kind is None:
        return None
    tool, response = text_field(event, "tool_name"), event.pop("tool_response", None)
    fields = agents.owner_of(tool, sender).trim_tool_fields(tool, event.get("tool_input"), response)
    return event | fields if fields else None


def _ask(event: dict[str, object], client: str | None, started: float) -> object:
    line = _connect(paths.socket_path())
    if not line:
        return None
    store, config_dir = os.environ.get("MEMD_STORE"), os.environ.get("CLAUDE_CONFIG_DIR")
    params = {
        "event": event,
        "client": client,
        "patience": max(0.0, _LEASE_WAIT_SECONDS - (time.monotonic() - started)),
        "store": _absolute(store) if store and ("/" in store or store == ".") else store or None,
        "claude_config_dir": _absolute(config_dir) if config_dir else None,
        "claude_project_dir_name": os.environ.get("CLAUDE_CODE_PROJECT_DIR_NAME") or None,
    }
    request = {"jsonrpc": "2.0", "id": 1, "method": "hook", "params": params}
    # JavaScript can send half of a surrogate pair, which the daemon would refuse.
    line.sendall(json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n")
    reply = b""
    while not reply.endswith(b"\n"):
        if not (more := line.recv(65536)):
            raise _Fault("the daemon hung up")
        reply += more
    return json.loads(reply).get("result", {}).get("output")


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _connect(address: str, *, may_start: bool = True) -> _socket.socket | None:
    line = _socket.socket(_socket.AF_UNIX)
    try:
        paths.check_socket_dir(address)
        line.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        from memd.client import environment

        if not (may_start and environment.may_autostart()):
            return None
        from memd.client import autostart

        autostart.start(address).close()
        return _connect(address, may_start=False)
    return line


def _log(fault: str) -> None:
    """Straight into the file, since the daemon may be what is at fault."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    line = json.dumps({"time": now, "level": "warning", "event": "hook_fault", "fault": fault}) + "\n"
    try:
        paths.make_private_dir(paths.state_dir())
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        os.write(os.open(paths.log_file(), flags, 0o600), line.encode())
    except Exception:
        return
