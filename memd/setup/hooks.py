"""Add and remove memd's hooks in a JSON settings file.

The layout is `{"hooks": {EVENT: [GROUP, ...]}}`. A group has a `matcher` for tool names and a list `hooks` of
handlers, and a handler has a `command`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from memd.agents.base import Agent, field
from memd.setup import jsontext
from memd.setup.launch import Launch, program_in
from memd.setup.part import PartState, Role


@dataclass(frozen=True)
class Hooks:
    """The `Part` for an agent's hooks."""

    path: str
    agent: Agent
    roles: tuple[Role, ...] = ("hooks",)
    blank: str = "{}\n"

    def read(self, text: str) -> PartState:
        entries, programs, has_any, is_outdated = [], [], False, False
        for event in self.agent.hooks:
            groups = self._groups(text, event)
            ours = self._our_handlers(groups)
            has_any |= bool(ours)
            wanted = {group.get("matcher") for group in wanted_groups(self.agent, event, "")}
            is_outdated |= len(wanted) > len({groups[at].get("matcher") for at, _ in ours})
            for group, number in ours:
                handler, matcher = groups[group]["hooks"][number], groups[group].get("matcher")
                programs.append(program_in(handler["command"], self.agent.hook_args))
                where = f"hooks.{event}" + (f" on {matcher}" if matcher else "")
                entries.append(f"{where}: {json.dumps(handler, ensure_ascii=False)}")
        keys, off = self.agent.hooks_off
        problem = None
        if reduce(field, keys, self._settings(text)) is off:
            problem = f"sets `{'.'.join(keys)}`, so no hook runs until you remove that setting"
        return PartState(entries, has_any, next(iter(programs), None), problem, is_outdated and has_any)

    def to_restore(self, text: str) -> dict[str, str]:
        return jsontext.empty_containers(
            text, [(), ("hooks",), *(("hooks", event) for event in self.agent.hooks)]
        )

    def install(self, text: str, launch: Launch) -> str:
        for event in self.agent.hooks:
            groups = self._groups(text, event)
            ours = self._our_handlers(groups)
            our_groups = [group for group, _ in ours]
            # A group with only memd's handlers is replaced in place: Codex records trust by position.
            free = [at for at, group in enumerate(groups) if 0 < our_groups.count(at) == len(group["hooks"])]
            wanted = wanted_groups(self.agent, event, launch.hook_command(self.agent))
            for at, group in zip(
                [*free, *range(len(groups), len(groups) + len(wanted))], wanted, strict=False
            ):
                if at >= len(groups):
                    text = jsontext.add(text, ("hooks", event, at), group)
                elif groups[at] != group:
                    text = jsontext.replace(text, ("hooks", event, at), group)
            text = self._cut(text, event, [each for each in ours if each[0] not in free[: len(wanted)]], {})
        return text

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        for event in self.agent.hooks:
            text = self._cut(text, event, self._our_handlers(self._groups(text, event)), kept)
        return text

    def _cut(self, text: str, event: str, handlers: list[tuple[int, int]], kept: Mapping[str, str]) -> str:
        """Remove the handlers at these positions, and any group that this leaves empty."""
        for group, number in reversed(handlers):
            alone = len(self._groups(text, event)[group]["hooks"]) == 1
            text = jsontext.cut(text, ("hooks", event, group, *(() if alone else ("hooks", number))), kept)
        return text

    def _our_handlers(self, groups: list[Any]) -> list[tuple[int, int]]:
        """Return the position of each of memd's handlers, as (index of the group, index in the group)."""
        return [
            (at, number)
            for at, group in enumerate(groups)
            for number, handler in enumerate(group.get("hooks", []))
            if isinstance(handler, dict) and program_in(handler.get("command"), self.agent.hook_args)
        ]

    def _settings(self, text: str) -> Any:
        return jsontext.parse(text, comments=self.agent.settings_allow_comments)

    def _groups(self, text: str, event: str) -> list[Any]:
        """Return the groups of one event. Raise BadSettingsFile if the layout is wrong."""
        hooks = self._settings(text).get("hooks", {})
        jsontext.expect(text, ("hooks",), hooks, dict)
        groups: list[Any] = hooks.get(event, [])
        jsontext.expect(text, ("hooks", event), groups, list)
        for at, group in enumerate(groups):
            jsontext.expect(text, ("hooks", event, at), group, dict)
            jsontext.expect(text, ("hooks", event, at, "hooks"), group.get("hooks", []), list)
        return groups


def wanted_groups(agent: Agent, event: str, command: str) -> list[dict[str, object]]:
    """Return memd's groups for one event: one for all, or one for each kind of tool."""
    handler = {"type": "command", "command": command, "timeout": agent.hook_timeout}
    if not (tools := agent.hooks[event]):
        matcher = {"matcher": agent.hook_matchers[event]} if event in agent.hook_matchers else {}
        return [{**matcher, "hooks": [handler]}]
    matchers = {"|".join(tools): [handler], agent.shell_tool: [handler]}
    if agent.mcp_tool_prefixes and agent.events[event] == "before_tool":
        matchers["|".join(f"^{prefix}.*" for prefix in agent.mcp_tool_prefixes)] = [handler]
    return [{"matcher": matcher, "hooks": each} for matcher, each in matchers.items() if matcher]
