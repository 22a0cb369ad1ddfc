"""Claude Code. Where it keeps memory, which is memd's default store, is in `memd.projects.claude_code`."""

import os
import re

from memd import paths
from memd.agents.base import PATH_CHARS, Agent, field, is_markdown, text_field

_TOOL_PREFIXES = ("mcp__memd__", "mcp__plugin_memd_memd__")
LAUNCH_VARIABLES = {
    "memory_dir": "CLAUDE_COWORK_MEMORY_PATH_OVERRIDE",
    "remote_dir": "CLAUDE_CODE_REMOTE_MEMORY_DIR",
    "disable": "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
}
"""By the field of `protocol.Launch`."""


def option_of_session(name: str) -> str | None:
    """Return the last value of an option of the Claude Code that runs this hook."""
    from memd import system  # Imported late, since no hook around a file tool needs it.

    pid, value = os.environ.get("CLAUDE_PID", ""), None
    words = system.arguments_of(int(pid)) if pid.isdecimal() else []
    for word, following in zip(words, [*words[1:], None], strict=False):
        if word == name:
            value = following
        elif word.startswith(f"{name}="):
            value = word.partition("=")[2]
    return value


def config_dir(override: str | None = None) -> str:
    """Return Claude Code's settings folder. `override` is a value of CLAUDE_CONFIG_DIR."""
    if override:
        return os.path.abspath(os.path.expanduser(override))
    return os.path.join(paths.home(), ".claude")


class Claude(Agent):
    name = "claude"
    title = "Claude Code"

    session_variable = "CLAUDE_CODE_SESSION_ID"
    project_variable = "CLAUDE_PROJECT_DIR"
    mcp_call_key = "claudecode/toolUseId"
    mcp_tool_prefixes = _TOOL_PREFIXES
    asked_tools = {prefix + tool: tool for prefix in _TOOL_PREFIXES for tool in ("add", "edit", "move")}
    resume_command = ("claude", "--resume")

    instruction_files = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/**/*.md")
    loads_index = True
    hides_comments = True
    defers_tools = True
    sub_agents_have_stores = True
    sub_agents_without_index = ("Explore", "Plan")

    def writes_notes_in(self, root: str) -> bool:
        return re.search(r"/\.claude/projects/[^/]+/memory/?\Z", root) is not None

    def may_hold_notes(self, path: str) -> bool:
        inside = path.removeprefix(f"{self.folder()}/projects/")
        is_usual = inside != path and inside.split("/")[1:2] == ["memory"]
        return is_usual or "/agent-memory/" in path or "/agent-memory-local/" in path

    tools = {"Read": "read", "Write": "write", "Edit": "write", "MultiEdit": "write"}
    shell_tool = "Bash"
    overwrite_advice = "Read it again, all of it, or use Edit."

    reads_back = True
    events = {
        **Agent.events,
        "PermissionRequest": "asking",
        "Interrupt": "no_tool",
        "PostToolBatch": "no_tool",
    }

    def trimmed_input(self, tool_input: object) -> object:
        return {"file_path": path} if is_markdown(path := field(tool_input, "file_path")) else None

    def files(self, tool: str | None, tool_input: object) -> list[tuple[str, bool]]:
        path = text_field(tool_input, "file_path", PATH_CHARS)
        return [(path, tool == "Write")] if path else []

    def output(self, response: object) -> str | None:
        if field(response, "persistedOutputPath"):
            return None  # The model got only a preview.
        return text_field(field(response, "file"), "content", None) or text_field(response, "stdout", None)

    def one_answer(self, program: str, folder: str) -> tuple[list[str], dict[str, str]]:
        # Without --safe-mode, MCP tools, hooks and the index stay on. --bare would take only an API key.
        return ["-p", "--safe-mode", "--tools", "", "--no-session-persistence"], {}

    def launch_settings(self) -> str | None:
        return option_of_session("--settings")

    def can_ask(self, event: dict[str, object]) -> bool:
        # In print mode a question denies the tool. In these two modes the user does not want any.
        if event.get("permission_mode") in ("bypassPermissions", "dontAsk"):
            return False
        return self.shows_messages() or option_of_session("--permission-prompt-tool") is not None

    def shows_messages(self) -> bool:
        return os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") != "0"

    session_files = "projects/*/*.jsonl"
    silent_hooks_advice = (
        "Claude Code ignores all of a settings file in which one value is invalid, such as a number in "
        "quotes. Correct that value."
    )

    hook_args = ("hook",)
    hooks = {
        "SessionStart": (),
        "SubagentStart": (),
        "UserPromptSubmit": (),
        "PreToolUse": ("Write", "Edit"),
        "PostToolUse": ("Read", "Write", "Edit"),
        "PostToolUseFailure": ("Write", "Edit"),
        "PermissionRequest": ("Write", "Edit"),
        "Interrupt": (),
        "PostToolBatch": (),
    }
    mcp_table = "mcpServers"
    mcp_options = {"type": "stdio"}
    dropped_mcp_options = {"alwaysLoad": True}  # It would put every tool into every request.
    permission_prefixes = _TOOL_PREFIXES
    passes_variable = "CLAUDE_CONFIG_DIR"

    def folder(self) -> str:
        return config_dir(os.environ.get("CLAUDE_CONFIG_DIR"))

    def hooks_file(self) -> str:
        return os.path.join(self.folder(), "settings.json")

    def hooks_switch(self, cwd: str, root: str) -> tuple[str, str] | None:
        from memd.agents import claude_settings as settings  # Imported late, since no hook needs it.

        for key, files in (
            ("disableAllHooks", settings.all_files(cwd, root, self.folder())),
            ("allowManagedHooksOnly", settings.managed_files()),
        ):
            if (setting := settings.find(key, bool, files)) and setting.value:
                return setting.file, key
        return None

    def enabled_plugin(self) -> str | None:
        from memd.agents import claude_settings as settings

        enabled = settings.find("enabledPlugins", dict, [self.hooks_file()])
        plugins = enabled.value if enabled and isinstance(enabled.value, dict) else {}
        return next((id for id, is_on in plugins.items() if id.startswith("memd@") and is_on is True), None)

    def mcp_file(self) -> str:
        if os.path.exists(legacy := os.path.join(self.folder(), ".config.json")):
            return legacy  # While an early version's file is there, Claude Code reads no other.
        parent = self.folder() if os.environ.get("CLAUDE_CONFIG_DIR") else paths.home()
        return os.path.join(parent, ".claude.json")
