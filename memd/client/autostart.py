"""Start the daemon when nothing listens: one daemon, however many clients ask at once."""

import contextlib
import os
import subprocess
import sys
import threading
import time

from memd import errors, paths
from memd.client.connection import Connection, NoDaemon
from memd.client.process import private, start_lock
from memd.service import managers

START_SECONDS = 30.0
_SERVICE_SECONDS = 5.0

# The daemon outlives the session that happens to start it, so it gets about what a service manager
# would give it, and none of that session's store, lease, identity, git state or API keys.
_BASICS = ("HOME", "USER", "LOGNAME", "PATH", "LANG", "TZ", "LD_LIBRARY_PATH", "CLAUDE_CONFIG_DIR")
# The rest is how git reaches a remote as this user. GIT_SSL_NO_VERIFY must not outlast its session.
_GIT_CONFIG = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_SSH = ("SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSH_VARIANT")
_KEYRINGS = ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "GCM_CREDENTIAL_STORE", "GNUPGHOME", "KRB5CCNAME")
_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")
_CLIENT_CERTIFICATE = ("GIT_SSL_CERT", "GIT_SSL_KEY")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_INHERITED = frozenset(
    (*_BASICS, *_GIT_CONFIG, *_SSH, *_KEYRINGS, *_AUTHORITIES, *_CLIENT_CERTIFICATE, *_PROXIES)
).union(map(str.upper, _PROXIES))
_INHERITED_PREFIXES = ("LC_", "PYTHON")


def start(socket: str) -> Connection:
    """A connection to the daemon on `socket`, which this call or a concurrent one has started."""
    deadline = time.monotonic() + START_SECONDS
    try:
        with start_lock() as try_lock:
            while True:
                if try_lock():
                    return launch(socket)
                if connection := _try_connect(socket, deadline):
                    return connection
                if time.monotonic() >= deadline:
                    raise _too_slow(socket, "")
                time.sleep(0.05)
    except OSError as error:
        raise errors.Unavailable(
            f"cannot start memd: {error}", "Run `memd` in a terminal of your own, then try again."
        ) from None


def launch(socket: str) -> Connection:
    """As `start`, for the holder of the start lock, whose last holder may have just started the daemon."""
    return (
        _try_connect(socket, time.monotonic() + START_SECONDS)
        or _from_service(socket)
        or _from_child(socket, os.path.join(paths.state_dir(), "start.err"), time.monotonic() + START_SECONDS)
    )


def _from_service(socket: str) -> Connection | None:
    if (backend := managers.serving(socket)) is None:
        return None
    with contextlib.suppress(errors.Unavailable):
        backend.start()
        # launchd answers before the daemon listens, and does not say if it never will.
        deadline = time.monotonic() + _SERVICE_SECONDS
        while time.monotonic() < deadline:
            if connection := _try_connect(socket, deadline):
                return connection
            time.sleep(0.01)
    with contextlib.suppress(errors.Unavailable):
        backend.stop()  # Its socket would take connections that nobody answers.
    return None


def _from_child(socket: str, stderr: str, deadline: float) -> Connection:
    pause = 0.1
    while True:
        process = _spawn(socket, stderr)
        while True:
            code = process.poll()
            if connection := _try_connect(socket, deadline):
                return connection
            if code:
                raise _died(code, _tail(stderr))
            if time.monotonic() >= deadline:
                raise _too_slow(socket, _tail(stderr))
            if code == 0:
                break
            time.sleep(0.01)
        # It gave way to a daemon that does not listen: one that is starting, or draining its queue.
        time.sleep(pause)
        pause = min(2 * pause, 2.0)
        if connection := _try_connect(socket, deadline):
            return connection


def _spawn(socket: str, stderr: str) -> subprocess.Popen[bytes]:
    with open(stderr, "ab", opener=private) as sink:
        sink.truncate(0)
        process = subprocess.Popen(
            [sys.executable, "-m", "memd"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=sink,
            cwd="/",
            env=environment(socket),
            start_new_session=True,
        )
    # A client that outlives the daemon must not keep it as a zombie.
    threading.Thread(target=process.wait, name="memd-reaper", daemon=True).start()
    return process


def environment(socket: str) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED or name.startswith(_INHERITED_PREFIXES)
    }
    # The daemon works in /, where a relative path would mean something else.
    kept["HOME"] = paths.home()
    if os.environ.get("MEMD_HOME"):
        kept["MEMD_HOME"] = paths.state_dir()
    if os.environ.get("MEMD_SOCKET") or socket != paths.socket_path():
        kept["MEMD_SOCKET"] = socket
    return kept


def _try_connect(socket: str, deadline: float) -> Connection | None:
    try:
        return Connection(socket, deadline)
    except NoDaemon:
        return None


def _tail(path: str) -> str:
    with open(path, "rb") as file:
        return file.read()[-2000:].decode(errors="replace").strip()


def _died(code: int, said: str) -> errors.MemdError:
    said = said.removeprefix("memd: ")
    message = f"memd could not start: {said or f'it ended with status {code}'}"
    if code == errors.Invalid.exit_code:
        return errors.Invalid(message, "Correct that, then try again.")
    return errors.Unavailable(message, "Run `memd` in a terminal to see more.")


def _too_slow(socket: str, said: str) -> errors.MemdError:
    return errors.Unavailable(
        f"memd did not listen on {socket} within {START_SECONDS:g} s" + (f": {said}" if said else ""),
        "See `memctl log`, or run `memd` in a terminal.",
    )
