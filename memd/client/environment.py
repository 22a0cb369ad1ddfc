"""Read the caller's identity and location from the environment."""

import os
from typing import Any

from memd.agents import AGENTS
from memd.errors import Invalid


def session() -> str | None:
    """Return the id of the agent session that this process runs in, if any."""
    return _first_set([agent.session_variable for agent in AGENTS.values() if agent.session_variable])


def project_dir() -> str | None:
    """Return the folder in which the calling agent was started, if the agent passes that on."""
    return _first_set([agent.project_variable for agent in AGENTS.values() if agent.project_variable])


def _first_set(variables: list[str]) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)


def may_autostart() -> bool:
    return os.environ.get("MEMD_AUTOSTART", "").lower() not in ("0", "false", "no", "off")


def user() -> str:
    if name := os.environ.get("LOGNAME") or os.environ.get("USER"):
        return name
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid-{os.getuid()}"


def looks_like_path(store: str) -> bool:
    return "/" in store or store in (".", "..", "~")


def absolute(path: str | os.PathLike[str]) -> str:
    path = os.path.expanduser(path)
    if not os.path.isabs(path):
        path = os.path.join(_cwd(), path)
    # Only the file system can say where ".." leads after a symlink.
    return os.path.realpath(path) if ".." in path.split("/") else os.path.normpath(path)


def store_name_or_path(store: str | os.PathLike[str]) -> str:
    # An unset shell variable must not send a write to the default store.
    if store == "":
        raise Invalid("the store's name is empty", "Name a store or its directory: see `memctl stores`.")
    return store if isinstance(store, str) and not looks_like_path(store) else absolute(store)


def location_params() -> dict[str, Any]:
    """Return the parameters from which the daemon chooses a store, if the caller names none."""
    config_dir = os.environ.get("CLAUDE_CONFIG_DIR")
    return {
        "cwd": _cwd(),
        "claude_config_dir": absolute(config_dir) if config_dir else None,
        "claude_project_dir_name": os.environ.get("CLAUDE_CODE_PROJECT_DIR_NAME") or None,
    }


def _cwd() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        raise Invalid(
            f"cannot find the working directory: {error.strerror}",
            "Change to a directory that exists, or name the store by its absolute path.",
        ) from None
