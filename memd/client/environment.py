"""Read the caller's identity and location from the environment."""

import contextlib
import errno
import os
import time
from _thread import allocate_lock
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from memd import paths
from memd.agents import AGENTS
from memd.agents.claude import LAUNCH_VARIABLES
from memd.errors import Invalid

# The daemon outlives the session that happens to start it, so it gets roughly the environment that a
# service manager would give it, and none of that session's store, lease, identity, git state or API keys.
_BASICS = ("HOME", "USER", "LOGNAME", "PATH", "LANG", "TZ", "LD_LIBRARY_PATH", "CLAUDE_CONFIG_DIR")
STORE_VARIABLES = tuple(filter(None, (agent.private_stores_variable for agent in AGENTS.values())))
"""These tell the daemon where agents keep their private stores."""
# git needs the rest to reach a remote. GIT_SSL_NO_VERIFY is left out: it must not outlast its session.
_GIT_CONFIG = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_SSH = ("SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSH_VARIANT")
_KEYRINGS = ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "GCM_CREDENTIAL_STORE", "GNUPGHOME", "KRB5CCNAME")
_CA_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")
_CLIENT_CERTIFICATE = ("GIT_SSL_CERT", "GIT_SSL_KEY")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_INHERITED = frozenset(
    (*_BASICS, *_GIT_CONFIG, *_SSH, *_KEYRINGS, *_CA_CERTIFICATES, *_CLIENT_CERTIFICATE, *_PROXIES)
).union(map(str.upper, _PROXIES), STORE_VARIABLES)
_INHERITED_PREFIXES = ("LC_", "PYTHON")


class Caller(NamedTuple):
    variables: Mapping[str, str]
    cwd: str | None


caller = ContextVar[Caller | None]("caller", default=None)
"""The process that this one is working for, if not itself. The MCP host sets it for each session."""


def _variables() -> Mapping[str, str]:
    return other.variables if (other := caller.get()) else os.environ


def variable(name: str) -> str | None:
    """Return the caller's environment variable, or None if it is unset or empty."""
    return _variables().get(name) or None


_zone_lock = allocate_lock()


@contextlib.contextmanager
def time_zone() -> Iterator[None]:
    """Make local time the caller's for the block, which must be short.

    Only the C library reads every form of TZ, such as JST-9, and it has one zone for the whole process.
    """
    if not (other := caller.get()):
        yield
        return
    with _zone_lock:
        own = os.environ.get("TZ")
        try:
            _set_zone(other.variables.get("TZ"))
            yield
        finally:
            _set_zone(own)


def _set_zone(zone: str | None) -> None:
    if zone is None:
        os.environ.pop("TZ", None)
    else:
        os.environ["TZ"] = zone
    time.tzset()


def for_daemon(socket: str) -> dict[str, str]:
    """Return the environment variables to start the daemon or the MCP host with."""
    variables = {
        name: value
        for name, value in _variables().items()
        if name in _INHERITED or name.startswith(_INHERITED_PREFIXES)
    }
    # Its working directory is /, where a relative path would mean something else.
    variables["HOME"] = paths.home()
    if variable("MEMD_HOME"):
        variables["MEMD_HOME"] = paths.state_dir()
    if variable("MEMD_SOCKET") or socket != paths.socket_path():
        variables["MEMD_SOCKET"] = socket
    return variables


def session() -> str | None:
    """Return the id of the agent session that this process runs in, if any."""
    return _first_set([agent.session_variable for agent in AGENTS.values() if agent.session_variable])


def identity_params() -> dict[str, Any]:
    """Return the parameters that say that an agent is calling, if one is."""
    if name := session():
        return {"session": name}
    in_shell = _first_set([agent.shell_variable for agent in AGENTS.values() if agent.shell_variable])
    return {"by_agent": True} if in_shell else {}


def default_store() -> str | None:
    """Return $MEMD_STORE, unless a repository's own settings put it into an agent's environment."""
    store = variable("MEMD_STORE")
    if not (store and identity_params()):
        return store
    from memd.projects import claude_code  # Imported late, since few callers get here.

    return None if claude_code.repository_at(project_dir() or _cwd()).sets("MEMD_STORE") else store


def project_dir() -> str | None:
    """Return the folder in which the calling agent was started, if the agent passes that on."""
    return _first_set([agent.project_variable for agent in AGENTS.values() if agent.project_variable])


def _first_set(names: list[str]) -> str | None:
    return next(filter(None, map(variable, names)), None)


def may_autostart() -> bool:
    return (variable("MEMD_AUTOSTART") or "").lower() not in ("0", "false", "no", "off")


def user() -> str:
    if name := variable("LOGNAME") or variable("USER"):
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
    config_dir = variable("CLAUDE_CONFIG_DIR")
    launch = {field: value for field, name in LAUNCH_VARIABLES.items() if (value := variable(name))}
    return {
        "claude_launch": launch or None,
        "cwd": _cwd(),
        "claude_config_dir": absolute(config_dir) if config_dir else None,
        "claude_project_dir_name": variable("CLAUDE_CODE_PROJECT_DIR_NAME"),
    }


def _cwd() -> str:
    try:
        if not (other := caller.get()):
            return os.getcwd()
        if other.cwd is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return other.cwd
    except OSError as error:
        raise Invalid(
            f"cannot find the working directory: {error.strerror}",
            "Change to a directory that exists, or name the store by its absolute path.",
        ) from None
