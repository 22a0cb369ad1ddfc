"""Allow memd's read-only MCP tools in `permissions.allow`, or a session that cannot ask denies them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memd.setup import jsontext
from memd.setup.launch import Launch
from memd.setup.part import PartState, Role

READ_ONLY_TOOLS = ("search", "context", "list", "show", "history", "audit", "review", "why")
_KEYS = ("permissions", "allow")
_OURS, _THEIRS = "added by setup", "the user's own"


@dataclass(frozen=True)
class Permissions:
    """The `Part` for the rules that allow the tools whose names start with `prefix`."""

    path: str
    prefix: str
    roles: tuple[Role, ...] = ("permissions",)
    blank: str = "{}\n"

    def read(self, text: str) -> PartState:
        present = [rule for rule in self._rules if rule in _allowed(text)]
        entries = [f"{'.'.join(_KEYS)}: {rule}" for rule in present]
        return PartState(entries, present == self._rules, None)

    def to_restore(self, text: str) -> dict[str, str]:
        owners = {rule: _THEIRS if rule in _allowed(text) else _OURS for rule in self._rules}
        return jsontext.empty_containers(text, [(), _KEYS[:1], _KEYS]) | owners

    def install(self, text: str, launch: Launch) -> str:
        for rule in self._rules:
            if rule not in (allowed := _allowed(text)):
                text = jsontext.add(text, (*_KEYS, len(allowed)), rule)
        return text

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        # With no receipt, only the whole set is taken for setup's work.
        unknown = _OURS if self.read(text).complete else _THEIRS
        for rule in self._rules:
            if kept.get(rule, unknown) == _OURS and rule in (allowed := _allowed(text)):
                text = jsontext.cut(text, (*_KEYS, allowed.index(rule)), kept)
        return text

    @property
    def _rules(self) -> list[str]:
        return [self.prefix + tool for tool in READ_ONLY_TOOLS]


def _allowed(text: str) -> list[Any]:
    permissions = jsontext.parse(text).get(_KEYS[0], {})
    jsontext.expect(text, _KEYS[:1], permissions, dict)
    allowed: list[Any] = permissions.get(_KEYS[1], [])
    jsontext.expect(text, _KEYS, allowed, list)
    return allowed
