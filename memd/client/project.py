"""Reads the caller's project in its own process. Few callers need to, so the imports wait until then."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from memd.client import environment

if TYPE_CHECKING:
    from typing import TypeVar

    from memd.protocol import InStore

    Where = TypeVar("Where", bound=InStore)

_PLACE = ("claude_config_dir", "claude_project_dir_name", "claude_launch")


def here(kind: type[Where], **params: Any) -> Where:
    """Return a request from the caller's place, for work that needs no daemon."""
    import msgspec

    return msgspec.convert(environment.location_params() | params, kind)


def read(cwd: str, params: dict[str, Any], started_in: str | None = None) -> dict[str, Any]:
    """Return the `project` parameter for a request with these `params`. Only a hook gives `started_in`.

    A daemon asks for it if it may not read `cwd`, as macOS keeps a launchd agent out of Documents.
    """
    import msgspec

    from memd.projects import resolve, sessions
    from memd.protocol import InStore

    where = msgspec.convert({key: params.get(key) for key in _PLACE} | {"cwd": started_in or cwd}, InStore)
    project: dict[str, Any] = msgspec.to_builtins(sessions.follow(resolve.project_of(where), cwd))
    return project
