import contextlib
import json
import sqlite3
import time

import pytest

from memd import times
from memd.agents import AGENTS
from memd.doctor import agent_setup

SESSIONS = {
    "claude": (".claude/projects/-p/s.jsonl", "timestamp"),
    "codex": (".codex/sessions/2031/01/02/rollout-s.jsonl", "timestamp"),
    "gemini": (".gemini/tmp/p/chats/session-s.jsonl", "startTime"),
    "copilot": (".copilot/session-state/s/events.jsonl", "startTime"),
    "opencode": (".local/share/opencode/opencode.db", None),
}


def record_session(home, agent, started):
    name, key = SESSIONS[agent]
    (file := home / name).parent.mkdir(parents=True, exist_ok=True)
    if key:
        file.write_text("".join(json.dumps({key: times.iso(at)}) + "\n" for at in (started, started + 900)))
        return
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS session_v2 (time_created)")
        db.execute("INSERT INTO session_v2 VALUES (?)", [int(started * 1000)])


def silent():
    return [check.name for check in agent_setup.checks() if "has run none" in check.message]


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.slow(keep=1)
def test_a_session_since_setup_with_no_hook_is_a_warning_until_one_runs(inside, agent):
    def hook(**env):
        event = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})
        inside.memctl(*AGENTS[agent].hook_args, input=event, env={"MEMD_AUTOSTART": "0", **env})

    hook()
    assert inside.memctl("setup", agent, "--yes", "--no-service").returncode == 0
    record_session(inside.home, agent, time.time() - 600)
    assert silent() == []
    record_session(inside.home, agent, time.time() + 2)
    if agent == "claude":
        hook(CLAUDE_CONFIG_DIR=str(inside.home / "other"))
    assert silent() == [f"{agent}_hooks"]
    hook()
    assert silent() == []
