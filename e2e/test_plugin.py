"""The Claude Code plugin, installed from this checkout as a user would."""

import json
import subprocess

import pytest

from memd.mcp.prompts import PROMPTS
from tests.plugin.files import CHECKOUT
from tests.sandbox import BIN

HANDOFF = "Finish the migration."
PLUGIN_TOOL, SETUP_TOOL = "mcp__plugin_memd_memd__search", "mcp__memd__search"


def claude(user, *args):
    command = [user.programs.claude, *args]
    done = subprocess.run(command, env=user.env, cwd=user.project, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(user, with_memctl=True):
    if with_memctl:
        (user.home / "bin/memctl").symlink_to(BIN / "memctl")
    claude(user, "plugin", "marketplace", "add", CHECKOUT)
    claude(user, "plugin", "install", "memd@memd")


def searches(session):
    return [each["name"] for each in session.request["tools"] if each["name"].endswith("memd__search")]


@pytest.mark.parametrize("folder", [".", "plugin"])
def test_the_manifests_are_valid(user, folder):
    assert "passed" in claude(user, "plugin", "validate", "--strict", CHECKOUT / folder)


def test_it_protects_a_write_and_has_the_chores(user):
    user.remember({"a.md": "one\n"})
    install(user)
    session, note = user.claude(prompt="/memd:review"), str(user.memory / "a.md")
    assert PROMPTS["review"].text in session.opening
    assert session.call(PLUGIN_TOOL, query="one").ok
    session.call("Read", file_path=note)
    assert session.call("Write", file_path=note, content="two\n").ok
    assert user.history()[-1]["actor"] == session.id
    user.client(user.memory).edit("a", append="theirs")
    assert "not seen" in session.call("Bash", command=f"echo mine > {note}").text
    checks = user.json("doctor", cwd=user.project)["checks"]
    assert [each["status"] for each in checks if each["name"].startswith("claude")] == ["ok", "ok"]


def test_nothing_runs_twice_whichever_came_first(user):
    user.remember({})
    user.set_up("claude")
    user.memctl("handoff", "--body", HANDOFF, cwd=user.project)
    install(user)
    for name in (SETUP_TOOL, PLUGIN_TOOL):
        session = user.claude(allowed="Bash")
        assert (session.opening.count(HANDOFF), searches(session)) == (1, [name])
        assert session.call(name, query="anything").ok
        assert not session.call(name.replace("search", "add"), id="a", title="A", hook="a").ok
        user.set_up("claude")
        assert "hooks" not in json.loads((user.home / ".claude/settings.json").read_text())


def test_without_memctl_it_says_once_how_to_install_it(user):
    install(user, with_memctl=False)
    said = []
    for _ in range(2):
        session = user.claude(options=("--output-format", "stream-json", "--verbose"))
        assert session.call("Write", file_path=str(user.project / "a.md"), content="a\n").ok
        session.finish()
        said.append(session.output())
    assert f"pipx install '{CHECKOUT}'" in said[0] and "pipx" not in said[1]
    assert '"status":"failed"' not in said[1]
