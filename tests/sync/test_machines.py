"""Sync between real daemons. Each sandbox is a machine."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import memd
from memd.client import environment
from tests.sandbox import Sandbox, copy_store, shared_stores, wait_for


@pytest.fixture(scope="module")
def machines():
    with Sandbox() as one, Sandbox() as two:
        for box in one, two:
            box.write_config(
                '[stores.often]\npath = "~/often"\nsync.every = "1s"\n'
                '[stores.replica]\npath = "~/replica"\nread_only = true\nsync.every = "1s"\n'
            )
            box.start()
        yield one, two


def files(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def join(box, folder, remote):
    client = box.client(box.home / folder)
    client.init()
    assert client.sync(remote=remote.path, name="team")["ok"]
    return client


def test_two_machines_add_ten_each_rewrite_one_and_end_the_same(machines, remote):
    one, two = machines
    first = join(one, "here", remote)
    first.add("deploy", title="Deploys", hook="how", body="By hand.\n")
    first.sync()
    second = join(two, "there", remote)
    for name, client in ("one", first), ("two", second):
        client.commit({"op": "add", "id": f"{name}-{n}", "title": name, "hook": f"{n}"} for n in range(10))
        client.edit("deploy", body=f"As {name} does it.\n", force=True)
    assert first.sync()["ok"]
    clashed = two.memctl("sync", "--store", "./there")
    assert clashed.returncode == 1
    assert "memctl resolve deploy --keep A --store /" in clashed.stderr
    assert first.sync()["conflicts"] == ["deploy"]

    here = files(one.home / "here")
    assert here == files(two.home / "there")
    for id in (f"{name}-{n}" for name in ("one", "two") for n in range(10)):
        assert here["MEMORY.md"].count(f"({id}.md)".encode()) == 1
        assert f"{id}.md" in here
    (copy,) = (path for path in here if ".conflict-" in path)
    assert b"As one does it." in here["deploy.md"]
    assert b"As two does it." in here[copy]

    assert two.memctl("resolve", "deploy", "--keep", "B", "--store", "./there").returncode == 0
    assert second.sync()["ok"] and first.sync()["ok"]
    assert first.get("deploy")["body"].strip() == "As two does it."
    assert files(one.home / "here").keys() == here.keys() - {copy}


def test_a_new_machine_gets_a_whole_store_with_init_and_one_sync(machines, remote):
    one, two = machines
    if real := [store for store in shared_stores() if store.name == "s12"]:
        root = copy_store(real[0], one.home / "whole")
    else:
        root = one.make_store("whole", {"MEMORY.md": "# Ours\r\n- [A](in/a.md) — a\r\n", "in/a.md": "é"})
    before = files(root)
    assert one.client(root).sync(remote=remote.path, name="team")["ok"]
    assert two.memctl("init", "whole").returncode == 0
    relative = ("--remote", "remote.git", "--name", "team", "--store", two.home / "whole")
    assert two.json("sync", *relative, cwd=remote.path.parent)["remote"] == str(remote.path)
    assert files(two.home / "whole") == files(root) == before


def test_the_schedule_syncs_and_a_read_only_replica_only_pulls(machines, remote):
    one, two = machines
    writer, replica = join(one, "often", remote), join(two, "replica", remote)
    (two.home / "replica/stray.md").write_text("Written behind memd's back.\n")
    writer.add("news", title="News", hook="by itself")
    wait_for((two.home / "replica/news.md").exists)
    assert replica.sync()["pushed"] == []
    assert remote.paths() == {"MEMORY.md", "news.md"}
    assert {job["name"] for job in replica.status()["jobs"]} <= {"sync", "prune"}
    for client in writer, replica:
        client.sync(off=True)
        assert client.status()["sync"] is None
        assert "sync" not in [job["name"] for job in client.status()["jobs"]]


def test_a_failure_exits_1_and_shows_in_status(machines, remote):
    box = machines[0]
    root = box.make_store("offline")
    failed = box.memctl("sync", "--store", root, "--remote", "gone.git", "--name", "team")
    assert failed.returncode == 1
    assert f"git ls-remote {box.home}/gone.git" in failed.stderr
    assert box.client(root).status()["sync"] is None
    assert box.client(root).sync(remote=remote.path, name="team")["ok"]
    shutil.rmtree(remote.path)
    assert box.memctl("sync", "--store", root).returncode == 1
    status = box.memctl("status", "--store", root)
    assert "with 1 problem" in status.stdout
    assert "cannot fetch" in status.stderr
    with pytest.raises(memd.Invalid, match="empty"):
        box.client(root).sync(remote="")


def test_an_edit_passes_a_hung_sync_and_a_kill_in_it_heals(machines, remote, tmp_path):
    one, two = machines
    client = join(one, "killed", remote)
    client.add("log", title="Log", hook="lines", body="first\n")
    hold, entered, hook = tmp_path / "hold", tmp_path / "entered", remote.path / "hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n: > '{entered}'\nwhile [ -e '{hold}' ]; do sleep 0.02; done\n")
    hook.chmod(0o755)
    hold.touch()
    with ThreadPoolExecutor() as pool:
        try:
            syncing = pool.submit(client.sync)
            wait_for(entered.exists)
            assert client.edit("log", append="second")["changed"]
            assert not syncing.done()
            one.kill()
            with pytest.raises(memd.OutcomeUnknown, match="sync"):
                syncing.result(5)
        finally:
            hold.unlink()
    one.start()
    assert client.sync()["ok"]
    assert join(two, "killed", remote).get("log")["body"].split() == ["first", "second"]
    assert files(one.home / "killed") == files(two.home / "killed")
    subprocess.run(["git", f"--git-dir={remote.path}", "fsck"], env=one.env, check=True, capture_output=True)


def test_an_autostarted_daemon_gets_the_users_way_to_a_remote_and_not_their_repository(monkeypatch):
    kept = {"GIT_SSH_COMMAND", "XDG_CONFIG_HOME", "DBUS_SESSION_BUS_ADDRESS", "SSL_CERT_FILE", "https_proxy"}
    dropped = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_CONFIG_PARAMETERS", "GIT_SSL_NO_VERIFY"}
    for name in kept | dropped:
        monkeypatch.setenv(name, "x")
    assert environment.for_daemon("/unused").keys() & (kept | dropped) == kept
