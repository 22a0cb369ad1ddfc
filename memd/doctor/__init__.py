"""`memctl doctor`: check everything that memd depends on, without changing anything."""

import os
from collections.abc import Callable

from memd import errors, paths
from memd.config import loader
from memd.doctor import (
    agent_setup,
    daemon,
    filesystems,
    project,
    round_trip,
    search,
    service,
    sync,
    watch_limits,
)
from memd.doctor.check import Check
from memd.projects import listing


def examine() -> list[Check]:
    """Run every check, and return the results in the order in which they are shown."""
    settings, checks = _config()
    checks += _guarded("daemon", daemon.checks)
    checks += _guarded("service", service.checks)
    checks += _guarded("agents", agent_setup.checks)
    checks += _guarded("project", lambda: project.checks(settings))
    checks += _guarded("round_trip", round_trip.checks)
    checks += _guarded("search", lambda: search.checks(settings))
    checks += _guarded("sync", sync.checks)
    checks += _guarded("file_system", lambda: filesystems.checks(_roots(settings)))
    checks += _guarded("watch_limits", watch_limits.checks)
    return checks


def _roots(config: loader.Config) -> list[str]:
    return [store.path for store in listing.discovered(config, os.environ.get("CLAUDE_CONFIG_DIR"))]


def _config() -> tuple[loader.Config, list[Check]]:
    """Return the config, or the defaults if it is invalid, and the result of checking it."""
    try:
        settings = loader.load()
    except errors.MemdError as error:
        return loader.Config(), [Check("config", "error", error.message, error.hint)]
    file = paths.config_file()
    message = f"{file} is valid" if os.path.exists(file) else f"there is no {file}, so the defaults apply"
    return settings, [Check("config", "ok", message)]


def _guarded(name: str, run: Callable[[], list[Check]]) -> list[Check]:
    """Return `run()`, or a failed check if it raises, so that the other checks still run."""
    try:
        return run()
    except errors.MemdError as error:
        return [Check(name, "error", error.message, error.hint or "See `memctl log`.")]
    except OSError as error:
        failure = errors.from_os(f"use {error.filename}" if error.filename else "run this check", error)
        return [Check(name, "error", failure.message, failure.hint)]
