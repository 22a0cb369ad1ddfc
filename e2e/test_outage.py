"""With the daemon dead or frozen, both agents work as they did before memd."""

import os
import signal

import pytest

from tests.sandbox import is_running, wait_for

TABS = "- [Tabs](tabs.md) — use tabs\n"


def claude_saves(user, claude, name):
    line, before = f"- [{name}]({name}.md) — a note\n", user.index.read_text()
    results = [
        claude.call("Read", file_path=str(user.index)),
        claude.call("Write", file_path=str(user.memory / f"{name}.md"), content="A note.\n"),
        claude.call("Edit", file_path=str(user.index), old_string=TABS, new_string=TABS + line),
        claude.call("Write", file_path=str(user.index), content=before + line),
    ]
    claude.finish()
    # A daemon that has started again names the notes that are nearest to a new one.
    said = [result.context.replace("hook additional context: memd: the nearest", "") for result in results]
    assert all(result.ok for result in results) and not any("hook" in each for each in said), results
    assert user.index.read_text() == before + line
    assert (user.memory / f"{name}.md").read_text() == "A note.\n"


def codex_saves(user, codex, name):
    result = codex.call("apply_patch", f"*** Begin Patch\n*** Add File: {name}.md\n+A note.\n*** End Patch\n")
    codex.finish()
    assert "Success" in result.text
    assert (user.project / f"{name}.md").read_text() == "A note.\n"


@pytest.mark.parametrize(
    ("blow", "autostart"),
    [(signal.SIGKILL, "1"), (signal.SIGKILL, "0"), (signal.SIGSTOP, "1")],
    ids=["killed", "killed-for-good", "frozen"],
)
def test_sessions_old_and_new_save_as_before(user, blow, autostart):
    user.remember({"MEMORY.md": TABS, "tabs.md": "Tabs.\n"})
    user.set_up()
    user.trust_codex_hooks()
    user.history()
    user.env["MEMD_AUTOSTART"] = autostart
    claude, codex = user.claude(), user.codex()
    assert TABS.strip() in codex.opening

    daemon = user.pid()
    os.kill(daemon, blow)
    try:
        if blow == signal.SIGKILL:
            wait_for(lambda: not is_running(daemon))
        claude_saves(user, claude, "during")
        codex_saves(user, codex, "during")
        claude = user.claude()
        assert "(during.md)" in claude.opening
        claude_saves(user, claude, "after")
        codex_saves(user, user.codex(), "after")
    finally:
        if blow == signal.SIGSTOP:
            os.kill(daemon, signal.SIGCONT)

    if blow == signal.SIGSTOP:
        assert any(line.get("fault") == "timeout" for line in user.log())
    # Whichever daemon comes next finds what was written without it.
    user.env["MEMD_AUTOSTART"] = "1"
    wait_for(lambda: user.memctl("show", "after", cwd=user.project).returncode == 0)
    assert user.index.read_text() == f"{TABS}- [during](during.md) — a note\n- [after](after.md) — a note\n"
