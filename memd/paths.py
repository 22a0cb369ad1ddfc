"""Where memd keeps its own files, and how it creates them safely.

The defaults depend only on the home directory, because agents remove XDG_* and TMPDIR from the environment.
Every hook call loads this module, so paths are plain strings and imports wait until they are needed.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SHORT_SOCKET_BYTES = 100
"""A socket path of this length fits on every system."""


def home() -> str:
    """Return $HOME, or else the user's home directory in the password database."""
    if configured := os.environ.get("HOME"):
        return os.path.abspath(configured)
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        from memd.errors import Invalid

        raise Invalid("this user has no home directory", "Set HOME, then try again.") from None


def state_dir() -> str:
    return _from_env("MEMD_HOME") or os.path.join(home(), ".local", "state", "memd")


def config_file() -> str:
    return os.path.join(_from_env("MEMD_HOME") or os.path.join(home(), ".config", "memd"), "config.toml")


def check_no_stray_config(xdg_config_home: str | None) -> None:
    """Raise Invalid if there is a config in $XDG_CONFIG_HOME. Agents do not pass that variable on to memd."""
    if not xdg_config_home or _from_env("MEMD_HOME"):
        return
    stray, file = os.path.join(xdg_config_home, "memd", "config.toml"), config_file()
    if not os.path.isfile(stray) or os.path.realpath(stray) == os.path.realpath(file):
        return
    import shlex

    from memd.errors import Invalid

    if os.path.lexists(file):
        hint = "Put what you need of it into that file, delete it, and run `memctl stop`."
    else:
        make, link = ["mkdir", "-p", os.path.dirname(file)], ["ln", "-s", os.path.abspath(stray), file]
        hint = f"To use it: {shlex.join(make)} && {shlex.join(link)} && memctl stop"
    raise Invalid(f"memd does not read {stray}: its config is {file}", hint, file=stray)


def data_dir() -> str:
    """Return the folder for the built-in stores and a copied model. MEMD_HOME does not move it."""
    return os.path.join(home(), ".local", "share", "memd")


def user_store() -> str:
    """Return the default folder of the personal store."""
    return os.path.join(data_dir(), "user")


def cues_file() -> str:
    """Return the file that has a line "KIND CUE" for each cue of any store."""
    return os.path.join(state_dir(), "cues")


def stores_file() -> str:
    """Return the list of the stores that memd knows."""
    return os.path.join(state_dir(), "stores.json")


def log_file() -> str:
    return os.path.join(state_dir(), "memd.log")


def append_to_log(level: str, event: str, **fields: object) -> None:
    """Write a log line from outside the daemon, which may be what failed. It never raises or waits."""
    import json
    import time

    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    line = json.dumps({"time": now, "level": level, "event": event, **fields}) + "\n"
    try:
        make_private_dir(state_dir())
        log = os.open(log_file(), os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
        try:
            os.write(log, line.encode())
        finally:
            os.close(log)
    except Exception:
        return


def draft_prefix(id: str) -> str:
    """Return how the path of a record's draft in the editor starts. Not in /tmp, which a restart empties."""
    import re

    stem = re.sub(r"\W+", "-", id)[:40]
    return os.path.join(state_dir(), "drafts", f"{stem}-")


def fallback_dir() -> str:
    """Return the folder for the socket when the state directory's path is too long.

    It is in /tmp, so another user could have created it first.
    """
    return f"/tmp/memd-{os.geteuid()}"


def socket_path() -> str:
    """Return $MEMD_SOCKET, else the socket in the state directory, else a shorter path in `fallback_dir`."""
    if configured := _from_env("MEMD_SOCKET"):
        return checked_socket(configured)
    return socket_named("memd")


def socket_named(name: str) -> str:
    """Return the path for a socket in the state directory, or a shorter one in `fallback_dir`."""
    default = os.path.join(state_dir(), f"{name}.sock")
    if _fits_a_socket(default):
        return default
    import hashlib

    digest = hashlib.sha256(os.fsencode(os.path.realpath(state_dir()))).hexdigest()
    return os.path.join(fallback_dir(), f"{digest[:16]}{'' if name == 'memd' else f'-{name}'}.sock")


def checked_socket(path: str) -> str:
    """Return a socket path that the user chose. Raises Invalid if it is too long for a socket address."""
    if not _fits_a_socket(path):
        from memd import system
        from memd.errors import Invalid

        size = len(os.fsencode(path))
        raise Invalid(
            f"the socket path {path} has {size} bytes, and this system allows {system.SOCKET_BYTES}",
            "Set MEMD_SOCKET to a shorter path, or unset it.",
        )
    return path


def _fits_a_socket(path: str) -> bool:
    if (size := len(os.fsencode(path))) <= _SHORT_SOCKET_BYTES:
        return True
    from memd import system

    return size <= system.SOCKET_BYTES


def make_private_dir(path: str) -> None:
    """Create the folder `path` if needed, and give it mode 0700. Raises Denied if another user owns it."""
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
    except FileExistsError:
        pass  # Not a folder, which the check below reports.
    except OSError as error:
        raise _explain(f"make the folder {path}", error) from None
    try:
        if _stat_owned_dir(path).st_mode & 0o777 != 0o700:
            os.chmod(path, 0o700)
    except OSError as error:
        raise _explain(f"make the folder {path} private", error) from None


def write_atomically(
    path: str,
    data: bytes,
    *,
    mode: int | None = 0o600,
    owner: tuple[int, int] | None = None,
    only_if: "Callable[[], bool] | None" = None,
) -> bool:
    """Replace the file at `path` with `data`, so that a reader or a crash finds the old bytes or the new.

    A symlink at `path` is replaced, not followed. `mode=None` leaves the mode to the umask. `owner` is a uid
    and a gid, which are set if this user may set them. `only_if` is called just before the rename: if it
    returns False, so does this function, and nothing is changed. A store's files use `store.files` instead.
    """
    import contextlib

    folder, name = os.path.split(path)
    temporary = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.memd")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            if owner:
                with contextlib.suppress(PermissionError):
                    os.fchown(descriptor, *owner)
            if mode is not None:
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        if only_if and not only_if():
            return False
        os.replace(temporary, path)
        return True
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def check_socket_dir(socket: str) -> None:
    """Raise Denied if another user could have put `socket` in the fallback folder."""
    folder = os.path.dirname(socket)
    if folder == fallback_dir() and _stat_owned_dir(folder).st_mode & 0o022:
        from memd.errors import Denied

        raise Denied(
            f"other users can write to {folder}", "Remove that folder. memd then creates a private one."
        )


def _stat_owned_dir(path: str) -> os.stat_result:
    """Return the `stat` of `path`. Raises Denied unless it is a folder that this user owns."""
    import stat

    # The state directory may be a symlink, but a symlink in /tmp could have been made by anyone.
    shared = path == fallback_dir()
    status = os.stat(path, follow_symlinks=not shared)
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
        return status
    from memd.errors import Denied

    if stat.S_ISLNK(status.st_mode):
        problem = "is a symbolic link"
    else:
        problem = "belongs to another user" if stat.S_ISDIR(status.st_mode) else "is not a folder"
    variable = "MEMD_SOCKET to a short path in" if shared else "MEMD_HOME to"
    raise Denied(f"{path} {problem}", f"Move it away, or set {variable} a folder of your own.")


def _explain(doing: str, error: OSError) -> Exception:
    from memd.errors import Denied, from_os

    if isinstance(error, PermissionError):
        return Denied(f"cannot {doing}: {error.strerror}", "Set MEMD_HOME to a folder of your own.")
    return from_os(doing, error)


def _from_env(variable: str) -> str | None:
    """Return the absolute path in an environment variable, or None if it is unset or empty."""
    # A value from an agent's settings file has not been through a shell, so it may still have "~".
    value = os.environ.get(variable)
    return os.path.abspath(os.path.expanduser(value)) if value else None
