"""Controls memd as a systemd user service with socket activation: see `managers.Backend`."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from memd import errors, paths
from memd.service import tool, units
from memd.service.units import SERVICE, SOCKET

NAME = "systemd"
LOGS = f"journalctl --user -u {SERVICE}"
render = units.systemd


def files() -> list[Path]:
    return [Path(paths.home(), ".config/systemd/user", name) for name in (SOCKET, SERVICE)]


def runs() -> bool:
    try:
        environment = _systemctl("show-environment").split("\n")
    except errors.Unavailable:
        return False
    if tool.in_login_home():
        return True
    # The manager reads units only from its own HOME, so that must be ours. It quotes an odd path as $'...'.
    homes = [line.removeprefix("HOME=") for line in environment if line.startswith("HOME=")]
    escaped = paths.home().replace("\\", "\\\\").replace("'", "\\'")
    return all(home in (paths.home(), f"$'{escaped}'") for home in homes)


def serves(socket: str) -> bool:
    try:
        return units.listens_on(os.fsdecode(files()[0].read_bytes()), paths.home()) == socket
    except OSError:
        return False


def is_active() -> bool:
    return _succeeds("is-active", SERVICE)


def starts_on_connect() -> bool:
    return _succeeds("is-active", SOCKET)


def is_enabled() -> bool:
    return _succeeds("is-enabled", SERVICE)


def enable() -> None:
    # Enabling by path also links the units for a manager whose XDG_CONFIG_HOME is elsewhere.
    _systemctl("enable", *map(str, files()))
    reload()


def disable() -> None:
    if runs():
        _systemctl("disable", *(file.name for file in files() if file.exists()))
    # If no manager is running, the symlinks that `enable` made are still there, and would dangle.
    for file in files():
        for link in file.parent.glob(f"*.wants/{file.name}"):
            link.unlink()


def reload() -> None:
    _systemctl("daemon-reload")


def start() -> None:
    _succeeds("reset-failed", SOCKET, SERVICE)
    # Restart, since a socket unit stays active but unreachable after its socket file has been deleted.
    _systemctl("restart", SOCKET)
    _systemctl("start", SERVICE)


def stop() -> None:
    # Stop the socket first, or a client could start the service again. Stopping a unit that is not
    # installed fails, which matters only if the service is still active.
    if not _succeeds("stop", SOCKET, SERVICE) and is_active():
        _systemctl("stop", SERVICE)


def _succeeds(*arguments: str) -> bool:
    with contextlib.suppress(errors.Unavailable):
        _systemctl(*arguments)
        return True
    return False


def _systemctl(*arguments: str) -> str:
    # systemctl finds the manager through XDG_RUNTIME_DIR, which agents remove from the environment.
    defaults = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"} if tool.in_login_home() else {}
    return tool.run("systemctl", "--user", *arguments, env=defaults)
