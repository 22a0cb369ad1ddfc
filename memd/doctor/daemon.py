"""Check the socket, the daemon that listens on it, and the daemon's stores."""

import contextlib
import os
import shlex
import stat
import sys
import time
from typing import Any

from memd import errors, paths, phrases
from memd.client import environment, pid_file, upgrade
from memd.client.connection import Connection, Lost, NoDaemon, encode
from memd.doctor.check import Check
from memd.service import managers
from memd.version import PROTOCOL, __version__

HELLO_SECONDS = 3.0
_STORES_SECONDS = 15.0


def checks() -> list[Check]:
    socket = paths.socket_path()
    file_check = _socket_file(socket)
    if file_check.status == "error":
        return [file_check]
    backend = managers.serving(socket)
    if backend and managers.is_waiting(backend):
        return [
            file_check,
            Check("daemon", "note", f"memd is not running; {backend.NAME} starts it on first use"),
        ]
    deadline = time.monotonic() + HELLO_SECONDS
    try:
        connection = Connection(socket, deadline)
    except NoDaemon:
        if os.path.lexists(socket):
            fix = "Run `memctl stores` to start memd, which replaces it. `memctl log` may show the cause."
            file_check = Check(
                "socket", "warning", f"{socket} is stale: memd exited without removing it", fix
            )
        return [file_check, _not_running()]
    except errors.MemdError as error:
        return [Check("socket", "error", error.message, error.hint)]
    with contextlib.closing(connection):
        try:
            hello = connection.request(encode("hello", {}), deadline)
        except Lost as lost:
            return [
                file_check,
                Check("daemon", "error", f"the daemon on {socket} {lost}", _stuck_daemon_fix(socket)),
            ]
        except errors.MemdError as error:
            return [file_check, Check("daemon", "error", error.message, error.hint)]
        hello = hello if isinstance(hello, dict) else {}
        found = [file_check, _version(hello)]
        if hello.get("protocol") == PROTOCOL:
            found += _stores(connection)
        return found


def _socket_file(socket: str) -> Check:
    fix = "Move it away, or set MEMD_SOCKET to another path."
    try:
        status = os.stat(socket)
    except FileNotFoundError:
        return Check("socket", "note", f"there is no {socket} while memd is not running")
    except OSError as error:
        # Only a note, because the attempt to connect gives a better error.
        return Check("socket", "note", f"cannot inspect {socket}: {error.strerror}")
    if not stat.S_ISSOCK(status.st_mode):
        return Check("socket", "error", f"{socket} is not a socket", fix)
    if status.st_uid != os.geteuid():
        return Check("socket", "error", f"{socket} belongs to another user (uid {status.st_uid})", fix)
    if status.st_mode & 0o077:
        message = f"{socket} has mode {stat.S_IMODE(status.st_mode):04o}, which lets other users connect"
        return Check("socket", "warning", message, f"Run `chmod 600 {shlex.quote(socket)}`.")
    return Check("socket", "ok", f"only you can connect to {socket}")


def _not_running() -> Check:
    if environment.may_autostart():
        return Check("daemon", "note", "memd is not running; the next command or hook starts it")
    message = "memd is not running, and MEMD_AUTOSTART=0 keeps it from starting"
    return Check("daemon", "warning", message, "Run `memd`, or unset MEMD_AUTOSTART.")


def _stuck_daemon_fix(socket: str) -> str:
    pid = pid_file.read(socket) or "PID"
    return f"See `memctl log`. If memd is stuck, run `kill -9 {pid}`: no acknowledged write will be lost."


def _version(hello: dict[str, Any]) -> Check:
    if (hello.get("version"), hello.get("protocol")) == (__version__, PROTOCOL):
        return Check("daemon", "ok", f"memd {__version__} is running (pid {hello.get('pid')})")
    return Check(
        "daemon", "warning" if hello.get("protocol") == PROTOCOL else "error", *upgrade.mismatch(hello)
    )


def _stores(connection: Connection) -> list[Check]:
    try:
        listed = connection.request(encode("stores", {}), time.monotonic() + _STORES_SECONDS)
    except Lost as lost:
        fix = "Check that every store's disk or mount responds, and see `memctl log`."
        return [Check("stores", "error", f"the daemon {lost} when asked to list its stores", fix)]
    except errors.MemdError as error:
        return [Check("stores", "error", error.message, error.hint)]
    stores = listed["stores"]
    offline = [
        Check("stores", "warning", f"{each['name']} is offline: {each['problem']}", _offline_store_fix(each))
        for each in stores
        if each["state"] != "online"
    ]
    losses = [
        _lost_history(each["name"], each["lost_history"]) for each in stores if each.get("lost_history")
    ]
    found = [*offline, *losses] or [Check("stores", "ok", f"{len(stores)} known, none offline")]
    return [*found, _unreadable_projects(listed["unreadable"])] if listed.get("unreadable") else found


def _unreadable_projects(folders: list[str]) -> Check:
    message = (
        f"the daemon may not read {phrases.first_few(folders, 3)}, or is kept waiting, so it cannot serve "
        "a store inside them. macOS keeps a launchd agent out of Documents, Desktop and Downloads"
    )
    fix = (
        f"Answer the prompt, or give {os.path.realpath(sys.executable)} access under Privacy & Security in "
        "System Settings. Or run `memctl service remove`, so that memd starts with your terminal's access."
    )
    return Check("projects", "warning", message, fix)


def _lost_history(name: str, problem: dict[str, str]) -> Check:
    if os.path.isfile(path := problem["path"]):
        fix = f"Salvage what you need from the old journal, then run `rm {shlex.quote(path)}*`."
    else:
        fix = f"Keep other programs out of {paths.state_dir()}. This warning ends after a week."
    return Check("stores", "warning", f"{name}: {problem['message']}", fix)


def _offline_store_fix(store: dict[str, Any]) -> str:
    name = shlex.quote(store["name"])
    drop = (
        "remove it from the config" if store["origin"] == "config" else f"run `memctl stores --forget {name}`"
    )
    advice = f"Make {store['path']} available again; `memctl status --store {name}` has details."
    return advice if store["origin"] == "user" else f"{advice} If it is gone for good, {drop}."
