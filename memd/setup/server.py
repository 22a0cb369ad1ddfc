"""Build and recognise memd's entry in an agent's list of MCP servers, in any file format."""

import json
from collections.abc import Mapping
from typing import Any

from memd.agents.base import Agent
from memd.setup.launch import VARIABLES, Launch, expanded, is_memctl, missing_program
from memd.setup.part import PartState

NAME = "memd"
_ARGS = ["mcp"]


def runs_memctl(entry: Any) -> bool:
    """Return whether `entry` runs `memctl mcp`, whoever wrote it."""
    return (
        isinstance(entry, dict)
        and is_memctl(entry.get("command"))
        and entry.get("args") == _ARGS
        and isinstance(entry.get("env", {}), dict)
    )


def has_setups_options(agent: Agent, entry: Mapping[str, Any]) -> bool:
    """Return whether an entry looks like setup's. An empty `env` is from the agent's own `mcp add`."""
    return agent.mcp_options.keys() <= entry.keys() and entry.get("env") != {}


def updated_entry(agent: Agent, old: Mapping[str, Any] | None, launch: Launch) -> dict[str, Any]:
    """Return the entry to install. Only the command and memd's variables in `old` are replaced."""
    entry: dict[str, Any] = dict(old) if old else {"command": "", "args": _ARGS, **agent.mcp_options}
    entry = {
        key: value for key, value in entry.items() if (key, value) not in agent.dropped_mcp_options.items()
    }
    if not launch.is_named_by(entry["command"]):
        entry["command"] = launch.program
    env = {name: value for name, value in entry.get("env", {}).items() if name not in VARIABLES}
    if env := env | dict(launch.env):
        entry["env"] = env
    elif entry.get("env"):
        del entry["env"]
    return entry


def read(agent: Agent, entry: Any, is_theirs: bool) -> PartState:
    """Return the state of `entry`, the agent's server named `memd`, which is None if there is none."""
    if entry is None:
        return PartState([], False, None)
    if runs_memctl(entry) and is_theirs:
        return PartState([], True, None, missing_program([entry["command"]]))
    if runs_memctl(entry):
        ours = {key: entry[key] for key in ("command", "args", *agent.mcp_options) if key in entry}
        if env := {name: entry["env"][name] for name in VARIABLES if name in entry.get("env", {})}:
            ours["env"] = env
        line = f"{agent.mcp_table}.{NAME}: {json.dumps(ours, ensure_ascii=False, default=str)}"
        return PartState([line], True, expanded(entry["command"]), names=frozenset([NAME]))
    problem = f"has another MCP server named `{NAME}`: rename it, then run `memctl setup` again"
    return PartState([], False, None, problem)
