"""The relay of each session, and the one host behind them all."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from memd.mcp import relay
from memd.projects import claude_code
from tests import prelude
from tests.mcp import recording
from tests.sandbox import BIN, children, is_running, wait_for

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}


class Session:
    def __init__(self, box, *args, cwd=None, stateless=False, hello=HELLO, **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [BIN / "memctl", "mcp", *args]
        self.process = subprocess.Popen(command, env=box.env | env, cwd=cwd or box.home, text=True, **pipes)
        self.params = recording.stateless_params(recording.STATELESS[-1]) if stateless else {}
        if stateless:
            self.send("server/discover", {}, id=1)
            assert "lasting memory" in self.receive()["instructions"]
            return
        self.send("initialize", hello, id=1)
        assert self.receive()["serverInfo"]["name"] == "memd"
        self.send("notifications/initialized", {})

    def send(self, method, params, **id):
        message = {"jsonrpc": "2.0", "method": method, "params": params | self.params, **id}
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def exchange(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return self.read()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def receive(self):
        return self.read()["result"]

    def begin(self, tool, **arguments):
        self.send("tools/call", {"name": tool, "arguments": arguments}, id=2)

    def reply(self):
        return json.loads(self.receive()["content"][0]["text"])

    def call(self, tool, **arguments):
        self.begin(tool, **arguments)
        return self.reply()

    def close(self):
        self.process.stdin.close()
        assert (self.process.stdout.read(), self.process.wait(10)) == ("", 0)


def hosts(box):
    listed = subprocess.run(["pgrep", "-f", f"memd.mcp.host {box.state}/"], capture_output=True).stdout
    return [int(pid) for pid in listed.split()]


@contextlib.contextmanager
def frozen(host):
    os.kill(host, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(host, signal.SIGKILL)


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
    [host] = hosts(box)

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
    [host] = wait_for(lambda: hosts(box))
    session.close()
    wait_for(lambda: not is_running(host))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow(keep=1)
def test_a_write_whose_host_is_lost_is_applied_once(box, start, how):
    store = box.make_store(files={"a.md": ""})
    quick = prelude.install(box.home, 'patch("memd.mcp.relay.SILENCE_SECONDS", 2)')
    session, holder = start("--store", store, **quick), box.client(store, actor="other")
    session.call("list")
    [host], token = hosts(box), holder.lease("a")["token"]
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
@pytest.mark.slow(keep=1)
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


@pytest.mark.slow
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
    [host] = hosts(box)
    os.kill(host, signal.SIGSTOP)
    assert session.call("remove", id="plan")["error"]["kind"] == "not_found"
    session.call("add", id="plan", title="Plan", hook="new")
    os.kill(host, signal.SIGCONT)
    assert start("--store", store).call("list")["total"] == 1
    assert (store / "plan.md").exists()


def request(id, tool, /, **arguments):
    # The id comes last, as the TypeScript SDK has it.
    return {
        "method": "tools/call",
        "params": {"name": tool, "arguments": arguments},
        "jsonrpc": "2.0",
        "id": id,
    }


def test_the_host_is_no_descendant_of_the_session_that_started_it(box, start):
    session = start("--store", box.make_store())
    session.call("list")
    wait_for(lambda: not children(session.process.pid))
    [host] = hosts(box)
    assert os.getsid(host) == host


@pytest.mark.parametrize("who", ["pinging", "large", "new"])
@pytest.mark.slow
def test_a_frozen_host_is_replaced_for_all_sessions(box, start, who):
    store = box.make_store()
    code = 'patch("memd.mcp.relay.SILENCE_SECONDS", 1)\npatch("memd.mcp.relay.LOAD_SECONDS", 1000)'
    quick = prelude.install(box.home, code)
    session = start("--store", store, **quick)
    session.call("list")
    [host] = hosts(box)
    with frozen(host):
        if who == "new":
            session = start("--store", store, **quick)
        session.begin(
            "add", id="a", title="A", hook="a note", body="word\n" * (200_000 if who == "large" else 1)
        )
        if who == "pinging":
            pong = {"jsonrpc": "2.0", "id": "p", "result": {}}
            wait_for(lambda: session.exchange({"jsonrpc": "2.0", "id": "p", "method": "ping"}) != pong, 60)
            assert session.read() == pong
        else:
            assert session.reply()["changed"]
        [new] = set(hosts(box)) - {host}
        assert start("--store", store, **quick).call("list")["total"] == 1
        assert set(hosts(box)) == {host, new}


@pytest.mark.parametrize("stateless", [False, True])
@pytest.mark.slow(keep=1)
def test_a_request_of_70_mb_is_too_large_and_the_session_goes_on(box, start, stateless):
    session = start("--store", box.make_store(), stateless=stateless)
    call = request(7, "add", id="a", title="A", hook="a", body="x" * 70_000_000)
    call["params"] |= session.params
    reply = session.exchange(call)
    assert json.loads(reply["result"]["content"][0]["text"])["error"]["kind"] == "too_large"
    session.begin("show", id="missing")
    assert (reply["id"], reply["result"]["isError"]) == (7, True)
    assert reply["result"].keys() == session.receive().keys() - {"_meta"}
    other = session.exchange({"jsonrpc": "2.0", "id": 8, "method": "prompts/get", "params": "x" * 2**24})
    assert (other["id"], other["error"]["data"]["kind"]) == (8, "too_large")
    assert session.call("list")["total"] == 0


def test_a_batch_is_answered_by_a_batch(box, start):
    store = box.make_store(files={"held.md": ""})
    session = start("--store", store, hello=HELLO | {"protocolVersion": "2025-03-26"})
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 4}}
    box.client(store, actor="other").lease("held")
    replies = session.exchange(
        [
            request(1, "add", id="a", title="A", hook="a note"),
            {"jsonrpc": "2.0", "id": 2, "method": "ping"},
            {"jsonrpc": "2.0", "id": 3, "method": "nonsense"},
            request(4, "edit", id="held", append="x"),
            notice,
            "junk",
        ]
    )
    outcomes = {each["id"]: each.get("error", {}).get("code") for each in replies}
    assert outcomes == {1: None, 2: None, 3: -32601, None: -32600} and (store / "a.md").exists()
    assert session.exchange([])["error"]["code"] == -32600
    print(json.dumps([notice]), file=session.process.stdin, flush=True)
    assert session.call("list")["total"] == 2


def test_a_client_may_initialize_after_it_has_discovered(box, start):
    store = box.make_store()
    for _host in ("loading", "loaded"):
        session = start("--store", store, stateless=True)
        session.params = {}
        session.send("initialize", HELLO, id=2)
        assert session.receive()["protocolVersion"] == HELLO["protocolVersion"]
        session.send("notifications/initialized", {})
        assert session.call("list")["total"] == 0


def test_a_time_is_in_its_own_sessions_zone(box, start):
    store = box.make_store()
    west, east, plain = (start("--store", store, **zone) for zone in ({"TZ": "HST10"}, {"TZ": "JST-9"}, {}))
    plain.call("add", id="a", title="A", hook="a note")
    for hours, expected in ((-11, [1, 1]), (-9, [0, 1]), (8, [0, 1]), (10, [0, 0])):
        since = time.strftime("%Y-%m-%dT%H:%M", time.gmtime(time.time() + hours * 3600))
        found = [len(each.call("history", id="a", since=since)["commits"]) for each in (west, east)]
        assert found == expected
    in_an_hour, an_hour_ago = (
        time.strftime("%Y-%m-%dT%H:%M", time.localtime(time.time() + s)) for s in (3600, -3600)
    )
    assert not plain.call("history", id="a", since=in_an_hour)["commits"]
    assert plain.call("history", id="a", since=an_hour_ago)["commits"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_many_reads_of_a_large_note_take_bounded_memory(box, start):
    def peak(pid):
        return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024

    store = box.make_store(files={"big.md": "a line of plain words\n" * 45_000})
    session = start("--store", store)
    session.call("show", id="big")
    before = {pid: peak(pid) for pid in (box.daemon.pid, *hosts(box))}
    for id in range(100):
        session.send("tools/call", {"name": "show", "arguments": {"id": "big"}}, id=id)
    assert not any(session.receive()["isError"] for _ in range(100))
    get = {"jsonrpc": "2.0", "id": 1, "method": "get", "params": {"store": str(store), "id": "big"}}
    with contextlib.ExitStack() as cleanup:
        lines = [cleanup.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(100)]
        for line in lines:
            line.connect(box.socket)
            line.sendall(json.dumps(get).encode() + b"\n")
        for line in lines:
            with line.makefile("rb") as answers:
                assert len(answers.readline()) > 2_000_000
    assert max(peak(pid) - then for pid, then in before.items()) < 80 * 2**20
