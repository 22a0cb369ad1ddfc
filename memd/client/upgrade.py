"""Replace a daemon that is older than this client, once.

Releases are ordered by protocol, then version, so two clients never replace each other's daemons in turn.
An attempt is noted before it starts and the note is kept unless it worked, so one that fails is not repeated.
"""

from __future__ import annotations

import contextlib
import json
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
    """Whether the daemon that sent `hello` is. One whose release cannot be read is not."""
    protocol, theirs, ours = hello.get("protocol"), _rank(hello.get("version")), _rank(__version__)
    if not isinstance(protocol, int):
        return False
    if protocol != PROTOCOL:
        return protocol < PROTOCOL
    return theirs is not None and ours is not None and theirs < ours


def has_failed(hello: dict[str, Any]) -> bool:
    return _note(hello).exists()


def mismatch(hello: dict[str, Any]) -> tuple[str, str]:
    """A message and a hint, for a daemon of another release."""
    message = (
        f"the running daemon is memd {hello.get('version')} (protocol {hello.get('protocol')}), "
        f"and this is memd {__version__} (protocol {PROTOCOL})"
    )
    if not is_older(hello):
        return message, "Upgrade or restart this program. To go back to this version, run `memctl stop`."
    if has_failed(hello):
        return (
            f"{message}; a restart did not bring up this version",
            "Run `memctl service install` to point the service at this install. With no service, run "
            "`memctl stop`.",
        )
    return message, "Run `memctl stop`; the next command starts this version."


def forget() -> None:
    shutil.rmtree(_notes(), ignore_errors=True)


def replace(socket: str, patience: float) -> tuple[Connection, dict[str, Any]]:
    """A connection to the daemon that serves after the attempt, and its `hello`."""
    try:
        with process.turn():
            connection, old = _greet(socket, patience)  # The lock's last holder may have done it.
            if not is_older(old) or has_failed(old):
                return connection, old
            with contextlib.closing(connection):
                _remember(old)
                pid = connection.request(encode("stop", {}), time.monotonic() + patience)["pid"]
            process.wait_until_ended(pid)
            connection, new = _greet(socket, patience)
            _note(old).unlink(missing_ok=True)
            if failed := is_older(new):
                _remember(new)
            _log(old, new, failed)
            return connection, new
    except OSError as error:
        raise errors.Unavailable(
            f"cannot replace the older memd: {error}", "Run `memctl stop`, then try again."
        ) from None


def _greet(socket: str, patience: float) -> tuple[Connection, dict[str, Any]]:
    connection = autostart.launch(socket)
    try:
        hello = connection.request(encode("hello", {}), time.monotonic() + patience)
    except BaseException:
        connection.close()
        raise
    return connection, hello if isinstance(hello, dict) else {}


def _rank(version: object) -> tuple[object, ...] | None:
    if not (found := _VERSION.fullmatch(str(version))):
        return None
    release, stage, number, post, dev = found.groups()
    numbers = tuple(map(int, re.sub(r"(\.0+)+$", "", release).split(".")))
    before_all = dev and not stage and not post
    return (
        numbers,
        0 if before_all else _STAGES[stage],
        int(number or 0),
        int(post or -1),
        not dev,
        int(dev or 0),
    )


def _notes() -> Path:
    return Path(paths.state_dir(), "failed-upgrades")


def _note(hello: dict[str, Any]) -> Path:
    name = f"{hello.get('version')}-p{hello.get('protocol')}-to-{__version__}-p{PROTOCOL}"
    return _notes() / re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-200:]


def _remember(hello: dict[str, Any]) -> None:
    _notes().mkdir(0o700, exist_ok=True)
    _note(hello).touch(0o600)


def _log(old: dict[str, Any], new: dict[str, Any], failed: bool) -> None:
    line = {
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "level": "warning" if failed else "info",
        "event": "upgrade_failed" if failed else "upgraded",
        "old": old.get("version"),
        "new": new.get("version"),
        "client": __version__,
        "pid": os.getpid(),
    }
    with contextlib.suppress(OSError), open(paths.log_file(), "a", opener=process.private) as log:
        log.write(json.dumps(line) + "\n")
