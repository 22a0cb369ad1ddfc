"""A hook's input, as Claude Code and Codex send it. Whatever is missing or odd reads as absent."""

import os
import re
from typing import Any, Literal, NamedTuple

from msgspec import Struct

Action = Literal["read", "write"]

_ACTIONS: dict[str, Action] = {
    "Read": "read",
    "Write": "write",
    "Edit": "write",
    "MultiEdit": "write",
    "apply_patch": "write",
}
# Codex ignores space on either side of a header.
_PATCHED = re.compile(r"^[^\S\n]*\*\*\* ((?:Add|Update|Delete) File|Move to): (.*\S)", re.M)
_PATHS = 50


class Page(NamedTuple):
    """What one Read gave the agent."""

    first_line: int
    """From 0."""
    lines: int | None
    """None: to the end."""
    content: str | None


class Event(Struct, frozen=True):
    name: str
    session: str | None
    agent: str | None
    """A sub-agent's id. It has a context of its own, and so sees files on its own."""
    agent_type: str | None
    cwd: str | None
    project_dir: str | None
    """Where Claude Code was started, which decides its memory. `cwd` moves with each `cd`."""
    is_codex: bool
    source: str | None
    prompt: str | None
    tool: str | None
    action: Action | None
    paths: tuple[str, ...]
    overwritten: frozenset[str]
    """The names of the files whose whole text the tool replaces."""
    page: Page | None

    def overwrites(self, path: str) -> bool:
        return os.path.basename(path) in self.overwritten

    @property
    def caller_id(self) -> str:
        """Who holds a lease, or has seen a file."""
        return f"{self.session}/{self.agent}" if self.agent else self.session or "agent"


def _text(fields: Any, key: str, limit: int | None = 200) -> str | None:
    value = fields.get(key) if isinstance(fields, dict) else None
    return value[:limit] if isinstance(value, str) and value else None


def _count(fields: Any, key: str) -> int | None:
    value = fields.get(key) if isinstance(fields, dict) else None
    return value if isinstance(value, int) and value >= 0 else None


def _folder(fields: Any, key: str) -> str | None:
    path = _text(fields, key, 4096)
    return path if path and os.path.isabs(path) and "\0" not in path else None


def parse(raw: dict[str, Any], client: str | None) -> Event:
    cwd = _folder(raw, "cwd")
    tool, given = _text(raw, "tool_name"), raw.get("tool_input")
    action = _ACTIONS.get(tool or "")
    named = [(tool == "Write", _text(given, "file_path", 4096))]
    if tool == "apply_patch":
        patch = _text(given, "command", None) or _text(given, "input", None) or ""
        named = [(verb in ("Add File", "Move to"), path) for verb, path in _PATCHED.findall(patch)[:_PATHS]]
    paths = {
        os.path.join(cwd or "", os.path.expanduser(path)): whole
        for whole, path in named
        if path and "\0" not in path
    }
    transcript = os.path.basename(_text(raw, "transcript_path", 4096) or "")
    is_codex = client == "codex" or (client is None and transcript.startswith("rollout-"))
    return Event(
        name=_text(raw, "hook_event_name") or "",
        session=_text(raw, "session_id", 100),
        agent=_text(raw, "agent_id", 90),
        agent_type=_text(raw, "agent_type"),
        cwd=cwd,
        project_dir=None if is_codex else _folder(raw, "claude_project_dir"),
        is_codex=is_codex,
        source=_text(raw, "source"),
        prompt=_text(raw, "prompt", 4000),
        tool=tool,
        action=action,
        # In one order, so that two patches of the same files cannot each hold one and wait for the other.
        paths=tuple(sorted({path for path in paths if os.path.isabs(path)})) if action else (),
        overwritten=frozenset(os.path.basename(path) for path, whole in paths.items() if whole),
        page=_page(given, raw.get("tool_response")) if action == "read" else None,
    )


def _page(given: Any, response: Any) -> Page:
    file = response.get("file") if isinstance(response, dict) else None
    start = _count(file, "startLine") or _count(given, "offset") or 1
    lines = _count(file, "numLines")
    if lines is None:
        return Page(start - 1, _count(given, "limit"), None)
    to_the_end = start - 1 + lines >= (_count(file, "totalLines") or 2**62)
    return Page(start - 1, None if to_the_end else lines, _text(file, "content", None))


def context(event: Event, text: str) -> dict[str, Any] | None:
    """The answer that puts `text` before the model."""
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": text}} if text else None


def denial(reason: str) -> dict[str, Any]:
    verdict = {"permissionDecision": "deny", "permissionDecisionReason": f"memd: {reason}"}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}
