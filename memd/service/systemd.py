"""memd under a systemd user manager."""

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
    # A manager reads units from its own home only. It prints an unusual path as $'...'.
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
    # By path, which also links the units for a manager whose XDG_CONFIG_HOME is elsewhere.
    _systemctl("enable", *map(str, files()))
    reload()


def disable() -> None:
    if runs():
        _systemctl("disable", *(file.name for file in files() if file.exists()))
    # With no manager to ask, the links that `enable` made would be left to dangle.
    for file in files():
        for link in file.parent.glob(f"*.wants/{file.name}"):
            link.unlink()


def reload() -> None:
    _systemctl("daemon-reload")


def start() -> None:
    _succeeds("reset-failed", SOCKET, SERVICE)
    # A socket unit stays active after its file has been deleted, and then nobody can reach it.
    _systemctl("restart", SOCKET)
    _systemctl("start", SERVICE)


def stop() -> None:
    # The socket goes first, or a client could start the service again. Stopping an unknown unit fails.
    if not _succeeds("stop", SOCKET, SERVICE) and is_active():
        _systemctl("stop", SERVICE)


def _succeeds(*words: str) -> bool:
    with contextlib.suppress(errors.Unavailable):
        _systemctl(*words)
        return True
    return False


def _systemctl(*words: str) -> str:
    # Agents strip XDG_RUNTIME_DIR, by which systemctl finds the manager.
    usual = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"} if tool.in_login_home() else {}
    return tool.run("systemctl", "--user", *words, env=usual)
