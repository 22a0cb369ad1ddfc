"""Claude Code: hooks in settings.json, and the MCP server in .claude.json."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from memd import paths
from memd.config import claude_code
from memd.setup import jsontext, server
from memd.setup.agent import Agent, Part, Reading
from memd.setup.hooks import Hooks
from memd.setup.launch import Launch

_EVENTS = {
    "SessionStart": (),
    "SubagentStart": (),
    "UserPromptSubmit": (),
    "PreToolUse": ("Write", "Edit"),
    "PostToolUse": ("Read", "Write", "Edit"),
    "PostToolUseFailure": ("Write", "Edit"),
}
# A store can be anywhere. This matches from the root, in hidden folders and in any letter case, and it spares
# every other file a process.
_MARKDOWN = "//**/*.md"
_TABLE = "mcpServers"
# The tool list is small, and a hook that names one of its tools needs the model to have that tool at hand.
_OPTIONS = {"type": "stdio", "alwaysLoad": True}


@dataclass(frozen=True)
class _Server:
    path: str
    role: Literal["mcp"] = "mcp"
    blank: str = "{}\n"

    def read(self, text: str) -> Reading:
        return server.read(_TABLE, _entry(text), _OPTIONS)

    def empties(self, text: str) -> dict[str, str]:
        return jsontext.empties(text, [(), (_TABLE,)])

    def install(self, text: str, launch: Launch) -> str:
        if (old := _entry(text)) is None:
            return jsontext.add(text, (_TABLE, server.NAME), server.wanted(None, launch, _OPTIONS))
        if server.is_ours(old) and (new := server.wanted(old, launch, _OPTIONS)) != old:
            return jsontext.replace(text, (_TABLE, server.NAME), new)
        return text

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        return jsontext.cut(text, (_TABLE, server.NAME), kept) if server.is_ours(_entry(text)) else text


def _entry(text: str) -> Any:
    servers = jsontext.parse(text).get(_TABLE, {})
    jsontext.expect(text, (_TABLE,), servers, dict)
    jsontext.expect(text, (_TABLE, server.NAME), servers.get(server.NAME, {}), dict)
    return servers.get(server.NAME)


def _folder() -> str:
    return claude_code.config_dir(os.environ.get("CLAUDE_CONFIG_DIR"))


def _parts() -> list[Part]:
    above = _folder() if os.environ.get("CLAUDE_CONFIG_DIR") else paths.home()
    return [
        Hooks(os.path.join(_folder(), "settings.json"), ("hook",), _EVENTS, _MARKDOWN),
        _Server(os.path.join(above, ".claude.json")),
    ]


AGENT = Agent(
    "claude",
    "Claude Code",
    _folder,
    _parts,
    steps=("Restart any Claude Code session that is open.",),
    sets="CLAUDE_CONFIG_DIR",
)
