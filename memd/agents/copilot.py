"""GitHub Copilot CLI. Its hooks use Claude Code's names for events and tools, but its own arguments."""

import os

from memd import paths
from memd.agents import patch
from memd.agents.base import PATH_CHARS, Agent, copy_of, field, is_markdown, text_field


class Copilot(Agent):
    name = "copilot"
    title = "Copilot CLI"

    session_variable = "COPILOT_AGENT_SESSION_ID"
    resume_command = ("copilot", "--resume")

    instruction_files = ("AGENTS.md", ".github/copilot-instructions.md", ".github/instructions/**/*.md")
    loads_index = False
    sub_agents_have_stores = False
    max_context_bytes = 30_000
    # It hides an MCP server's own instructions from the model.
    saving_advice = (
        "The memd tools hold this project's lasting memory, which the user's other agents share. Use "
        "`search` before you start a task. Use `add` for what a later session could not learn from the code, "
        "such as decisions, corrections and preferences. Never save a secret."
    )

    # Its `create` is Write, and refuses a file that exists. Its `apply_patch` is Edit, with text as input.
    tools = {"Read": "read", "Write": "write", "Edit": "write"}
    shell_tool = "Bash"
    shell_keys = ("", "detach")
    max_shell_bytes = 20_000
    overwrite_advice = "Patch it with Update File."

    def normalized(self, event: dict[str, object]) -> dict[str, object]:
        renamed = {"tool_result": "tool_response"}
        return {renamed.get(key, key): value for key, value in event.items()}

    def trimmed_input(self, tool_input: object) -> object:
        if isinstance(tool_input, str):
            return patch.markdown_headers(tool_input) or None
        return {"path": path} if is_markdown(path := field(tool_input, "path")) else None

    def files(self, tool: str | None, tool_input: object) -> list[tuple[str, bool]]:
        if isinstance(tool_input, str):
            return patch.files(tool_input)
        return [(path, False)] if (path := text_field(tool_input, "path", PATH_CHARS)) else []

    def output(self, response: object) -> str | None:
        return text_field(response, "text_result_for_llm", None)

    def context_reply(self, event_name: str, text: str) -> dict[str, object]:
        return {"additionalContext": text}

    def printed(self, output: dict[str, object]) -> list[dict[str, object]]:
        message = output.pop("systemMessage", None)
        return [{"type": "progress", "message": message}, output] if message else [output]

    def transcript_of(self, event: dict[str, object]) -> str | None:
        return os.path.join(self.folder(), "session-state", str(event.get("session_id")), "events.jsonl")

    def one_answer(self, program: str, folder: str) -> tuple[list[str], dict[str, str]]:
        # No option turns its hooks off, so it gets a home that has only the login and the settings.
        home = copy_of(self.folder(), ("config.json", "settings.json"), f"{folder}/.copilot")
        arguments = ["-s", "--available-tools", "none", "--disable-builtin-mcps", "--no-custom-instructions"]
        return [*arguments, "--no-auto-update"], {"COPILOT_HOME": home}

    session_files = "session-state/*/events.jsonl"
    silent_hooks_advice = (
        "Look for the cause in Copilot CLI's logs folder, and for `disableAllHooks` in its settings."
    )

    hook_args = ("hook", "--client", "copilot")
    hooks = {
        "SessionStart": (),
        "UserPromptSubmit": (),
        "PreCompact": (),
        "PreToolUse": ("Write", "Edit"),
        "PostToolUse": ("Read", "Write", "Edit"),
        "PostToolUseFailure": ("Write", "Edit"),
    }
    failed_hook_blocks = True
    settings_allow_comments = True
    settings_allow_trailing_commas = True
    mcp_table = "mcpServers"
    mcp_options = {"type": "local", "tools": ["*"]}

    def folder(self) -> str:
        return os.environ.get("COPILOT_HOME") or os.path.join(paths.home(), ".copilot")

    def hooks_file(self) -> str:
        return os.path.join(self.folder(), "hooks", "memd.json")

    def mcp_file(self) -> str:
        return os.path.join(self.folder(), "mcp-config.json")
