import http.server
import shutil
import subprocess
import threading

import pytest

from memd import errors, limits
from memd.config.settings import IndexSettings, Settings
from memd.sync import repository, run
from memd.sync.exchange import Exchange

TOKEN = "ghp_" + "aB3x" * 9
EMPTY = {"MEMORY.md": ""}


def test_one_remote_holds_many_stores_and_the_repository_around_one_is_left_alone(make_rig, remote):
    one, other, again = make_rig({"one.md": "1"}), make_rig({"other.md": "2"}), make_rig(EMPTY)
    subprocess.run(["git", "init", "-q", one.root], check=True)
    before = {path: path.read_bytes() for path in (one.root / ".git").rglob("*") if path.is_file()}
    remote.join(one), remote.join(other, "second"), remote.join(again)
    assert again.ids() == ["one"] and other.ids() == ["other"]
    assert before == {path: path.read_bytes() for path in (one.root / ".git").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "params", [{}, {"remote": "--upload-pack=x:", "name": "a"}, {"remote": "/r", "name": "a/../b"}]
)
def test_a_missing_or_bad_remote_is_refused(rig, params):
    with pytest.raises(errors.Invalid):
        rig.sync(**params)
    assert run.status(rig.store) is None


def test_the_remote_is_not_trusted(make_rig, remote, tmp_path):
    rig = make_rig({"a.md": "a\n"})
    remote.join(rig)
    (rig.root / "out").symlink_to(tmp_path)

    def blob(data):
        return remote.git("hash-object", "-w", "--stdin", input=data)

    def tree(*rows):
        return remote.git("mktree", input="".join(f"{row}\n" for row in rows).encode())

    inner = tree(f"100644 blob {blob(b'x')}\tx.md")
    rows = [f"040000 tree {inner}\t{name}" for name in ("..", ".git", "out", "fine")]
    rows += [f"120000 blob {blob(b'/etc/passwd')}\ta.md", f"100755 blob {blob(b'#!')}\trun.sh"]
    rows += [
        f"100644 blob {blob(b'x' * (limits.FILE_BYTES + 1))}\thuge.md",
        f"100755 blob {blob(b'B')}\tB.md",
    ]
    rows += [f"100644 blob {blob(b'b')}\tb.md"]
    remote.git(
        "update-ref",
        "refs/heads/memd/team",
        remote.git("commit-tree", tree(*rows), "-p", "memd/team", "-m", "x"),
    )

    rig.settings = Settings(read_only=True)
    rig.restart()
    for _ in range(2):
        assert len(rig.sync()["problems"]) == 7
    assert rig.ids() == ["B", "a", "fine/x"] and rig.text("a.md") == "a\n" and rig.text() == "# Memory\n"
    assert not (tmp_path / "x.md").exists() and not (rig.root.parent / "x.md").exists()
    assert not (rig.root / "B.md").stat().st_mode & 0o111


def test_a_pull_that_removes_most_of_a_store_waits_for_yes(make_rig, remote):
    a, b = make_rig({f"n{n}.md": str(n) for n in range(5)}), make_rig(EMPTY)
    remote.join(a), remote.join(b)
    a.commit(*({"op": "remove", "id": f"n{n}"} for n in range(4)))
    a.sync(yes=True)
    assert "--yes" in b.sync()["problems"][0] and len(b.ids()) == 5
    assert b.sync(yes=True)["ok"] and b.ids() == ["n4"]


def test_a_file_with_a_secret_is_not_pushed(make_rig, remote):
    rig = make_rig({"a.md": "clean"})
    remote.join(rig)
    rig.edit("a", append=TOKEN, allow_secret=True)
    rig.move("a", "moved.md")
    rig.add("b")
    assert "secret" in rig.sync()["problems"][0]
    assert remote.paths() == {"MEMORY.md", "a.md", "b.md"} and TOKEN not in remote.git("log", "-p", "--all")
    rig.edit("a", body="clean again", force=True)
    assert rig.sync()["ok"] and remote.paths() == {"MEMORY.md", "moved.md", "b.md"}


def test_a_read_only_store_pulls_within_its_budget_and_never_pushes(make_rig, remote):
    writer = make_rig()
    reader = make_rig(
        EMPTY | {"mine.md": ""}, settings=Settings(read_only=True, index=IndexSettings(max_lines=10))
    )
    writer.commit(*({"op": "add", "id": f"n{n}", "title": "N", "hook": str(n)} for n in range(12)))
    remote.join(writer)
    head = remote.head()
    assert remote.join(reader)["ok"] and remote.head() == head
    assert reader.status()["budget"]["lines"] == 8 and not reader.findings("orphan").keys() - {"mine.md"}
    with pytest.raises(errors.Denied):
        reader.add("x")


def test_offline_and_a_rejected_push_show_in_status_and_heal(rig, remote):
    remote.join(rig)
    away = remote.path.rename(remote.path.with_name("away"))
    rig.add("a")
    assert "cannot fetch" in rig.sync()["problems"][0]
    away.rename(remote.path)
    hook = remote.path / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho closed for the night; exit 1\n")
    hook.chmod(0o755)
    rig.sync()
    assert "closed for the night" in run.status(rig.store)["problems"][0]
    hook.unlink()
    assert rig.sync()["pushed"] == ["MEMORY", "a"] and run.status(rig.store)["problems"] == []


def test_a_prompt_for_a_password_fails_at_once_and_no_password_is_shown(rig):
    class Guard(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Guard) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        results = [
            rig.sync(remote=f"http://{who}127.0.0.1:{server.server_port}/r", name="a")
            for who in ("", "u:hunter2@")
        ]
        server.shutdown()
    assert "Username" in results[0]["problems"][0] and "Authentication" in results[1]["problems"][0]
    assert "hunter2" not in str([results, run.status(rig.store), rig.log])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", range(1, 7))
@pytest.mark.slow(keep=1)
def test_a_kill_between_any_two_steps_heals_and_doubles_nothing(make_rig, remote, monkeypatch, step):
    a, b = make_rig({"n.md": "base\n"}), make_rig(EMPTY)
    remote.join(a), remote.join(b)
    a.edit("n", append="a1")
    a.sync()
    b.edit("n", append="b1")
    calls, note = iter(range(1, 99)), Exchange._save_state

    def dying(self, **values):
        if next(calls) == step:
            raise Killed
        note(self, **values)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Exchange, "_save_state", dying)
        b.sync()
    b.restart()
    (b.home / "derived/sync.git/refs/memd/remote.lock").touch()
    b.edit("n", append="b2")
    a.sync()
    a.edit("n", append="a2")
    assert all(rig.sync()["ok"] for rig in (a, b, a))
    assert a.files() == b.files() and sorted(a.text("n.md").split()) == ["a1", "a2", "b1", "b2", "base"]


def test_being_outrun_a_lost_copy_and_a_rewound_remote_lose_nothing(make_rig, remote, monkeypatch):
    a, b = make_rig(), make_rig(EMPTY)
    remote.join(a), remote.join(b)
    first, push = remote.head(), repository.Repository.push
    a.add("a"), b.add("b")

    def outrun(self, commit):
        monkeypatch.setattr(repository.Repository, "push", push)
        a.sync()
        push(self, commit)

    monkeypatch.setattr(repository.Repository, "push", outrun)
    assert b.sync()["ok"] and remote.paths() == {"MEMORY.md", "a.md", "b.md"}
    remote.git("update-ref", "refs/heads/memd/team", first)
    shutil.rmtree(a.home / "derived")
    a.restart()
    assert all(rig.sync()["ok"] for rig in (b, a, b)) and a.files() == b.files() and a.ids() == ["a", "b"]
