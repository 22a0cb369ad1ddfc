"""Controls memd as a launchd agent: see `managers.Backend`. The daemon binds its own socket."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from memd import errors, paths, system
from memd.service import tool, units

NAME = "launchd"
_DOMAIN = f"gui/{os.getuid()}"
_JOB = f"{_DOMAIN}/{units.LABEL}"
_UNLOAD_SECONDS = 30.0
LOGS = f"launchctl print {_JOB}"
render = units.launchd


def files() -> list[Path]:
    return [Path(paths.home(), "Library/LaunchAgents", units.PLIST)]


def runs() -> bool:
    # A user who is logged in only over SSH has no `gui` domain.
    return system.MACOS and tool.in_login_home() and _describe(_DOMAIN) is not None


def serves(socket: str) -> bool:
    if not files()[0].exists():
        return False
    import plistlib

    try:
        environment = plistlib.loads(files()[0].read_bytes()).get("EnvironmentVariables", {})
        if named := environment.get("MEMD_SOCKET"):
            return bool(named == socket)
        state = environment.get("MEMD_HOME") or os.path.join(paths.home(), ".local/state/memd")
    except Exception:  # plistlib lets its parsers' own exceptions through.
        return False
    return state == paths.state_dir() and socket == paths.socket_path() and not os.environ.get("MEMD_SOCKET")


def is_active() -> bool:
    # Prefer `list`, whose format is documented. It covers only the caller's domain, which may not be the
    # `gui` domain, so fall back to `print`.
    with contextlib.suppress(errors.Unavailable):
        for row in map(str.split, tool.run("launchctl", "list").split("\n")):
            if row[2:] == [units.LABEL]:
                return row[0].isdigit()
    return "state = running" in (_describe(_JOB) or "")


def starts_on_connect() -> bool:
    return False


def is_enabled() -> bool:
    disabled = tool.run("launchctl", "print-disabled", _DOMAIN)
    return not any(f'"{units.LABEL}" => {word}' in disabled for word in ("disabled", "true"))


def enable() -> None:
    tool.run("launchctl", "enable", _JOB)


def disable() -> None:
    """Do nothing: deleting the plist disables the job."""


def reload() -> None:
    """Do nothing: `stop` unloads the plist, so `start` reads it again."""


def start() -> None:
    if _describe(_JOB) is None:
        tool.run("launchctl", "bootstrap", _DOMAIN, str(files()[0]))
    else:
        tool.run("launchctl", "kickstart", _JOB)


def stop() -> None:
    """Unload the job, and wait until launchd has done so."""
    if _describe(_JOB) is None:
        return
    with contextlib.suppress(errors.Unavailable):  # `bootout` may fail with "in progress".
        tool.run("launchctl", "bootout", _JOB)
    deadline = time.monotonic() + _UNLOAD_SECONDS
    while _describe(_JOB) is not None:
        if time.monotonic() > deadline:
            raise errors.Unavailable(f"launchd did not unload {_JOB}", f"See `{LOGS}`.")
        time.sleep(0.1)


def _describe(target: str) -> str | None:
    """Return the output of `launchctl print` for a domain or job, or None if launchd does not have it."""
    try:
        return tool.run("launchctl", "print", target)
    except errors.Unavailable:
        return None
