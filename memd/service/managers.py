"""Finds the user's service manager (systemd or launchd), and memd's service in it."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol

from memd.service import launchd, systemd, units


class Backend(Protocol):
    """The interface that the modules `systemd` and `launchd` both implement."""

    NAME: str
    LOGS: str
    """The command that shows why the service failed."""

    @property
    def render(self) -> Callable[[units.Target], dict[str, bytes]]:
        """The function that returns the content of each service file, by file name."""

    def files(self) -> list[Path]:
        """Return the paths at which the service files are installed."""

    def runs(self) -> bool:
        """Return whether this service manager is running for this user and home directory."""

    def serves(self, socket: str) -> bool:
        """Return whether the installed service listens on `socket`."""

    def is_active(self) -> bool:
        """Return whether the service's daemon is running."""

    def starts_on_connect(self) -> bool:
        """Return whether the manager holds the socket, and starts the daemon when a client connects."""

    def is_enabled(self) -> bool:
        """Return whether the service starts at login."""

    def enable(self) -> None: ...
    def disable(self) -> None: ...
    def reload(self) -> None:
        """Make the manager read the service files again."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


_BACKENDS: tuple[Backend, ...] = (launchd, systemd)


def manager() -> Literal["systemd", "launchd"] | None:
    """Return the name of the user's service manager, if one is running and responds."""
    backend = running()
    return None if backend is None else "launchd" if backend is launchd else "systemd"


def is_installed() -> bool:
    return installed() is not None


def installed() -> Backend | None:
    """Return the manager for which memd's service files exist, whether or not it is running."""
    return next((each for each in _BACKENDS if any(map(os.path.lexists, each.files()))), None)


def serving(socket: str) -> Backend | None:
    """Return the running manager whose installed service listens on `socket`."""
    return next((each for each in _BACKENDS if each.serves(socket) and each.runs()), None)


def is_waiting(backend: Backend) -> bool:
    """Return whether the manager holds the socket with no daemon, so that connecting would start one."""
    return backend.starts_on_connect() and not backend.is_active()


def running() -> Backend | None:
    """Return the service manager that is running for this user."""
    return next((each for each in _BACKENDS if each.runs()), None)
