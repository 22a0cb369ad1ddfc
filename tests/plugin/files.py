"""Makes the plugin's files from setup's hooks and the MCP prompts: python -m tests.plugin.files"""

import json
from pathlib import Path

import yaml

from memd import __version__
from memd.agents import AGENTS
from memd.mcp.prompts import PROMPTS
from memd.setup.hooks import wanted_groups
from memd.setup.permissions import READ_ONLY_TOOLS

CHECKOUT = Path(__file__).resolve().parents[2]
_RUN = "${CLAUDE_PLUGIN_ROOT}/run"
_ABOUT = "Keeps the agent's memory whole: no lost writes, history with undo, search, audits and reviews."


def generated():
    """The text of each file, by its path in the checkout."""
    claude, author = AGENTS["claude"], {"name": "memd"}
    hooks = {
        event: wanted_groups(claude, event, f'sh "{_RUN}" {"start" if event == "SessionStart" else "hook"}')
        for event in claude.hooks
    }
    plugin = {"name": "memd", "description": _ABOUT}
    manifests = {
        ".claude-plugin/marketplace.json": {
            **plugin,
            "owner": author,
            "plugins": [{**plugin, "source": "./plugin"}],
        },
        "plugin/.claude-plugin/plugin.json": {**plugin, "version": __version__, "author": author},
        "plugin/hooks/hooks.json": {"hooks": hooks},
        "plugin/.mcp.json": {
            "mcpServers": {"memd": {"command": "sh", "args": [_RUN, "mcp"], **claude.mcp_options}}
        },
    }
    files = {path: json.dumps(content, indent=2) + "\n" for path, content in manifests.items()}
    allowed = " ".join(prefix + tool for prefix in claude.permission_prefixes for tool in READ_ONLY_TOOLS)
    for name, prompt in PROMPTS.items():
        # Only the user starts a chore, so the skills cost a session no context.
        header = {
            "description": prompt.description,
            "disable-model-invocation": True,
            "allowed-tools": allowed,
        }
        files[f"plugin/skills/{name}/SKILL.md"] = (
            f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n{prompt.text}\n"
        )
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        (CHECKOUT / path).parent.mkdir(parents=True, exist_ok=True)
        (CHECKOUT / path).write_text(text, encoding="utf-8")
