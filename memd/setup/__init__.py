"""Put memd's hooks and MCP server into agents' user-level settings, and take them out again."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass

from memd import errors
from memd.agents import AGENTS
from memd.agents.base import Agent
from memd.client import environment
from memd.setup import edits, launch
from memd.setup.hooks import Hooks
from memd.setup.json_server import JsonServer
from memd.setup.part import Part, PartState
from memd.setup.toml_server import TomlServer


@dataclass(frozen=True)
class AgentState:
    name: str
    found: bool
    hooks_installed: bool
    mcp_installed: bool
    program: str | None
    """The memctl that the agent calls. Of several, one that is gone."""
    problem: str | None


def is_found(agent: Agent) -> bool:
    return os.path.isdir(environment.absolute(agent.folder())) or shutil.which(agent.name) is not None


def inspect() -> list[AgentState]:
    """It only reads, and a file that it cannot use is a `problem`, not an error."""
    return [_state(agent) for agent in AGENTS.values()]


def plan(agents: Iterable[Agent], *, remove: bool) -> list[edits.Edit]:
    here = None if remove else launch.current()
    return [
        edits.plan(agent, part, here and here.without(agent.passes_variable))
        for agent in agents
        for part in _parts(agent)
    ]


def _parts(agent: Agent) -> list[Part]:
    """Return an editor for each of the agent's settings files."""
    hooks_file, mcp_file = environment.absolute(agent.hooks_file()), environment.absolute(agent.mcp_file())
    server = TomlServer(mcp_file, agent) if mcp_file.endswith(".toml") else JsonServer(mcp_file, agent)
    return [Hooks(hooks_file, agent), server]


def _state(agent: Agent) -> AgentState:
    readings: dict[str, PartState] = {}
    problems = []
    for part in _parts(agent):
        try:
            with edits.opened(part) as (file, text):
                readings[part.role] = part.read(text)
                problems.append(edits.problem_in(part, file, text))
        except errors.MemdError as error:
            problems.append(error.message)
    complete = {role for role, reading in readings.items() if reading.complete}
    programs = [reading.program for reading in readings.values() if reading.program]
    return AgentState(
        agent.name,
        is_found(agent),
        "hooks" in complete,
        "mcp" in complete,
        min(programs, key=os.path.exists, default=None),
        "; ".join(filter(None, problems)) or None,
    )
