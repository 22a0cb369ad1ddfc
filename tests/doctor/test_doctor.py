import _socket
import errno
import json
import os
import shutil
import signal
import sys

import filelock
import pytest

from memd import doctor, system
from memd.doctor import agent_setup, daemon, filesystems, probe, round_trip, watch_limits
from memd.doctor import service as service_check
from memd.setup import service
from tests import prelude
from tests.cli.proxy import proxy


def fault(checks):
    """The one fault, as text. It must come with a fix."""
    (found,) = [check for check in checks if check.is_problem]
    assert found.fix
    return f"{found.name} {found.status}: {found.message} {found.fix}"


def tree(box):
    return {path: path.is_file() and path.read_bytes() for path in box.home.rglob("*")}


def sabotage(box, monkeypatch, code):
    """Run `code` in each Python that the doctor starts."""
    monkeypatch.setenv("PYTHONPATH", prelude.install(box.home, code)["PYTHONPATH"])


def test_a_sound_install_passes_and_nothing_is_started_or_left(inside):
    inside.write_config(f'[stores.mem]\npath = "{inside.make_store()}"\n')
    (inside.home / "tmp").mkdir()
    before = tree(inside)
    done = inside.memctl("doctor", "--json", env={"TMPDIR": str(inside.home / "tmp")})
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == 0, checks
    assert [checks[name]["status"] for name in ("config", "round_trip", "file_system")] == ["ok"] * 3
    assert tree(inside) == before


def test_faults_exit_1_with_their_fixes(inside):
    inside.write_config("[index]\nmax_line = 1\n")
    done = inside.memctl("doctor", env={"MEMD_AUTOSTART": "0", "MEMD_SOCKET": "/" + "x" * 200})
    assert done.returncode == 1
    assert "fix: The nearest valid name is max_lines" in done.stdout
    assert "fix: Set MEMD_SOCKET to a shorter path" in done.stdout
    assert "watch_limits" in done.stdout


def test_the_faults_of_a_running_daemon(inside, monkeypatch):
    store = inside.make_store()
    inside.start()
    inside.client(store).list()
    assert [check.status for check in daemon.checks()] == ["ok"] * 3
    assert doctor._roots(doctor._config()[0])[-1] == str(store)

    os.chmod(inside.socket, 0o666)
    assert "chmod 600" in fault(daemon.checks())
    os.chmod(inside.socket, 0o600)

    for change, status in (({"version": "0.0.1"}, "warning"), ({"protocol": 99}, "error")):

        def other(request, reply, change=change):
            return {**reply, "result": {**reply["result"], **change}}

        with proxy(inside, other) as path, monkeypatch.context() as patch:
            os.chmod(path, 0o600)
            patch.setenv("MEMD_SOCKET", path)
            assert fault(daemon.checks()).startswith(f"daemon {status}: the running daemon is memd")
        os.unlink(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert "another user" in fault(daemon.checks())

    with monkeypatch.context() as patch:
        patch.setattr(daemon, "HELLO_SECONDS", 0.1)
        inside.daemon.send_signal(signal.SIGSTOP)
        assert f"kill -9 {inside.daemon.pid}" in fault(daemon.checks())

    inside.kill()
    assert "stale" in fault(daemon.checks())

    shutil.rmtree(store)
    inside.start()
    assert "memctl stores --forget mem" in fault(daemon.checks())


def test_the_faults_with_no_daemon(inside, monkeypatch):
    monkeypatch.setenv("MEMD_AUTOSTART", "0")
    assert "MEMD_AUTOSTART" in fault(daemon.checks())

    def deny(*_):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    with monkeypatch.context() as patch:
        patch.setattr(_socket, "socket", type("Sandboxed", (_socket.socket,), {"connect": deny}))
        said = fault(daemon.checks())
    assert "sandbox" in said
    assert "MCP" in said

    inside.state.mkdir(parents=True)
    (inside.state / "memd.sock").touch()
    assert "not a socket" in fault(daemon.checks())


def test_the_faults_of_a_service(managed, monkeypatch):
    service.install()
    assert service_check.checks()[0].status == "ok"

    (managed.home / "idle").touch()
    assert "is not running memd" in fault(service_check.checks())
    assert "on first use" in daemon.checks()[-1].message
    with pytest.raises(FileNotFoundError):
        (managed.state / "memd.sock.lock").stat()  # Nothing connected, so nothing started.

    (managed.home / "enabled").unlink()
    assert "at login" in fault(service_check.checks())
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "/elsewhere")
    assert "memd.service differs from what" in fault(service_check.checks())
    (managed.home / "no-manager").touch()
    assert "does not answer" in fault(service_check.checks())


def test_the_faults_of_an_agent(inside):
    def faults():
        return {
            check.name: check for check in agent_setup.checks() if check.is_problem and "claude" in check.name
        }

    settings = inside.home / ".claude/settings.json"
    settings.parent.mkdir()
    assert set(faults()) == {"claude_hooks", "claude_mcp"}
    assert inside.memctl("setup", "claude", "--yes", "--no-service").returncode == 0
    assert faults() == {}
    settings.write_text(settings.read_text().replace(os.path.dirname(sys.executable), "/gone"))
    assert "/gone" in faults()["claude"].message
    settings.write_text("{")
    assert "settings.json" in faults()["claude"].message


@pytest.mark.slow
def test_a_round_trip_fails_if_the_watcher_is_deaf(inside, monkeypatch):
    sabotage(inside, monkeypatch, 'patch("memd.daemon.watcher.Watcher.add", lambda *_: None)')
    monkeypatch.setattr(round_trip, "TIMEOUT_SECONDS", 4)
    assert "nothing happened in 4 s" in fault(round_trip.checks())


def test_a_round_trip_names_a_broken_install(inside, monkeypatch):
    sabotage(inside, monkeypatch, "import sys\nsys.modules['filelock'] = None\n")
    assert "filelock" in fault(round_trip.checks())
    assert "filelock" in fault(filesystems.checks([]))


def test_the_faults_of_a_file_system(inside, monkeypatch):
    root = str(inside.make_store())
    changed = os.stat(root).st_mtime_ns

    def tried(mounts=""):
        return filesystems.judge(probe.abilities(root, mounts))

    def no_locks(*_, **__):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    assert [check.status for check in tried()] == ["ok"]
    assert "network mount" in fault(tried(f"host:/x {inside.home} nfs4 rw 0 0\n"))
    with monkeypatch.context() as patch:
        patch.setattr(system, "HAS_RENAME_FLAGS", False)
        assert "no atomic swap" in fault(tried())
    for lock in (no_locks, lambda *_, **__: True):
        monkeypatch.setattr(filelock, "lock_descriptor", lock)
        assert "cannot lock" in fault(tried())
    assert os.stat(root).st_mtime_ns == changed

    sabotage(inside, monkeypatch, "import time\ntime.sleep(60)\n")
    monkeypatch.setattr(filesystems, "TIMEOUT_SECONDS", 0.1)
    assert "did not answer" in fault(filesystems.checks([root]))


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
@pytest.mark.parametrize("kind", ["instances", "watches"])
def test_a_full_watch_limit(tmp_path, kind):
    (limits := tmp_path / "sys/fs/inotify").mkdir(parents=True)
    (tmp_path / "1").symlink_to(f"/proc/{os.getpid()}")
    for each in ("instances", "watches"):
        (limits / f"max_user_{each}").write_text("1\n" if each == kind else "9999\n")
    descriptor = system._libc.inotify_init()
    try:
        system._libc.inotify_add_watch(descriptor, bytes(tmp_path), 2)
        assert f"sysctl fs.inotify.max_user_{kind}=" in fault(watch_limits.checks(tmp_path))
    finally:
        os.close(descriptor)


@pytest.mark.parametrize(
    ("file", "key"),
    [
        (".claude/settings.local.json", "disableAllHooks"),
        ("managed/managed-settings.json", "allowManagedHooksOnly"),
        (".claude/.config.json", "numStartups"),
    ],
)
@pytest.mark.slow(keep=1)
def test_settings_that_keep_memd_out_of_claude_code(inside, monkeypatch, file, key):
    monkeypatch.chdir(inside.home)
    monkeypatch.setattr(system, "CLAUDE_MANAGED_DIR", str(inside.home / "managed"))
    assert inside.memctl("setup", "claude", "--yes", "--no-service").returncode == 0
    assert not any(check.is_problem for check in agent_setup.checks())
    (inside.home / file).parent.mkdir(exist_ok=True)
    (inside.home / file).write_text(json.dumps({key: True}))
    assert file in fault(agent_setup.checks())
