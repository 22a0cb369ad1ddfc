"""Gemini CLI. It has a private memory folder for each project, and its file tools reach no other store."""

import os
import re

from memd import paths
from memd.agents.base import PATH_CHARS, Agent, field, is_markdown, text_field

_MEMORY = r"(.*/\.gemini/tmp/([^/]+)/memory)(?:/|\Z)"
_FAILED = "AfterToolError"
"""memd's own name for an AfterTool event that reports an error."""
_NO_HOOKS = '{"hooksConfig": {"enabled": false}}'
_DENY_ALL = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'


class Gemini(Agent):
    name = "gemini"
    title = "Gemini CLI"

    shell_variable = "GEMINI_CLI"
    mcp_tool_prefixes = ("mcp_memd_",)
    mcp_own_arguments = ("wait_for_previous",)
    resume_command = ("gemini", "--resume")

    instruction_files = ("GEMINI.md",)
    loads_index = False
    sub_agents_have_stores = False
    max_context_bytes = 40_000
    saving_advice = (
        "Save what you learn about this project with the memd tool `add`, not in your private project "
        "memory: the user's other agents then know it too."
    )

    loads_whole_index = True
    # Its background agent leaves skills there for the user to approve.
    draft_folders = ("skills",)
    private_stores_variable = "GEMINI_CLI_HOME"

    def writes_notes_in(self, root: str) -> bool:
        return re.fullmatch(_MEMORY, root) is not None

    def may_hold_notes(self, path: str) -> bool:
        return self.private_store_of(path) is not None

    def private_stores(self) -> list[tuple[str, str]]:
        import glob  # Imported late, since no hook needs it.

        indexes = glob.glob(f"{glob.escape(self.folder())}/tmp/*/memory/MEMORY.md")
        return [store for index in sorted(indexes) if (store := self.private_store_of(index))]

    def private_store_of(self, path: str) -> tuple[str, str] | None:
        found = re.match(_MEMORY, path)
        return (found[1], f"{self.name}-{found[2]}") if found else None

    def private_store_loaded(self, event: dict[str, object]) -> str | None:
        # The project's id cannot be computed, but the transcript is <id>/chats/<file>.
        project, chats, _ = (text_field(event, "transcript_path", PATH_CHARS) or "").rpartition("/chats/")
        return f"{project}/memory" if chats else None

    events = {
        "SessionStart": "session_start",
        "BeforeAgent": "prompt",
        "PreCompress": "compaction",
        "BeforeTool": "before_tool",
        "AfterTool": "after_tool",
        _FAILED: "tool_failed",
    }
    tools = {"read_file": "read", "write_file": "write", "replace": "write"}
    shell_tool = "run_shell_command"
    shell_keys = ("dir_path", "is_background")
    overwrite_advice = "Read it again, all of it, or use replace."

    def normalized(self, event: dict[str, object]) -> dict[str, object]:
        return {**event, "hook_event_name": _FAILED} if field(event.get("tool_response"), "error") else event

    def drops_context(self, source: str | None) -> bool:
        return source == "clear"

    def trimmed_input(self, tool_input: object) -> object:
        return {"file_path": path} if is_markdown(path := field(tool_input, "file_path")) else None

    def files(self, tool: str | None, tool_input: object) -> list[tuple[str, bool]]:
        path = text_field(tool_input, "file_path", PATH_CHARS)
        return [(path, tool == "write_file")] if path else []

    def output(self, response: object) -> str | None:
        text = text_field(response, "llmContent", None)
        return text and re.sub(r"(?m)^Output: ", "", text, count=1)

    def context_reply(self, event_name: str, text: str) -> dict[str, object]:
        if event_name in ("SessionStart", "BeforeAgent"):
            # Under `-p` the text joins the prompt, in which `@word` attaches a project's file of like name.
            text = re.sub(r"(?<!\\)@(?=\S)", r"\\@", text)
        return super().context_reply("AfterTool" if event_name == _FAILED else event_name, text)

    def denial_reply(self, event_name: str, reason: str) -> dict[str, object]:
        return {"decision": "deny", "reason": reason}

    def one_answer(self, program: str, folder: str) -> tuple[list[str], dict[str, str]]:
        os.mkdir(f"{folder}/.gemini")
        # In a prompt, `@word` attaches a file of like name, so nothing else is in the folder itself.
        for name, text in (("settings.json", _NO_HOOKS), ("deny.toml", _DENY_ALL)):
            with open(f"{folder}/.gemini/{name}", "w") as file:
                file.write(text)
        arguments = ["--policy", f"{folder}/.gemini/deny.toml", "--allowed-mcp-server-names", "none"]
        # It reads the settings only of a folder that it trusts.
        return [*arguments, "-e", "none"], {"GEMINI_CLI_TRUST_WORKSPACE": "true"}

    session_files = "tmp/*/chats/session-*.json*"
    silent_hooks_advice = "Gemini CLI runs hooks only in a folder that you trust. Trust the project's folder."

    hook_args = ("hook", "--client", "gemini")
    hooks = {
        "SessionStart": (),
        "BeforeAgent": (),
        "PreCompress": (),
        "BeforeTool": ("write_file", "replace"),
        "AfterTool": ("read_file", "write_file", "replace"),
    }
    # With the trigger "auto" it fires before every request, whether or not anything is then compressed.
    hook_matchers = {"PreCompress": "manual"}
    hook_timeout = 10_000
    failed_hook_blocks = True
    hooks_off = (("hooksConfig", "enabled"), False)
    settings_allow_comments = True
    mcp_table = "mcpServers"
    # Without `trust`, a session under `-p` is not offered the tools. memd can undo any of them.
    mcp_options = {"trust": True}

    def folder(self) -> str:
        return os.path.join(os.environ.get(self.private_stores_variable) or paths.home(), ".gemini")

    def hooks_file(self) -> str:
        return os.path.join(self.folder(), "settings.json")

    def mcp_file(self) -> str:
        return self.hooks_file()
