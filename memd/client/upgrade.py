"""Replaces a daemon that is older than this client.

Releases are ordered by protocol, then version, so two clients never keep replacing each other's daemon. A
marker file is written before an attempt and deleted if it works, so a failed attempt is not repeated.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from pathlib import Path
from typing import Any

from memd import errors, paths
from memd.client import autostart, process
from memd.client.connection import Connection, encode
from memd.version import PROTOCOL, __version__

_VERSION = re.compile(r"(\d+(?:\.\d+)*)(?:(a|b|rc)(\d+))?(?:\.post(\d+))?(?:\.dev(\d+))?(?:\+.*)?")
_STAGES = {"a": 1, "b": 2, "rc": 3, None: 4}


def is_older(hello: dict[str, Any]) -> bool:
    """Return whether the daemon that sent `hello` is older than this client. An unreadable version is not."""
    protocol, theirs, ours = hello.get("protocol"), _sort_key(hello.get("version")), _sort_key(__version__)
    if not isinstance(protocol, int):
        return False
    if protocol != PROTOCOL:
        return protocol < PROTOCOL
    return theirs is not None and ours is not None and theirs < ours


def has_failed(hello: dict[str, Any]) -> bool:
    """Return whether this client's version has already failed to replace the release that sent `hello`."""
    return _marker(hello).exists()


def mismatch(hello: dict[str, Any]) -> tuple[str, str]:
    """Return the error message and the hint for a daemon of another release."""
    message = (
        f"the running daemon is memd {hello.get('version')} (protocol {hello.get('protocol')}), "
        f"and this is memd {__version__} (protocol {PROTOCOL})"
    )
    if not is_older(hello):
        return message, "Upgrade or restart this program. To go back to this version, run `memctl stop`."
    if has_failed(hello):
        return (
            f"{message}; restarting the daemon did not start this version",
            "Run `memctl service install` to point the service at this install. With no service, run "
            "`memctl stop`.",
        )
    return message, "Run `memctl stop`; the next command starts this version."


def forget() -> None:
    """Delete the markers of failed upgrades, so that they are tried again."""
    shutil.rmtree(_markers_dir(), ignore_errors=True)


def replace(socket: str, timeout: float) -> tuple[Connection, dict[str, Any]]:
    """Stop the older daemon and start a new one. Return a connection, and the daemon's reply to `hello`.

    If the attempt fails, or has failed before, the daemon that answers is still an older one.
    """
    try:
        with process.hold_start_lock():
            connection, old = _connect_and_hello(socket, timeout)  # Another client may have just replaced it.
            if not is_older(old) or has_failed(old):
                return connection, old
            with contextlib.closing(connection):
                _write_marker(old)
                pid = connection.request(encode("stop", {}), time.monotonic() + timeout)["pid"]
            process.wait_until_ended(pid)
            connection, new = _connect_and_hello(socket, timeout)
            _marker(old).unlink(missing_ok=True)
            if failed := is_older(new):
                _write_marker(new)
            _log(old, new, failed)
            return connection, new
    except OSError as error:
        raise errors.Unavailable(
            f"cannot replace the older memd: {error}", "Run `memctl stop`, then try again."
        ) from None


def _connect_and_hello(socket: str, timeout: float) -> tuple[Connection, dict[str, Any]]:
    connection = autostart.launch(socket)
    try:
        hello = connection.request(encode("hello", {}), time.monotonic() + timeout)
    except BaseException:
        connection.close()
        raise
    return connection, hello if isinstance(hello, dict) else {}


def _sort_key(version: object) -> tuple[object, ...] | None:
    """Return a key that sorts versions as PEP 440 does, or None if `version` cannot be parsed."""
    if not (found := _VERSION.fullmatch(str(version))):
        return None
    release, stage, number, post, dev = found.groups()
    numbers = tuple(map(int, re.sub(r"(\.0+)+$", "", release).split(".")))
    before_prereleases = dev and not stage and not post
    return (
        numbers,
        0 if before_prereleases else _STAGES[stage],
        int(number or 0),
        int(post or -1),
        not dev,
        int(dev or 0),
    )


def _markers_dir() -> Path:
    return Path(paths.state_dir(), "failed-upgrades")


def _marker(hello: dict[str, Any]) -> Path:
    name = f"{hello.get('version')}-p{hello.get('protocol')}-to-{__version__}-p{PROTOCOL}"
    return _markers_dir() / re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-200:]


def _write_marker(hello: dict[str, Any]) -> None:
    _markers_dir().mkdir(0o700, exist_ok=True)
    _marker(hello).touch(0o600)


def _log(old: dict[str, Any], new: dict[str, Any], failed: bool) -> None:
    level, event = ("warning", "upgrade_failed") if failed else ("info", "upgraded")
    versions = {"old": old.get("version"), "new": new.get("version"), "client": __version__}
    paths.append_to_log(level, event, **versions, pid=os.getpid())
