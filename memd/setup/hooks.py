"""Add and remove memd's hooks in a JSON settings file.

The layout is `{"hooks": {EVENT: [GROUP, ...]}}`. A group has a `matcher` for tool names and a list `hooks` of
handlers, and a handler has a `command`.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from memd.agents.base import Agent, field
from memd.setup import jsontext
from memd.setup.launch import Launch, expanded, launch_in, missing_program
from memd.setup.part import PartState, Role


class _Handler(NamedTuple):
    """A handler that runs `memctl hook`."""

    name: str
    fields: dict[str, Any]
    program: str
    position: tuple[int, int]
    """The index of its group, and its index in the group."""


@dataclass(frozen=True)
class Hooks:
    """The `Part` for an agent's hooks."""

    path: str
    agent: Agent
    roles: tuple[Role, ...] = ("hooks",)
    blank: str = "{}\n"
    theirs: frozenset[str] = frozenset()
    """The names of the hooks that the user wrote. They count as installed, and are never changed."""

    def read(self, text: str) -> PartState:
        found = list(self._all_handlers(text))
        ours = [each for each in found if each.name not in self.theirs]
        keys, off = self.agent.hooks_off
        problem = missing_program(each.program for each in found if each.name in self.theirs)
        if reduce(field, keys, self._settings(text)) is off:
            problem = f"sets `{'.'.join(keys)}`, so no hook runs until you remove that setting"
        return PartState(
            [f"{each.name}: {json.dumps(each.fields, ensure_ascii=False)}" for each in ours],
            bool(found),
            expanded(ours[0].program) if ours else None,
            problem,
            bool(found) and not self.wanted_names() <= {each.name for each in found},
            frozenset(each.name for each in ours),
        )

    def wanted_names(self) -> frozenset[str]:
        return frozenset(
            _name(event, group)
            for event in self.agent.hooks
            for group in wanted_groups(self.agent, event, "")
        )

    def has_setups_core(self, text: str) -> bool:
        """Return whether the text has the hooks that every release has installed, with their timeout."""
        timed = {
            each.name
            for each in self._all_handlers(text)
            if each.fields.get("timeout") == self.agent.hook_timeout
        }
        return all(
            _name(event, wanted_groups(self.agent, event, "")[0]) in timed
            for event in self.agent.hooks
            if self.agent.events[event] in ("session_start", "before_tool", "after_tool")
        )

    def to_restore(self, text: str) -> dict[str, str]:
        return jsontext.empty_containers(
            text, [(), ("hooks",), *(("hooks", event) for event in self.agent.hooks)]
        )

    def install(self, text: str, launch: Launch) -> str:
        command = self._command(text, launch)
        for event in self.agent.hooks:
            groups = self._groups(text, event)
            ours = self._our_handlers(text, event)
            our_groups = [group for group, _ in ours]
            # A group with only memd's handlers is replaced in place: Codex records trust by position.
            free = [at for at, group in enumerate(groups) if 0 < our_groups.count(at) == len(group["hooks"])]
            wanted = [
                group
                for group in wanted_groups(self.agent, event, command)
                if _name(event, group) not in self.theirs
            ]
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
            text = self._cut(text, event, self._our_handlers(text, event), kept)
        return text

    def _cut(self, text: str, event: str, handlers: list[tuple[int, int]], kept: Mapping[str, str]) -> str:
        """Remove the handlers at these positions, and any group that this leaves empty."""
        for group, number in reversed(handlers):
            alone = len(self._groups(text, event)[group]["hooks"]) == 1
            text = jsontext.cut(text, ("hooks", event, group, *(() if alone else ("hooks", number))), kept)
        return text

    def _handlers(self, text: str, event: str) -> Iterator[_Handler]:
        for at, group in enumerate(self._groups(text, event)):
            for number, handler in enumerate(group.get("hooks", [])):
                if launch := launch_in(field(handler, "command"), self.agent.hook_args):
                    yield _Handler(_name(event, group), handler, launch.program, (at, number))

    def _all_handlers(self, text: str) -> Iterator[_Handler]:
        for event in self.agent.hooks:
            yield from self._handlers(text, event)

    def _our_handlers(self, text: str, event: str) -> list[tuple[int, int]]:
        return [each.position for each in self._handlers(text, event) if each.name not in self.theirs]

    def _command(self, text: str, launch: Launch) -> str:
        """Return the command for the hooks. If the user has respelled it, and it still fits, that stays."""
        present = (
            each.fields["command"] for each in self._all_handlers(text) if each.name not in self.theirs
        )
        fitting = (command for command in present if launch.is_run_by(command, self.agent))
        return next(fitting, launch.hook_command(self.agent))

    def _settings(self, text: str) -> Any:
        return jsontext.parse(
            text,
            comments=self.agent.settings_allow_comments,
            trailing_commas=self.agent.settings_allow_trailing_commas,
        )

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


def _name(event: str, group: Mapping[str, Any]) -> str:
    return f"hooks.{event}" + (f" on {group['matcher']}" if group.get("matcher") else "")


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
