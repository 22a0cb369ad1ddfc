"""Add memd's hooks and MCP server to agents' user-level settings, and remove them again."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass

from memd import errors, paths
from memd.agents import AGENTS
from memd.agents.base import Agent
from memd.client import environment
from memd.setup import edits, launch, ownership, receipts, textfile
from memd.setup.hooks import Hooks
from memd.setup.json_server import JsonServer
from memd.setup.part import Part, PartState
from memd.setup.permissions import Permissions
from memd.setup.plugin_file import PluginFile
from memd.setup.toml_server import TomlServer

_USES_MEMD = re.compile(r'memctl\S* hook|"memd@[^"]*":\s*true|const MEMCTL')
"""Matches a hook, the enabled Claude Code plugin, and OpenCode's plugin file."""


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
    plugin: str | None
    """The id of memd's plugin, if that is installed and can run. It stands aside for hooks from setup."""


def is_found(agent: Agent) -> bool:
    """Return whether the agent's settings folder or its program is on this machine."""
    return os.path.isdir(environment.absolute(agent.folder())) or shutil.which(agent.name) is not None


def inspect() -> list[AgentState]:
    """Return each agent's state, changing nothing. An unusable file is reported in `problem`, not raised."""
    return [_state(agent) for agent in AGENTS.values()]


def plan(agents: Iterable[Agent], *, remove: bool) -> list[edits.Edit]:
    """Return the edits that would install memd in the agents' settings, or remove it. Nothing is written."""
    current = None if remove else launch.current()
    planned = []
    for agent in agents:
        parts = _parts(agent)
        wanted, by_file = _wanted_parts(agent, parts), dict[str, edits.Parts]()
        for part in parts:
            how = current.without(agent.passes_variable) if current and part in wanted else None
            by_file.setdefault(part.path, []).append((part, how))
        planned += [edits.plan(agent, in_file) for in_file in by_file.values()]
    return planned


def is_used_after(removal: list[edits.Edit]) -> bool:
    """Return whether another agent, or another profile of one, would still use memd after these edits."""
    chosen = {edit.agent.name for edit in removal}
    if any(each.program or each.plugin for each in inspect() if each.name not in chosen):
        return True
    # The environment names only one profile. The receipts know the others.
    for path in receipts.load().keys() - {edit.file.path for edit in removal}:
        with contextlib.suppress(errors.MemdError):
            if _USES_MEMD.search(textfile.load(path).text):
                return True
    return any(edit.is_read_only for edit in removal)


def working_plugin(agent: Agent) -> str | None:
    """Return the id of memd's plugin, if the agent has it and it will find memctl as `plugin/run` does."""
    search_path = os.pathsep.join([os.environ.get("PATH", ""), os.path.join(paths.home(), ".local", "bin")])
    return agent.enabled_plugin() if shutil.which("memctl", path=search_path) else None


def _parts(agent: Agent) -> list[Part]:
    """Return an editor for everything that setup may put into the agent's settings."""
    hooks_file, mcp_file = environment.absolute(agent.hooks_file()), environment.absolute(agent.mcp_file())
    if agent.plugin_template:
        return [PluginFile(hooks_file, agent)]
    server = TomlServer(mcp_file, agent) if mcp_file.endswith(".toml") else JsonServer(mcp_file, agent)
    rules = [Permissions(hooks_file, prefix) for prefix in agent.permission_prefixes or ()]
    return [*ownership.marked(Hooks(hooks_file, agent), server), *rules]


def _wanted_parts(agent: Agent, parts: list[Part]) -> list[Part]:
    """Return the parts to install. The plugin has its own hooks, and a server with other tool names."""
    if not agent.permission_prefixes:
        return parts
    *own, for_plugin = parts
    # The plugin stands aside for a hook that the user wrote, too.
    has_own_hooks = any(isinstance(part, Hooks) and part.theirs for part in own)
    return [for_plugin] if working_plugin(agent) and not has_own_hooks else own


def _state(agent: Agent) -> AgentState:
    states: dict[str, PartState] = {}
    problems = []
    for part in (each for each in _parts(agent) if not isinstance(each, Permissions)):
        try:
            with edits.opened(part) as (_, text):
                states |= dict.fromkeys(part.roles, part.read(text))
                problems.append(edits.problem_in(part, text))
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
        "; ".join(filter(None, dict.fromkeys(problems))) or None,
        any(state.outdated for state in states.values()),
        working_plugin(agent),
    )
