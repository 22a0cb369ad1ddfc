"""Add and remove memd's MCP server entry in a TOML settings file."""

import contextlib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from memd.agents.base import Agent
from memd.setup import server
from memd.setup.jsontext import BadSettingsFile
from memd.setup.launch import Launch
from memd.setup.part import PartState, Role


@dataclass(frozen=True)
class TomlServer:
    """The `Part` for an MCP server entry in TOML.

    Where possible, the entry is added and removed as plain lines, because tomlkit also removes the comments
    that follow a table. The result is parsed to check it, and tomlkit is the fallback.
    """

    path: str
    agent: Agent
    roles: tuple[Role, ...] = ("mcp",)
    blank: str = ""
    is_theirs: bool = False
    """Whether the user wrote the entry, which is then never changed."""

    def read(self, text: str) -> PartState:
        others, entry = self._parse(text)
        state, features = server.read(self.agent, entry, self.is_theirs), others.get("features")
        present = (key for key in self.agent.hook_features if isinstance(features, dict) and key in features)
        if (switch := next(present, None)) and others["features"][switch] is False:
            return replace(state, problem=f"sets `features.{switch} = false`, so no hook runs")
        return state

    def has_setups_options(self, text: str) -> bool:
        return server.has_setups_options(self.agent, self._parse(text)[1])

    def to_restore(self, text: str) -> dict[str, str]:
        return {}

    def install(self, text: str, launch: Launch) -> str:
        others, old = self._parse(text)
        if old is not None and not self.read(text).names:
            return text
        if (new := server.updated_entry(self.agent, old, launch)) == old:
            return text
        if old is not None:
            return self._rewrite(text, new)
        added = self._append(text, new)
        return added if self._parses_as(added, others, new) else self._rewrite(text, new)

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        others, _ = self._parse(text)
        if not self.read(text).names:
            return text
        lines = text.split("\n")
        # A line that looks like the header may be inside a multi-line string, so each attempt is checked.
        for start in (number for number, line in enumerate(lines) if self._is_our_header(line)):
            if self._parses_as(shorter := self._cut(lines, start), others, None):
                return shorter
        return self._rewrite(text, None)

    @property
    def _table(self) -> str:
        return self.agent.mcp_table

    def _parse(self, text: str) -> tuple[dict[str, Any], Any]:
        """Return all the other settings, and the server entry named `memd` (None if there is none)."""
        data = _loads(text)
        if not isinstance(servers := data.setdefault(self._table, {}), dict):
            raise BadSettingsFile(self._table_line(text), f"`{self._table}` must be a table")
        return data, servers.pop(server.NAME, None)

    def _parses_as(self, text: str, others: Mapping[str, Any], entry: Mapping[str, Any] | None) -> bool:
        try:
            return self._parse(text) == (others, entry)
        except BadSettingsFile:
            return False

    def _table_line(self, text: str) -> int:
        """Return the number of the first line that starts with the servers table, for an error message."""
        found = re.search(rf"""^[ \t\["']*{self._table}\b""", text, re.MULTILINE)
        return text.count("\n", 0, found.start()) + 1 if found else 1

    def _is_our_header(self, line: str) -> bool:
        """Return whether `line` is the header of memd's table, or of one of its sub-tables."""
        header = rf"""\s*\[\s*["']?{self._table}["']?\s*\.\s*["']?{server.NAME}["']?\s*[].]"""
        return re.match(header, line) is not None

    def _append(self, text: str, entry: Mapping[str, Any]) -> str:
        pairs = (f"{key} = {_inline(value).as_string()}" for key, value in entry.items())
        table = "\n".join([f"[{self._table}.{server.NAME}]", *pairs])
        if not text:
            return f"{table}\n"
        return f"{text}\n{table}\n" if text.endswith("\n") else f"{text}\n\n{table}"

    def _cut(self, lines: list[str], start: int) -> str:
        """Return the text without memd's tables from line `start` on. Comment lines are kept."""
        kept, inside = lines[:start], False
        for line in lines[start:]:
            if line.lstrip().startswith("["):
                inside = self._is_our_header(line)
                if inside and kept and not kept[-1].strip():
                    kept.pop()
            if not inside or not line.strip() or line.lstrip().startswith("#"):
                kept.append(line)
        return "\n".join(kept)

    def _rewrite(self, text: str, entry: Mapping[str, Any] | None) -> str:
        """Set memd's entry with tomlkit, or delete it if `entry` is None."""
        others, old = self._parse(text)
        document: Any = tomlkit.parse(text)
        servers = document[self._table]
        if entry is None:
            del servers[server.NAME]
        elif old is None:
            servers[server.NAME] = _inline(entry)
        else:
            _update(servers[server.NAME], old, entry)
        if not self._parses_as(text_after := document.as_string(), others, entry):
            reason = f"`{self._table}` is not laid out as one [{self._table}.NAME] table per server"
            raise BadSettingsFile(self._table_line(text), reason)
        return str(text_after)


def _loads(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"\(at line (\d+)", str(error))
    # Codex reads TOML 1.1, in which an inline table may span lines. tomllib does not.
    with contextlib.suppress(TOMLKitError, ValueError, RecursionError):
        return tomlkit.parse(text).unwrap()
    raise BadSettingsFile(int(at[1]) if at else text.rstrip().count("\n") + 1, "not valid TOML")


def _inline(value: Any) -> Any:
    """Return `value` as a tomlkit item, with each dict as an inline table."""
    if not isinstance(value, dict):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _update(table: Any, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Change a tomlkit table from `old` to `new`, touching only the keys that differ."""
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and key in old:
            _update(table[key], old[key], value)
        elif old.get(key) != value:
            table[key] = _inline(value)
