"""Codex: hooks in hooks.json, and the MCP server in config.toml."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import tomlkit

from memd import paths
from memd.client import environment
from memd.setup import server
from memd.setup.agent import Agent, Part, Reading
from memd.setup.hooks import Hooks
from memd.setup.jsontext import BadSettingsFile
from memd.setup.launch import Launch

# Any change to a hook's definition revokes the user's trust in it, and Codex then skips it in silence.
_EVENTS = {
    "SessionStart": (),
    "SubagentStart": (),
    "UserPromptSubmit": (),
    "PreToolUse": ("apply_patch",),
    "PostToolUse": ("apply_patch",),
}
_TABLE = "mcp_servers"
# `codex exec` cancels a call that needs approval, and memd's history can undo any of them.
_OPTIONS = {"default_tools_approval_mode": "approve"}
# Codex gives all servers one second before its first request, and the SDK can take longer to import. The
# server's own `required` also waits, but then Codex does not start at all once memctl is broken or gone.
_WAIT_KEY = "mcp_optional_startup_grace_ms"
_WAIT = f"{_WAIT_KEY} = 3000"
_OUR_WAIT = re.compile(rf"^{_WAIT}  # for memd\r?\n", re.MULTILINE)
_HOOK_SWITCHES = ("hooks", "codex_hooks")
_OUR_HEADER = re.compile(rf"""\s*\[\s*["']?{_TABLE}["']?\s*\.\s*["']?{server.NAME}["']?\s*[].]""")


@dataclass(frozen=True)
class _Server:
    """The table is added and cut as lines where that works: tomlkit cuts the comments after it too."""

    path: str
    role: Literal["mcp"] = "mcp"
    blank: str = ""

    def read(self, text: str) -> Reading:
        others, entry = _split(text)
        reading, features = server.read(_TABLE, entry, _OPTIONS), others.get("features")
        if _without_wait(text) != text:
            reading = replace(reading, entries=[*reading.entries, _WAIT])
        switch = next((key for key in _HOOK_SWITCHES if isinstance(features, dict) and key in features), None)
        if switch and others["features"][switch] is False:
            return replace(reading, problem=f"sets `features.{switch} = false`, so no hook runs")
        return reading

    def empties(self, text: str) -> dict[str, str]:
        return {}

    def install(self, text: str, launch: Launch) -> str:
        others, old = _split(text)
        if old is not None and not server.is_ours(old):
            return text
        if (new := server.wanted(old, launch, _OPTIONS)) == old:
            return text
        if old is not None:
            return _rewrite(text, new)
        added = appended if _means(appended := _append(text, new), others, new) else _rewrite(text, new)
        return added if _WAIT_KEY in others else _with_wait(added)

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        text = _without_wait(text)
        others, old = _split(text)
        if not server.is_ours(old):
            return text
        lines = text.split("\n")
        # What looks like the header may be a line of a long string, so each cut is checked.
        for start in (number for number, line in enumerate(lines) if _OUR_HEADER.match(line)):
            if _means(shorter := _cut(lines, start), others, None):
                return shorter
        return _rewrite(text, None)


def _split(text: str) -> tuple[dict[str, Any], Any]:
    """Everything else, and the server's entry."""
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"\(at line (\d+)", str(error))
        raise BadSettingsFile(int(at[1]) if at else text.rstrip().count("\n") + 1, "not valid TOML") from None
    if not isinstance(servers := data.setdefault(_TABLE, {}), dict):
        raise BadSettingsFile(_line(text), f"`{_TABLE}` must be a table")
    return data, servers.pop(server.NAME, None)


def _with_wait(text: str) -> str:
    """A top-level key must come before every table, and an editor's `#:schema` line before that."""
    at = text.find("\n") + 1 if text.startswith("#:") else 0
    return f"{text[:at]}{_WAIT}  # for memd\n{text[at:]}"


def _without_wait(text: str) -> str:
    others, entry = _split(text)
    others.pop(_WAIT_KEY, None)
    shorter = _OUR_WAIT.sub("", text, count=1)
    return shorter if _means(shorter, others, entry) else text


def _line(text: str) -> int:
    found = re.search(rf"""^[ \t\["']*{_TABLE}\b""", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else 1


def _means(text: str, others: Mapping[str, Any], entry: Mapping[str, Any] | None) -> bool:
    try:
        return _split(text) == (others, entry)
    except BadSettingsFile:
        return False


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _append(text: str, entry: Mapping[str, Any]) -> str:
    pairs = (f"{key} = {_inline(value).as_string()}" for key, value in entry.items())
    table = "\n".join([f"[{_TABLE}.{server.NAME}]", *pairs])
    if not text:
        return f"{table}\n"
    return f"{text}\n{table}\n" if text.endswith("\n") else f"{text}\n\n{table}"


def _cut(lines: list[str], start: int) -> str:
    kept, inside = lines[:start], False
    for line in lines[start:]:
        if line.lstrip().startswith("["):
            inside = bool(_OUR_HEADER.match(line))
            if inside and kept and not kept[-1].strip():
                kept.pop()
        if not inside or not line.strip() or line.lstrip().startswith("#"):
            kept.append(line)
    return "\n".join(kept)


def _rewrite(text: str, entry: Mapping[str, Any] | None) -> str:
    others, old = _split(text)
    document: Any = tomlkit.parse(text)
    servers = document[_TABLE]
    if entry is None:
        del servers[server.NAME]
    elif old is None:
        servers[server.NAME] = _inline(entry)
    else:
        _update(servers[server.NAME], old, entry)
    if not _means(text_after := document.as_string(), others, entry):
        raise BadSettingsFile(
            _line(text), f"`{_TABLE}` is not laid out as one [{_TABLE}.NAME] table per server"
        )
    return str(text_after)


def _update(table: Any, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and key in old:
            _update(table[key], old[key], value)
        elif old.get(key) != value:
            table[key] = _inline(value)


def _folder() -> str:
    return environment.absolute(os.environ.get("CODEX_HOME") or os.path.join(paths.home(), ".codex"))


def _parts() -> list[Part]:
    return [
        Hooks(os.path.join(_folder(), "hooks.json"), ("hook", "--client", "codex"), _EVENTS),
        _Server(os.path.join(_folder(), "config.toml")),
    ]


AGENT = Agent(
    "codex",
    "Codex",
    _folder,
    _parts,
    steps=(
        "Restart any Codex session that is open.",
        "In Codex, run /hooks and trust memd's hooks. Until then it skips them without a word.",
    ),
)
