"""OpenCode 1 and 2. They have no memory and no command hooks, so `opencode.js` runs the hook as a plugin."""

import os

from memd import paths
from memd.agents import patch
from memd.agents.base import (
    PATH_CHARS,
    Agent,
    copy_of,
    is_markdown,
    text_field,
)


class OpenCode(Agent):
    name = "opencode"
    title = "OpenCode"

    # Version 2 sets these two. Version 1 names its session only to the plugin.
    session_variable = "OPENCODE_SESSION_ID"
    shell_variable = "OPENCODE"
    mcp_session_key = "ai.opencode/sessionID"
    mcp_tool_prefixes = ("memd_",)
    resume_command = ("opencode", "--session")

    instruction_files = ("AGENTS.md",)
    loads_index = False
    sub_agents_have_stores = False
    max_context_bytes = 40_000
    repeats_context = True

    tools = {"read": "read", "write": "write", "edit": "write", "patch": "write"}
    shell_tool = "shell"
    shell_keys = ("workdir", "background")
    overwrite_advice = "Read it again, all of it, or change only a part."

    def trimmed_input(self, tool_input: object) -> object:
        if headers := patch.markdown_headers(text_field(tool_input, "patchText", None) or ""):
            return {"patchText": headers}
        return {"path": path} if is_markdown(path := _path(tool_input)) else None

    def files(self, tool: str | None, tool_input: object) -> list[tuple[str, bool]]:
        if path := _path(tool_input):
            return [(path, tool == "write")]
        return patch.files(text_field(tool_input, "patchText", None) or "")

    def output(self, response: object) -> str | None:
        return text_field(response, "text", None)

    def one_answer(self, program: str, folder: str) -> tuple[list[str], dict[str, str]]:
        import json  # Imported late, since no hook needs these.
        import subprocess

        own = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
        variables = {"OPENCODE_CONFIG_CONTENT": json.dumps(own | {"permission": {"*": "deny"}})}
        usage = subprocess.run(
            [program, "run", "--help"], capture_output=True, stdin=subprocess.DEVNULL, cwd=folder
        )
        if b"--pure" in usage.stdout + usage.stderr:
            return ["run", "--pure", "--title", "memctl tidy"], variables
        # Version 2 has no option against plugins, so it gets a config folder that has only the settings.
        names = ("opencode.json", "opencode.jsonc", "config.json")
        variables["OPENCODE_CONFIG_DIR"] = copy_of(self.folder(), names, f"{folder}/.settings")
        return ["run", "--standalone", "--title", "memctl tidy"], variables

    silent_hooks_advice = (
        "Run `memctl setup opencode` with the same OPENCODE_CONFIG_DIR and XDG_CONFIG_HOME as OpenCode has, "
        "and do not pass it --pure."
    )

    def session_queries(self) -> list[tuple[str, str]]:
        data = os.environ.get("XDG_DATA_HOME") or os.path.join(paths.home(), ".local", "share")
        file = os.path.join(data, "opencode", "opencode.db")
        return [
            (file, f"SELECT max(time_created) / 1000.0 FROM {table}") for table in ("session", "session_v2")
        ]

    hook_args = ("hook", "--client", "opencode")
    plugin_template = os.path.join(os.path.dirname(__file__), "opencode.js")

    def folder(self) -> str:
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.join(paths.home(), ".config")
        # Version 2 reads only the variable's folder. Version 1 reads both.
        return os.environ.get("OPENCODE_CONFIG_DIR") or os.path.join(config, "opencode")

    def hooks_file(self) -> str:
        return os.path.join(self.folder(), "plugins", "memd.js")

    def mcp_file(self) -> str:
        return self.hooks_file()


def _path(tool_input: object) -> str | None:
    return text_field(tool_input, "path", PATH_CHARS) or text_field(tool_input, "filePath", PATH_CHARS)
