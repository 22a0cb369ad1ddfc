"""What a session in one project can reach, by every way in, and what another user of the machine cannot."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

import memd
from tests.mcp.test_mcp import connect
from tests.sandbox import Sandbox

CONFIG = """\
recall.on_prompt = true
[stores.crew]
path = "~/crew"
shared_with = ["~/shop"]
[stores.law]
path = "~/law"
shared_with = ["*"]
read_only = true
[stores.rivals]
path = "~/rivals"
shared_with = ["~/bank"]
"""
SEEN = {"shop-note": "project", "crew-note": "crew", "law-note": "law", "user-note": "user"}


@pytest.fixture(scope="module")
def home():
    with Sandbox() as box:
        box.write_config(CONFIG)
        box.make_store("law", {"law-note.md": "Never deploy the walrus on a Friday.\n"})
        for store in "crew", "rivals", "shop/.claude/agent-memory/critic", "bank/.claude/agent-memory/critic":
            box.make_store(store)
        box.start()
        box.shop, box.bank = box.home / "shop", box.home / "bank"
        for project in box.shop, box.bank:
            subprocess.run(["git", "init", "-q"], cwd=project, env=box.env, check=True)
        for id, cwd, scope in [
            ("shop-note", box.shop, None),
            ("crew-note", box.shop, "crew"),
            ("user-note", box.shop, "user"),
            ("critic-note", box.shop, "agent"),
            ("private-1", box.bank, None),
            ("private-2", box.bank, "rivals"),
            ("private-3", box.bank, "agent"),
        ]:
            with contextlib.chdir(cwd):
                client = box.client(scope=scope, agent="critic")
                client.add(id, title=id, hook="how to deploy the walrus", set={"pinned": True})
        for id, cwd in ("cert-note", box.shop), ("private-4", box.bank):
            with contextlib.chdir(cwd):
                box.client().add(
                    id, title="Pelican certificate", hook="rotate the pelican certificate yearly"
                )
        box.bank_status = box.client().call("status", cwd=str(box.bank))
        yield box


@pytest.fixture
def shop(home, monkeypatch):
    monkeypatch.chdir(home.shop)
    return home


def scopes(found):
    return {hit["id"]: hit["scope"] for hit in found["hits"]}


def test_search_and_brief_cover_exactly_the_sessions_scopes(shop, monkeypatch):
    assert scopes(shop.client().search("walrus", limit=20)) == SEEN
    assert scopes(shop.client(scope="crew").search("walrus")) == {"crew-note": "crew"}
    brief = shop.client().brief()
    assert sorted(brief["ids"]) == ["crew-note", "user-note"]
    assert "user-note (scope user)" in brief["text"]
    monkeypatch.setenv("MEMD_AGENT", "critic")
    assert scopes(shop.client().search("walrus", limit=20)) == SEEN | {"critic-note": "agent"}
    assert scopes(shop.client(agent="../../../bank/.claude/agent-memory/critic").search("walrus")) == SEEN


def test_memctl_labels_a_hit_and_says_how_to_open_it(shop):
    printed = shop.memctl("search", "walrus", "--agent", "critic", cwd=shop.shop).stdout
    assert "shop-note: shop-note (under a day old)" in printed
    assert "crew-note: crew-note (scope crew, " in printed
    opening = "show critic-note --store shop-critic"
    assert f"open: memctl {opening}\n" in printed
    assert "walrus" in shop.memctl(*opening.split(), cwd=shop.shop).stdout
    assert "crew, law (read-only), user\n" in shop.memctl("status", cwd=shop.shop).stdout


def test_an_audit_with_no_daemon_keeps_to_the_scope(shop):
    away = {"env": {"MEMD_SOCKET": str(shop.home / "none.sock")}, "cwd": shop.shop}
    assert shop.json("audit", "--scope", "crew", **away)["store"] == str(shop.home / "crew")
    assert shop.json("audit", "--scope", "rivals", **away)["error"]["kind"] == "denied"


@pytest.mark.parametrize(
    "event",
    [
        {"hook_event_name": "SessionStart", "source": "startup"},
        {"hook_event_name": "SubagentStart", "agent_id": "a1", "agent_type": "critic"},
        {"hook_event_name": "UserPromptSubmit", "prompt": "rotate the pelican certificate"},
    ],
    ids=lambda event: event["hook_event_name"],
)
def test_a_hook_tells_nothing_of_another_project(shop, event):
    event = {**event, "cwd": str(shop.shop), "session_id": event["hook_event_name"]}
    told = shop.memctl("hook", input=json.dumps(event)).stdout
    assert "-note" in told
    assert "private-" not in told


def test_mcp_reaches_the_sessions_scopes_and_no_other(shop):
    bank = shop.bank_status
    with connect(shop, "--agent", "critic", cwd=shop.shop) as agent:
        found = scopes(agent("search", query="walrus private", limit=20))
        assert found == SEEN | {"critic-note": "agent"}
        for id, scope in found.items():
            assert agent("show", id=id, scope=scope)["id"] == id
        agent.add("habit", scope="user")
        assert (shop.home / ".local/share/memd/user/habit.md").exists()
        assert agent.refused("show", id="habit")["kind"] == "not_found"
        agent("remove", id="habit", scope="user")
        assert agent("audit", scope="crew")["store"] == str(shop.home / "crew")

        for scope in bank["name"], bank["store"], "rivals", "../rivals", "handoffs", "bank-critic":
            for tool, arguments in [
                ("search", {"query": "walrus"}),
                ("list", {}),
                ("history", {}),
                ("audit", {}),
                ("show", {"id": "private-1"}),
                ("edit", {"id": "private-1", "append": "x"}),
            ]:
                assert agent.refused(tool, scope=scope, **arguments)["kind"] == "denied"
        for id in "private-2", "../rivals/private-2", str(shop.home / "rivals/private-2.md"):
            for tool in "show", "context":
                assert "walrus" not in json.dumps(agent.refused(tool, id=id, scope="crew"))


def test_the_narrower_scope_wins_on_a_subject_and_says_what_it_hides(shop):
    shop.client(scope="user").add("tabs", title="Indent", hook="indent by tabs", set={"subject": "indent"})
    shop.client().add("spaces", title="Indent", hook="indent by spaces", set={"subject": "indent"})
    (hit,) = shop.client().search("indent")["hits"]
    assert hit["id"] == "spaces"
    assert "hides tabs in user" in hit["why"]
    assert scopes(shop.client().call("search", query="indent", cwd=str(shop.bank))) == {"tabs": "user"}


def test_a_read_only_store_is_denied_and_gets_no_upkeep(shop):
    law = shop.client(scope="law")
    for write in (
        lambda: law.add("new", title="New", hook="new"),
        lambda: law.remove("law-note"),
        lambda: law.sweep(apply=True),
        lambda: law.resolve("law-note", keep="A"),
    ):
        with pytest.raises(memd.Denied):
            write()
    assert {job["name"] for job in law.status()["jobs"]} <= {"prune"}
    assert "sweep" in [job["name"] for job in shop.client(scope="crew").status()["jobs"]]


AS_ANOTHER_USER = """
import json, os, socket, sys
try:
    os.setgroups([]), os.setgid(65534), os.setuid(65534)
except OSError:
    sys.exit(77)
address, *paths = sys.argv[1:]
readable = [path for path in paths if os.access(path, os.R_OK)]
try:
    line = socket.socket(socket.AF_UNIX)
    line.connect(address)
except PermissionError:
    said = "closed"
else:
    try:
        line.sendall(b'{"jsonrpc":"2.0","id":1,"method":"stores"}\\n')
    except BrokenPipeError:
        pass
    said = json.loads(line.recv(65536)).get("error", {}).get("data", {}).get("kind", "served")
print(json.dumps([said, readable]))
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch user")
def test_another_user_reaches_neither_the_socket_nor_the_journal_nor_the_log(home):
    public = home.home / "public"
    public.touch()
    for path in home.home, home.home / ".local", home.state.parent, public:
        path.chmod(0o755)
    private = [path for path in home.state.rglob("*") if path.is_file() and path.stat().st_size]
    assert any("journal" in path.name for path in private)
    assert home.state / "memd.log" in private

    def attempt():
        command = [sys.executable, "-c", AS_ANOTHER_USER, home.socket, public, *private]
        done = subprocess.run(command, env=home.env, capture_output=True, timeout=30)
        if done.returncode == 77:
            pytest.skip("this root cannot switch user")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert attempt() == ["closed", [str(public)]]
    home.state.chmod(0o755)
    os.chmod(home.socket, 0o777)
    assert attempt() == ["denied", [str(public)]]


def test_show_names_the_scope_that_has_the_note(home):
    hint = home.json("show", "crew-note", cwd=home.shop)["error"]["hint"]
    assert home.json(*hint.split("`")[1].split()[1:], cwd=home.shop)["id"] == "crew-note"
    assert "--scope user" in home.json("context", "user-note", cwd=home.shop)["error"]["hint"]
    assert (
        "--scope project" in home.json("show", "shop-note", "--scope", "crew", cwd=home.shop)["error"]["hint"]
    )
    assert "scope" not in json.dumps(home.json("show", "crew-note", cwd=home.bank)["error"])
    with connect(home, cwd=home.shop) as agent:
        assert "the scope user has" in agent.refused("show", id="user-note")["message"]
