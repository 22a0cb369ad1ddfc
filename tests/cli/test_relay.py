import json
import os
import signal
import subprocess
import sys

import pytest

from memd.agents import AGENTS
from tests.hooks.replay import event
from tests.sandbox import BIN, wait_for


def write_event(box, path="mem/MEMORY.md"):
    return json.dumps(event("PreToolUse", "s", box.home, tool_name="Write", tool_input={"file_path": path}))


@pytest.mark.parametrize(
    ("args", "input"),
    [
        ((), b""),
        ((), b"{"),
        ((), b"[]"),
        ((), b"\xff\0"),
        ((), b"[" * 10**5),
        (("--what",), b'{"hook_event_name": "X"}'),
    ],
    ids=range(6),
)
def test_any_input_exits_0_and_the_fault_goes_to_the_log(box, args, input):
    done = box.memctl("hook", *args, input=input)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert [line["event"] for line in box.log()] == ["hook_fault"]


def test_invariant_never_in_the_agents_way(box):
    """Stopped, frozen, or left waiting for its input, the hook ends by itself and denies nothing."""
    box.make_store()
    box.write_config('strict = true\n[stores.mem]\npath = "~/mem"\n')
    stopped = box.memctl("hook", input=write_event(box))
    box.start()
    assert "deny" in box.memctl("hook", input=write_event(box)).stdout
    os.kill(box.daemon.pid, signal.SIGSTOP)
    with subprocess.Popen([BIN / "memctl", "hook"], stdin=subprocess.PIPE, env=box.env) as starved:
        frozen = box.memctl("hook", input=write_event(box))
        assert starved.wait(10) == 0
    assert [(done.returncode, done.stdout) for done in (stopped, frozen)] == [(0, ""), (0, "")]


def test_only_an_event_about_memory_starts_the_daemon(box):
    allowed = {"MEMD_AUTOSTART": "1"}
    box.memctl("hook", input=write_event(box, "main.py"), env=allowed)
    assert not box.state.exists()
    box.memctl("hook", input=write_event(box), env=allowed)
    assert (box.state / "start.lock").exists()
    assert wait_for(box.pid)


def test_the_relay_imports_next_to_nothing(box):
    script = "import json, socket, sys; a = {*sys.modules}; import memd.cli.relay;"
    script += "print(sorted({*sys.modules} - a))"
    extra = subprocess.run([sys.executable, "-c", script], env=box.env, capture_output=True, text=True).stdout
    declarations = [type(agent).__module__ for agent in AGENTS.values()]
    allowed = [
        "memd",
        "memd.agents",
        "memd.agents.base",
        "memd.agents.patch",
        "memd.cli",
        "memd.cli.relay",
        "memd.paths",
    ]
    assert extra == f"{sorted(allowed + declarations)}\n"
