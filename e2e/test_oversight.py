"""What the user and a running session hear, and the way back into the session that wrote a line."""

import shlex

import pytest

from e2e.model import tool
from e2e.sessions import Claude
from e2e.test_prompts import AGENTS
from tests.sandbox import wait_for

RULE = "---\ntype: feedback\ndescription: never force-push\n---\nNever force-push.\n"
FILES = {"MEMORY.md": "- [Deploys](deploy.md) — staging is on port 8080\n", "deploy.md": "Use make.\n"}


def test_the_user_sees_a_new_rule_and_the_model_does_not(user):
    user.remember(FILES)
    user.set_up("claude")
    claude = AGENTS["Claude Code"].start(user)
    result = claude.run(tool("Write", file_path=str(user.memory / "push.md"), content=RULE))
    wait_for(lambda: claude.shows('added the rule push: "never force-push"'))
    assert "added the rule" not in result.context
    claude.run(tool("mcp__memd__add", id="tabs", title="Tabs", hook="use tabs", type="feedback"))
    wait_for(lambda: claude.shows('added the rule tabs: "use tabs"'))


@pytest.mark.parametrize("name", AGENTS)
def test_a_live_session_gets_a_retraction_with_its_next_prompt(user, name):
    user.remember(FILES)
    user.prepare_opencode1()
    user.set_up(AGENTS[name].name)
    if name == "Codex":
        user.trust_codex_hooks()
    session = AGENTS[name].start(user)
    user.json("retract", "port 8080", "--correction", "Staging moved to 9090.", "--apply", cwd=user.project)
    assert "moved to 9090" in session.next_prompt("Carry on")


def test_the_command_that_why_prints_resumes_the_session(user):
    user.remember(FILES)
    user.set_up("claude")
    first = user.claude(prompt="Remember the walrus.")
    assert first.call("Write", file_path=str(user.memory / "push.md"), content=RULE).ok
    first.finish()
    origin = user.json("why", "never force-push", cwd=user.project)["lines"][0]["origin"]
    assert "walrus" in (user.home / origin["transcript"]).read_text()

    class Resumed(Claude):
        def start(self, program, env, cwd):
            (user.home / "bin/claude").symlink_to(program)
            self.launch(["sh", "-c", f"{origin['resume']} -p {shlex.quote('Why?')}"], env, "/")

    assert "Remember the walrus." in user.begin(Resumed(), user.programs.claude, "/").opening
