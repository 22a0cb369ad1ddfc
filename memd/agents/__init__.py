"""The agents that memd works with. Each is declared in one module here, and no other package names one.

`memctl hook` and every client import this package at start-up. So it imports only `memd.paths` and standard
modules that `json` has already loaded: no `typing` and no `dataclasses`.
"""

from memd.agents import claude, codex, copilot, gemini, opencode
from memd.agents.base import Agent

_ALL = (claude.Claude(), codex.Codex(), gemini.Gemini(), opencode.OpenCode(), copilot.Copilot())
AGENTS = {agent.name: agent for agent in _ALL}
"""Every agent, by name. Where several agents match, the earlier one wins."""

DEFAULT = AGENTS["claude"]
"""The agent whose hook is installed without `--client`."""


def sender_of(event: dict[str, object], client: str | None) -> Agent:
    """Return the agent that sent a hook event. `client` is the agent's name, if the hook gave one."""
    if client:
        return AGENTS[client]
    return next((agent for agent in AGENTS.values() if agent.recognizes(event)), DEFAULT)


def owner_of(tool: str | None, sender: Agent) -> Agent:
    """Return the agent that declares `tool`, and so can read its input.

    That is normally `sender`, but without `--client` an event can be attributed to the wrong agent.
    """
    return next((agent for agent in (sender, *AGENTS.values()) if tool in agent.tools), DEFAULT)
