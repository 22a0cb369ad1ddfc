import json
import os
import shutil
from pathlib import Path

import pytest

from memd import paths, system
from memd.projects import claude_code, sessions
from tests.rig import git_in


def git(folder, *args):
    git_in(folder, "-c", "protocol.file.allow=always", *args)


def repository(path):
    path.mkdir(parents=True)
    git(path, "init")
    git(path, "commit", "--allow-empty", "-m", "first")
    return path


def memory_for(cwd, dir_name=None):
    return claude_code.locate(str(cwd), claude_code.config_dir(), dir_name).memory


def usual(project):
    return f"{paths.home()}/.claude/projects/{claude_code.slug(str(project))}/memory"


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_slugs():
    assert claude_code.slug("/home/u/My.App_v2 x") == "-home-u-My-App-v2-x"
    assert claude_code.slug("/é/😀") == "-----"
    assert claude_code.slug("/home/u/" + "x" * 192) == "-home-u-" + "x" * 192
    assert claude_code.slug("/home/u/" + "x" * 193) == "-home-u-" + "x" * 192 + "-f3o52b"


def test_subfolders_links_and_worktrees_share_a_store_and_submodules_do_not(tmp_path):
    app = repository(tmp_path / "app")
    (app / "src").mkdir()
    (tmp_path / "link").symlink_to(app)
    git(app, "worktree", "add", tmp_path / "fix")
    git(app, "submodule", "add", repository(tmp_path / "lib"), "lib")
    for cwd in (app, app / "src", tmp_path / "link/src", tmp_path / "fix"):
        assert memory_for(cwd) == usual(app)
    assert memory_for(app / "lib") == usual(app / "lib")


def test_the_nearest_setting_wins(tmp_path):
    app = repository(tmp_path / "app")
    assert memory_for(app, "named") == f"{paths.home()}/.claude/projects/named/memory"
    for file, value, meant in [
        (f"{paths.home()}/.claude/settings.json", "~/mine", f"{paths.home()}/mine"),
        (app / ".claude/settings.json", "/shared/", "/shared"),
        (app / ".claude/settings.local.json", "/local", "/local"),
    ]:
        write(file, "\ufeff" + json.dumps({"autoMemoryDirectory": value}))
        assert memory_for(app, "named") == meant


@pytest.mark.parametrize("text", ["{", "[]", '{"autoMemoryDirectory": 3}', '{"autoMemoryDirectory": "rel"}'])
def test_a_setting_that_cannot_be_used_is_passed_over(tmp_path, text):
    write(tmp_path / ".claude/settings.json", text)
    assert memory_for(tmp_path) == usual(tmp_path)


def test_discovery_finds_what_has_an_index(tmp_path):
    app, quiet = tmp_path / "my.app-2", tmp_path / "quiet"
    wanted = {
        usual(app): "my.app-2",
        f"{paths.home()}/.claude/agent-memory/reviewer": "agent-reviewer",
        f"{app}/.claude/agent-memory-local/tester": "my.app-2-tester",
    }
    for folder in wanted:
        write(f"{folder}/MEMORY.md")
    Path(usual(quiet)).mkdir(parents=True)
    assert {memory.path: memory.label for memory in claude_code.discover(claude_code.config_dir())} == wanted


def test_a_store_is_stranded_only_when_its_project_is_certainly_gone(tmp_path):
    app, deep = tmp_path / "a.b" / "c-d", tmp_path / ("x" * 200) / "y"
    for folder in (app, deep, tmp_path / "a" / "b"):
        folder.mkdir(parents=True)
    assert not claude_code.is_stranded(usual(app))
    assert not claude_code.is_stranded(usual(deep))
    assert not claude_code.is_stranded(f"{paths.home()}/.claude/projects/named/memory")
    shutil.rmtree(app)
    assert claude_code.is_stranded(usual(app))


@pytest.mark.parametrize("value", ["~/", "~/x/..", "~/../other", "/", "HOME", "HOME/..", "LINK"])
def test_a_repository_cannot_aim_memd_at_the_home_folder(tmp_path, value):
    """`make e2e` checks the rest of the rules against Claude Code itself."""
    app = repository(tmp_path / "app")
    (app / "link").symlink_to(paths.home())
    value = value.replace("HOME", paths.home()).replace("LINK", f"{app}/link")
    write(app / ".claude/settings.json", json.dumps({"autoMemoryDirectory": value}))
    (app / ".claude/agent-memory").mkdir()
    (app / ".claude/agent-memory/x").symlink_to(paths.home())
    write(f"{paths.home()}/MEMORY.md")
    Path(usual(app)).mkdir(parents=True)
    assert memory_for(app) == usual(app) and claude_code.discover(claude_code.config_dir()) == []
    found = claude_code.agent_memories(
        "x", claude_code.locate(str(app), None, None), claude_code.config_dir(), in_session=True
    )
    assert not any(os.path.exists(memory.path) for memory in found)


def test_which_settings_count_depends_on_where_the_session_started(tmp_path, monkeypatch):
    app = repository(tmp_path / "app")
    (app / "src").mkdir()
    write(app / ".claude/settings.json", '{"autoMemoryDirectory": "/shared"}')
    assert memory_for(app / "src") == usual(app)
    assert sessions.follow(claude_code.locate(str(app), None, None), f"{app}/src").memory == "/shared"
    write(app / ".claude/settings.local.json", '{"autoMemoryDirectory": "/local"}')
    assert memory_for(app / "src") == "/local"
    monkeypatch.setattr(system, "CLAUDE_MANAGED_DIR", str(tmp_path))
    write(tmp_path / "managed-settings.json", '{"autoMemoryDirectory": "/managed"}')
    assert memory_for(app) == "/managed"


def test_a_folder_name_and_a_moved_worktree_count_as_in_claude_code(tmp_path):
    app = repository(tmp_path / "app")
    assert claude_code.locate(str(app), None, "named").memory == usual(app)
    assert {memory_for(app, name) for name in ("a.b", "x" * 65, "con", "named\n")} == {usual(app)}
    git(app, "worktree", "add", tmp_path / "fix")
    moved = (tmp_path / "fix").rename(tmp_path / "moved")
    assert memory_for(moved) == usual(moved)


def test_a_plugins_sub_agent_has_a_folder_without_the_colon(tmp_path):
    project = claude_code.locate(str(tmp_path), None, None)
    found = claude_code.agent_memories("kit:reviewer", project, claude_code.config_dir(), in_session=True)
    assert {os.path.basename(memory.path) for memory in found} == {"kit-reviewer"}
