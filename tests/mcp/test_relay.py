"""The relay of each session, and the one host behind them all."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from memd.mcp import relay
from memd.projects import claude_code
from tests import prelude
from tests.mcp import recording
from tests.sandbox import BIN, children, is_running, wait_for

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}


class Session:
    def __init__(self, box, *args, cwd=None, stateless=False, **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [BIN / "memctl", "mcp", *args]
        self.process = subprocess.Popen(command, env=box.env | env, cwd=cwd or box.home, text=True, **pipes)
        self.params = recording.stateless_params(recording.STATELESS[-1]) if stateless else {}
        if stateless:
            self.send("server/discover", {}, id=1)
            assert "lasting memory" in self.receive()["instructions"]
            return
        self.send("initialize", HELLO, id=1)
        assert self.receive()["serverInfo"]["name"] == "memd"
        self.send("notifications/initialized", {})

    def send(self, method, params, **id):
        message = {"jsonrpc": "2.0", "method": method, "params": params | self.params, **id}
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())["result"]

    def begin(self, tool, **arguments):
        self.send("tools/call", {"name": tool, "arguments": arguments}, id=2)

    def reply(self):
        return json.loads(self.receive()["content"][0]["text"])

    def call(self, tool, **arguments):
        self.begin(tool, **arguments)
        return self.reply()

    def hosts(self):
        return children(self.process.pid)

    def close(self):
        self.process.stdin.close()
        assert (self.process.stdout.read(), self.process.wait(10)) == ("", 0)


@pytest.fixture
def start(box):
    box.start()
    with contextlib.ExitStack() as cleanup:

        def start(*args, **options):
            session = Session(box, *args, **options)
            cleanup.enter_context(session.process)
            cleanup.callback(session.process.kill)
            return session

        yield start


@pytest.mark.parametrize("version", [*recording.WITH_HANDSHAKE, *recording.STATELESS])
def test_the_recording_is_what_the_host_answers(version):
    [recorded] = (
        each for each in json.loads(Path(relay.RECORDING).read_text()) if version in each["versions"]
    )
    assert recorded["results"] == recording.results_for(version), "Run `python -m tests.mcp.recording`."


def test_sessions_share_a_host_and_keep_their_own_project_and_name(box, start):
    projects = [box.home / name for name in ("one", "two")]
    stores = [box.make_store(f".claude/projects/{claude_code.slug(str(each))}/memory") for each in projects]
    for each in projects:
        each.mkdir()
    first = start(cwd=projects[0], CLAUDE_CODE_SESSION_ID="s1")
    second = start(CLAUDE_PROJECT_DIR=str(projects[1]), COPILOT_AGENT_SESSION_ID="s2")
    named = start("--store", "./memory", cwd=stores[0].parent)
    for number, session in enumerate((first, second, named)):
        session.call("add", id=f"n{number}", title="N", hook="a note")
    written = [
        [(c["actor"], c["ids"]) for c in box.client(each).history()["commits"][:-1]] for each in stores
    ]
    assert written == [[("x", ["n2"]), ("s1", ["n0"])], [("s2", ["n1"])]]
    [host] = first.hosts() + second.hosts() + named.hosts()

    first.close()
    box.stop()
    box.start()
    assert second.call("show", id="n1")["id"] == "n1"
    second.close()
    named.close()
    assert is_running(host)
    box.stop()
    wait_for(lambda: not is_running(host))
    assert list(box.state.glob("mcp-*.sock")) == []


def test_a_call_is_answered_after_the_input_has_closed(box, start):
    session = start("--store", box.make_store())
    session.call("list")
    session.begin("add", id="a", title="A", hook="a note")
    session.process.stdin.close()
    assert session.reply()["changed"]
    session.close()


def test_an_idle_host_exits(box, start):
    session = start(**prelude.install(box.home, 'patch("memd.limits.MCP_IDLE_SECONDS", 0.1)'))
    [host] = session.hosts()
    session.close()
    wait_for(lambda: not is_running(host))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow(keep=1)
def test_a_write_whose_host_is_lost_is_applied_once(box, start, how):
    store = box.make_store(files={"a.md": ""})
    quick = prelude.install(box.home, 'patch("memd.mcp.relay.SILENCE_SECONDS", 2)')
    session, holder = start("--store", store, **quick), box.client(store, actor="other")
    session.call("list")
    [host], token = wait_for(session.hosts), holder.lease("a")["token"]
    session.begin("edit", id="a", append="once")
    session.send("tools/call", {"name": "show", "arguments": {"id": "a"}}, id=3)
    assert session.reply()["body"] == ""
    os.kill(host, how)
    try:
        holder.lease("a", release=token)
        assert session.reply()["changed"]
        assert session.call("show", id="a")["body"].split() == ["once"]
        session.close()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(host, signal.SIGKILL)


@pytest.mark.parametrize("stateless", [False, True])
def test_the_tools_are_listed_while_the_host_is_stuck_loading(box, start, stateless):
    gate = box.home / "gate"
    os.mkfifo(gate)
    code = f"import sys\nif 'memd.mcp.host' in sys.orig_argv: open({str(gate)!r}).close()"
    session = start("--store", box.make_store(), stateless=stateless, **prelude.install(box.home, code))
    session.send("tools/list", {}, id=2)
    assert "search" in [tool["name"] for tool in session.receive()["tools"]]
    session.begin("list")
    gate.write_text("")
    assert session.reply()["total"] == 0
    session.close()


def test_a_session_is_served_even_if_no_host_can_start(box, start):
    code = "import sys\nif 'memd.mcp.host' in sys.orig_argv: os._exit(1)"
    session = start("--store", box.make_store(), **prelude.install(box.home, code))
    assert session.call("list")["total"] == 0
    session.close()


def test_the_relay_loads_only_the_standard_library(box):
    script = "import sys; a = {*sys.modules}; import memd.mcp.relay; print(*{*sys.modules} - a)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], env=box.env, capture_output=True, text=True
    ).stdout
    assert {name.partition(".")[0] for name in loaded.split()} - sys.stdlib_module_names == {"memd"}
    assert "typing" not in loaded.split()


@pytest.mark.slow
def test_a_call_that_another_host_has_answered_never_runs_on_the_first(box, start):
    store = box.make_store()
    quick = prelude.install(box.home, 'patch("memd.mcp.relay.SILENCE_SECONDS", 0.5)')
    session = start("--store", store, **quick)
    session.call("list")
    [host] = wait_for(session.hosts)
    os.kill(host, signal.SIGSTOP)
    assert session.call("remove", id="plan")["error"]["kind"] == "not_found"
    session.call("add", id="plan", title="Plan", hook="new")
    os.kill(host, signal.SIGCONT)
    assert start("--store", store).call("list")["total"] == 1
    assert (store / "plan.md").exists()
