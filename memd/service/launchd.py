"""memd as a launchd agent. The daemon binds its own socket."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from pathlib import Path

from memd import errors, paths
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
    # Someone who has only logged in over SSH has no such domain.
    return sys.platform == "darwin" and tool.in_login_home() and _describe(_DOMAIN) is not None


def serves(socket: str) -> bool:
    if not files()[0].exists():
        return False
    import plistlib

    try:
        theirs = plistlib.loads(files()[0].read_bytes()).get("EnvironmentVariables", {})
        if named := theirs.get("MEMD_SOCKET"):
            return bool(named == socket)
        state = theirs.get("MEMD_HOME") or os.path.join(paths.home(), ".local/state/memd")
    except Exception:  # plistlib passes on whatever its parsers raise.
        return False
    return state == paths.state_dir() and socket == paths.socket_path() and not os.environ.get("MEMD_SOCKET")


def is_active() -> bool:
    # Only `list` has a promised format, but it covers just the caller's domain, which may not be the login's.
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
    """Deleting the plist does it."""


def reload() -> None:
    """`start` reads the plist afresh, since `stop` unloads it."""


def start() -> None:
    if _describe(_JOB) is None:
        tool.run("launchctl", "bootstrap", _DOMAIN, str(files()[0]))
    else:
        tool.run("launchctl", "kickstart", _JOB)


def stop() -> None:
    if _describe(_JOB) is None:
        return
    with contextlib.suppress(errors.Unavailable):  # It may answer "in progress".
        tool.run("launchctl", "bootout", _JOB)
    deadline = time.monotonic() + _UNLOAD_SECONDS
    while _describe(_JOB) is not None:
        if time.monotonic() > deadline:
            raise errors.Unavailable(f"launchd did not unload {_JOB}", f"See `{LOGS}`.")
        time.sleep(0.1)


def _describe(target: str) -> str | None:
    try:
        return tool.run("launchctl", "print", target)
    except errors.Unavailable:
        return None
