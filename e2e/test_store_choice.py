"""memd finds the store that the real Claude Code uses, and knows when Claude Code leaves memd out."""

import json
import os
import re
import shutil
import subprocess

import pytest

from e2e.sessions import Claude
from tests import prelude

SHARED, LOCAL, USER = (
    "project/.claude/settings.json",
    "project/.claude/settings.local.json",
    ".claude/settings.json",
)
MANAGED = "etc/claude-code/managed-settings.json"
NAME, CONFIG = "CLAUDE_CODE_PROJECT_DIR_NAME", "CLAUDE_CONFIG_DIR"

# The working directory, the `autoMemoryDirectory` in each file, and the environment.
CASES = {
    "the home folder": ("project", {SHARED: "~/"}, {}),
    "a way back to it": ("project", {SHARED: "~/x/.."}, {}),
    "above it": ("project", {SHARED: "~/../x"}, {}),
    "a short path": ("project", {SHARED: "/a"}, {}),
    "a refused value hides the user's": ("project", {SHARED: "relative", USER: "~/u"}, {}),
    "another type does not": ("project", {SHARED: 3, USER: "~/u"}, {}),
    "local over shared": ("project", {LOCAL: "~/l", SHARED: "~/s", USER: "~/u"}, {}),
    "shared over the user's": ("project", {SHARED: "~//s/", USER: "~/u"}, {}),
    "decomposed": ("project", {USER: "~/cafe\u0301"}, {}),
    "managed over local": ("project", {MANAGED: "~/m", LOCAL: "~/l"}, {}),
    "a drop-in over managed": ("project", {MANAGED: "~/m", MANAGED.replace(".json", ".d/a.json"): "~/d"}, {}),
    "shared, from a subfolder": ("project/sub", {SHARED: "~/s"}, {}),
    "local, from a subfolder": (
        "project/sub",
        {LOCAL: "~/l", "project/sub/.claude/settings.json": "~/s"},
        {},
    ),
    "a subfolder's own": ("project/sub", {"project/sub/.claude/settings.json": "~/s"}, {}),
    "shared, from a worktree": ("worktree", {SHARED: "~/s"}, {}),
    "local, from a worktree": ("worktree", {LOCAL: "~/l", "worktree/.claude/settings.local.json": "~/w"}, {}),
    "a moved worktree": ("moved", {}, {}),
    "a name alone": ("project", {}, {NAME: "app"}),
    "a name": ("project", {}, {NAME: "app", CONFIG: "~/cc"}),
    "a name with a dot": ("project", {}, {NAME: "a.b", CONFIG: "~/cc"}),
    "a long name": ("project", {}, {NAME: "x" * 65, CONFIG: "~/cc"}),
    "a device's name": ("project", {}, {NAME: "con", CONFIG: "~/cc"}),
}


def write(user, files):
    for path, settings in files.items():
        (user.home / path).parent.mkdir(parents=True, exist_ok=True)
        (user.home / path).write_text(json.dumps(settings))


def claude_in(user, folder):
    """If the home has an `etc`, Claude Code sees that over /etc, in a mount namespace of its own."""
    program = user.programs.claude
    if (user.home / "etc").exists():
        if os.geteuid() != 0:
            pytest.skip("managed settings need root")
        inner = (
            f'{shutil.which("mount")} -t overlay -o lowerdir={user.home}/etc:/etc none /etc && exec "$0" "$@"'
        )
        program = user.home / "bin/managed-claude"
        program.write_text(
            f"#!/bin/sh\nexec {shutil.which('unshare')} -m sh -c '{inner}' {user.programs.claude} \"$@\"\n"
        )
        program.chmod(0o755)
        user.env |= prelude.install(
            user.home / "patch", f'patch("memd.system.CLAUDE_MANAGED_DIR", "{user.home}/etc/claude-code")'
        )
    return user.begin(Claude(), program, user.home / folder)


def memory_in(text):
    return re.search(r"memory (?:system |directory )?at `([^`]+)/`", text)[1]


@pytest.mark.parametrize("case", CASES)
def test_memd_and_claude_code_agree(user, case):
    folder, values, env = CASES[case]
    git = ["git", "-C", user.project, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["commit", "--allow-empty", "-m", "first"], ["worktree", "add", "../worktree"]):
        subprocess.run([*git, *command], env=user.env, check=True, capture_output=True)
    if folder == "moved":
        (user.home / "worktree").rename(user.home / "moved")
    (user.home / folder).mkdir(exist_ok=True)
    write(user, {path: {"autoMemoryDirectory": value} for path, value in values.items()})
    user.env |= {name: value.replace("~", str(user.home)) for name, value in env.items()}
    used = memory_in(claude_in(user, folder).opening)
    for waiting in user.json("accept", cwd=user.home / folder)["waiting"]:
        user.json("accept", waiting["id"], cwd=user.home / folder)
    assert user.json("init", cwd=user.home / folder)["store"] == used


def test_a_session_keeps_its_store_after_it_changes_folder(user):
    write(user, {SHARED: {"autoMemoryDirectory": "~/shared"}})
    (user.project / "sub").mkdir()
    user.set_up()
    claude = user.claude()
    session = {"CLAUDE_CODE_SESSION_ID": claude.id}
    assert user.json("init", cwd=user.project / "sub", env=session)["store"] == memory_in(claude.opening)


def test_a_plugins_sub_agent_has_its_scope(user):
    write(user, {"kit/.claude-plugin/plugin.json": {"name": "kit"}})
    (user.home / "kit/agents").mkdir()
    (user.home / "kit/agents/reviewer.md").write_text(
        "---\nname: reviewer\ndescription: Reviews\nmemory: user\n---\nReview.\n"
    )
    program = user.home / "bin/claude-with-kit"
    program.write_text(f'#!/bin/sh\nexec {user.programs.claude} "$@" --plugin-dir {user.home}/kit\n')
    program.chmod(0o755)
    folder = re.search(
        r"/\S+/agent-memory/[\w-]+", user.begin(Claude(), program, user.project).delegate("kit:reviewer")
    )[0]
    os.makedirs(folder, exist_ok=True)
    assert (
        user.json("init", "--scope", "agent", "--agent", "kit:reviewer", cwd=user.project)["store"] == folder
    )


@pytest.mark.parametrize(
    ("file", "settings", "off"),
    [
        (LOCAL, {"disableAllHooks": False}, None),
        (LOCAL, {"disableAllHooks": True}, "claude_hooks"),
        (LOCAL, {"allowManagedHooksOnly": True}, None),
        (MANAGED, {"allowManagedHooksOnly": True}, "claude_hooks"),
        (".claude/.config.json", {}, "claude_mcp"),
    ],
)
def test_doctor_says_what_claude_code_leaves_out(user, file, settings, off):
    user.set_up()
    user.json("handoff", "--body", "the next step", cwd=user.project)
    write(user, {file: settings})
    claude = claude_in(user, "project")
    works = {
        "claude_hooks": "the next step" in claude.opening,
        "claude_mcp": "mcp__memd__search" in [each["name"] for each in claude.request["tools"]],
    }
    checks = user.json("doctor", cwd=user.project)["checks"]
    assert {each["name"]: each["status"] == "ok" for each in checks if each["name"] in works} == works
    assert [name for name in works if not works[name]] == ([off] if off else [])
