"""Builds the text of the systemd units and the launchd plist. No I/O."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from memd import errors

SERVICE = "memd.service"
SOCKET = "memd.socket"
LABEL = "local.memd"
PLIST = f"{LABEL}.plist"
CARRIED = ("MEMD_HOME", "MEMD_SOCKET", "CLAUDE_CONFIG_DIR")
"""The environment variables that are copied from the installing shell into the service."""

_WATCHDOG_SECONDS = 30
_STOP_SECONDS = 20
"""The time between SIGTERM and SIGKILL, in which to finish queued writes."""
_UNWRITABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")

_SERVICE = """\
[Unit]
Description=memd, the daemon for agents' Markdown memory
Requires={socket_unit}
After={socket_unit}

[Service]
Type=notify
ExecStart={command}
WorkingDirectory=/
{environment}
Restart=on-failure
RestartSec=1
# A daemon that hangs is killed and started again. SIGKILL, since a core dump would hold the notes.
WatchdogSec={watchdog}
WatchdogSignal=SIGKILL
TimeoutStopSec={stop_seconds}
# A bad config ends memd with this status, and would do so again.
RestartPreventExitStatus={bad_config}
NoNewPrivileges=yes

[Install]
# Started at login, not just on first use, so that edits from outside are recorded.
WantedBy=default.target
Also={socket_unit}
"""

_SOCKET = """\
[Unit]
Description=memd's socket

[Socket]
ListenStream={path}
SocketMode=0600
DirectoryMode=0700
RemoveOnStop=yes

[Install]
WantedBy=sockets.target
"""


class Target(NamedTuple):
    """What a service runs, and where it listens."""

    command: tuple[str, ...]
    socket: str
    environment: Mapping[str, str]
    umask: int | None = None
    """The user's own, if it is stricter than a service manager's."""


def systemd(target: Target) -> dict[str, bytes]:
    """Return the content of the socket unit and the service unit, by file name."""
    _check(target)
    if target.socket.endswith((" ", "\\")):
        raise _unwritable(target.socket)
    command = target.command
    if re.search(r"""["'\\$]""", command[0]):
        # systemd refuses or misreads these in a program's path, but not in an argument.
        command = ("/bin/sh", "-c", 'exec "$0" "$@"', *command)
    words = " ".join(_quoted(word).replace("$", "$$") for word in command)
    return _units(words, target.socket.replace("%", "%%"), target.environment, target.umask)


def launchd(target: Target) -> dict[str, bytes]:
    """Return the content of the plist, by file name."""
    _check(target)
    return _plist(target.command, target.environment, target.umask)


def generic() -> dict[str, bytes]:
    """Return the files that are checked in under systemd/ and launchd/, by path.

    They work for any user who has memd in ~/.local/bin, where pipx and uv put it.
    """
    units = _units('"%h/.local/bin/memd"', "%h/.local/state/memd/memd.sock", {})
    plist = _plist(("/bin/sh", "-c", 'exec "$HOME/.local/bin/memd"'), {})
    return {f"systemd/{name}": text for name, text in units.items()} | {f"launchd/{PLIST}": plist[PLIST]}


def listens_on(socket_unit: str, home: str) -> str | None:
    """Return the socket path in the text of a socket unit, with `%h` and `%%` expanded."""
    found = re.search(r"^ListenStream=(.*?)\s*$", socket_unit, re.MULTILINE)
    return re.sub("%[%h]", lambda mark: home if mark[0] == "%h" else "%", found[1]) if found else None


def _units(
    command: str, socket: str, environment: Mapping[str, str], umask: int | None = None
) -> dict[str, bytes]:
    lines = [f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()]
    # The manager's own environment may set these, and the daemon would then disagree with the socket unit.
    if unset := [name for name in CARRIED if name not in environment]:
        lines.append(f"UnsetEnvironment={' '.join(unset)}")
    if umask is not None:
        lines.append(f"UMask={umask:04o}")
    service = _SERVICE.format(
        socket_unit=SOCKET,
        command=command,
        environment="\n".join(lines),
        bad_config=errors.Invalid.exit_code,
        watchdog=_WATCHDOG_SECONDS,
        stop_seconds=_STOP_SECONDS,
    )
    return {SOCKET: _SOCKET.format(path=socket).encode(), SERVICE: service.encode()}


def _plist(
    command: tuple[str, ...], environment: Mapping[str, str], umask: int | None = None
) -> dict[str, bytes]:
    import plistlib

    job = {
        "Label": LABEL,
        "ProgramArguments": list(command),
        "EnvironmentVariables": {**environment, "MEMD_SERVICE": "launchd"},
        "WorkingDirectory": "/",
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": _STOP_SECONDS,
        # By default a job cannot read a file that iCloud has evicted, since that would download it.
        "MaterializeDatalessFiles": True,
        **({} if umask is None else {"Umask": umask}),
        # By default launchd throttles a job's disk and processor use, and agent hooks wait for this job.
        "ProcessType": "Interactive",
    }
    return {PLIST: plistlib.dumps(job)}


def _quoted(word: str) -> str:
    """Quote one word for a systemd unit."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _check(target: Target) -> None:
    """Raise Invalid if a path has a character that a service file cannot hold."""
    for path in (*target.command, target.socket, *target.environment.values()):
        if _UNWRITABLE.search(path):
            raise _unwritable(path)


def _unwritable(path: str) -> errors.Invalid:
    return errors.Invalid(
        f"a service file cannot hold the path {path!a}",
        "Use a UTF-8 path with no control character and no space or backslash at its end. "
        "Without the service, memctl starts memd when it is needed.",
    )
