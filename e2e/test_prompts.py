"""Two writers on one note, with each agent on a terminal and with its default permissions."""

import json
import shlex
import textwrap
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from e2e import terminal
from e2e.model import tool
from memd.errors import MemdError
from tests.sandbox import wait_for

HELD_SECONDS = 10
RACES = 10

pytestmark = pytest.mark.timeout(900)


class Agent(NamedTuple):
    """How to start one agent, and how its model runs a command and writes a file outside the project."""

    name: str
    start: Callable
    shell: Callable
    write: Callable | None = None
    read: Callable | None = None
    store: str | None = None
    """A store in which its file tool may write, if the user agrees. By default the project's."""


def _starter(session, program):
    return lambda user: user.begin(session(), getattr(user.programs, program), user.project)


def _opencode(version):
    shell, key = ("bash", "filePath") if version == 1 else ("shell", "path")
    return Agent(
        "opencode",
        _starter(lambda: terminal.OpenCodeOnTerminal(version), f"opencode{version}"),
        lambda command: tool(shell, command=command),
        lambda path, text: tool("write", **{key: str(path)}, content=text),
    )


AGENTS = {
    "Claude Code": Agent(
        "claude",
        _starter(terminal.ClaudeOnTerminal, "claude"),
        lambda command: tool("Bash", command=command),
        lambda path, text: tool("Write", file_path=str(path), content=text),
        lambda path: tool("Read", file_path=str(path)),
        ".claude/projects/-other/memory",
    ),
    "Codex": Agent(
        "codex",
        _starter(terminal.CodexOnTerminal, "codex"),
        lambda command: tool(
            "exec_command", cmd=command, sandbox_permissions="require_escalated", justification="Notes?"
        ),
        lambda path, text: tool(
            "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{textwrap.indent(text, '+')}*** End Patch"
        ),
    ),
    "Gemini CLI": Agent(
        "gemini",
        _starter(terminal.GeminiOnTerminal, "gemini"),
        lambda command: tool("run_shell_command", command=command),
        lambda path, text: tool("write_file", file_path=str(path), content=text),
        store=".gemini/tmp/project/memory",
    ),
    "Copilot CLI": Agent(
        "copilot",
        _starter(terminal.CopilotOnTerminal, "copilot"),
        lambda command: tool("bash", command=command, description="Notes"),
    ),
    "OpenCode 1": _opencode(1),
    "OpenCode 2": _opencode(2),
}
# Copilot CLI has no tool that overwrites a file, and OpenCode 2 runs a command without asking.
PROMPTS = [(name, "file tool") for name, agent in AGENTS.items() if agent.write]
PROMPTS += [(name, "shell") for name in AGENTS if name != "OpenCode 2"]


def prepare(user, agent, store=None, *, has_hooks=True):
    """Make a store with one note, and return the note's path."""
    root = user.make_store(store or user.memory, {"MEMORY.md": "- [A](a.md) — a note\n", "a.md": "- one\n"})
    user.prepare_opencode1()
    if has_hooks:
        user.set_up(agent.name)
        if agent.name == "codex":
            user.trust_codex_hooks()
    return root / "a.md"


def overwriting(agent, note, text):
    """A command that replaces the note, and prints SAVED2. Its parts are those that agents ask about."""
    script = f"printf %s {shlex.quote(text)} > {note} && echo SAVED$((1 + 1))"
    return agent.shell(f"cat {note} > /dev/null; sh -c {shlex.quote(script)}")


def is_appended(client, line):
    try:
        client.edit("a", append=line)
    except MemdError as error:
        assert error.kind in ("busy", "leased"), error
        return False
    return True


@pytest.mark.parametrize(("name", "route"), PROMPTS)
def test_a_prompt_that_is_held_open_loses_nothing(user, report, name, route):
    agent, text = AGENTS[name], "- one\n- mine\n"
    note = prepare(user, agent, agent.store if route == "file tool" else None)
    session, other = agent.start(user), user.client(note.parent, actor="other")
    assert "- one" in session.run(agent.read(note) if agent.read else agent.shell(f"cat {note}")).text

    call = overwriting(agent, note, text) if route == "shell" else agent.write(note, text)
    assert session.send(call), session.result(call).text
    opened = time.monotonic()
    is_acknowledged = is_appended(other, "- theirs")
    time.sleep(max(0, opened + HELD_SECONDS - time.monotonic()))  # The wait is what is being tested.
    session.agree()
    told = session.result(call).context
    if not is_acknowledged:
        wait_for(lambda: is_appended(other, "- theirs"))
    wait_for(lambda: "- theirs" in note.read_text())
    outcome = "put back" if "puts them back" in told else "refused" if "memd:" in told else "the other waited"
    report(f"{name}, {route}, prompt held for {HELD_SECONDS} s: {outcome}")
    assert "- one" in note.read_text() and ("- mine" in note.read_text()) == (outcome != "refused")
    assert is_acknowledged == (outcome != "the other waited"), told
    assert "clobbered" not in json.dumps(other.call("audit"))


def test_a_refusal_frees_the_file_at_once(user):
    agent = AGENTS["Claude Code"]
    note = prepare(user, agent)
    session, other = agent.start(user), user.client(note.parent, actor="other")
    session.run(agent.read(note))
    assert session.send(overwriting(agent, note, "- mine\n"))
    assert not is_appended(other, "- theirs")
    session.refuse()
    wait_for(lambda: is_appended(other, "- theirs"))


@pytest.mark.parametrize("has_hooks", [False, True])
@pytest.mark.parametrize("name", AGENTS)
def test_two_sessions_race_to_rewrite_a_note(user, report, name, has_hooks):
    agent = AGENTS[name]
    note = prepare(user, agent, has_hooks=has_hooks)
    sessions, acknowledged = [agent.start(user), agent.start(user)], []
    for number in range(RACES):
        lines, seen = [f"- {side}{number}\n" for side in "ab"], note.read_text()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda session: session.run(agent.shell(f"cat {note}")), sessions))
            calls = [overwriting(agent, note, seen + line) for line in lines]
            results = list(pool.map(lambda session, call: session.run(call), sessions, calls))
        saved = [line for line, result in zip(lines, results, strict=True) if "SAVED2" in result.text]
        assert saved, results
        acknowledged += saved
    lost = [line for line in acknowledged if line not in note.read_text()]
    hooks = "with hooks" if has_hooks else "without hooks"
    report(f"{name} on a terminal, {hooks}: {len(lost)} of {len(acknowledged)} acknowledged writes lost")
    assert bool(lost) != has_hooks
