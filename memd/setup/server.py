"""memd's entry among an agent's MCP servers, whatever the file's format."""

import json
from collections.abc import Mapping
from typing import Any

from memd.setup.agent import Reading
from memd.setup.launch import VARIABLES, Launch, is_memctl

NAME = "memd"
_ARGS = ["mcp"]


def is_ours(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and is_memctl(entry.get("command"))
        and entry.get("args") == _ARGS
        and isinstance(entry.get("env", {}), dict)
    )


def wanted(old: Mapping[str, Any] | None, launch: Launch, options: Mapping[str, object]) -> dict[str, Any]:
    """What the user has since changed in our entry stays, apart from where it points."""
    entry: dict[str, Any] = dict(old) if old else {"command": "", "args": _ARGS, **options}
    entry["command"] = launch.program
    env = {name: value for name, value in entry.get("env", {}).items() if name not in VARIABLES}
    if env := env | dict(launch.env):
        entry["env"] = env
    elif entry.get("env"):
        del entry["env"]
    return entry


def read(table: str, entry: Any, options: Mapping[str, object]) -> Reading:
    if entry is None:
        return Reading([], False, None)
    if is_ours(entry):
        shown = {key: entry[key] for key in ("command", "args", *options) if key in entry}
        if env := {name: entry["env"][name] for name in VARIABLES if name in entry.get("env", {})}:
            shown["env"] = env
        line = f"{table}.{NAME}: {json.dumps(shown, ensure_ascii=False, default=str)}"
        return Reading([line], True, entry["command"])
    if isinstance(entry, dict) and (entry.get("command"), entry.get("args")) == ("memctl", _ARGS):
        return Reading([], True, None)  # Added by hand. It works, and is not ours to remove.
    problem = f"has another MCP server named `{NAME}`: rename it, then run `memctl setup` again"
    return Reading([], False, None, problem)
