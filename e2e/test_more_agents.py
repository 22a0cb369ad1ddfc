"""Gemini CLI, Copilot CLI and both versions of OpenCode, on the memory that they share with Claude Code."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from e2e.model import tool
from e2e.sessions import together

HEAD = "# Memory\n"
RACES = 30

pytestmark = pytest.mark.timeout(600)


class Dialect(NamedTuple):
    """How to start one agent, and how its model calls each tool."""

    agent: str
    start: Callable
    add: Callable
    edit: Callable
    shell: Callable


def _opencode(version):
    key, shell = ("filePath", "bash") if version == 1 else ("path", "shell")

    def add(**note):
        code = f"return await tools.memd.add({json.dumps(note)})"
        return tool("memd_add", **note) if version == 1 else tool("execute", code=code)

    return Dialect(
        "opencode",
        lambda user, *model: user.opencode(version, *model),
        add,
        lambda path, old, new: tool("edit", **{key: str(path)}, oldString=old, newString=new),
        lambda command: tool(shell, command=command),
    )


DIALECTS = {
    "gemini": Dialect(
        "gemini",
        lambda user: user.gemini(),
        lambda **note: tool("mcp_memd_add", **note, wait_for_previous=True),
        lambda path, old, new: tool(
            "replace", file_path=str(path), old_string=old, new_string=new, instruction="Add."
        ),
        lambda command: tool("run_shell_command", command=command),
    ),
    "copilot": Dialect(
        "copilot",
        lambda user, *model: user.copilot(*model),
        lambda **note: tool("memd-add", **note),
        lambda path, old, new: tool("edit", path=str(path), old_str=old, new_str=new),
        lambda command: tool("bash", command=command, description="Notes"),
    ),
    "opencode1": _opencode(1),
    "opencode2": _opencode(2),
}
each_agent = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)


def run(session, call):
    return together((session, call))[0]


def save(session, call):
    """OpenCode 2 starts without waiting for its MCP servers."""
    for _ in range(100):
        if '"seq"' in (result := run(session, call())).text:
            return
    raise AssertionError(result)


def own_store(user, dialect, files):
    """A store that the agent's file tools can reach."""
    return (
        user.make_store(".gemini/tmp/project/memory", files)
        if dialect.agent == "gemini"
        else user.remember(files)
    )


@each_agent
def test_a_note_goes_from_claude_code_to_the_agent_and_back(user, dialect):
    user.set_up("claude", dialect.agent)
    claude = user.claude()
    assert claude.call("Write", file_path=str(user.memory / "port.md"), content="It moved.\n").ok
    assert claude.call(
        "Write", file_path=str(user.index), content="- [Port](port.md) — staging is on 9090\n"
    ).ok
    claude.finish()

    session = dialect.start(user)
    assert session.opening.count("staging is on 9090") == 1
    save(session, lambda: dialect.add(id="tabs", title="Tabs", hook="indent with tabs"))
    session.finish()
    assert user.history()[-1]["actor"] == session.id
    assert "indent with tabs" in user.claude().opening


@each_agent
def test_its_own_writes_are_leased_and_recorded_under_its_session(user, dialect):
    entry = "- [A](a.md) — a note\n"
    root = own_store(user, dialect, {"MEMORY.md": HEAD + entry, "a.md": "one\n"})
    user.set_up(dialect.agent)
    session, client = dialect.start(user), user.client(root, actor="other")
    token = client.lease("a")["token"]
    assert "try again" in run(session, dialect.edit(root / "a.md", "one", "two")).text
    client.lease("a", release=token)
    run(session, dialect.edit(root / "a.md", "one", "two"))
    assert "dropped 1 entry" in run(session, dialect.edit(root / "MEMORY.md", entry, "Gone.\n")).context

    client.edit("a", append="theirs")
    assert "not seen" in run(session, dialect.shell(f"echo mine > {root}/a.md")).text
    run(session, dialect.shell(f"echo mine >> {root}/a.md"))
    session.finish()
    assert (root / "a.md").read_text().split() == ["two", "theirs", "mine"]
    actors = [each["actor"] for each in client.history()["commits"][:4]]
    assert actors == [session.id, "other", session.id, session.id]


@pytest.mark.parametrize("name", ["gemini", "opencode1", "opencode2"])
def test_a_stale_overwrite_is_denied_until_the_file_is_read_again(user, name):
    dialect = DIALECTS[name]
    root = own_store(user, dialect, {"MEMORY.md": "- [A](a.md) — a note\n", "a.md": "one\ntwo\n"})
    user.set_up(dialect.agent)
    session, client = dialect.start(user), user.client(root)
    key = {"gemini": "file_path", "opencode1": "filePath", "opencode2": "path"}[name]
    suffix, second_line = ("_file", {"start_line": 2}) if name == "gemini" else ("", {"offset": 2})

    def overwrite(path="a.md"):
        return session.call(f"write{suffix}", **{key: str(root / path)}, content="mine\n").text

    assert "not seen" in overwrite()
    session.call(f"read{suffix}", **{key: str(root / "a.md")}, **second_line)
    assert "not seen" in overwrite()
    session.call(f"read{suffix}", **{key: str(root / "a.md")})
    client.edit("a", append="theirs")
    assert "not seen" in overwrite()
    session.call(f"read{suffix}", **{key: str(root / "a.md")})
    overwrite()
    overwrite("MEMORY.md")  # The session has had the index since its start.
    assert [(root / each).read_text() for each in ("a.md", "MEMORY.md")] == ["mine\n"] * 2


@pytest.mark.parametrize("name", ["copilot", "opencode1", "opencode2"])
def test_a_model_that_writes_patches_is_held_to_the_same(user, name):
    root = user.remember({"a.md": "one\n"})
    user.set_up(DIALECTS[name].agent)
    session = DIALECTS[name].start(user, "gpt-5.2-codex")

    def patch(body):
        text = {"input" if name == "copilot" else "patchText": f"*** Begin Patch\n{body}\n*** End Patch"}
        return session.call("patch" if name == "opencode2" else "apply_patch", **text).text

    assert "not seen" in patch(f"*** Add File: {root}/a.md\n+mine")
    patch(f"*** Update File: {root}/a.md\n@@\n-one\n+two")
    assert ((root / "a.md").read_text(), user.history()[-1]["actor"]) == ("two\n", session.id)


@each_agent
def test_it_still_works_once_memd_is_uninstalled(user, dialect):
    root = own_store(user, dialect, {"a.md": "one\n"})
    memctl = Path(shutil.copy(Path(sys.executable).with_name("memctl"), user.home / "bin"))
    user.set_up(dialect.agent, program=memctl)
    memctl.unlink()
    session = dialect.start(user)
    run(session, dialect.edit(root / "a.md", "one", "two"))
    run(session, dialect.shell(f"echo three >> {root}/a.md"))
    session.finish()
    assert (root / "a.md").read_text() == "two\nthree\n"


def test_an_address_in_memory_attaches_no_file_to_geminis_prompt(user):
    user.remember({"MEMORY.md": "- ssh deploy@prod\n"})
    (user.project / "prod.yml").write_text("PRIVATE\n")
    user.set_up("gemini")
    opening = user.gemini().opening
    assert "@prod" in opening and "PRIVATE" not in opening


@pytest.mark.parametrize("version", [1, 2])
def test_opencode_gets_the_index_once_a_frozen_daemon_is_back(user, version):
    dialect = DIALECTS[f"opencode{version}"]
    user.remember({"MEMORY.md": "- staging is on 9090\n"})
    user.set_up("opencode")
    os.kill(daemon := user.pid(), signal.SIGSTOP)
    try:
        session = dialect.start(user)
    finally:
        os.kill(daemon, signal.SIGCONT)
    assert "9090" not in session.opening
    run(session, dialect.shell("true"))
    assert "9090" in json.dumps(session.request)


def test_gemini_is_offered_the_tools_in_its_default_mode(user):
    user.set_up("gemini")
    session = user.gemini("default")
    assert "not in your private project memory" in session.opening
    assert session.call("mcp_memd_add", id="a", title="A", hook="a note").ok


@pytest.mark.parametrize("with_memd", [False, True])
def test_two_gemini_sessions_race_on_their_own_index(user, report, with_memd):
    gemini = DIALECTS["gemini"]
    index = own_store(user, gemini, {"MEMORY.md": HEAD}) / "MEMORY.md"
    if with_memd:
        user.set_up("gemini")
    sessions, acknowledged = (user.gemini(), user.gemini()), []
    for number in range(RACES):
        lines = [f"- [{side}{number}]({side}{number}.md) — a note\n" for side in "ab"]
        results = together(
            *((s, gemini.edit(index, HEAD, HEAD + n)) for s, n in zip(sessions, lines, strict=True))
        )
        acknowledged += [line for line, result in zip(lines, results, strict=True) if result.ok]
    lost = [line for line in acknowledged if line not in index.read_text()]
    hooks = "with hooks" if with_memd else "without hooks"
    report(f"Gemini CLI, {hooks}: {len(lost)} of {len(acknowledged)} writes lost")
    if with_memd:
        assert (len(acknowledged), lost) == (2 * RACES, [])
        commits = user.client(index.parent).history()["commits"][:-1]
        assert sorted(each["actor"] for each in commits) == sorted([each.id for each in sessions] * RACES)
    else:
        assert lost, "the sessions never collided, so the race with hooks shows nothing on this machine"


@pytest.mark.parametrize("version", [1, 2])
def test_opencode_with_its_own_config_folder_is_given_the_index_once(user, version):
    user.remember({"MEMORY.md": f"{HEAD}- The zebra is striped.\n"})
    user.prepare_opencode1()
    moved = shutil.copytree(user.home / ".config/opencode", user.home / "moved")
    user.set_up("opencode")
    user.env["OPENCODE_CONFIG_DIR"] = str(moved)
    user.set_up("opencode")
    assert user.opencode(version).opening.count("The zebra is striped.") == 1
