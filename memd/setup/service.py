"""Installs and removes memd's systemd or launchd service."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from memd import errors, paths
from memd.client import process
from memd.client.environment import STORE_VARIABLES
from memd.service import units
from memd.service.managers import Backend, installed, running

NO_MANAGER = (
    "no user service manager runs here, so no service is installed; "
    "autostart is used instead: memctl and the hooks start memd when it is needed"
)


def outdated(backend: Backend) -> dict[Path, bytes]:
    """Return the service files that are missing or out of date, with the content that each should have."""
    wanted = backend.render(_target())
    return {file: wanted[file.name] for file in backend.files() if _read(file) != wanted[file.name]}


def describe_install() -> list[str]:
    """Return the steps that `install` would take, for the user to read. Empty if there is nothing to do."""
    if (backend := running()) is None:
        return [NO_MANAGER]
    steps = [f"write {file}" for file in outdated(backend)]
    if steps or not (backend.is_active() and backend.is_enabled()):
        steps.append(f"start memd under {backend.NAME}, now and at each login")
    return steps


def install() -> list[str]:
    """Write the service files and start memd under the service manager. Return the steps that were taken."""
    # With no manager, write no files: nothing could enable them, yet they would look like a service.
    if (backend := running()) is None:
        return [NO_MANAGER]
    with _os_errors_explained():
        changes = outdated(backend)
        if not changes and backend.is_active() and backend.is_enabled():
            return []
        from memd.config import loader

        loader.load()  # Fail on a bad config here, before a working daemon is stopped.
        done = []
        with process.hold_start_lock():
            backend.stop()
            for file, text in changes.items():
                _write(file, text)
                done.append(f"wrote {file}")
            backend.enable()
            if pid := process.stop(paths.socket_path()):
                done.append(f"stopped the memd that was running (pid {pid})")
            try:
                backend.start()
            except errors.Unavailable as error:
                backend.stop()  # Otherwise its socket would accept connections that nobody answers.
                raise errors.Unavailable(error.message, f"See `{backend.LOGS}`. {error.hint}") from None
            _forget_failed_upgrades()
    return [*done, f"started memd under {backend.NAME}; it also starts at each login"]


def remove() -> list[str]:
    """Uninstall the service and stop the daemon, whoever started it. Return the steps that were taken."""
    done = []
    with _os_errors_explained():
        if backend := installed():
            if runs := backend.runs():
                backend.stop()
                done.append(f"stopped the {backend.NAME} service")
            backend.disable()
            for file in filter(os.path.lexists, backend.files()):
                file.unlink()
                done.append(f"removed {file}")
            if runs:
                backend.reload()
            _forget_failed_upgrades()
        if pid := process.stop(paths.socket_path()):
            done.append(f"stopped memd (pid {pid})")
    return done


def _target() -> units.Target:
    """Return the command, socket and environment that a service for this install should have."""
    environment = {
        name: os.path.abspath(os.path.expanduser(value))
        for name in (*units.CARRIED, *STORE_VARIABLES)
        if (value := os.environ.get(name))
    }
    # A virtual environment has several names for its interpreter (python, python3, ...). Always use the
    # same one, or the installed files would look outdated.
    python = Path(sys.executable)
    plain = python.with_name("python")
    if sys.prefix != sys.base_prefix and plain.exists():
        python = plain
    os.umask(umask := os.umask(0o077))  # There is no other way to read it.
    stricter = umask if umask & ~0o022 else None
    return units.Target((str(python), "-m", "memd"), paths.socket_path(), environment, stricter)


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None


def _write(file: Path, text: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    paths.write_atomically(str(file), text, mode=0o644)  # launchd refuses a plist that others can write.


def _forget_failed_upgrades() -> None:
    from memd.client import upgrade

    upgrade.forget()


@contextlib.contextmanager
def _os_errors_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise errors.from_os(f"change {error.filename or 'the service'}", error) from None
