"""`doctor` against the session files that the real agents write."""

import json
import shutil

import pytest

from e2e.test_more_agents import DIALECTS

STARTS = {
    "claude": lambda user: user.claude(),
    "codex": lambda user: user.codex(),
    **{name: dialect.start for name, dialect in DIALECTS.items()},
}


def warnings(user):
    checks = json.loads(user.memctl("doctor", "--json").stdout)["checks"]
    return [check["name"] for check in checks if "has run none" in check["message"]]


@pytest.mark.parametrize("program", STARTS)
def test_a_session_without_a_mark_of_its_hooks_is_found(user, program):
    agent = program.rstrip("12")
    user.set_up(agent)
    if agent == "codex":
        user.trust_codex_hooks()
    STARTS[program](user).finish()
    assert warnings(user) == []
    shutil.rmtree(user.state / "hooks")
    assert warnings(user) == [f"{agent}_hooks"]


def test_claude_code_drops_its_settings_for_one_bad_value(user):
    user.set_up("claude")
    user.claude().finish()
    file = user.home / ".claude/settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"cleanupPeriodDays": "30"}))
    user.claude().finish()
    assert warnings(user) == ["claude_hooks"]
