import os
import shutil
import subprocess
import time

import pytest

from memd import git, times
from memd.config.settings import Settings
from memd.upkeep.audit import offline
from tests.rig import DAY, Rig

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


class Repo:
    """A working tree with a store in `mem`. Ages are in days."""

    def __init__(self, top, *options):
        self.top, self.root = top, top / "mem"
        self.put("MEMORY.md", "# Memory\n")
        self.git("init", "-b", "main", *options)

    def git(self, *args, age=0, check=True):
        env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "GIT_AUTHOR_DATE": ago(age)}
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *map(str, args)]
        return subprocess.run(
            command, cwd=self.top, env=env, check=check, capture_output=True
        ).stdout.decode()

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text.encode())

    def commit(self, age, files=None):
        for path, text in (files or {}).items():
            self.put(path, text) if text is not None else (self.root / path).unlink()
        self.git("add", "-A")
        self.git("commit", "-m", "a change", age=age)
        return self.git("rev-parse", "HEAD").strip()


def ago(days):
    return times.iso(time.time() - days * DAY)


def ages_of(view):
    return {doc.path: round((time.time() - doc.touched) / DAY) for doc in view.records()}


def ages(root):
    return ages_of(offline.read(str(root), Settings()).draft)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def started(monkeypatch):
    """The commands that are run from now on."""
    commands = []

    class Counted(subprocess.Popen):
        def __init__(self, command, **options):
            commands.append(command)
            super().__init__(command, **options)

    monkeypatch.setattr(subprocess, "Popen", Counted)
    return commands


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_only_a_change_to_the_body_counts(tmp_path, hashing):
    repo = Repo(tmp_path, f"--object-format={hashing}")
    odd = ':sub dir/"é"\t*.MD'
    repo.commit(300, {"edited.md": "one\n", "migrated.md": "two\n", "crlf.md": "a\nb\n", odd: "odd\n"})
    repo.commit(200, {"edited.md": "one more\n"})
    repo.commit(100, {"migrated.md": "---\ntype: project\n---\n\ntwo\n", "crlf.md": "\ufeffa\r\nb"})
    expected = {"edited.md": 200, "migrated.md": 300, "crlf.md": 300, odd: 300}
    assert ages(repo.root) == expected
    rig = Rig(tmp_path)
    assert ages_of(rig.state.catalog) == expected
    rig.close()


def test_the_latest_date_wins_and_the_mtime_is_the_last_resort(repo):
    def stating(key, age):
        return f"---\n{key}: {ago(age)}\n---\nbody\n"

    old = stating("confirmed", 300)
    committed = {
        "confirmed.md": stating("confirmed", 50),
        "modified.md": stating("modified", 60),
        "git.md": old,
    }
    repo.commit(100, {**committed, "dirty.md": old, "dirty-header.md": old})
    repo.commit(-30, {"future.md": "text\n"})
    loose = {"dirty.md": old + "more\n", "dirty-header.md": "body\n", "new.md": "new\n", "new-dated.md": old}
    for path, text in loose.items():
        repo.put(path, text)
        os.utime(repo.root / path, (time.time() - 7 * DAY,) * 2)
    assert ages(repo.root) == {
        "confirmed.md": 50,
        "modified.md": 60,
        "git.md": 100,
        "future.md": 0,
        "dirty.md": 7,
        "dirty-header.md": 100,
        "new.md": 7,
        "new-dated.md": 300,
    }


def test_renames_are_followed(repo):
    repo.commit(300, {"a.md": "short\n", "b.md": "same\n" * 50})
    header = "---\nname: a header that is far longer than the body\n---\n"
    repo.commit(200, {"a.md": None, "sub/c.md": header + "short\n", "b.md": None, "d.md": "same\n" * 51})
    repo.commit(150, {"a.md": "another note\n"})
    repo.git("mv", "mem", "moved")
    repo.commit(100)
    assert ages(repo.top / "moved") == {"sub/c.md": 300, "d.md": 200, "a.md": 150}


def test_a_merge_counts_from_when_it_was_made(repo):
    repo.commit(300, {"a.md": "one\n", "b.md": "two\n"})
    repo.git("checkout", "-b", "side")
    repo.commit(200, {"a.md": "one more\n"})
    repo.git("checkout", "main")
    repo.git("merge", "--no-ff", "side", "-m", "merge", age=100)
    assert ages(repo.root) == {"a.md": 100, "b.md": 300}


def test_a_shallow_clone_does_not_make_everything_new(repo, tmp_path):
    repo.commit(300, {"dated.md": f"---\nconfirmed: {ago(300)}\n---\n", "plain.md": "text\n"})
    repo.commit(10, {"../code.py": ""})
    repo.git("clone", "--depth=1", repo.top.as_uri(), tmp_path / "clone")
    assert ages(tmp_path / "clone/mem") == {"dated.md": 300, "plain.md": 10}


def test_two_processes_in_all(repo, started):
    for age in (300, 200, 100):
        repo.commit(age, {f"{n % 7}/{n}.md": f"---\nname: {age}\n---\n{n}\n" for n in range(60)})
    started.clear()
    assert set(ages(repo.root).values()) == {300} and len(started) == 2


def test_no_process_outside_a_repository(tmp_path, started):
    (tmp_path / "MEMORY.md").write_text("")
    root = str(tmp_path)
    assert (git.head(root), git.unfinished(root)) == (None, None)
    assert ages(root) == {} and started == []


@pytest.mark.parametrize("fault", ["no git", "hung git", "broken repository"])
def test_a_failure_means_unknown(repo, tmp_path, monkeypatch, fault):
    repo.commit(100, {"a.md": "text\n"})
    if fault == "broken repository":
        shutil.rmtree(repo.top / ".git/objects")
    else:
        if fault == "hung git":
            (tmp_path / "git").write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 600\n")
            (tmp_path / "git").chmod(0o755)
            monkeypatch.setattr(git, "TIMEOUT_SECONDS", 0.1)
        monkeypatch.setenv("PATH", str(tmp_path))
    assert ages(repo.root) == {"a.md": 0} and git.head(str(repo.root)) is None


def test_neither_config_nor_environment_changes_the_answer(repo, tmp_path, monkeypatch):
    head = repo.commit(100, {"a.md": "text\n"})
    config = {"log.showRoot": "false", "log.follow": "true", "color.ui": "always", "diff.relative": "true"}
    for key, value in (config | {"log.decorate": "full", "i18n.logOutputEncoding": "UTF-16"}).items():
        repo.git("config", key, value)
    monkeypatch.setenv("GIT_DIR", str(Repo(tmp_path / "other").top / ".git"))
    before = {path: path.stat().st_mtime_ns for path in repo.top.rglob("*")}
    assert ages(repo.root) == {"a.md": 100} and git.head(str(repo.root)) == head
    assert {path: path.stat().st_mtime_ns for path in repo.top.rglob("*")} == before


def test_a_repository_with_no_commit_has_no_head(repo):
    assert git.head(str(repo.root)) is None and ages(str(repo.root)) == {}


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    "command", ["merge side", "rebase side", "cherry-pick side", "revert HEAD~", "bisect start"]
)
def test_an_unfinished_operation_is_named(repo, tmp_path, command, linked):
    repo.commit(4, {"a.md": "base\n"})
    repo.git("checkout", "-b", "side")
    repo.commit(3, {"a.md": "side\n"})
    repo.git("checkout", "main")
    repo.commit(2, {"a.md": "main\n"})
    repo.commit(1, {"a.md": "later\n"})
    if linked:
        repo.git("worktree", "add", tmp_path / "linked")
        repo.top = tmp_path / "linked"
    assert not git.unfinished(str(repo.top / "mem"))
    repo.git(*command.split(), check=False)
    assert "in the middle of" in git.unfinished(str(repo.top / "mem"))
    assert bool(git.unfinished(str(repo.root))) != linked
