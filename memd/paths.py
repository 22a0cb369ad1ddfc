"""Where memd keeps things. Defaults depend on the home directory alone: agents strip XDG_* and TMPDIR.

Paths are strings, and imports wait until they are needed, because every hook call loads this module.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# The address holds 104 bytes on macOS and 108 on Linux, with a final NUL.
_SOCKET_BYTES = 107 if os.uname().sysname == "Linux" else 103


def home() -> str:
    if named := os.environ.get("HOME"):
        return os.path.abspath(named)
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


def data_dir() -> str:
    return os.path.join(home(), ".local", "share", "memd")


def user_store() -> str:
    return os.path.join(data_dir(), "user")


def log_file() -> str:
    return os.path.join(state_dir(), "memd.log")


def fallback_dir() -> str:
    """Holds the socket when the state directory's path is too long. Anyone could have made it first."""
    return f"/tmp/memd-{os.geteuid()}"


def socket_path() -> str:
    if named := _from_env("MEMD_SOCKET"):
        return checked_socket(named)
    usual = os.path.join(state_dir(), "memd.sock")
    if len(os.fsencode(usual)) <= _SOCKET_BYTES:
        return usual
    import hashlib

    digest = hashlib.sha256(os.fsencode(os.path.realpath(state_dir()))).hexdigest()
    return os.path.join(fallback_dir(), f"{digest[:16]}.sock")


def checked_socket(path: str) -> str:
    """`path`, which the user chose, if a socket's address can hold it."""
    if (size := len(os.fsencode(path))) > _SOCKET_BYTES:
        from memd.errors import Invalid

        raise Invalid(
            f"the socket path {path} has {size} bytes, and this system allows {_SOCKET_BYTES}",
            "Set MEMD_SOCKET to a shorter path, or unset it.",
        )
    return path


def make_private_dir(path: str) -> None:
    """Make `path` a folder that only this user can enter. Raises Denied if it is someone else's."""
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
    except FileExistsError:
        pass  # Not a folder, which the check below reports.
    except OSError as error:
        raise _refused(f"make the folder {path}", error) from None
    try:
        if _own_dir(path).st_mode & 0o777 != 0o700:
            os.chmod(path, 0o700)
    except OSError as error:
        raise _refused(f"make the folder {path} private", error) from None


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
    if folder == fallback_dir() and _own_dir(folder).st_mode & 0o022:
        from memd.errors import Denied

        raise Denied(f"other users can write to {folder}", "Remove it, and memd makes a private one.")


def _own_dir(path: str) -> os.stat_result:
    import stat

    # People do link their state directory elsewhere, but in /tmp a link could be anyone's.
    shared = path == fallback_dir()
    status = os.stat(path, follow_symlinks=not shared)
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
        return status
    from memd.errors import Denied

    if stat.S_ISLNK(status.st_mode):
        fault = "is a symbolic link"
    else:
        fault = "belongs to another user" if stat.S_ISDIR(status.st_mode) else "is not a folder"
    variable = "MEMD_SOCKET to a short path in" if shared else "MEMD_HOME to"
    raise Denied(f"{path} {fault}", f"Move it away, or set {variable} a folder of your own.")


def _refused(doing: str, error: OSError) -> Exception:
    from memd.errors import Denied, from_os

    if isinstance(error, PermissionError):
        return Denied(f"cannot {doing}: {error.strerror}", "Set MEMD_HOME to a folder of your own.")
    return from_os(doing, error)


def _from_env(variable: str) -> str | None:
    # Settings files pass "~" on as it is, with no shell to expand it.
    value = os.environ.get(variable)
    return os.path.abspath(os.path.expanduser(value)) if value else None
