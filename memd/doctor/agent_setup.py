"""Check that each agent on this machine has memd's hooks and MCP server installed."""

import shutil

from memd import setup
from memd.agents import AGENTS
from memd.client import environment
from memd.doctor import silent_hooks
from memd.doctor.check import Check
from memd.projects import claude_code


def checks() -> list[Check]:
    return [check for agent in setup.inspect() for check in _checks(agent)]


def _checks(agent: setup.AgentState) -> list[Check]:
    name, command = agent.name, f"`memctl setup {agent.name}`"
    if not (agent.found or agent.program):
        return [Check(name, "note", "not found on this machine")]
    found = []
    if agent.problem:
        found.append(Check(name, "error", agent.problem, f"Fix that file, then run {command}."))
    if agent.program and not shutil.which(agent.program):
        message = f"its settings name {agent.program}, which is missing or cannot be run"
        found.append(Check(name, "error", message, f"Run {command} to use this installation instead."))
    if AGENTS[name].enabled_plugin() and not (agent.plugin or agent.hooks_installed):
        message = "memd's plugin does nothing, since memctl is not on the PATH"
        return [*found, Check(f"{name}_plugin", "warning", message, f"Run {command}.")]
    for part, installed, label, file in (
        ("hooks", agent.hooks_installed, "memd's hooks are", AGENTS[name].hooks_file()),
        ("mcp", agent.mcp_installed, "memd's MCP server is", AGENTS[name].mcp_file()),
    ):
        if part == "hooks" and (switched_off := _hooks_switched_off(name)):
            found.append(switched_off)
        elif part == "hooks" and agent.hooks_outdated:
            message = f"memd's hooks in {file} work, but miss some tools or events"
            found.append(Check(f"{name}_hooks", "warning", message, f"Run {command}."))
        elif (
            part == "hooks"
            and (installed or agent.plugin)
            and not found
            and (silent := silent_hooks.check(AGENTS[name]))
        ):
            found.append(silent)
        elif part == "mcp" and installed and agent.plugin and not agent.program:
            message = f"memd's MCP server runs twice: from the plugin, and from {file}"
            found.append(Check(f"{name}_mcp", "warning", message, "Remove the server `memd` from that file."))
        elif agent.plugin and not agent.program:
            found.append(Check(f"{name}_{part}", "ok", f"{label} installed, by the plugin {agent.plugin}"))
        elif installed:
            found.append(Check(f"{name}_{part}", "ok", f"{label} installed"))
        else:
            found.append(
                Check(
                    f"{name}_{part}", "warning", f"{label} missing or incomplete in {file}", f"Run {command}."
                )
            )
    return found


def _hooks_switched_off(name: str) -> Check | None:
    project = claude_code.locate(environment.absolute("."), None, None)
    if not (switch := AGENTS[name].hooks_switch(project.folder, project.root)):
        return None
    file, key = switch
    message = f"memd's hooks do not run, since {file} sets {key}, so writes can be lost"
    return Check(
        f"{name}_hooks", "warning", message, f"Remove {key} from that file, or have its owner do so."
    )
