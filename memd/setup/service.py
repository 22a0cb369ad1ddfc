"""Installing and removing memd's service. Each function that changes something returns what it did."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from memd import errors, paths
from memd.client import process
from memd.service import units
from memd.service.managers import Backend, installed, running

NO_MANAGER = (
    "no user service manager runs here, so no service is installed; "
    "autostart is used instead: memctl and the hooks start memd when it is needed"
)


def outdated(backend: Backend) -> dict[Path, bytes]:
    """The files that `install` would write, with their new text."""
    wanted = backend.render(_target())
    return {file: wanted[file.name] for file in backend.files() if _read(file) != wanted[file.name]}


def describe_install() -> list[str]:
    """What `install` would do. Empty if there is nothing to do."""
    if (backend := running()) is None:
        return [NO_MANAGER]
    steps = [f"write {file}" for file in outdated(backend)]
    if steps or not (backend.is_active() and backend.is_enabled()):
        steps.append(f"start memd under {backend.NAME}, now and at each login")
    return steps


def install() -> list[str]:
    # With no manager, nothing could enable the files, and they would only pass for a service.
    if (backend := running()) is None:
        return [NO_MANAGER]
    with _explained():
        changes = outdated(backend)
        if not changes and backend.is_active() and backend.is_enabled():
            return []
        from memd.config import loader

        loader.load()  # A daemon that works must not be stopped for one that cannot start.
        done = []
        with process.turn():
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
                backend.stop()  # Its socket would take connections that nobody answers.
                raise errors.Unavailable(error.message, f"See `{backend.LOGS}`. {error.hint}") from None
            _forget_failed_upgrades()
    return [*done, f"started memd under {backend.NAME}; it also starts at each login"]


def remove() -> list[str]:
    """Take the service out, and end the daemon, whoever started it."""
    done = []
    with _explained():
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
    carried = {
        name: os.path.abspath(os.path.expanduser(value))
        for name in units.CARRIED
        if (value := os.environ.get(name))
    }
    # A virtual environment's programs name their interpreter in several ways, which must not look outdated.
    python = Path(sys.executable)
    plain = python.with_name("python")
    if sys.prefix != sys.base_prefix and plain.exists():
        python = plain
    return units.Target((str(python), "-m", "memd"), paths.socket_path(), carried)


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
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise errors.from_os(f"change {error.filename or 'the service'}", error) from None
