"""Write and delete the one file that is memd's plugin, for an agent that has plugins and no command hooks."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from memd.agents.base import Agent
from memd.setup.launch import Launch
from memd.setup.part import PartState, Role

_LAUNCH = re.compile(r'(?m)^const MEMCTL = (\{(?:"program": (".*?"), "args": .*)?\})$')
"""The line that says how to run memctl. By it, setup also recognises the file as its own."""


@dataclass(frozen=True)
class PluginFile:
    """The `Part` that holds both the hooks and the MCP server."""

    path: str
    agent: Agent
    roles: tuple[Role, ...] = ("hooks", "mcp")
    blank: str = ""

    def read(self, text: str) -> PartState:
        if not text:
            return PartState([], False, None)
        if not (found := _LAUNCH.search(text)) or not found[2]:
            return PartState(
                [], False, None, "is not memd's plugin: rename it, then run `memctl setup` again"
            )
        is_current = text == self._text(found[1])
        entry = f"{'the' if is_current else 'an earlier'} plugin for the hooks and the MCP server: {found[1]}"
        return PartState([entry], is_current, json.loads(found[2]))

    def to_restore(self, text: str) -> dict[str, str]:
        return {}

    def install(self, text: str, launch: Launch) -> str:
        if self.read(text).problem:
            return text
        # As JSON, which JavaScript reads too, so that any path stays a string.
        how = {"program": launch.program, "args": self.agent.hook_args, "env": dict(launch.env)}
        return self._text(json.dumps(how))

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        return text if self.read(text).problem else ""

    def _text(self, launch: str) -> str:
        template = Path(self.agent.plugin_template).read_text(encoding="utf-8")
        return _LAUNCH.sub(lambda _: f"const MEMCTL = {launch}", template)
