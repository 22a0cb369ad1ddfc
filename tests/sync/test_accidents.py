"""Sync never spreads an accident."""

import os
import re
import shlex
import shutil
import time

import pytest

from memd import protocol
from memd.store import create_store, writes
from memd.sync import run
from tests.rig import DAY, git
from tests.sandbox import wait_for
from tests.sync.conftest import Remote

EMPTY = {"MEMORY.md": ""}


def notes(count):
    index = "# Memory\n" + "".join(f"- [N{n}](n{n}.md) — hook {n}\n" for n in range(count))
    return {"MEMORY.md": index + "Be brief.\n", **{f"n{n}.md": f"note {n}\n" for n in range(count)}}


def init(rig):
    create_store(str(rig.root))
    rig.call(writes.manage, protocol.Init)


def init_and_add(rig):
    init(rig)
    rig.add("fresh")


def by_an_agent(rig):
    rig.put("MEMORY.md", "# Memory\n- [Fresh](fresh.md) — a hook\n")
    rig.put("fresh.md", "fresh\n")


@pytest.mark.parametrize("yes", [False, True])
@pytest.mark.parametrize(
    ("count", "remake"), [(6, init), (1, init), (0, init_and_add), (6, init_and_add), (2, by_an_agent)]
)
@pytest.mark.slow(keep=4)
def test_a_store_that_was_deleted_and_made_again_gets_a_fresh_copy(make_rig, remote, count, remake, yes):
    rig = make_rig(notes(count))
    remote.join(rig)
    shutil.rmtree(rig.root)
    rig.idle()
    remake(rig)
    rig.idle()
    assert rig.sync(yes=yes)["ok"]
    assert notes(count).keys() <= remote.paths() == rig.files().keys()
    assert set(notes(count)["MEMORY.md"].splitlines()) <= set(rig.text().splitlines())
    assert ("fresh.md" in remote.paths()) == (remake is not init)


@pytest.mark.slow
def test_the_scheduled_sync_fetches_a_store_that_was_deleted_while_memd_was_down(box, remote):
    box.write_config('[sync]\nevery = "200ms"\n')
    root = box.make_store("mem", notes(6))
    box.start()
    assert box.client(root).sync(remote=str(remote.path), name="team")["ok"]
    head = remote.head()
    box.stop()
    shutil.rmtree(root)
    box.start()
    assert box.memctl("init", root).returncode == 0
    wait_for(lambda: (root / "MEMORY.md").read_text() == notes(6)["MEMORY.md"])
    assert box.client(root).sync()["ok"] and remote.head() == head and len(list(root.glob("n*.md"))) == 6


def delete_most(rig):
    for n in range(4):
        (rig.root / f"n{n}.md").unlink()


def empty_most(rig):
    for n in range(4):
        rig.put(f"n{n}.md", "")


def empty_the_index(rig):
    rig.put("MEMORY.md", "")


@pytest.mark.parametrize("accident", [delete_most, empty_most, empty_the_index])
@pytest.mark.slow(keep=1)
def test_no_push_or_pull_loses_most_of_a_store_without_yes(make_rig, remote, accident):
    a, b = make_rig(notes(6)), make_rig(EMPTY)
    remote.join(a), remote.join(b)
    head = remote.head()
    accident(a)
    a.idle()
    [problem] = a.sync()["problems"]
    assert "--yes" in problem and remote.head() == head

    seq = re.search(r"memctl restore --all --seq (\d+) --apply", problem)[1]
    a.restore(all=True, seq=int(seq), apply=True)
    assert a.sync()["ok"] and a.files() == b.files()

    accident(a)
    a.idle()
    assert a.sync(yes=True)["ok"]
    assert "--yes" in b.sync()["problems"][0] and b.text("n0.md") == "note 0\n" and b.text()
    assert b.sync(yes=True)["ok"] and a.files() == b.files()


def test_moving_every_record_or_removing_the_only_one_is_no_accident(make_rig, remote):
    many, one = make_rig(notes(6)), make_rig(notes(1))
    remote.join(many), remote.join(one, "one")
    many.commit(*({"op": "move", "id": f"n{n}", "path": f"old/n{n}.md"} for n in range(6)))
    (one.root / "n0.md").unlink()
    one.idle()
    assert many.sync()["ok"] and "old/n5.md" in remote.paths() and "n5.md" not in remote.paths()
    assert one.sync()["pushed"] == ["n0"]


@pytest.mark.parametrize("command", [("rebase", "other"), ("merge", "other"), ("stash", "pop")])
def test_sync_waits_while_git_is_in_the_middle_of_something(make_rig, remote, command):
    rig = make_rig(notes(1))
    for step in (
        ("init", "-b", "main"),
        ("add", "-A"),
        ("commit", "-m", "start"),
        ("checkout", "-b", "other"),
    ):
        git(rig, *step)
    rig.put("n0.md", "theirs\n")
    git(rig, *(("stash",) if "pop" in command else ("commit", "-am", "theirs")))
    git(rig, "checkout", "main")
    rig.put("n0.md", "ours\n")
    git(rig, "commit", "-am", "ours")
    rig.idle()
    remote.join(rig)
    head = remote.head()
    assert git(rig, *command, check=False).returncode and "<<<<<<<" in rig.text("n0.md")
    rig.idle()
    assert run.job(rig.store).startswith("waited for git")
    assert "git status" in rig.sync(yes=True)["problems"][0] and remote.head() == head


def test_a_record_is_as_old_on_every_machine(make_rig, remote):
    a, b, late = make_rig(), make_rig(EMPTY), make_rig(EMPTY)
    then = time.time() - 300 * DAY
    a.put("old.md", "from last winter\n")
    os.utime(a.root / "old.md", (then, then))
    remote.join(a), remote.join(b)
    a.add("other"), a.sync(), remote.join(late)
    for rig in (b, late):
        assert rig.store.doc("old").touched == pytest.approx(then, abs=2)
        assert (rig.root / "old.md").stat().st_mtime == pytest.approx(then, abs=2)
    a.edit("old", append="news"), a.sync()
    b.clock.advance(10 * DAY)
    b.sync()
    assert b.store.doc("old").touched == pytest.approx(time.time(), abs=60)


@pytest.mark.parametrize("obstacle", ["a branch named memd", "a stale lock"])
@pytest.mark.slow(keep=1)
def test_a_refused_push_gives_the_reason_that_git_gave(rig, remote, obstacle):
    remote.join(rig, "first")
    if obstacle == "a stale lock":
        (remote.path / "refs/heads/memd/team.lock").touch()
    else:
        commit = remote.git("rev-parse", "memd/first")
        remote.git("update-ref", "-d", "refs/heads/memd/first")
        remote.git("update-ref", "refs/heads/memd", commit)
    [problem] = remote.join(rig)["problems"]
    assert ("team.lock" if obstacle == "a stale lock" else "'refs/heads/memd' exists") in problem


def test_a_sha256_remote_works(make_rig, tmp_path):
    remote = Remote(tmp_path, "--object-format=sha256")
    a, b = make_rig(notes(2)), make_rig(EMPTY)
    assert remote.join(a)["ok"] and remote.join(b)["ok"]
    a.edit("n0", append="from a"), b.edit("n1", append="from b")
    shutil.rmtree(b.home / "derived")
    b.restart()
    assert all(rig.sync()["ok"] for rig in (a, b, a)) and a.files() == b.files()
    assert "from b" in a.text("n1.md") and a.sync()["pushed"] == []


@pytest.mark.parametrize("chosen_by", ["PATH", "GIT_SSH", "GIT_SSH_COMMAND", "core.sshCommand"])
def test_ssh_never_prompts_or_shares_a_connection(rig, tmp_path, monkeypatch, chosen_by):
    """`make e2e` has the same against a real server."""
    ssh = tmp_path / "my tools/ssh"
    ssh.parent.mkdir()
    ssh.write_text(
        f'#!/bin/sh\necho "$@" > {tmp_path}/args\necho "Permission denied (publickey)." >&2\nexit 255\n'
    )
    ssh.chmod(0o755)
    own = f"{shlex.quote(str(ssh))} -o ControlMaster=auto"
    for name in ("SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    if chosen_by == "core.sshCommand":
        git(rig, "config", "--global", chosen_by, own)
    else:
        values = {"PATH": f"{ssh.parent}:{os.environ['PATH']}", "GIT_SSH": str(ssh), "GIT_SSH_COMMAND": own}
        monkeypatch.setenv(chosen_by, values[chosen_by])
    result = rig.sync(remote="ssh://git@127.0.0.1/team.git", name="team")
    args = (tmp_path / "args").read_text()
    assert args.startswith("-o BatchMode=yes -o ControlMaster=no -o ControlPath=none ")
    assert ("ControlMaster=auto" in args) == chosen_by.lower().endswith("command")
    assert result["remote"] == "ssh://git@127.0.0.1/team.git" and "no SSH_AUTH_SOCK" in result["problems"][0]
