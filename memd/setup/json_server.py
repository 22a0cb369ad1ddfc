"""Add and remove memd's MCP server entry in a JSON settings file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memd.agents.base import Agent
from memd.setup import jsontext, server
from memd.setup.launch import Launch
from memd.setup.part import PartState, Role


@dataclass(frozen=True)
class JsonServer:
    """The `Part` for an MCP server entry in JSON."""

    path: str
    agent: Agent
    roles: tuple[Role, ...] = ("mcp",)
    blank: str = "{}\n"
    is_theirs: bool = False
    """Whether the user wrote the entry, which is then never changed."""

    def read(self, text: str) -> PartState:
        return server.read(self.agent, self._entry(text), self.is_theirs)

    def has_setups_options(self, text: str) -> bool:
        return server.has_setups_options(self.agent, self._entry(text))

    def to_restore(self, text: str) -> dict[str, str]:
        return jsontext.empty_containers(text, [(), (self.agent.mcp_table,)])

    def install(self, text: str, launch: Launch) -> str:
        if (old := self._entry(text)) is None:
            return jsontext.add(text, self._keys, server.updated_entry(self.agent, None, launch))
        if self.read(text).names and (new := server.updated_entry(self.agent, old, launch)) != old:
            return jsontext.replace(text, self._keys, new)
        return text

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        return jsontext.cut(text, self._keys, kept) if self.read(text).names else text

    @property
    def _keys(self) -> jsontext.Keys:
        return self.agent.mcp_table, server.NAME

    def _entry(self, text: str) -> Any:
        """Return the server entry named `memd`, or None if there is none."""
        servers = jsontext.parse(
            text,
            comments=self.agent.settings_allow_comments,
            trailing_commas=self.agent.settings_allow_trailing_commas,
        ).get(self.agent.mcp_table, {})
        jsontext.expect(text, (self.agent.mcp_table,), servers, dict)
        jsontext.expect(text, self._keys, servers.get(server.NAME, {}), dict)
        return servers.get(server.NAME)
