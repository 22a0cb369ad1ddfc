import shutil

from memd.projects import claude_code
from tests import prelude
from tests.daemon.wire import Wire, append, files, frame
from tests.projects.test_claude_code import git, repository
from tests.sandbox import Sandbox, wait_for

ADD = [{"op": "add", "id": "first", "title": "First", "hook": "the first note"}]


def claude_store(box, project):
    return box.home / ".claude/projects" / claude_code.slug(str(project)) / "memory"


def listed(wire, **params):
    return {store["name"]: store for store in wire.call("stores", **params)["stores"]}


def test_claude_codes_stores_are_adopted_unasked_and_unchanged(box, connect):
    (box.home / "app").mkdir()
    root = box.make_store(claude_store(box, box.home / "app"), {"a.md": "a\n"})
    before = files(root)
    box.start()
    wait_for(lambda: any(line["event"] == "store_opened" for line in box.log()))
    box.make_store(".claude/agent-memory/reviewer")
    wire = connect()
    assert wire.call("list", store="agent-reviewer")["records"] == []
    assert listed(wire)["app"] == {
        "name": "app",
        "path": str(root),
        "origin": "claude",
        "state": "online",
        "problem": None,
        "managed": False,
        "records": 1,
        "stranded": False,
        "lost_history": None,
    }
    (box.home / "app").rename(box.home / "moved")
    assert listed(wire)["app"]["stranded"]
    assert files(root) == before


def test_discovery_can_be_switched_off(box, connect):
    box.make_store(claude_store(box, box.home))
    box.write_config("discover = false")
    box.start()
    assert listed(connect()) == {}


def test_a_named_store_is_remembered_until_it_is_forgotten(box, store, wire, connect):
    found = box.make_store(".claude/agent-memory/x")
    wire.call("commit", store=store, changes=append("second"))
    assert listed(wire, forget="agent-x").keys() == {"mem"}
    box.stop()
    box.start()
    wire = connect()
    assert listed(wire).keys() == {"mem"}
    assert listed(wire, forget="mem") == {}
    assert wire.refusal("list", store="mem")["kind"] == "not_found"
    assert len(wire.call("history", store=store)["commits"]) == 2
    assert (found / "MEMORY.md").exists()


def test_only_a_projects_first_add_makes_its_store(box, wire):
    app = repository(box.home / "app")
    git(app, "worktree", "add", box.home / "fix")
    (app / "MEMORY.md").write_text("the project's own file\n")
    status = wire.call("status", cwd=app)
    assert status["store"] is None and "--store ." in status["why"]
    assert wire.refusal("list", cwd=app)["kind"] == "not_found"
    assert wire.refusal("commit", cwd=app, changes=append("x"))["kind"] == "not_found"
    assert wire.refusal("commit", store=box.home / "typo", changes=ADD)["kind"] == "not_found"
    assert wire.refusal("commit", cwd=app, changes=[{**ADD[0], "id": "no good"}])["kind"] == "invalid"
    assert not (box.home / ".claude").exists() and not (box.home / "typo").exists()
    wire.call("commit", cwd=box.home / "fix", changes=ADD)
    assert files(claude_store(box, app)).keys() == {"MEMORY.md", "first.md"}
    assert "worktree" in wire.call("status", cwd=box.home / "fix")["why"]
    assert listed(wire).keys() == {"app"}


def test_many_first_adds_at_once_make_one_store(box, wire, connect):
    app, wires = repository(box.home / "app"), [connect() for _ in range(20)]
    for n, each in enumerate(wires):
        each.send(frame("commit", cwd=app, changes=[{**ADD[0], "id": f"n{n}"}]))
    assert len({each.read()["result"]["seq"] for each in wires}) == 20
    assert len(wire.call("list", cwd=app)["records"]) == 20


def test_the_personal_store_is_made_on_first_use(box, wire):
    assert wire.call("status")["store"] is None
    assert listed(wire) == {}
    wire.call("commit", cwd=box.home, changes=ADD)
    assert (box.home / ".local/share/memd/user/first.md").exists()
    assert wire.refusal("stores", forget="user")["kind"] == "invalid"


def test_init_makes_a_managed_store_once_and_a_pipelined_commit_finds_it(box, wire):
    root = box.home / "new/notes"
    wire.send(frame("init", store=root) + frame("commit", store=root, changes=ADD))
    assert wire.read()["result"] == {"store": str(root), "name": "notes", "created": True}
    assert wire.read()["result"]["changed"]
    assert not wire.call("init", store=root)["created"]
    assert wire.call("init", store=box.home / "other")["created"]
    assert listed(wire)["other"]["managed"]


def test_a_deleted_store_stays_offline_until_it_is_restored_or_made_anew(box, store, wire, connect):
    before, seq = files(store), wire.call("status", store=store)["seq"]
    box.stop()
    shutil.rmtree(store)
    box.start()
    wire = connect()
    assert listed(wire)["mem"]["state"] == "offline"
    assert wire.refusal("commit", store=store, changes=ADD)["kind"] == "unavailable"
    wire.call("restore", store=store, all=True, apply=True, seq=seq)
    assert files(store) == before
    shutil.rmtree(store)
    wait_for(lambda: listed(wire)["mem"]["state"] == "offline")
    assert wire.call("init", store=store)["created"]
    assert wire.call("commit", store=store, changes=ADD)["changed"]


def test_stores_do_not_nest(box, wire):
    outer, inner = box.make_store("outer"), box.make_store("outer/inner")
    wire.call("list", store=inner)
    assert "overlaps the store inner" in wire.refusal("list", store=outer)["message"]
    assert wire.refusal("init", store=inner / "deeper")["kind"] == "invalid"
    assert not (inner / "deeper").exists()
    for beside in (inner / ".claude/agent-memory/x", box.home / "outer/inner-2"):
        assert wire.call("init", store=beside)["created"]
    assert listed(wire).keys() == {"inner", "x", "inner-2"}


def test_a_notebook_owns_only_its_notes(box, wire):
    workspace = box.make_store("workspace", {"memory/2026-01-05.md": "a day\n"})
    wire.call("list", store=workspace)
    assert wire.call("init", store=workspace / "project/notes")["created"]
    assert wire.refusal("init", store=workspace / "memory/more")["kind"] == "invalid"


def test_every_spelling_of_a_path_is_one_store(box, store, wire):
    (box.home / "link").symlink_to(store)
    for spelling in (box.home / "link", store, f"{store}/", f"{store}/../mem"):
        assert wire.call("status", store=spelling)["store"] == str(store)
    assert len(listed(wire)) == 1


def test_a_store_that_another_daemon_holds_is_busy_until_it_is_free(store, wire):
    with Sandbox() as other:
        other.start()
        rival = Wire(other.socket)
        rival.call("list", store=store)
        rival.close()
        assert wire.refusal("commit", store=store, changes=append("x"))["kind"] == "busy"
    assert wire.call("commit", store=store, changes=append("x"))["changed"]


def test_a_renamed_store_can_be_used_at_once(box, store, wire):
    wire.call("list", store=store)
    moved = store.rename(box.home / "moved")
    assert wire.call("commit", store=moved, changes=append("x"))["changed"]
    assert {name: s["state"] for name, s in listed(wire).items()} == {"moved": "online"}


def test_an_error_names_its_store_though_another_store_opened_meanwhile(box, store, connect):
    code = """
import itertools
counter = itertools.count()
from memd.daemon.registry import Registry
Registry.generation = property(lambda _: next(counter), lambda *_: None)
"""
    box.start(env=prelude.install(box.home, code))
    (store.parent / "link").symlink_to(store)
    hint = connect().refusal("get", store=f"{store.parent}/link/", id="nothing")["hint"]
    assert "--store link" in hint


def test_one_bad_store_harms_no_other(box, store, connect):
    (box.home / "file").write_text("")
    box.write_config("".join(f'[stores.{name}]\npath = "~/{name}"\n' for name in ("absent", "file", "mem")))
    box.state.mkdir(parents=True)
    (box.state / "stores.json").write_text("{damaged")
    box.start()
    wire = connect()
    assert {name: s["state"] for name, s in listed(wire).items()} == {
        "absent": "offline",
        "file": "offline",
        "mem": "online",
    }
    assert "is a file" in wire.refusal("list", store="file")["message"]
    assert wire.refusal("init", store="file")["kind"] in ("io", "invalid")
    assert "Did you mean mem?" in wire.refusal("list", store="memm")["hint"]
    assert wire.refusal("stores", forget="mem")["kind"] == "invalid"
    assert (box.state / "stores.json.damaged").read_text() == "{damaged"
    box.make_store("absent")
    assert wire.call("list", store="absent")["records"] == []


def test_a_read_only_store_is_made_only_by_init_and_never_written(box, store, connect):
    box.write_config(
        "".join(f'[stores.{name}]\npath = "~/{name}"\nread_only = true\n' for name in ("mem", "new"))
    )
    box.start()
    wire = connect()
    assert wire.refusal("commit", store=store, changes=append("x"))["kind"] == "denied"
    assert wire.refusal("commit", store="new", changes=append("x"))["kind"] == "not_found"
    assert not (box.home / "new").exists()
    assert wire.call("init", store="new")["created"]
    assert wire.refusal("commit", store="new", changes=append("x"))["kind"] == "denied"


def test_others_are_served_while_a_big_store_is_adopted(box, store, wire, connect):
    big = box.make_store("big", {f"n{n}.md": f"---\nname: n{n}\n---\n" for n in range(3000)})
    wire.call("list", store=store)
    waiting = [connect(), connect()]
    for each in waiting:
        each.send(frame("status", store=big))
    wire.call("commit", store=store, changes=append("x"))
    assert [each.read()["result"]["records"] for each in waiting] == [3000, 3000]
    order = [(line["event"], line.get("store")) for line in box.log()]
    assert order.count(("store_opened", "big")) == 1
    assert order.index(("commit", "mem")) < order.index(("store_opened", "big"))
