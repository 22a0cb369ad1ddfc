import os
import signal

import pytest

import memd
from memd.service import managers
from memd.setup import service
from tests import prelude
from tests.sandbox import is_running, wait_for


def calls(box):
    """The calls that change something, since the last look."""
    lines = (box.home / "calls").read_text().split("\n")[:-1]
    (box.home / "calls").write_text("")
    return [line for line in lines if not line.startswith(("show-", "is-"))]


def unit_pid(box):
    return int((box.home / "pid").read_text())


@pytest.mark.slow
def test_install_hands_over_autostart_defers_and_remove_leaves_nothing(managed):
    box, folder = managed, managed.home / ".config/systemd/user"
    autostarted = memd.Client().hello()["pid"]
    assert f"write {folder}/memd.service" in service.describe_install()
    assert not folder.exists()

    assert box.json("service", "install").items() >= {"manager": "systemd", "installed": True}.items()
    assert not is_running(autostarted)
    assert wait_for(box.pid) == unit_pid(box)
    assert f"enable {folder}/memd.socket {folder}/memd.service" in calls(box)
    assert service.install() == service.describe_install() == calls(box) == []

    first = unit_pid(box)
    assert box.json("stop") == {"pid": first}
    assert calls(box) == ["stop memd.socket memd.service"]
    assert memd.Client().hello()["pid"] == unit_pid(box) != first
    assert calls(box)[-1] == "start memd.service"

    last = unit_pid(box)
    assert box.json("service", "remove")["installed"] is False
    assert not is_running(last)
    assert calls(box)[1:] == ["disable memd.socket memd.service", "daemon-reload"]
    assert list(folder.iterdir()) == service.remove() == []


def test_status_and_audit_do_not_connect_to_a_socket_that_would_start_the_daemon(managed):
    service.install()
    (managed.home / "idle").touch()
    done = managed.memctl("status")
    assert done.returncode == 6
    assert "starts when a command needs it" in done.stderr
    assert managed.json("audit", "--store", managed.make_store())["findings"] == []
    assert managed.log() == []
    (managed.home / "idle").unlink()
    assert managed.json("status")["pid"] == unit_pid(managed)


def test_a_service_that_cannot_start_is_reported_and_autostart_still_works(managed):
    (managed.home / "broken").touch()
    with pytest.raises(memd.Unavailable, match=r"Job for memd\.service failed") as failure:
        service.install()
    assert "journalctl" in failure.value.hint
    calls(managed)
    pid = memd.Client().hello()["pid"]
    assert calls(managed)[-2:] == ["start memd.service", "stop memd.socket memd.service"]

    (managed.home / "no-manager").touch()
    wants = managed.home / ".config/systemd/user/default.target.wants"
    wants.mkdir()
    (wants / "memd.service").symlink_to("../memd.service")
    service.remove()
    assert not is_running(pid)
    assert not managers.is_installed()
    assert list(wants.iterdir()) == []


def test_the_environment_is_carried_and_other_sockets_do_not_defer(managed, monkeypatch):
    (managed.home / "broken").touch()
    for name in ("MEMD_HOME", "MEMD_SOCKET", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, f"~/{name} 1%")
    with pytest.raises(memd.Unavailable):
        service.install()
    text = (managed.home / ".config/systemd/user/memd.service").read_text()
    for name in ("MEMD_HOME", "MEMD_SOCKET", "CLAUDE_CONFIG_DIR"):
        assert f'Environment="{name}={managed.home}/{name} 1%%"\n' in text
    assert managers.serving(f"{managed.home}/MEMD_SOCKET 1%")
    assert not managers.serving(managed.socket)


def test_a_bad_config_stops_the_install_before_anything_changes(managed):
    managed.write_config("nonsense = 1\n")
    with pytest.raises(memd.Invalid, match="nonsense"):
        service.install()
    assert not managers.is_installed()
    assert calls(managed) == []


def test_the_manager_of_another_home_does_not_count(managed, monkeypatch):
    assert managers.manager() == "systemd"
    monkeypatch.setenv("MANAGER_HOME", "/home/other")
    assert managers.manager() is None


def test_with_no_manager_install_says_so_and_writes_nothing(inside):
    done = inside.memctl("service", "install")
    assert done.returncode == 0
    assert "no user service manager" in done.stdout
    assert "autostart" in done.stdout
    assert [path.name for path in inside.home.iterdir()] == ["bin"]


def test_stop_has_the_service_manager_end_a_daemon_that_hangs(managed):
    box = managed
    box.json("service", "install")
    pid, systemctl = wait_for(box.pid), box.home / "bin/systemctl"
    systemctl.write_text(systemctl.read_text().replace("&& kill ", "&& kill -9 "))
    os.kill(pid, signal.SIGSTOP)
    impatient = prelude.install(box.home, 'patch("memd.client.process._ANSWER_SECONDS", 0.2)')
    assert box.json("stop", env=impatient) == {"pid": pid} and not is_running(pid)


def test_the_service_keeps_a_strict_umask(managed):
    before = os.umask(0o077)
    try:
        service.install()
    finally:
        os.umask(before)
    assert "\nUMask=0077\n" in (managed.home / ".config/systemd/user/memd.service").read_text()
