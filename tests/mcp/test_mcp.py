"""`memctl mcp`, driven by the SDK's own client over standard input and output."""

import contextlib
import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import MCPError

from memd import errors
from memd.mcp import replies, tools
from tests import prelude
from tests.sandbox import BIN, Sandbox, is_running, wait_for


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def raw(self, tool, arguments, meta=None):
        result = self.portal.call(partial(self.client.call_tool, tool, arguments, meta=meta))
        (content,) = result.content
        return result.is_error, content.text

    def __call__(self, tool, /, meta=None, **arguments):
        failed, text = self.raw(tool, arguments, meta)
        assert not failed, text
        return json.loads(text)

    def refused(self, tool, /, **arguments):
        failed, text = self.raw(tool, arguments)
        assert failed, text
        return json.loads(text)["error"]

    def add(self, id, **more):
        return self("add", id=id, title=id, hook=f"about {id}", **more)["records"][0]["rev"]


@contextlib.contextmanager
def connect(box, *args, cwd, env=None, program=BIN / "memctl", name="some-editor", **options):
    from mcp import Client, StdioServerParameters, types

    server = StdioServerParameters(
        command=str(program), args=["mcp", *map(str, args)], env={**box.env, **(env or {})}, cwd=cwd
    )
    client = Client(server, client_info=types.Implementation(name=name, version="1"), **options)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Agent(portal, client)


@pytest.fixture(scope="module")
def home():
    with Sandbox() as box:
        box.project = box.home / "shop"
        box.project.mkdir()
        subprocess.run(["git", "init", "-q"], cwd=box.project, env=box.env, check=True)
        yield box


@pytest.fixture(scope="module")
def agent(home):
    """Started in a project that has no store yet, with no daemon running."""
    with connect(home, cwd=home.project, env={"MEMD_AUTOSTART": "1"}) as agent:
        assert home.pid() is None
        assert agent("list") == {"records": [], "total": 0, "problems": []}
        assert "`add`" in agent.refused("show", id="first")["hint"]
        agent.add("first")
        (home.store,) = home.home.glob(".claude/projects/*-shop/memory")
        yield agent


def test_the_tool_list_is_small_annotated_and_closed(agent):
    listed = agent.portal.call(agent.client.list_tools)
    assert len(listed.model_dump_json(by_alias=True, exclude_none=True)) < 9000
    reads = {tool.name for tool in listed.tools if tool.annotations.read_only_hint}
    assert reads == {"search", "context", "list", "show", "history", "audit", "review", "why"}
    writes = {"retract", "add", "edit", "remove", "move", "renew", "handoff", "fix", "compact"}
    assert {tool.name for tool in listed.tools} - reads == writes
    for tool in listed.tools:
        assert tool.annotations.open_world_hint is False
        assert tool.input_schema["additionalProperties"] is False
        assert "$ref" not in json.dumps(tool.input_schema)
    assert len(agent.client.instructions.partition("\n")[0]) <= 250


def test_a_record_from_add_to_remove(agent, home):
    rev = agent.add("deploy", type="project", body="# Ports\n8080\n\n# Hosts\n東京\n", set={"risk": "high"})
    _, text = agent.raw("show", {"id": "deploy"})
    assert text.count("東京") == 1
    assert json.loads(text)["rev"] == rev
    edited = agent(
        "edit", id="deploy", replace={"old": "8080", "new": "9090"}, unset=["risk"], reason="moved"
    )
    assert "9090" in (home.store / "deploy.md").read_text()
    assert "risk" not in (home.store / "deploy.md").read_text()
    assert "東京" not in agent("show", id="deploy", section="Ports")["body"]
    newest, oldest = agent("history", id="deploy")["commits"]
    assert (newest["seq"], newest["reason"], newest["actor"]) == (edited["seq"], "moved", "some-editor")
    assert "8080" in agent("show", id="deploy", seq=oldest["seq"])["body"]
    assert agent("renew", id="deploy", reason="checked", if_rev=None)["changed"]
    assert "deploy" in [each["id"] for each in agent("review", all=True)["records"]]

    agent.add("deploy-2", supersedes="deploy")
    assert agent("list", match="ABOUT deploy")["records"] == [
        {"id": "deploy-2", "title": "deploy-2", "hook": "about deploy-2", "type": "project"}
    ]
    assert agent("list", match="deploy", all=True)["total"] == 2
    agent("remove", id="deploy-2")
    assert "deploy-2" not in (home.store / "MEMORY.md").read_text()
    assert agent("audit")["store"] == str(home.store)


def test_an_empty_type_is_no_filter(agent):
    assert agent("list", type="")["records"] == agent("list")["records"] != []
    assert agent("search", query="first", type="")["hits"][0]["id"] == "first"


@pytest.mark.usefixtures("agent")  # It starts the daemon.
def test_search_gives_ten_short_hits_by_default(home):
    body = f"{'Some filler. ' * 40}The walrus sleeps at noon. {'More filler. ' * 40}"
    files = {
        f"project_a_rather_long_name_{n}.md": f"---\nname: {'A long title ' * 5}\ntype: project\n"
        f"description: {'a long hook ' * 15}\n---\n{body}"
        for n in range(12)
    }
    with connect(home, "--store", home.make_store("many", files), cwd=home.project) as agent:
        _, text = agent.raw("search", {"query": "when does the walrus sleep"})
        whole = agent("search", query="walrus", limit=12)["hits"]
    hits = json.loads(text)["hits"]
    assert len(hits) == 10 and len(text) <= 2600
    for hit in hits:
        assert "walrus sleeps at noon" in hit["snippet"]
        assert hit.keys() == {"id", "age_days", "snippet"} and len(hit["snippet"]) > 150
    assert len(whole) == 12 and all(hit["hook"].count("hook") == 15 for hit in whole)


def test_the_prompts_name_only_tools_and_arguments_that_exist(agent):
    listed = agent.portal.call(agent.client.list_prompts).prompts
    assert [each.name for each in listed] == ["audit", "review", "correct", "tidy"]
    known = {
        *tools.TOOLS,
        *(name for tool in tools.TOOLS.values() for name in tool.fields),
        "retracted",
        "when",
    }
    for each, needed in zip(
        listed,
        ({"audit", "fix"}, {"review", "renew", "edit", "remove"}, {"why", "retract"}, {"show", "compact"}),
        strict=True,
    ):
        (message,) = agent.portal.call(agent.client.get_prompt, each.name).messages
        assert needed <= set(re.findall(r"`(\w+)`", message.content.text)) <= known
    with pytest.raises(MCPError, match="correct, tidy"):
        agent.portal.call(agent.client.get_prompt, "other")


def test_move_reaches_the_sessions_scopes_and_no_further(agent, home):
    agent.add("tabs")
    assert agent.refused("move", id="tabs", to=str(home.make_store("other")))["kind"] == "denied"
    assert agent.refused("search", query="tabs", everywhere=True)["kind"] == "invalid"
    with connect(home, "--store", home.store, cwd=home.project) as tied:
        assert tied.refused("move", id="tabs", to="user")["kind"] == "denied"
    assert agent("move", id="tabs", to="user")["to"] == "user"
    agent("remove", id="tabs", scope="user")
    assert not (home.store / "tabs.md").exists()


def test_search_then_context_then_show_is_in_the_sessions_trace(agent, home):
    agent.add(
        "queue", body="# Broker\nRabbitMQ.\n", keywords=["messaging", "amqp, 0.9"], subject="job broker"
    )
    session = {"sessionId": "recaller"}
    (hit,) = agent("search", query="messaging", meta=session)["hits"]
    assert hit["id"] == "queue" and "about queue" in str(hit)
    assert "RabbitMQ" in agent("context", id="queue", query="rabbitmq", meta=session)["passages"][0]["text"]
    shown = agent("show", id="queue", meta=session)
    assert shown["header"]["keywords"] == ["messaging", "amqp, 0.9"]
    assert shown["provenance"].keys() == {"author", "changed_by", "confirmed", "store", "subject"}
    trace = home.client(home.store).trace("recaller")
    assert [step["kind"] for step in trace["steps"]] == ["searched", "opened", "opened"]

    error = agent.refused("add", id="queue-2", title="Kafka", hook="now Kafka", subject="job broker")
    assert (error["kind"], error["id"]) == ("exists", "queue")
    assert "supersedes" in error["hint"]
    agent.add("queue-2", supersedes="queue")
    assert agent("search", query="messaging")["hits"] == []
    assert agent("search", query="messaging", valid_at="1h")["hits"][0]["id"] == "queue"


def test_a_handoff_is_guarded_and_not_echoed(agent):
    first = agent("handoff", body="Goal: ship")["handoff"]
    assert "body" not in first
    agent("handoff", body="Goal: ship today", if_rev=first["rev"])
    error = agent.refused("handoff", done=True, if_rev=first["rev"])
    assert (error["kind"], "`handoff`" in error["hint"]) == ("conflict", True)
    page = agent("handoff")["handoff"]
    assert (page["body"].strip(), page["author"]) == ("Goal: ship today", "some-editor")
    assert agent("handoff", done=True, if_rev=page["rev"])["handoff"] is None


def test_a_conflict_carries_what_the_retry_needs(agent):
    stale = agent.add("race", body="one")
    agent("edit", id="race", append="two")
    error = agent.refused("edit", id="race", body="mine", if_rev=stale)
    assert error["kind"] == "conflict"
    assert error["text"].endswith("one\ntwo\n")
    assert "if_rev" in error["hint"]
    assert agent("edit", id="race", body="one\ntwo\nmine", if_rev=error["rev"])["changed"]


@pytest.mark.parametrize(
    ("tool", "arguments", "kind", "says"),
    [
        ("remove", {"id": "first", "ifrev": "r0"}, "invalid", "Did you mean if_rev?"),
        ("remove", {"id": "first", "if_rev": ""}, "conflict", "if_rev"),
        ("edit", {"id": "first", "append": "x", "op": "remove"}, "invalid", "'op'"),
        ("edit", {"id": "first", "replace": {"old": "a", "new": "b", "all": True}}, "invalid", "`all`"),
        ("edit", {"id": "first", "replace": ["a", "b"]}, "invalid", "old"),
        ("edit", {"id": "first", "body": "x"}, "invalid", "if_rev"),
        ("edit", {"id": "first", "body": "x", "force": "false"}, "invalid", "boolean"),
        ("edit", {"id": "frist", "append": "x"}, "not_found", "first"),
        ("edit", {"id": "first", "append": "ghp_" + "aB3dE6gH9jK2" * 3}, "secret", "allow_secret"),
        ("add", {"id": "first", "title": "T", "hook": "other"}, "exists", "`edit`"),
        (
            "add",
            {"id": "new", "title": "T", "hook": "h", "subject": "a", "set": {"Subject": "b"}},
            "invalid",
            "twice",
        ),
        ("search", {"query": "first", "limit": 0}, "invalid", "limit"),
        ("context", {"id": "frist"}, "not_found", "first"),
        ("add", {"id": "new"}, "invalid", "title and hook"),
        ("add", {"id": "new", "title": "T", "hook": "word " * 45}, "over_budget", "body"),
        ("compact", {"index": "# Memory\n", "apply": True}, "invalid", "if_rev"),
        ("list", {"store": "user"}, "invalid", "'store'"),
        ("list", {"cwd": "/"}, "invalid", "'cwd'"),
        ("list", {"offset": -1}, "invalid", "offset"),
        ("show", {"id": "nothing-like-it"}, "not_found", "`list`"),
        ("history", {"since": "whenever"}, "invalid", "whenever"),
    ],
)
def test_a_bad_call_changes_nothing_and_says_how_to_recover(agent, home, tool, arguments, kind, says):
    before = (home.store / "first.md").read_bytes()
    error = agent.refused(tool, **arguments)
    told = f"{error['message']} {error['hint']}"
    assert error["kind"] == kind
    assert says in told
    assert not re.search(r"memctl|--\w", told)
    assert (home.store / "first.md").read_bytes() == before


def test_an_unknown_tool_is_a_protocol_error(agent):
    with pytest.raises(MCPError, match=r"Unknown tool: purge.* remove") as refused:
        agent.raw("purge", {"id": "first"})
    assert refused.value.code == -32602


@pytest.mark.slow
def test_a_frozen_daemon_is_noticed_before_a_write_is_sent(box):
    store = box.make_store()
    box.start()
    impatient = prelude.install(box.home, 'patch("memd.client.transport.HELLO_SECONDS", 1)')
    with connect(box, "--store", store, cwd=box.home, env=impatient) as agent:
        agent.add("first")
        box.daemon.send_signal(signal.SIGSTOP)
        assert agent.refused("add", id="second", title="S", hook="h")["kind"] == "unavailable"
        box.daemon.send_signal(signal.SIGCONT)
        assert [record["id"] for record in agent("list")["records"]] == ["first"]


def test_an_agent_fixes_its_store_and_then_proposes_an_index(box):
    index = "# Memory\n- [Tabs](tabs.md) — NEVER use spaces\n" + "".join(f"- fact {n}\n" for n in range(220))
    store = box.make_store(
        files={"MEMORY.md": index, "tabs.md": "---\ntype: feedback\n---\n", "lost.md": "l"}
    )
    box.start()
    with connect(box, "--store", store, cwd=box.home) as agent:
        _, plan = agent.raw("fix", {})
        assert len(plan) < 3000 and "stops_loading" in plan and (store / "MEMORY.md").read_text() == index
        assert agent("fix", apply=True)["changed"]
        rev = agent("show", id="MEMORY")["rev"]
        done = agent("compact", index="# Memory\n- fact 0\n", if_rev=rev, apply=True)
        assert "NEVER use spaces" in done["warnings"][0]
        assert (store / "MEMORY.md").read_text().startswith("# Memory\n- fact 0\n")
    assert box.memctl("audit", "--store", store).returncode == 0


def test_a_write_in_doubt_is_not_to_be_repeated_blindly():
    doubt = errors.OutcomeUnknown("no answer", "Send it again (`--key 7f`).", key="7f")
    error = replies.error_reply(doubt, tools.TOOLS)
    assert "7f" not in json.dumps(error)
    assert "`history`" in error["hint"]


def test_a_part_of_a_long_record_comes_without_a_rev(agent):
    body = "".join(f"line {n}\n" for n in range(4000))
    stale = agent.add("long", body=body)
    head, tail = agent("show", id="long"), agent("show", id="long", offset=replies.TEXT_CHARS)
    assert (head["body"] + tail["body"]).strip() == body.strip()
    assert f"offset={replies.TEXT_CHARS}" in head["more"]
    agent("edit", id="long", append="more")
    error = agent.refused("edit", id="long", body="short", if_rev=stale)
    assert error["kind"] == "conflict"
    assert not {"rev", "text"} & {*head, *tail, *error}


def test_two_front_ends_on_one_store_lose_nothing(agent, home):
    env = {"CLAUDE_PROJECT_DIR": str(home.project), "CLAUDE_CODE_SESSION_ID": "claude-1"}
    with connect(home, cwd=home.home, env=env, mode="legacy") as other, ThreadPoolExecutor(8) as pool:

        def save(n):
            writer = (agent, other)[n % 2]
            writer("edit", id="shared", create=True, append=f"line {n}")
            writer.add(f"note-{n}")

        list(pool.map(save, range(20)))
        other("edit", id="shared", hook="from Codex", meta={"sessionId": "codex-1"})
    assert sorted(agent("show", id="shared")["body"].split()[1::2], key=int) == [*map(str, range(20))]
    index = (home.store / "MEMORY.md").read_text()
    assert [index.count(f"(note-{n}.md)") for n in range(20)] == [1] * 20
    actors = [commit["actor"] for commit in agent("history", id="shared")["commits"]]
    assert (actors[0], set(actors[1:])) == ("codex-1", {"claude-1", "some-editor"})


def test_a_write_that_waits_holds_up_no_other_call(agent, home):
    agent.add("leased")
    holder = home.client(home.store, actor="tidy")
    token = holder.lease("leased", ttl=30)["token"]
    waiting = agent.portal.start_task_soon(agent.client.call_tool, "edit", {"id": "leased", "append": "x"})
    for _ in range(3):
        assert agent("show", id="first")["id"] == "first"
    assert not waiting.done()
    holder.lease("leased", release=token)
    assert not waiting.result(10).is_error


def test_it_survives_the_death_of_the_daemon(agent, home):
    agent.add("kept", body="before")
    old = home.pid()
    os.kill(old, signal.SIGKILL)
    wait_for(lambda: not is_running(old))
    agent("edit", id="kept", append="after")
    assert home.pid() not in (None, old)
    assert agent("show", id="kept")["body"].split() == ["before", "after"]


@pytest.mark.slow
def test_replies_on_a_large_store_are_bounded_and_page_to_the_end(agent, home):
    ids = [f"n{n:03}" for n in range(600)]
    index = "".join(f"- [{id}]({id}.md) — {'word ' * (2000 if id == 'n000' else 9)}\n" for id in ids[:400])
    store = home.make_store("large", {"MEMORY.md": index, **{f"{id}.md": id for id in ids}})
    session = tools.Session(home.client(store), "s1")
    for n in range(110):
        tools.run(session, "edit", {"id": "n599", "append": str(n)})

    def everything(tool, field, **arguments):
        items = []
        while True:
            reply = tools.run(session, tool, {**arguments, "offset": len(items)})
            assert len(replies.compact(reply)) < 10_000
            items += reply[field]
            if "more" not in reply:
                return items
            assert f"offset={len(items)}" in reply["more"]

    assert [each["id"] for each in everything("list", "records")] == ids
    assert sorted(each["id"] for each in everything("review", "records", all=True)) == ids
    orphans = [each["path"] for each in session.client.audit()["findings"] if each["kind"] == "orphan"]
    assert len(orphans) >= 199
    assert [each["path"] for each in everything("audit", "findings", kind="orphan")] == orphans
    brief = tools.run(session, "audit", {})
    assert brief["kinds"]["orphan"] == len(orphans) and "that no agent will find" in brief["verdict"]
    assert [each["path"] for each in brief["findings"] if each["kind"] == "orphan"] == orphans[:2]
    commits = everything("history", "commits")
    assert [each["seq"] for each in commits] == [each["seq"] for each in session.client.history()["commits"]]
    assert commits[-1]["ids_total"] >= 600


@pytest.mark.slow
def test_it_prints_only_protocol_and_exits_with_its_input_even_if_the_daemon_hangs(agent, home):
    store = home.make_store("named", {"only.md": "here"})
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
    show = {"name": "show", "arguments": {"id": "only"}}
    command = [BIN / "memctl", "mcp", "--store", store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    daemon = home.pid()
    with subprocess.Popen(command, env=home.env, cwd=home.project, text=True, **pipes) as server:

        def send(method, params, **id):
            print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}), file=server.stdin)
            server.stdin.flush()

        try:
            send("initialize", hello, id=1)
            assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "memd"
            send("notifications/initialized", {})
            send("tools/call", show, id=2)
            assert '"body":"here' in json.loads(server.stdout.readline())["result"]["content"][0]["text"]
            os.kill(daemon, signal.SIGSTOP)
            send("tools/call", show, id=3)
            send("ping", {}, id=4)
            assert json.loads(server.stdout.readline())["id"] == 4
            server.stdin.close()
            assert server.wait(8) == 0
            assert all(json.loads(line)["jsonrpc"] == "2.0" for line in server.stdout)
        finally:
            os.kill(daemon, signal.SIGCONT)
            server.kill()


def test_an_interrupt_ends_the_server_while_its_input_is_open(box):
    with subprocess.Popen(
        [BIN / "memctl", "mcp"],
        env=box.env,
        cwd=box.home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as server:
        os.write(server.stdin.fileno(), b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(10) == -signal.SIGINT
