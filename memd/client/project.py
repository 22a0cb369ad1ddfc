"""Reads the caller's project for a daemon that may not, as macOS keeps a launchd agent out of Documents."""

from typing import Any


def read(cwd: str, params: dict[str, Any], started_in: str | None = None) -> dict[str, Any]:
    """Return the `project` parameter for a request with these `params`. Only a hook gives `started_in`."""
    # Imported here, since few callers get this far, and the rest need only the standard library.
    import msgspec

    from memd.config import claude_code

    overrides = params.get("claude_config_dir"), params.get("claude_project_dir_name")
    folder = claude_code.session_folder(cwd, started_in)
    project: dict[str, Any] = msgspec.to_builtins(claude_code.locate(folder, *overrides, started_in))
    return project
