import _socket
import errno
import inspect
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import memd
from memd import errors, protocol
from memd.client import api as client_module
from tests.cli.proxy import proxy, refusal
from tests.sandbox import is_running, wait_for


@pytest.fixture
def store(box):
    box.start()
    return box.make_store(files={"note.md": "first\n"})


def test_every_export_resolves_and_every_error_is_exported():
    assert all(getattr(memd, name) for name in memd.__all__)
    assert {error.__name__ for error in errors.MemdError.__subclasses__()} <= set(memd.__all__)
    assert memd.Commit is memd.results.Commit
    assert not hasattr(memd, "Transport")


class Sent(Exception):
    """Ends a call once its request is known."""


def test_each_typed_method_sends_a_declared_method_with_a_key_exactly_when_it_writes(monkeypatch):
    # A write that the client took for a read would be repeated without a key.
    def capture(method, params, progress=None):
        raise Sent(method, params)

    monkeypatch.setattr(client_module, "encode", capture)
    monkeypatch.setattr(client_module.Transport, "call", staticmethod(capture))
    client, seen = memd.Client("mem", socket="/unused/memd.sock", autostart=False), set()
    switches = {"apply": True, "body": "text", "done": True, "id": "x"}
    for name, function in inspect.getmembers(client, inspect.ismethod):
        if name.startswith("_") or name in ("call", "close"):
            continue
        takes = inspect.signature(function).parameters
        required = {
            each.name: [] if each.name == "changes" else "x"
            for each in takes.values()
            if each.default is each.empty and each.kind is not each.VAR_KEYWORD
        }
        for extra in [
            {},
            *({key: value} for key, value in switches.items() if key in takes.keys() - required),
        ]:
            with pytest.raises(Sent) as sent:
                function(**required, **extra)
            method, params = sent.value.args
            assert ("key" in params) == protocol.METHODS[method].writes(params.get), (name, extra)
            seen.add((method, "key" in params))
    assert {(name, True) for name, method in protocol.METHODS.items() if method.writes_with} <= seen


def test_a_records_whole_life(box, store):
    client = box.client(store, actor="tester")
    added = client.add("deploy", title="Deploys", hook="on 8080", body="port 8080\n", set={"pinned": True})
    rev = added["records"][0]["rev"]
    edited = client.edit("deploy", replace=("8080", "9090"), if_rev=rev, reason="moved")
    with pytest.raises(memd.Conflict) as conflict:
        client.edit("deploy", body="stale", if_rev=rev)
    assert "port 9090" in conflict.value.details["text"]
    assert conflict.value.details["rev"] == edited["records"][0]["rev"]

    client.move("deploy", "ops/deploy.md")
    assert client.get("deploy")["path"] == "ops/deploy.md"
    removed = client.remove("deploy")
    assert [record["id"] for record in client.list()["records"]] == ["note"]
    client.undo(removed["seq"])
    assert "port 9090" in client.get("deploy", as_of=datetime.now(UTC))["body"]
    client.restore("deploy", seq=added["seq"])
    assert "port 8080" in client.get("deploy")["body"]
    assert client.diff(edited["seq"])["reason"] == "moved"
    assert {commit["actor"] for commit in client.history("deploy")["commits"]} == {"tester"}


def test_what_the_environment_adds_to_a_request(box, store, monkeypatch):
    sent = {}

    def note(request, reply):
        sent[request["method"]] = request["params"]
        return reply

    monkeypatch.chdir(store)
    box.client(store).init()
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s1")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(box.home / "claude"))
    with proxy(box, note) as path:
        with memd.Client(".", socket=path) as client:
            client.edit("note", append="second")
        with memd.Client(socket=path) as client:
            client.history(since="2026-03-01T12:00+02:00")
    assert sent["commit"].items() >= {"store": str(store), "actor": "s1", "session": "s1"}.items()
    assert sent["history"] == {
        "cwd": str(store),
        "claude_config_dir": str(box.home / "claude"),
        "session": "s1",
        "since": "2026-03-01T10:00:00.000000Z",
    }


def test_threads_share_a_client_and_a_waiting_one_holds_up_no_other(box, store):
    client, holder = box.client(store), box.client(store, actor="holder")
    token = holder.lease("note", ttl=60)["token"]
    client.add("other", title="Other", hook="other")
    with ThreadPoolExecutor(9) as pool:
        waiting = pool.submit(client.edit, "note", append="after the lease")
        list(pool.map(lambda n: client.edit("other", append=f"line {n}"), range(40)))
        assert not waiting.done()
        holder.lease("note", release=token)
        assert waiting.result()["changed"]
    assert sorted(client.get("other")["body"].strip().split("\n")) == sorted(f"line {n}" for n in range(40))


@pytest.mark.parametrize(
    "mishaps",
    [[None], [None, None], ["outcome_unknown"], [None, "unavailable", "busy"]],
    ids=["lost", "lost twice", "outcome unknown", "lost, then a store that recovers"],
)
def test_an_add_whose_reply_is_lost_lands_once_and_reports_success(box, store, mishaps):
    keys = []

    def tamper(request, reply):
        if request["method"] != "commit":
            return reply
        keys.append(request["params"]["key"])
        if len(keys) > len(mishaps):
            return reply
        return mishaps[len(keys) - 1] and refusal(mishaps[len(keys) - 1])

    with proxy(box, tamper) as path, memd.Client(store, socket=path, autostart=False) as client:
        assert client.add("deploy", title="Deploys", hook="on 8080")["changed"]
    assert keys == [keys[0]] * (len(mishaps) + 1)
    assert (store / "MEMORY.md").read_text().count("(deploy.md)") == 1
    assert len(box.client(store).history("deploy")["commits"]) == 1


def test_a_write_that_stays_in_doubt_gives_a_key_that_settles_it(box, store):
    def die_after_the_commit(request, reply):
        return box.kill() if request["method"] == "commit" else reply

    box.client(store).list()
    with proxy(box, die_after_the_commit) as path, pytest.raises(memd.OutcomeUnknown) as unknown:
        memd.Client(store, socket=path, autostart=False, timeout=1.5).edit("note", append="second")
    box.start()
    box.client(store).edit("note", append="second", key=unknown.value.details["key"])
    assert (store / "note.md").read_text() == "first\nsecond\n"


def test_an_idle_connection_survives_a_restart(box, store):
    client = box.client(store)
    client.edit("note", append="second")
    box.stop()
    with pytest.raises(memd.Unavailable, match="not running"):
        client.edit("note", append="never sent")
    box.start()
    client.edit("note", append="third")
    box.kill()
    box.start()
    client.edit("note", append="fourth")
    assert client.get("note")["body"] == "first\nsecond\nthird\nfourth\n"


def test_a_hung_daemon_gets_no_write_and_no_rival(box, store, monkeypatch):
    monkeypatch.setenv("HOME", str(box.home))
    box.daemon.send_signal(signal.SIGSTOP)
    with pytest.raises(memd.Unavailable, match="did not answer"):
        memd.Client(store, autostart=True, timeout=0.3).edit("note", append="late")
    box.daemon.send_signal(signal.SIGCONT)
    assert not (box.state / "start.lock").exists()
    box.client(store).edit("note", append="second")
    assert (store / "note.md").read_text() == "first\nsecond\n"


@pytest.mark.parametrize("call", ["__init__", "connect"])
def test_a_sandbox_is_named_and_no_daemon_is_started(box, monkeypatch, call):
    def deny(*_):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setenv("HOME", str(box.home))
    with monkeypatch.context() as sandbox, pytest.raises(memd.Unavailable, match="sandbox") as denied:
        sandbox.setattr(_socket, "socket", type("Sandboxed", (_socket.socket,), {call: deny}))
        memd.Client(autostart=True).list()
    assert "MCP" in denied.value.hint
    assert not box.state.exists()


def test_a_daemon_of_another_protocol_gets_no_write_but_can_be_stopped(box, store):
    def older(request, reply):
        if request["method"] == "hello":
            reply["result"].update(protocol=0, version="0.0.1")
        return reply

    with proxy(box, older) as path, memd.Client(store, socket=path, autostart=False) as client:
        client.status()
        with pytest.raises(memd.Unavailable, match=r"0\.0\.1") as mismatch:
            client.edit("note", append="second")
        assert "memctl stop" in mismatch.value.hint
        assert client.stop() == box.daemon.pid
    assert (store / "note.md").read_text() == "first\n"


def test_a_client_brings_back_a_killed_daemon(box, store, monkeypatch):
    monkeypatch.setenv("HOME", str(box.home))
    with memd.Client(store) as client:
        client.edit("note", append="second")
        box.kill()
        client.edit("note", append="third")
        pid = client.stop()
    wait_for(lambda: not is_running(pid))
    assert (store / "note.md").read_text() == "first\nsecond\nthird\n"


def test_watch_starts_when_called_and_says_where_to_resume(box, store):
    client = box.client(store)
    commits = client.watch()
    seqs = [client.edit("note", append=f"line {n}")["seq"] for n in range(3)]
    assert [next(commits)["seq"] for _ in seqs] == seqs
    assert next(client.watch(after=seqs[0]))["seq"] == seqs[1]
    box.stop()
    with pytest.raises(memd.Unavailable) as ended:
        next(commits)
    assert ended.value.details["after"] == seqs[-1]


@pytest.mark.slow
def test_a_watcher_that_was_dropped_for_falling_behind_misses_nothing(box, store):
    client = box.client(store)
    seqs = [client.edit("note", body=f"{n}", force=True, reason="𝄞" * 2000)["seq"] for n in range(220)]
    commits = client.watch(after=1)
    wait_for(lambda: b"watch_dropped" in (box.state / "memd.log").read_bytes(), timeout=30)
    assert [next(commits)["seq"] for _ in seqs] == seqs
    commits.close()


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"append": "caf\udce9"}, memd.Invalid),
        ({"set": {"risk": float("nan")}}, memd.Invalid),
        ({"set": {"when": time}}, memd.Invalid),
        ({"append": "x" * 2**24}, memd.TooLarge),
    ],
)
def test_what_cannot_be_sent_is_refused_before_connecting(box, change, error):
    with pytest.raises(error):
        box.client("any").edit("note", **change)
