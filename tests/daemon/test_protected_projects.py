"""A daemon that may not read a project's folder, as macOS keeps a launchd agent out of Documents."""

import json
import subprocess

import pytest

from memd.projects import claude_code
from tests.daemon.wire import start_with
from tests.hooks.replay import event

PROTECT = """
import errno, os, sys, threading
def guard(name, arguments):
    if name in ("open", "os.listdir", "os.scandir") and "/Documents" in str(arguments[0]):
        {}
sys.addaudithook(guard)
patch("memd.daemon.projects._WAIT_SECONDS", 0.3)
"""
WAYS = {"blocks": "threading.Event().wait()", "denied": "raise PermissionError(errno.EPERM, 'not permitted')"}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.slow(keep=1)
def test_every_store_is_still_served_and_doctor_explains(box, way):
    app, worktree, other = (box.home / name for name in ("Documents/app", "Documents/fix", "other"))
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    for command in (
        ("init", app),
        ("init", other),
        ("-C", app, *identity, "commit", "--allow-empty", "-m", "first"),
        ("-C", app, "worktree", "add", worktree),
    ):
        subprocess.run(["git", *command], env=box.env, check=True, capture_output=True)
    root, _ = (
        box.make_store(f".claude/projects/{claude_code.slug(str(each))}/memory") for each in (app, other)
    )
    start_with(box, PROTECT.format(WAYS[way]))

    assert [each["state"] for each in box.json("stores")["stores"]] == ["online", "online"]
    assert box.json("add", "a", "--title", "A", "--hook", "h", cwd=worktree)["changed"]
    assert (root / "a.md").exists() and len(list(box.home.glob(".claude/projects/*"))) == 2
    assert box.json("handoff", "--body", "next step", cwd=worktree)["branch"] == "fix"
    start = json.dumps(event("SessionStart", "s", worktree, source="startup"))
    assert "next step" in box.memctl("hook", input=start, cwd=worktree).stdout
    [check] = [each for each in box.json("doctor")["checks"] if each["name"] == "projects"]
    assert check["status"] == "warning" and "Documents" in check["message"] and "Privacy" in check["fix"]
