"""Finding the user's service manager, and memd's service in it."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol

from memd.service import launchd, systemd, units


class Backend(Protocol):
    """What the modules `systemd` and `launchd` both offer."""

    NAME: str
    LOGS: str

    @property
    def render(self) -> Callable[[units.Target], dict[str, bytes]]: ...
    def files(self) -> list[Path]: ...
    def runs(self) -> bool: ...
    def serves(self, socket: str) -> bool: ...
    def is_active(self) -> bool: ...
    def starts_on_connect(self) -> bool: ...
    def is_enabled(self) -> bool: ...
    def enable(self) -> None: ...
    def disable(self) -> None: ...
    def reload(self) -> None: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...


_BACKENDS: tuple[Backend, ...] = (launchd, systemd)


def manager() -> Literal["systemd", "launchd"] | None:
    """The user's service manager, if one runs and answers."""
    backend = running()
    return None if backend is None else "launchd" if backend is launchd else "systemd"


def is_installed() -> bool:
    return installed() is not None


def installed() -> Backend | None:
    return next((each for each in _BACKENDS if any(map(os.path.lexists, each.files()))), None)


def serving(socket: str) -> Backend | None:
    """The running manager whose installed service is for this socket."""
    return next((each for each in _BACKENDS if each.serves(socket) and each.runs()), None)


def is_waiting(backend: Backend) -> bool:
    """Whether it holds the socket with no daemon behind it: to connect would be to start one."""
    return backend.starts_on_connect() and not backend.is_active()


def running() -> Backend | None:
    return next((each for each in _BACKENDS if each.runs()), None)
