import json
import shlex
import shutil
import subprocess

import pytest

from tests.hooks.replay import TWO_NOTES, Project, event
from tests.plugin.files import CHECKOUT, generated
from tests.sandbox import BIN

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}


@pytest.mark.parametrize(("path", "text"), generated().items(), ids=generated())
def test_each_file_says_what_setup_and_the_prompts_do(path, text):
    assert (CHECKOUT / path).read_text() == text, "Run `python -m tests.plugin.files`."


def run(box, mode, sent, plugin=CHECKOUT / "plugin", **env):
    command = ["/bin/sh", plugin / "run", mode]
    done = subprocess.run(
        command, input=json.dumps(sent) + "\n", env=box.env | env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout and json.loads(done.stdout)


def test_without_memctl_it_says_once_how_to_install_it(box):
    checkout = box.home / """it's a "$new" \\ é path"""
    plugin = shutil.copytree(CHECKOUT / "plugin", checkout / "plugin")
    (checkout / "pyproject.toml").touch()
    hook, first, second = (run(box, mode, {}, plugin, PATH="/none") for mode in ("hook", "start", "start"))
    assert shlex.split(first["systemMessage"].rpartition(": ")[2]) == ["pipx", "install", str(checkout)]
    assert (hook, second) == ("", "")
    reply = run(
        box, "mcp", {"jsonrpc": "2.0", "id": "a", "method": "initialize", "params": HELLO}, PATH="/none"
    )
    assert (reply["id"], reply["result"]["capabilities"]) == ("a", {})


def test_it_runs_the_hook_until_setup_has_installed_one(box):
    box.start()
    project = Project(box, TWO_NOTES)
    box.memctl("handoff", "--body", "Finish it.", cwd=project.cwd)
    start = event("SessionStart", "s", project.cwd)
    assert "Finish it." in run(box, "start", start)["hookSpecificOutput"]["additionalContext"]
    assert str(BIN) in box.memctl("setup", "claude", "--yes", "--no-service").stdout
    assert run(box, "start", start) == ""
    for command in ('"$HOME/bin/memctl" hook', "memctl hook || true"):
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}
        (box.home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
        assert run(box, "start", event("SessionStart", command, project.cwd)) == ""
