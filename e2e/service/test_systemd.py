"""The service under a real systemd. These run before the agents' tests cut this process off the network."""

import json
import os
import shutil

import pytest

from e2e.service import container
from memd.version import __version__
from tests.sandbox import wait_for

FIRST_RELEASE = "d2c2635"
pytestmark = [
    pytest.mark.skipif(
        os.geteuid() != 0 or not shutil.which("mmdebstrap"), reason="needs root and mmdebstrap"
    ),
    pytest.mark.timeout(600),
]


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    root = tmp_path_factory.mktemp("debian") / "root"
    container.build(root)
    with container.booted(root) as booted:
        yield booted
    shutil.rmtree(root)


@pytest.fixture
def ann(system):
    """Her shell. Each test starts with nothing installed, and must be able to uninstall."""
    system.install()
    yield system.run
    system.run("memctl service remove; memctl stop")
    assert (
        system.run("find ~/.config/systemd ! -type d; pgrep -u ann -f '^[^ ]*python -m memd' || true") == ""
    )
    system.run("rm -rf ~/.local ~/.ssh")


def service_pid(ann):
    return int(ann("systemctl --user show --property=MainPID --value memd"))


def status(ann):
    return json.loads(ann("memctl list >/dev/null; memctl status --json"))


def test_install_takes_over_and_the_socket_starts_the_daemon(ann):
    ann("memctl add a --title A --hook a")
    autostarted = status(ann)["pid"]
    ann("memctl service install")
    assert autostarted != status(ann)["pid"] == service_pid(ann)
    assert {check["status"] for check in json.loads(ann("memctl doctor --json"))["checks"]} <= {"ok", "note"}

    ann("systemctl --user stop memd.service")
    assert service_pid(ann) == 0 and "a" in ann("MEMD_AUTOSTART=0 memctl list") and service_pid(ann)
    ann("memctl stop")
    assert ann("systemctl --user is-active memd.socket", check=False) == "inactive"
    assert status(ann)["pid"] == service_pid(ann)


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_daemon_that_is_killed_or_hangs_is_started_again(ann, signal):
    ann("memctl service install; memctl add a --title A --hook a")
    old = service_pid(ann)
    ann(f"kill -{signal} {old}")
    wait_for(lambda: service_pid(ann) not in (0, old), timeout=60)
    assert status(ann)["records"] == 1
    cause = "watchdog" if signal == "STOP" else "signal"
    assert f"Failed with result '{cause}'" in ann("journalctl --user -u memd -n 8")


def test_a_sound_daemon_outlives_the_watchdog_and_stop_ends_a_hung_one(ann):
    ann("memctl service install")
    pid, last_ping = service_pid(ann), "systemctl --user show --property=WatchdogTimestampMonotonic memd"
    first = ann(last_ping)
    wait_for(lambda: ann(last_ping) != first)
    assert ann(f"kill -STOP {pid}; memctl stop") == f"stopped memd (pid {pid})" and service_pid(ann) == 0


def test_an_upgrade_replaces_the_daemon_and_keeps_its_history(ann, system):
    system.install(FIRST_RELEASE)
    ann("memctl service install; memctl add a --title A --hook a --reason before")
    assert status(ann)["version"] == "0.1.0"
    system.install()
    assert (status(ann)["version"], status(ann)["pid"]) == (__version__, service_pid(ann))
    assert "before" in ann("memctl history") and "memctl service install" in ann("memctl doctor", check=False)
    ann("memctl service install; memctl doctor")
    assert ann("systemctl --user show --property=WatchdogUSec --value memd") == "30s"


def test_a_strict_umask_holds_under_the_service(ann):
    ann("umask 077; memctl service install; memctl add a --title A --hook a")
    assert ann("stat -c %a ~/.local/share/memd/user{,/*.md}").split() == ["700", "600", "600"]


def test_sync_names_the_missing_agent_and_its_advice_works(ann):
    ann(
        """mkdir -m 700 ~/.ssh; cd ~/.ssh; git init -q --bare team.git
        ssh-keygen -q -N '' -f key; mv key.pub authorized_keys
        ssh-keyscan 127.0.0.1 > known_hosts
        systemd-run --user --unit agent ssh-agent -D -a ~/.ssh/agent
        until SSH_AUTH_SOCK=~/.ssh/agent ssh-add key; do sleep 0.1; done
        memctl service install; memctl add a --title A --hook a"""
    )
    shell, sync = (
        "export SSH_AUTH_SOCK=~/.ssh/agent",
        "memctl sync --remote ssh://ann@127.0.0.1/~/.ssh/team.git --name t",
    )
    [problem] = json.loads(ann(f"{shell}; {sync} --json", check=False))["problems"]
    assert "no SSH_AUTH_SOCK" in problem and "ssh://ann@" in problem
    ann(f"{shell}; {problem.split('`')[-2]}; {sync}")
