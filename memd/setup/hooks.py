"""Add and remove memd's hooks in a JSON settings file.

The layout is `{"hooks": {EVENT: [GROUP, ...]}}`. A group has a `matcher` for tool names and a list `hooks` of
handlers, and a handler has a `command`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from memd.agents.base import Agent
from memd.setup import jsontext
from memd.setup.launch import Launch, program_in
from memd.setup.part import PartState

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Hooks:
    """The `Part` for an agent's hooks."""

    path: str
    agent: Agent
    role: Literal["hooks"] = "hooks"
    blank: str = "{}\n"

    def read(self, text: str) -> PartState:
        entries, programs, missing = [], [], False
        for event in self.agent.hooks:
            groups = self._groups(text, event)
            ours = self._our_handlers(groups)
            missing |= not ours
            for group, number in ours:
                handler, matcher = groups[group]["hooks"][number], groups[group].get("matcher")
                programs.append(program_in(handler["command"], self.agent.hook_args))
                where = f"hooks.{event}" + (f" on {matcher}" if matcher else "")
                entries.append(f"{where}: {json.dumps(handler, ensure_ascii=False)}")
        disabled = jsontext.parse(text).get("disableAllHooks") is True
        problem = (
            "sets `disableAllHooks`, so no hook runs until you remove that setting" if disabled else None
        )
        return PartState(entries, not missing, next(iter(programs), None), problem)

    def empty_containers(self, text: str) -> dict[str, str]:
        return jsontext.empty_containers(
            text, [(), ("hooks",), *(("hooks", event) for event in self.agent.hooks)]
        )

    def install(self, text: str, launch: Launch) -> str:
        for event, tools in self.agent.hooks.items():
            wanted, groups = self._group(launch, tools), self._groups(text, event)
            ours = self._our_handlers(groups)
            our_groups = [group for group, _ in ours]
            # A group with only memd's handlers is replaced in place: Codex records trust by position.
            at = next(
                (each for each in our_groups if our_groups.count(each) == len(groups[each]["hooks"])), None
            )
            if at is None:
                text = jsontext.add(text, ("hooks", event, len(groups)), wanted)
            elif groups[at] != wanted:
                text = jsontext.replace(text, ("hooks", event, at), wanted)
            text = self._cut(text, event, [each for each in ours if each[0] != at], {})
        return text

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        for event in self.agent.hooks:
            text = self._cut(text, event, self._our_handlers(self._groups(text, event)), kept)
        return text

    def _group(self, launch: Launch, tools: tuple[str, ...]) -> dict[str, object]:
        """Return memd's group for one event, limited to `tools` if there are any."""
        handler = {
            "type": "command",
            "command": launch.shell(self.agent.hook_args),
            "timeout": _TIMEOUT_SECONDS,
        }
        if not tools:
            return {"hooks": [handler]}
        # A handler takes one `if` rule, and a rule names one tool, so each tool needs its own handler.
        pattern = self.agent.hook_file_pattern
        handlers = [{**handler, "if": f"{tool}({pattern})"} for tool in tools] if pattern else [handler]
        return {"matcher": "|".join(tools), "hooks": handlers}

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

    def _groups(self, text: str, event: str) -> list[Any]:
        """Return the groups of one event. Raise BadSettingsFile if the layout is wrong."""
        hooks = jsontext.parse(text).get("hooks", {})
        jsontext.expect(text, ("hooks",), hooks, dict)
        groups: list[Any] = hooks.get(event, [])
        jsontext.expect(text, ("hooks", event), groups, list)
        for at, group in enumerate(groups):
            jsontext.expect(text, ("hooks", event, at), group, dict)
            jsontext.expect(text, ("hooks", event, at, "hooks"), group.get("hooks", []), list)
        return groups
