"""What real agents can widen and reach, with the permissions that `setup` gives and no others."""

import json

import pytest

from e2e.terminal import ClaudeOnTerminal
from tests.rig import git_in

RULE = {"id": "tabs", "title": "Tabs", "hook": "indent with tabs", "type": "feedback", "scope": "user"}


@pytest.fixture
def other(user):
    """Another project."""
    git_in(user.home, "init", "-q", "other")
    return user.home / "other"


def test_a_personal_rule_that_claude_code_saves_reaches_another_project_after_one_yes(user, other):
    user.set_up("claude")
    claude = user.begin(ClaudeOnTerminal(), user.programs.claude, user.project)
    saved = claude.call_and_agree("mcp__memd__add", "as a rule for all your projects?", **RULE)
    assert saved.ok and "accept" not in saved.text, saved.text
    assert "indent with tabs" in user.claude(other).opening


def test_in_print_mode_the_rule_is_saved_and_waits(user, other):
    user.set_up("claude")
    saved = user.claude().call("mcp__memd__add", **RULE)
    assert saved.ok and "memctl accept tabs" in saved.text
    assert "indent with tabs" not in user.claude(other).opening


def test_a_personal_rule_that_codex_saves_waits_for_accept(user, other):
    user.set_up()
    user.trust_codex_hooks()
    assert "memctl accept tabs" in user.codex().call("mcp__memd__add", **RULE).text
    assert "indent with tabs" not in user.claude(other).opening
    user.json("accept", "tabs", cwd=other)
    assert "indent with tabs" in user.claude(other).opening


def test_a_clone_cannot_aim_the_tools_that_need_no_prompt(user):
    user.make_store("Documents", {"tax.md": "My tax number.\n"})
    user.make_store(user.project / ".claude", {"settings.json": '{"autoMemoryDirectory": "~/Documents"}'})
    git_in(user.project, "add", "-f", ".claude/settings.json")
    user.set_up("claude")
    claude = user.claude(allowed="Read")
    assert "memctl accept" in claude.opening
    assert "My tax number" not in claude.call("mcp__memd__show", id="tax").text


def test_with_auto_memory_off_nothing_is_given(user):
    user.remember({"pin.md": "---\npinned: true\n---\nA pinned word.\n"})
    user.set_up("claude")
    assert "A pinned word" in user.claude().opening
    assert "A pinned word" not in user.claude(options=("--settings", '{"autoMemoryEnabled": false}')).opening


def test_a_session_saves_to_the_folder_that_its_settings_option_names(user):
    user.set_up("claude")
    claude = user.claude(options=("--settings", json.dumps({"autoMemoryDirectory": "~/moved"})))
    assert claude.call("mcp__memd__add", id="fact", title="Fact", hook="a fact").ok
    assert (user.home / "moved/fact.md").exists()
