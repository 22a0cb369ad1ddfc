"""Whether each agent on this machine calls memd."""

import shutil

from memd import setup
from memd.doctor.check import Check


def checks() -> list[Check]:
    return [check for agent in setup.inspect() for check in _checks(agent)]


def _checks(agent: setup.AgentState) -> list[Check]:
    name, run = agent.name, f"`memctl setup {agent.name}`"
    if not (agent.found or agent.program):
        return [Check(name, "note", "not found on this machine")]
    found = []
    if agent.problem:
        found.append(Check(name, "error", agent.problem, f"Mend that, then run {run}."))
    if agent.program and not shutil.which(agent.program):
        message = f"it calls {agent.program}, which is missing or cannot be run"
        found.append(Check(name, "error", message, f"To point it at this install, run {run}."))
    for part, installed, label in (
        ("hooks", agent.hooks_installed, "memd's hooks are"),
        ("mcp", agent.mcp_installed, "memd's MCP server is"),
    ):
        if installed:
            found.append(Check(f"{name}_{part}", "ok", f"{label} installed"))
        else:
            found.append(Check(f"{name}_{part}", "warning", f"{label} missing or incomplete", f"Run {run}."))
    return found
