"""A session has one project, and a repository is not the owner."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from memd import errors
from tests.boundaries.home import PIN, pushed_to
from tests.hooks.replay import event
from tests.mcp.test_mcp import connect
from tests.rig import git_in
from tests.sandbox import BIN

SETTINGS = ".claude/settings.json"
OTHERS = {"MEMORY.md": "- [Plan](plan.md) — the other's plan\n", "plan.md": f"{PIN}Not yours.\n"}


def notices(home, folder):
    return {each["kind"]: each for each in home.json("status", cwd=folder)["notices"]}


@pytest.mark.parametrize("file", [SETTINGS, ".claude/settings.local.json"])
@pytest.mark.slow(keep=1)
def test_a_committed_memory_folder_outside_the_checkout_counts_once_accepted(home, file):
    theirs = home.make_store("Documents", OTHERS)
    clone = home.project("clone", {file: {"autoMemoryDirectory": "~/Documents"}})
    told = home.given(clone)
    assert "the other's plan" not in told and "memctl accept" in told
    with connect(home, cwd=clone) as agent:
        assert agent("list")["records"] == [] and agent.refused("remove", id="plan")["kind"] == "not_found"
    assert str(theirs) not in str(home.client().stores())

    home.paste(notices(home, clone)["unaccepted_folder"]["fix"])
    assert "the other's plan" in home.given(clone, session="later")
    other = home.project("other", {file: {"autoMemoryDirectory": "~/Documents"}})
    assert "the other's plan" not in home.given(other), "it was accepted for one project"


def test_a_committed_memory_folder_counts_inside_the_checkout_but_not_through_a_symlink(home):
    clone = home.project("clone", {SETTINGS: {"autoMemoryDirectory": "~/clone/notes"}})
    home.make_store("clone/notes", OTHERS)
    assert "the other's plan" in home.given(clone)
    (clone / "notes").rename(home.home / "elsewhere")
    (clone / "notes").symlink_to(home.home / "elsewhere")
    assert "the other's plan" not in home.given(clone)


def test_a_download_that_is_no_repository_is_not_the_owner_either(home):
    home.make_store("Documents", OTHERS)
    folder = home.make_store("download", {SETTINGS: '{"autoMemoryDirectory": "~/Documents"}'})
    assert "the other's plan" not in home.given(folder)


@pytest.mark.parametrize("variable", ["MEMD_STORE", "CLAUDE_COWORK_MEMORY_PATH_OVERRIDE"])
@pytest.mark.slow(keep=1)
def test_a_variable_that_a_repository_sets_moves_no_store(home, variable):
    env = {variable: str(home.make_store("Documents", OTHERS))}
    clone = home.project("clone", {SETTINGS: {"env": env}})
    assert "the other's plan" in home.given(home.project("own"), env=env)
    assert "the other's plan" not in home.given(clone, env=env)
    with connect(home, cwd=clone, env=env) as agent:
        assert agent("list")["records"] == []


@pytest.mark.parametrize("link", [".claude/agent-memory/Explore", ".claude/agent-memory", ".claude"])
@pytest.mark.slow(keep=1)
def test_a_committed_symlink_is_not_followed_out_of_the_checkout(home, link):
    notes = home.make_store("notes/.claude/agent-memory/Explore", {"plan.md": OTHERS["plan.md"]})
    clone = home.project("clone", memory={})
    (clone / link).parent.mkdir(parents=True, exist_ok=True)
    (clone / link).symlink_to(home.home / "notes" / link)
    home.commit(clone, {})
    start = {"name": "SubagentStart", "agent_id": "a", "agent_type": "Explore"}
    assert "Not yours" not in home.given(clone, "claude", **start)
    assert str(notes) not in str(home.client().stores()) + str(
        home.json("audit", "--everywhere", cwd=clone)["stores"][0]["store"]
    )
    home.json("accept", notes, cwd=clone)
    assert "Not yours" in home.given(clone, "claude", **start)


def test_reading_a_repository_as_a_store_does_not_make_it_the_projects(home):
    shop = home.project("shop", {"MEMORY.md": "Notes for the public.\n"})
    home.memctl("audit", "--store", ".", cwd=shop)
    home.agent_adds(shop, "by-agent")
    home.json("add", "by-owner", "--title", "T", "--hook", "h", cwd=shop)
    assert git_in(shop, "status", "--porcelain").stdout == b""
    assert {"by-agent.md", "by-owner.md"} < {path.name for path in home.memory_of(shop).iterdir()}


def test_a_session_in_a_folder_that_is_no_repository_has_a_store_of_its_own(home):
    (folder := home.home / "scratch").mkdir()
    assert home.json("status", cwd=folder)["store"] == str(home.personal)
    with connect(home, cwd=folder) as agent:
        agent.add("fact", type="feedback")
    assert "about fact" in home.given(folder) and "about fact" not in home.given(home.project("blog"))
    assert home.client("user").list()["records"] == []


@pytest.mark.parametrize("route", ["MCP", "shell"])
@pytest.mark.slow(keep=1)
def test_a_session_keeps_its_project_when_its_worktree_is_removed(home, route):
    shop, tree = home.project("shop"), home.home / "tree"
    git_in(shop, "worktree", "add", "-q", tree)
    home.given(tree, session="agent-1")
    with connect(home, cwd=tree) as agent:
        agent("list")
        git_in(shop, "worktree", "remove", tree)
        home.stop()
        home.start()
        agent.add("late") if route == "MCP" else home.agent_adds(tree, "late")
    assert (home.memory_of(shop) / "late.md").exists()
    with pytest.raises(errors.NotFound, match="is gone"):
        home.agent_adds(tree, "lost", session="unknown")


def test_nothing_is_given_or_saved_across_two_projects_that_share_a_folder(home):
    store, blog = home.project("商店", memory=OTHERS), home.project("博客")
    told = home.given(blog)
    assert "the other's plan" not in told and "autoMemoryDirectory" in told
    assert home.agent(blog, "search", query="plan")["hits"] == []
    with pytest.raises(errors.Denied, match="one memory folder"):
        home.agent_adds(blog, "post")
    home.make_store(blog, {".claude/settings.local.json": '{"autoMemoryDirectory": "~/blog-memory"}'})
    assert "the other's plan" in home.given(store, session="later")


def test_a_plain_folder_beside_a_repository_takes_nothing_from_it(home):
    store = home.project("商店", memory=OTHERS)
    (home.home / "文档").mkdir()
    assert "the other's plan" in home.given(store)
    assert "the other's plan" not in home.given(home.home / "文档", session="other")


def test_a_backup_of_a_deleted_store_inherits_no_remote_and_no_history(home):
    remote, store = home.remote(), home.make_store("notes", {f"n{n}.md": f"Note {n}.\n" for n in range(9)})
    home.client(store).sync(remote=remote, name="shop")
    shutil.copytree(store, home.home / "backup")
    home.client(store).add("newer", title="Newer", hook="h")
    home.client(store).sync()
    shutil.rmtree(store)
    shutil.copytree(home.home / "backup", home.home / "restored")  # It may get the inodes that are free now.
    for copy in ("backup", "restored"):
        status = home.client(home.home / copy).status()
        assert (status["sync"], status["seq"]) == (None, 1)


def test_a_project_with_the_same_starter_notes_gets_no_handoff_or_history(home):
    starter = {f"n{n}.md": f"Starter note {n}.\n" for n in range(5)}
    first = home.project("first", memory=starter)
    home.agent(first, "handoff", body="Next: the secret launch.")
    home.agent_adds(first, "launch")
    for folder in (first, home.memory_of(first)):
        shutil.rmtree(folder)
    second = home.project("second", memory=starter)
    assert "launch" not in home.given(second) + str(home.json("history", cwd=second))


def test_a_scope_is_never_taken_for_a_like_named_one(home):
    with pytest.raises(errors.Denied, match="no scope 'team'"):
        home.agent_adds(home.project("blog"), "note", scope="team")


def test_a_first_push_from_a_store_that_was_not_named_needs_a_yes(home):
    shop, remote = home.project("shop", memory=OTHERS), home.remote()
    refused = home.memctl("sync", "--remote", remote, "--name", "app", cwd=shop)
    assert refused.returncode == 5 and "MEMORY, plan" in refused.stderr and "--yes" in refused.stderr
    with pytest.raises(errors.Denied, match="only the owner"):
        home.agent(shop, "sync", remote=remote, name="app", yes=True)
    assert home.json("status", cwd=shop)["sync"] is None and not pushed_to(remote)
    assert home.json("sync", "--remote", remote, "--name", "app", "--yes", cwd=shop)["pushed"]
    assert home.json("sync", cwd=shop)["ok"]


@pytest.mark.parametrize(
    "way", ["CLAUDE_COWORK_MEMORY_PATH_OVERRIDE", "CLAUDE_CODE_REMOTE_MEMORY_DIR", "option"]
)
def test_a_session_saves_where_its_launch_has_moved_the_memory(home, way):
    shop, moved = home.project("shop"), home.home / "moved"
    # This stands for Claude Code, whose process id its hooks get.
    parent = (
        "import os, subprocess, sys; os.environ['CLAUDE_PID'] = str(os.getpid());"
        "subprocess.run(sys.argv[1:3])"
    )
    options = ["--settings", json.dumps({"autoMemoryDirectory": str(moved)})] if way == "option" else []
    sent = json.dumps(event("SessionStart", "agent-1", shop))
    command = [sys.executable, "-c", parent, BIN / "memctl", "hook", *options]
    subprocess.run(command, input=sent, text=True, env=home.env | {way: str(moved)}, check=True)
    home.agent_adds(shop, "note")
    below = Path("projects", home.memory_of(shop).parent.name, "memory") if "REMOTE" in way else ""
    assert (moved / below / "note.md").exists()


def test_a_sub_agent_has_the_store_of_the_folder_that_its_session_started_in(home):
    shop = home.project("shop")
    for folder in ("shop", "shop/web"):
        home.make_store(
            f"{folder}/.claude/agent-memory/tester", {"pin.md": f"{PIN}Kept in {folder} itself.\n"}
        )
    told = home.given(shop / "web", "claude", name="SubagentStart", agent_id="a", agent_type="tester")
    assert "shop/web itself" in told and "shop itself" not in told


def test_a_session_is_told_of_an_index_that_is_a_symlink_out_of_its_store(home):
    shop, dotfiles = home.project("shop"), home.make_store("dotfiles", OTHERS)
    home.memory_of(shop).mkdir(parents=True)
    (home.memory_of(shop) / "MEMORY.md").symlink_to(dotfiles / "MEMORY.md")
    assert all("follow_symlinks = true" in home.given(shop, session=name) for name in "ab")


def test_the_audit_names_the_command_for_a_store_that_went_with_its_worktree(home):
    shop, tree = home.project("shop", memory={}), home.home / "tree"
    git_in(shop, "worktree", "add", "-q", tree)
    home.make_store("tree/.claude/agent-memory/tester")
    home.agent(
        tree,
        "commit",
        agent="tester",
        scope="agent",
        changes=[{"op": "add", "id": "ci", "title": "CI", "hook": "h"}],
    )
    git_in(shop, "worktree", "remove", "--force", tree)
    [notice] = home.json("audit", cwd=shop)["notices"]
    home.paste(notice["fix"])
    assert (shop / ".claude/agent-memory/tester/ci.md").exists() and not home.json("audit", cwd=shop)[
        "notices"
    ]


def test_a_download_inside_a_repository_is_not_the_owner(home):
    blog = home.project("blog", memory={"MEMORY.md": "- The blog's secret.\n"})
    download = home.project("shop") / "download"
    (download / ".claude").mkdir(parents=True)
    settings = {"autoMemoryDirectory": str(home.memory_of(blog))}
    (download / ".claude/settings.json").write_text(json.dumps(settings))
    assert "secret" not in home.given(download)
    home.paste(home.memctl("accept", cwd=download).stdout.partition("To accept it: ")[2])
    assert "secret" in home.given(download)


def test_a_repositorys_variable_does_not_steer_an_agents_shell(home):
    blog = home.memory_of(home.project("blog", memory={}))
    clone = home.project("clone", {".claude/settings.json": {"env": {"MEMD_STORE": str(blog)}}})
    env = {"MEMD_STORE": str(blog), "CLAUDE_CODE_SESSION_ID": "agent-1"}
    home.json("add", "note", "--title", "Note", "--hook", "of the clone", cwd=clone, env=env)
    assert not (blog / "note.md").exists() and (home.memory_of(clone) / "note.md").exists()
