import pytest

from memd.errors import Busy
from memd.hooks import events, file_tools
from memd.hooks.seen_files import SeenFiles
from tests.hooks.replay import event
from tests.rig import let_files_settle


def step(rig, function, name, session, *timeout):
    sent = events.parse(event(name, session, "/", tool_name="Write"), None)
    return function(rig.store, SeenFiles(), sent, "MEMORY.md", *timeout).result()


def is_open(rig):
    reply = rig.send({"op": "edit", "id": "MEMORY", "append": "x"})
    rig.writer.step()
    return reply.done()


def test_a_lease_runs_out_after_a_refused_permission(rig):
    step(rig, file_tools.before_write, "PreToolUse", "s1", 0)
    rig.clock.advance(4)
    with pytest.raises(Busy):
        step(rig, file_tools.before_write, "PreToolUse", "s2", 0)
    rig.clock.advance(1)
    rig.put("MEMORY.md", "an editor\n")
    let_files_settle()
    assert is_open(rig)
    assert rig.history()[1]["actor"] == "outside"


def test_the_file_stays_closed_for_a_moment_after_the_write(rig, monkeypatch):
    monkeypatch.setattr(rig.clock, "monotonic", lambda: 2e9 + rig.clock.ahead)
    step(rig, file_tools.before_write, "PreToolUse", "s1", 0)
    rig.put("MEMORY.md", "the agent\n")
    step(rig, file_tools.after_write, "PostToolUse", "s1")
    rig.clock.advance(0.24)
    assert not is_open(rig)
    rig.clock.advance(0.02)
    assert is_open(rig)


def test_a_tool_lease_does_not_revive_when_the_clock_goes_back(rig):
    step(rig, file_tools.before_write, "PreToolUse", "s1", 0)
    rig.put("MEMORY.md", "the agent\n")
    step(rig, file_tools.after_write, "PostToolUse", "s1")
    rig.clock.advance(1)
    rig.clock.wrong_by = -3600
    step(rig, file_tools.before_write, "PreToolUse", "s2", 0)
    assert not is_open(rig)
