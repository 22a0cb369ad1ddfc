"""`memctl setup` for Gemini CLI, OpenCode and Copilot CLI, and beside the Claude Code plugin."""

import json
import subprocess
import sys

import pytest

from memd import setup
from memd.doctor import agent_setup
from memd.mcp.tools import TOOLS
from memd.setup import jsontext
from memd.setup.permissions import READ_ONLY_TOOLS
from tests.sandbox import BIN
from tests.setup.fixtures import put, tree

AGENTS = ("gemini", "opencode", "copilot")
GEMINI, PLUGIN = ".gemini/settings.json", ".config/opencode/plugins/memd.js"
SETTINGS = ".claude/settings.json"
WITH_PLUGIN = {"enabledPlugins": {"memd@memd": True}}


def problems():
    return [check.message for check in agent_setup.checks() if check.is_problem]


@pytest.mark.parametrize(
    "settings",
    [
        None,
        "{ }",
        '{\n  // mine\n  "url": "http://x/*y*/", /* a, */\n  "hooks": { /* none */ }  // last\n}\n// end',
        '\ufeff{\r\n\t"mcpServers": {\r\n\t\t// "old": {},\r\n\t},\r\n\t"hooks": {"BeforeTool": [ ]}\r\n}',
        '{"a": 1 // on one line\n}',
    ],
)
def test_each_is_set_up_and_left_as_it_was(home, run, settings):
    put(home, {} if settings is None else {GEMINI: settings})
    before = tree(home)
    assert all(file["diff"] for file in run(*AGENTS, "--dry-run")["files"]) and tree(home) == before
    assert [file["agent"] for file in run(*AGENTS, "--yes")["files"]] == [*AGENTS, "copilot"]
    assert problems() == [] and not any(file["change"] for file in run()["files"])
    text = (home / GEMINI).read_text(encoding="utf-8-sig")
    assert [text.count(mark) for mark in ("//", "/*")] == [
        (settings or "").count(mark) for mark in ("//", "/*")
    ]
    installed = jsontext.parse(text, comments=True)
    assert installed["mcpServers"]["memd"] == {"command": str(BIN / "memctl"), "args": ["mcp"], "trust": True}
    assert installed["hooks"]["SessionStart"][0]["hooks"][0]["timeout"] == 10_000
    run("--remove", "--yes")
    assert tree(home) == before


def test_a_comment_that_the_user_added_since_stays(home, run):
    put(home, {GEMINI: '{\n  "a": 1\n}\n'})
    run("gemini", "--yes")
    put(home, {GEMINI: (home / GEMINI).read_text().replace('"a": 1,', '"a": 1, // mine')})
    run("--remove", "--yes")
    assert (home / GEMINI).read_text() == '{\n  "a": 1 // mine\n}\n'


def test_a_hook_whose_program_is_gone_succeeds_in_silence(home, run, monkeypatch, tmp_path):
    program = tmp_path / """it's "$& \\1 é""" / "memctl"
    put(program.parent, {"memctl": ""})
    program.chmod(0o755)
    monkeypatch.setattr(sys, "argv", [str(program)])
    run(*AGENTS, "--yes")
    assert {state.program for state in setup.inspect() if state.name in AGENTS} == {str(program)}
    program.unlink()
    assert len(problems()) == 3
    for name in (GEMINI, ".copilot/hooks/memd.json"):
        for groups in json.loads((home / name).read_text())["hooks"].values():
            for command in (handler["command"] for group in groups for handler in group["hooks"]):
                done = subprocess.run(command, shell=True, env={}, capture_output=True)
                assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_an_earlier_opencode_plugin_is_replaced_and_a_foreign_one_is_left(home, run):
    run("opencode", "--yes")
    current = (home / PLUGIN).read_text()
    put(home, {PLUGIN: current + "// from an earlier release\n"})
    assert problems()
    run("opencode", "--yes")
    assert (home / PLUGIN).read_text() == current
    put(home, {PLUGIN: "export default {}\n"})
    assert "is not memd's plugin" in run("opencode", "--yes")["warnings"][0]
    run("--remove", "--yes")
    assert (home / PLUGIN).read_text() == "export default {}\n"


def test_a_broken_file_without_memd_does_not_stop_the_removal(home, run):
    put(home, {GEMINI: '{"mcpServers": {},}'})
    before = tree(home)
    run("claude", "--yes")
    run("--remove", "--yes")
    assert tree(home) == before


def test_gemini_with_its_hooks_off_is_reported(home, run):
    put(home, {GEMINI: '{"hooksConfig": {"enabled": false}}'})
    assert "`hooksConfig.enabled`" in run("gemini", "--yes")["warnings"][0]


def test_only_the_read_only_tools_are_allowed_and_the_users_rules_stay(home, run):
    read_only = [name for name, tool in TOOLS.items() if tool.annotations["readOnlyHint"]]
    assert sorted(READ_ONLY_TOOLS) == sorted(read_only)
    mine = json.dumps({"permissions": {"allow": ["Bash(ls)", "mcp__memd__show"]}})
    put(home, {SETTINGS: mine})
    for arguments in (["--remove"], ["claude"], ["claude"]):
        run(*arguments, "--yes")
    allowed = json.loads((home / SETTINGS).read_text())["permissions"]["allow"]
    assert sorted(allowed) == sorted(["Bash(ls)", *(f"mcp__memd__{name}" for name in read_only)])
    run("--remove", "--yes")
    assert (home / SETTINGS).read_text() == mine


def test_setup_hands_over_to_the_plugin_once_that_can_find_memctl(home, run, monkeypatch):
    put(home, {SETTINGS: json.dumps(WITH_PLUGIN)})
    before = tree(home)
    assert problems() == ["memd's plugin does nothing, since memctl is not on the PATH"]
    run("claude", "--yes")
    assert problems() == [] and "hooks" in json.loads((home / SETTINGS).read_text())

    monkeypatch.setenv("PATH", str(BIN))
    run("claude", "--yes")
    rules = [f"mcp__plugin_memd_memd__{name}" for name in READ_ONLY_TOOLS]
    assert json.loads((home / SETTINGS).read_text()) == {**WITH_PLUGIN, "permissions": {"allow": rules}}
    assert problems() == [] and not (home / ".claude.json").exists()
    put(home, {".claude.json": '{"mcpServers": {"memd": {"command": "memctl", "args": ["mcp"]}}}'})
    assert problems() == [f"memd's MCP server runs twice: from the plugin, and from {home}/.claude.json"]
    (home / ".claude.json").unlink()
    assert "claude plugin uninstall memd@memd" in run("--remove", "--yes")["steps"][-1]
    assert tree(home) == before


def test_opencodes_own_variable_moves_the_plugin(home, run, monkeypatch):
    run("opencode", "--yes")
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(home / "work"))
    (home / "work").mkdir()
    assert f"{home}/work/plugins/memd.js" in problems()[0]
    run("--yes")
    assert (home / "work/plugins/memd.js").exists() and problems() == []


@pytest.mark.parametrize(
    "text",
    [
        '// mine\n{"mcpServers": {/* none */}}',
        '{\n  "mcpServers": {\n    "a": {"args": [",]",],}, // last\n  },\n}\n',
    ],
)
def test_copilots_file_may_have_comments_and_trailing_commas(home, run, text):
    put(home, {".copilot/mcp-config.json": text})
    before = tree(home)
    run("copilot", "--yes")
    assert problems() == []
    run("--remove", "--yes")
    assert tree(home) == before


def test_a_trailing_comma_goes_with_the_only_member():
    assert (
        jsontext.cut('{"a": 1, "b": {"memd": {}, /* , */}}', ("b", "memd"), {}) == '{"a": 1, "b": { /* , */}}'
    )
