"""Add memd's hooks and MCP server to agents' user-level settings, and remove them again."""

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
    """How far one agent is set up to use memd."""

    name: str
    found: bool
    hooks_installed: bool
    mcp_installed: bool
    program: str | None
    """The path of the memctl that the agent runs. If its settings name several, a missing one wins."""
    problem: str | None
    hooks_outdated: bool


def is_found(agent: Agent) -> bool:
    """Return whether the agent's settings folder or its program is on this machine."""
    return os.path.isdir(environment.absolute(agent.folder())) or shutil.which(agent.name) is not None


def inspect() -> list[AgentState]:
    """Return each agent's state, changing nothing. An unusable file is reported in `problem`, not raised."""
    return [_state(agent) for agent in AGENTS.values()]


def plan(agents: Iterable[Agent], *, remove: bool) -> list[edits.Edit]:
    """Return the edits that would install memd in the agents' settings, or remove it. Nothing is written."""
    current = None if remove else launch.current()
    return [
        edits.plan(agent, part, current and current.without(agent.passes_variable))
        for agent in agents
        for part in _parts(agent)
    ]


def _parts(agent: Agent) -> list[Part]:
    """Return an editor for each of the agent's settings files."""
    hooks_file, mcp_file = environment.absolute(agent.hooks_file()), environment.absolute(agent.mcp_file())
    server = TomlServer(mcp_file, agent) if mcp_file.endswith(".toml") else JsonServer(mcp_file, agent)
    return [Hooks(hooks_file, agent), server]


def _state(agent: Agent) -> AgentState:
    states: dict[str, PartState] = {}
    problems = []
    for part in _parts(agent):
        try:
            with edits.opened(part) as (file, text):
                states[part.role] = part.read(text)
                problems.append(edits.problem_in(part, file, text))
        except errors.MemdError as error:
            problems.append(error.message)
    complete = {role for role, state in states.items() if state.complete}
    programs = [state.program for state in states.values() if state.program]
    return AgentState(
        agent.name,
        is_found(agent),
        "hooks" in complete,
        "mcp" in complete,
        min(programs, key=os.path.exists, default=None),
        "; ".join(filter(None, problems)) or None,
        any(state.outdated for state in states.values()),
    )
