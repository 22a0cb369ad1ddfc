"""Memory follows its project: the notices, `merge`, and a store that is moved by hand."""

import json
import re
import shutil
import subprocess

import pytest

from memd.projects import claude_code
from tests.hooks.replay import Session
from tests.rig import git_in

NOTES = {"MEMORY.md": "- [Deploy](deploy.md) — on Fridays\n", "deploy.md": "Never on Fridays.\n"}


@pytest.fixture
def box(running_box):
    return running_box


@pytest.fixture
def work(box, request):
    (folder := box.home / f"work{abs(hash(request.node.name))}").mkdir()
    yield folder
    shutil.rmtree(box.home / ".claude", ignore_errors=True)


def repository(folder):
    folder.mkdir(parents=True)
    (folder / "README").write_text(str(folder))
    for args in (("init",), ("add", "."), ("commit", "-m", "first")):
        git_in(folder, *args)
    return folder


def memory_of(box, folder):
    return box.home / ".claude/projects" / claude_code.slug(str(folder)) / "memory"


def remember(box, folder):
    return box.make_store(memory_of(box, folder), NOTES | {"deploy.md": f"Never on Fridays, in {folder}.\n"})


def set_up(folder, **settings):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / ".claude/settings.local.json").write_text(json.dumps(settings))


def notices(box, folder):
    return box.client().call("status", cwd=str(folder))["notices"]


def renamed(box, work):
    old = repository(work / "old")
    Session(box, "s", old).start()
    (work / "elsewhere").mkdir()
    return remember(box, old), old.rename(work / "elsewhere/new")


def renamed_outside_git(box, work):
    (old := work / "old").mkdir()
    (old / "plan.txt").write_text("plan")
    Session(box, "s", old).start()
    new = old.rename(work / "new")
    (new / "more.txt").write_text("more")
    return remember(box, old), new


def moved_unseen(box, work):
    return remember(box, work / "gone/app"), repository(work / "app")


def cloned_again(box, work):
    old = repository(work / "old")
    Session(box, "s", old).start()
    git_in(work, "clone", old, "new")
    git_in(work / "new", "remote", "remove", "origin")
    shutil.rmtree(old)
    return remember(box, old), work / "new"


def old_worktree(box, work):
    git_in(repository(work / "app"), "worktree", "add", work / "feature")
    return remember(box, work / "feature"), work / "app"


def directory_set(box, work):
    set_up(repository(work / "app"), autoMemoryDirectory=str(work / "notes"))
    return remember(box, work / "app"), work / "app"


def directory_changed(box, work):
    set_up(app := repository(work / "app"), autoMemoryDirectory=str(work / "first"))
    Session(box, "s", app).start()
    set_up(app, autoMemoryDirectory=str(work / "second"))
    return box.make_store(work / "first", NOTES), app


@pytest.mark.parametrize(
    "story",
    [
        renamed,
        renamed_outside_git,
        moved_unseen,
        cloned_again,
        old_worktree,
        directory_set,
        directory_changed,
    ],
)
@pytest.mark.slow(keep=1)
def test_a_stranded_store_is_named_until_its_command_has_brought_it_over(box, work, story):
    store, project = story(box, work)
    [command] = [each["fix"] for each in notices(box, project)]
    assert f"memctl merge {store} --apply --store " in command
    assert f"`{command}`" in Session(box, "new", project).start()
    before = {path: path.read_bytes() for path in store.iterdir()}
    subprocess.run(command, shell=True, cwd="/", env=box.env, check=True, capture_output=True)
    assert "Fridays" in box.client().call("get", id="deploy", cwd=str(project))["body"]
    assert {path: path.read_bytes() for path in store.iterdir()} == before
    assert notices(box, project) == [] and Session(box, "newer", project).start() is None
    assert not any(each["stranded"] for each in box.client().stores()["stores"] if each["path"] == str(store))


@pytest.mark.slow
def test_every_command_says_so_with_or_without_a_daemon_and_none_merges_unasked(box, work):
    store, project = renamed(box, work)
    no_daemon = {"MEMD_SOCKET": str(box.home / "none.sock")}
    for args, env in (("status", {}), ("audit", {}), ("audit", no_daemon), ("doctor", no_daemon)):
        done = box.memctl(args, cwd=project, env=env)
        assert f"memctl merge {store} --apply" in done.stdout + done.stderr, args
    assert "deploy.md" in str(box.json("merge", store, cwd=project)["files"])
    assert not memory_of(box, project).exists()
    box.json("add", "first", "--title", "First", "--hook", "a thin store", cwd=project)
    assert f"memctl merge {store} --apply" in box.memctl("audit", cwd=project).stdout


def test_a_merge_of_equal_files_says_that_it_brings_the_history(box, work):
    source, target = (box.make_store(work / name, NOTES) for name in ("source", "target"))
    with box.client(source) as client:
        client.undo(client.edit("deploy", append="Nor on Mondays.")["seq"])
    merge = ("merge", source, "--store", target)
    assert "--apply brings only the history" in box.memctl(*merge).stderr
    assert "history is here" in box.memctl(*merge, "--apply").stderr
    assert "merge" in [commit["source"] for commit in box.client(target).history("deploy")["commits"]]


def test_no_store_is_named_that_is_anothers_or_in_use_or_outgrown_or_forgotten(box, work):
    store, project = renamed(box, work)
    assert notices(box, repository(work / "other/old")) == []
    git_in(work, "clone", project, "copy")
    Session(box, "s", project).start()
    box.make_store(memory_of(box, project), {f"n{n}.md": "note" for n in range(5)})
    assert notices(box, project) == []
    assert [str(store) in each["fix"] for each in notices(box, work / "copy")] == [True]
    box.client(store).list()
    box.client().stores(forget=store)
    assert notices(box, work / "copy") == []


@pytest.mark.parametrize("way", ["merge", "mv"])
def test_history_and_the_handoff_follow(box, work, way):
    old = repository(work / "old")
    store = remember(box, old)
    box.json("edit", "deploy", "--append", "Ask first.", "--actor", "ann", cwd=old)
    box.json("handoff", "--body", "Next: the rollback.", cwd=old)
    new = old.rename(work / "new")
    if way == "merge":
        box.json("handoff", "--body", "Next: the rename.", cwd=new)
        box.json("merge", store, "--apply", cwd=new)
    else:
        store.parent.rename(memory_of(box, new).parent)
    told = Session(box, "s", new).start()
    assert told.count("Next: the rollback.") == 1 and ("the rename" in told) == (way == "merge")
    assert "ann" in [each["actor"] for each in box.json("history", "deploy", cwd=new)["commits"]]
    assert (str(store) in str(box.client().stores())) == (way == "merge")
    box.json("handoff", "--done", cwd=new)
    assert box.json("handoff", cwd=new)["handoff"] is None


def test_a_new_store_takes_no_history_from_an_unlike_one_that_is_gone(box, work):
    gone = box.make_store(work / "gone", NOTES)
    box.client(gone).edit("deploy", append="More.")
    shutil.rmtree(gone)
    assert box.client(box.make_store(work / "fresh", NOTES)).status()["seq"] == 1
    assert box.client(work / "fresh").merge(gone, apply=True)["changed"]
    assert (work / "fresh/deploy-2.md").read_text().endswith("More.\n")


def test_two_projects_that_share_a_folder_are_told_of_each_other(box, work):
    seoul, busan = repository(work / "서울"), repository(work / "부산")
    remember(box, seoul)
    for command in ("status", "audit", "doctor"):
        assert f"this project and {busan} one memory folder" in box.memctl(command, cwd=seoul).stdout
    set_up(busan, autoMemoryDirectory=str(work / "busan"))
    assert notices(box, seoul) == []


@pytest.mark.parametrize(
    ("settings", "is_off"),
    [
        ({"env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}}, True),
        ({"autoMemoryEnabled": False}, True),
        ({"env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "0"}, "autoMemoryEnabled": False}, False),
    ],
)
@pytest.mark.slow(keep=1)
def test_status_audit_and_doctor_say_that_auto_memory_is_off(box, work, settings, is_off):
    set_up(app := repository(work / "app"), **settings)
    remember(box, app)
    for command in ("status", "audit", "doctor"):
        said = box.memctl(command, cwd=app).stdout
        assert ("does not load the index" in said) == is_off
        assert not (is_off and "loads the whole index" in said)


def test_a_project_with_only_sub_agent_stores_names_them(box, work):
    app = repository(work / "app")
    box.make_store(app / ".claude/agent-memory/reviewer", NOTES)
    for command in ("status", "audit"):
        done = box.memctl(command, cwd=app)
        [paste] = re.findall("memctl audit --store .*reviewer", done.stdout + done.stderr)
    assert box.memctl(*paste.split()[1:]).returncode == 0
