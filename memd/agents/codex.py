"""Codex. It generates its own memory folder, and changes files with one tool, `apply_patch`."""

import os
import re

from memd import paths
from memd.agents import patch
from memd.agents.base import PATH_CHARS, Agent, field, text_field

TYPE_CHECKING = False

if TYPE_CHECKING:
    from collections.abc import Callable

_SUMMARY_START = rb"(?:\xef\xbb\xbf)?v1(?:\r?\n|\Z)"
"""The version line of `memory_summary.md`."""
_TOOL_FEATURES = (
    *("unified_exec", "view_image", "multi_agent", "goals", "image_generation", "sleep_tool"),
    *("tool_suggest", "apps", "plugins"),
)


class Codex(Agent):
    name = "codex"
    title = "Codex"

    session_variable = "CODEX_THREAD_ID"
    mcp_session_key = "sessionId"
    resume_command = ("codex", "resume")

    instruction_files = ("AGENTS.md", "AGENTS.override.md")
    loads_index = False
    sub_agents_have_stores = False
    # Codex cuts the middle out of context that is longer than about 10,000 bytes.
    max_context_bytes = 9500

    def generates(self, names: set[str], read: "Callable[[str], bytes]") -> bool:
        if "rollout_summaries" in names and not names.isdisjoint(("raw_memories.md", "memory_summary.md")):
            return True
        return re.match(_SUMMARY_START, read("memory_summary.md")) is not None

    tools = {"apply_patch": "write"}
    shell_tool = "Bash"
    shell_keys = ("workdir", "")
    max_shell_bytes = 10_000
    overwrite_advice = "Patch it with Update File."

    def recognizes(self, event: dict[str, object]) -> bool:
        transcript = text_field(event, "transcript_path", PATH_CHARS) or ""
        return os.path.basename(transcript).startswith("rollout-")

    def trimmed_input(self, tool_input: object) -> object:
        headers = patch.markdown_headers(str(field(tool_input, "command") or field(tool_input, "input")))
        return {"command": headers} if headers else None

    def output(self, response: object) -> str | None:
        return response if isinstance(response, str) else None

    def files(self, tool: str | None, tool_input: object) -> list[tuple[str, bool]]:
        return patch.files(
            text_field(tool_input, "command", None) or text_field(tool_input, "input", None) or ""
        )

    def one_answer(self, program: str, folder: str) -> tuple[list[str], dict[str, str]]:
        """Codex always offers `apply_patch`, which the read-only sandbox refuses."""
        arguments = ["exec", "--ephemeral", "--sandbox", "read-only", "--skip-git-repo-check"]
        for feature in ("hooks", "memories", "shell_tool"):
            arguments += ["--disable", feature]
        # --ignore-user-config would drop the user's provider too, and so send the index somewhere else.
        servers = ", ".join(f"{name} = {{enabled = false}}" for name in self._quoted_servers())
        settings = [f"features.{name}=false" for name in _TOOL_FEATURES]
        for setting in (
            *settings,
            'web_search="disabled"',
            'approval_policy="never"',
            f"mcp_servers={{{servers}}}",
        ):
            arguments += ["-c", setting]
        return [*arguments, "-"], {}

    def _quoted_servers(self) -> list[str]:
        """Return the names of the user's MCP servers, as TOML keys."""
        import json  # Imported late, since no hook needs these.
        import tomllib

        try:
            with open(self.mcp_file(), encoding="utf-8-sig") as file:
                servers = tomllib.loads(file.read()).get(self.mcp_table, {})
        except (OSError, ValueError):  # Codex reports a config that it cannot read.
            return []
        return [json.dumps(name, ensure_ascii=False) for name in servers]

    session_files = "sessions/*/*/*/rollout-*.jsonl"
    silent_hooks_advice = "In Codex, run /hooks and trust memd's hooks."

    # Any change to an installed hook revokes the user's trust in it, and Codex then skips the hook silently.
    hook_args = ("hook", "--client", "codex")
    hooks = {
        "SessionStart": (),
        "SubagentStart": (),
        "UserPromptSubmit": (),
        "PreToolUse": ("apply_patch",),
        "PostToolUse": ("apply_patch",),
    }
    hook_features = ("hooks", "codex_hooks")
    mcp_table = "mcp_servers"
    # `codex exec` cancels a tool call that needs approval. Approving all is safe: memd can undo any of them.
    mcp_options = {"default_tools_approval_mode": "approve"}
    setup_steps = ("In Codex, run /hooks and trust memd's hooks. Until then, Codex skips them silently.",)

    def folder(self) -> str:
        return os.environ.get("CODEX_HOME") or os.path.join(paths.home(), ".codex")

    def hooks_file(self) -> str:
        return os.path.join(self.folder(), "hooks.json")

    def mcp_file(self) -> str:
        return os.path.join(self.folder(), "config.toml")
