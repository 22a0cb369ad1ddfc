"""`memctl hook`: send an agent's hook event to the daemon, and print the daemon's reply.

This runs before and after the agent's tools, so it imports as little as possible (even `_signal` and
`_socket` in place of their slower wrappers). It always exits 0 within two seconds, so that it never blocks
or delays the agent.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import json
import os
import sys
import time

from memd import agents, paths
from memd.agents.base import PATH_CHARS, Agent, field, text_field
from memd.agents.claude import LAUNCH_VARIABLES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TIMEOUT_SECONDS = 1.75
_LEASE_WAIT_SECONDS = 1.5
_INPUT_BYTES = 64 * 2**20
_PROMPT_CHARS = 4000
_ERROR_CHARS = 10_000
_SESSION_KINDS = ("session_start", "sub_agent_start", "prompt")


class _HookError(Exception):
    """The hook cannot go on. The message is logged, so it must not quote the input."""


def run(args: list[str]) -> int:
    """Handle the event on standard input, then end the process with exit code 0."""
    started = time.monotonic()
    _signal.signal(_signal.SIGALRM, _on_timeout)
    _signal.setitimer(_signal.ITIMER_REAL, _TIMEOUT_SECONDS)
    try:
        client = _client_option(args)
        raw = _read_event()
        sender = agents.sender_of(raw, client)
        if event := _event_for_daemon(raw, sender):
            from memd.agents import hook_marks

            hook_marks.mark(sender)
            output = _call_daemon(event, client, started)
            if output:
                sys.stdout.write("".join(json.dumps(line) + "\n" for line in sender.printed(output)))
                sys.stdout.flush()
                if text_field(event, "tool_name") in sender.asked_tools:
                    # Only now is it certain that the agent has the question.
                    from memd.agents import mcp_calls

                    mcp_calls.note_asked(str(event["tool_use_id"]))
    except _HookError as error:
        _log(error.args[0])
    except BaseException as error:
        _log(type(error).__name__)
    # A normal interpreter exit takes a tenth of the hook's time, and exits 120 if the agent closed stdout.
    os._exit(0)


def _on_timeout(*_: object) -> None:
    _log("timeout")
    os._exit(0)


def _client_option(args: list[str]) -> str | None:
    """Return the agent named by `--client`, or None. Bad arguments are logged and ignored."""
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
        raise _HookError("the input is not JSON") from None
    if not isinstance(event, dict) or not isinstance(event.get("hook_event_name"), str):
        raise _HookError("the input is not a hook event")
    return event


def _event_for_daemon(raw: dict[str, object], sender: Agent) -> dict[str, object] | None:
    """Return the event cut down to what the daemon reads, or None if the event does not concern memd."""
    event = dict(sender.normalized(raw))
    kind = sender.events.get(str(event["hook_event_name"]))
    if variable := sender.project_variable:
        event[variable.lower()] = os.environ.get(variable)
    event["transcript_path"] = sender.transcript_of(event)
    if not sender.shows_messages():
        event["unattended"] = True
    if kind in _SESSION_KINDS:
        return {**event, "prompt": str(event.get("prompt") or "")[:_PROMPT_CHARS]}
    if kind is None:
        return None
    if kind == "compaction":  # Its folder decides in which stores the session starts afresh.
        return event
    if kind == "no_tool":
        return {key: event.get(key) for key in ("hook_event_name", "session_id", "agent_id", "unattended")}
    tool, response = text_field(event, "tool_name"), event.pop("tool_response", None)
    if tool and tool.startswith(sender.mcp_tool_prefixes):
        if kind != "before_tool":
            return None
        _announce(event, sender, tool)
        return (
            event if tool in sender.asked_tools and _may_need_a_yes(event) and sender.can_ask(event) else None
        )
    is_shell = tool is not None and tool == sender.shell_tool
    owner = sender if is_shell else agents.owner_of(tool, sender)
    tool_input = (
        _shell_input(event, sender, kind) if is_shell else owner.trimmed_input(event.get("tool_input"))
    )
    if _may_be_cued(event, owner, kind, is_shell):
        given = event.get("tool_input")
        tool_input = tool_input or {
            key: field(given, key) for key in ("command", *sender.shell_keys) if key and is_shell
        }
        event["files"] = [] if is_shell else [path for path, _ in owner.files(tool, given)]
    if tool_input is None:
        return None
    # The model gets the output of a command that failed as its error.
    error = text_field(event, "error", None) or ""
    is_given = is_shell and len(error) < _ERROR_CHARS
    shown = owner.shown(tool, response) or (error if is_given else "")
    return event | {"tool_input": tool_input, "shown": shown, "error": None}


def _may_be_cued(event: dict[str, object], owner: Agent, kind: str, is_shell: bool) -> bool:
    """Return whether a note of any store has a cue for this tool call."""
    tool, tool_input = text_field(event, "tool_name"), event.get("tool_input")
    if kind == "asking" or not os.path.exists(paths.cues_file()):
        return False
    from memd.agents import cues, shell

    if is_shell:
        command = text_field(tool_input, "command", shell.COMMAND_CHARS) or ""
        return cues.may_match(("command",) if kind == "before_tool" else ("derived",), command)
    if owner.tools.get(tool or "") != ("write" if kind == "before_tool" else "read"):
        return False
    folder = text_field(event, "cwd", PATH_CHARS) or ""
    return cues.may_match(
        ("path",), files=[os.path.join(folder, path) for path, _ in owner.files(tool, tool_input)]
    )


def _announce(event: dict[str, object], sender: Agent, tool: str) -> None:
    """Tell the MCP server which session makes this call. Its own variable is missing, or goes stale."""
    from memd.agents import mcp_calls

    if not (session := text_field(event, "session_id")):
        return
    if not sender.mcp_call_key:
        name = tool.removeprefix(sender.mcp_tool_prefixes[0])
        mcp_calls.announce(sender.name, name, event.get("tool_input"), session)
    elif call_id := text_field(event, "tool_use_id"):
        mcp_calls.announce(sender.name, "", call_id, session)


def _may_need_a_yes(event: dict[str, object]) -> bool:
    """Return whether an MCP call writes beyond the project."""
    scope = field(event.get("tool_input"), "to") or field(event.get("tool_input"), "scope")
    return scope not in (None, "project", "agent") and text_field(event, "tool_use_id") is not None


def _shell_input(event: dict[str, object], sender: Agent, kind: str) -> dict[str, object] | None:
    """Return a shell command's input for the daemon, or None if the command names no store."""
    from memd.agents import shell

    tool_input = event.get("tool_input")
    command = text_field(tool_input, "command", shell.COMMAND_CHARS) or ""
    uses = shell.uses(command, sender.shell_folder(event))
    if not (named := {path for path, use in uses if use != "read" or kind not in ("before_tool", "asking")}):
        return None
    folders = _store_folders()
    for path in {f"{spelling}/" for name in named for spelling in (name, os.path.realpath(name))}:
        if path.startswith(folders) or any(agent.may_hold_notes(path) for agent in agents.AGENTS.values()):
            return {"command": command, **{key: field(tool_input, key) for key in sender.shell_keys if key}}
    return None


def _store_folders() -> tuple[str, ...]:
    """Return the folders of the stores that memd knows. `projects.listing` would take too long to load."""
    try:
        with open(paths.stores_file(), "rb") as file:
            known = json.loads(file.read())
        folders = [*known.get("configured", ()), *(store["path"] for store in known["stores"])]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        folders = []
    if not folders and os.path.exists(paths.socket_path()):
        return ("/",)  # The list is lost or damaged, so only the daemon can tell.
    return tuple(f"{os.path.realpath(folder)}/" for folder in (paths.user_store(), *folders))


def _call_daemon(event: dict[str, object], client: str | None, started: float) -> "dict[str, object] | None":
    """Call the `hook` method, and return the output for the agent, or None if there is none."""
    sender = agents.sender_of(event, client)
    kind = sender.events.get(str(event["hook_event_name"]))
    connection = _connect(paths.socket_path(), may_start=kind != "no_tool")
    if not connection:
        return None
    store, config_dir = os.environ.get("MEMD_STORE"), os.environ.get("CLAUDE_CONFIG_DIR")
    params: dict[str, object] = {
        "event": event,
        "client": client,
        "patience": max(0.0, _LEASE_WAIT_SECONDS - (time.monotonic() - started)),
        "store": _absolute(store) if store and ("/" in store or store == ".") else store or None,
        "claude_config_dir": _absolute(config_dir) if config_dir else None,
        "claude_project_dir_name": os.environ.get("CLAUDE_CODE_PROJECT_DIR_NAME") or None,
    }
    launch = {key: os.environ.get(name) or None for key, name in LAUNCH_VARIABLES.items()}
    if kind in _SESSION_KINDS:
        launch["settings"] = sender.launch_settings()
    if any(launch.values()):
        params["claude_launch"] = launch
    reply = _request(connection, params)
    if reply.get("error", {}).get("data", {}).get("needs") == "project":
        from memd.client import project

        variable = sender.project_variable
        started_in = os.environ.get(variable) if variable else None
        cwd = text_field(event, "cwd") or started_in or os.getcwd()
        reply = _request(connection, params | {"project": project.read(cwd, params, started_in)})
    output: dict[str, object] | None = reply.get("result", {}).get("output")
    return output


def _request(connection: _socket.socket, params: dict[str, object]) -> "dict[str, Any]":
    request = {"jsonrpc": "2.0", "id": 1, "method": "hook", "params": params}
    # An agent written in JavaScript can send a lone surrogate, which the daemon would refuse: replace it.
    connection.sendall(json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n")
    reply = b""
    while not reply.endswith(b"\n"):
        if not (more := connection.recv(65536)):
            raise _HookError("the daemon hung up")
        reply += more
    return dict(json.loads(reply))


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _connect(address: str, *, may_start: bool = True) -> _socket.socket | None:
    """Connect to the daemon, starting it if needed. Return None if it is down and autostart is off."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        paths.check_socket_dir(address)
        connection.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        from memd.client import environment

        if not (may_start and environment.may_autostart()):
            return None
        from memd.client import autostart

        autostart.start(address).close()
        return _connect(address, may_start=False)
    return connection


def _log(reason: str) -> None:
    paths.append_to_log("warning", "hook_fault", fault=reason)
