"""Reading a store's directory without leaving it, blocking on it or changing it.

File times come from the kernel, so they are compared with the real time and not with the injected clock.
"""

import errno
import fcntl
import os
import signal
import stat
import sys
import time
from dataclasses import dataclass, field

from msgspec import Struct

from memd import errors, limits
from memd.errors import Invalid, MemdError, TooLarge
from memd.store.model import layout

TEMPORARY_PREFIX = ".memd-"
QUIET_SECONDS = 0.1
MAX_DEBOUNCE_SECONDS = 2.0

StatSignature = tuple[int, int, int, int]
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC


class FileRead(Struct, frozen=True):
    data: bytes
    stat: os.stat_result
    place: str
    """The path itself, or where its symlink leads."""
    being_written: bool


class Unreadable(Exception):
    """Something is at this path, so it was not deleted; but memd cannot or may not read it."""

    def __init__(self, error: MemdError, *, passing: bool = False) -> None:
        super().__init__(error.message)
        self.error = error
        self.passing = passing


@dataclass
class Listing:
    files: dict[str, StatSignature | None] = field(default_factory=dict)
    temporaries: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    """Names that cannot be used, and folders (ending in `/`) that cannot be entered."""


def signature_of(status: os.stat_result) -> StatSignature | None:
    """What stays the same while the bytes do. None if a rewrite could still get the same coarse times."""
    if time.time() - status.st_ctime < MAX_DEBOUNCE_SECONDS:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def has_writer(descriptor: int) -> bool | None:
    """Whether anyone has this file open for writing. None where the system does not tell."""
    if sys.platform != "linux":
        return None
    try:
        # An open during the probe signals us. SIGURG is ignored by default, where SIGIO kills.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


class Folder:
    def __init__(self, root: str, *, notebook: bool, follow_symlinks: bool) -> None:
        self.root = root
        self.notebook = notebook
        self._prefix = os.path.join(root, "")
        self._follow = follow_symlinks

    def absolute(self, place: str) -> str:
        return place if place.startswith("/") else self._prefix + place

    def read(self, path: str, limit: int = limits.FILE_BYTES, *, watchful: bool = True) -> FileRead | None:
        """None if there is no such file. Raises Unreadable. Only if `watchful` does it look for a writer."""
        try:
            place = self.place_for(path)
            try:
                descriptor = os.open(self.absolute(place), _READ)
            except OSError as error:
                if error.errno != errno.ELOOP:
                    raise
                place = self._resolve(path, path)
                if not os.path.exists(self.absolute(place)):
                    broken = Invalid(f"{path} is a symlink to nothing", "Mend the link or remove it.")
                    raise Unreadable(broken) from None
                descriptor = os.open(self.absolute(place), _READ)
            try:
                return _read(descriptor, path, place, limit, watchful)
            finally:
                os.close(descriptor)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            passing = error.errno in (errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)
            raise Unreadable(errors.from_os(f"read {path}", error), passing=passing) from None

    def place_for(self, path: str) -> str:
        """Where a file of this name is, or would be made. Raises Unreadable if that is outside the store."""
        if "/" not in path:
            return path
        parent, name = os.path.split(path)
        return os.path.normpath(os.path.join(self._resolve(parent, path), name))

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.absolute(path))

    def open_temporary(self, temporary: str) -> int | None:
        """A descriptor to read it by. None if it is gone, or is a symlink. Raises OSError."""
        try:
            return os.open(self.absolute(temporary), _READ)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise

    def walk(self) -> Listing:
        listing = Listing()
        folders, entered = [""], {self.root}
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(self._prefix + folder) as entries:
                    for entry in entries:
                        self._list(entry, folder + entry.name, listing, folders, entered)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                listing.problems[folder] = f"cannot list {folder or 'the store'}: {error.strerror}"
        return listing

    def _list(
        self, entry: os.DirEntry[str], path: str, listing: Listing, folders: list[str], entered: set[str]
    ) -> None:
        if entry.name.startswith("."):
            if entry.name.startswith(TEMPORARY_PREFIX):
                listing.temporaries.append(path)
            return
        try:
            is_folder = entry.is_dir()
        except OSError:
            is_folder = False
        if not layout.belongs(f"{path}/x.md" if is_folder else path, self.notebook):
            return
        shown = os.fsencode(path).decode(errors="backslashreplace")
        if shown != path:
            listing.problems[shown] = f"the name {shown} is not UTF-8"
        elif not is_folder:
            try:
                listing.files[path] = signature_of(entry.stat())
            except OSError:
                listing.files[path] = None
        elif not entry.is_symlink():
            folders.append(path + "/")
        else:
            try:
                target = self._resolve(path, path)
            except Unreadable as refusal:
                listing.problems[path + "/"] = refusal.error.message
                return
            # A folder inside the store is listed under its real name, and one above it would loop.
            above = self._prefix.startswith(os.path.join(target, ""))
            if target.startswith("/") and target not in entered and not above:
                entered.add(target)
                folders.append(path + "/")

    def _resolve(self, path: str, wanted: str) -> str:
        real = os.path.realpath(self.absolute(path))
        if real == self.root or real.startswith(self._prefix):
            return real[len(self._prefix) :]
        if self._follow:
            return real
        raise Unreadable(
            Invalid(
                f"{wanted} leads out of the store through a symlink",
                "Put the file itself in the store, or set follow_symlinks = true in the config.",
            )
        )


def _read(descriptor: int, path: str, place: str, limit: int, watchful: bool) -> FileRead:
    status = os.fstat(descriptor)
    age = abs(time.time() - status.st_ctime)
    # Asked before the read: a writer that closes in between has then finished what we see.
    writer = watchful and age < MAX_DEBOUNCE_SECONDS and has_writer(descriptor)
    data = bytes_of(descriptor, status, path, limit)
    return FileRead(data, status, place, age < QUIET_SECONDS if writer is None else writer)


def bytes_of(descriptor: int, status: os.stat_result, path: str, limit: int) -> bytes:
    """Raises Unreadable, or OSError."""
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable(Invalid(f"{path} is not a regular file", "Remove it or rename it."))
    data, size = b"", status.st_size
    while size <= limit and len(data) <= limit:
        # More is asked for than there is, so getting just its size tells that it has not grown.
        more = os.read(descriptor, max(size + 1 - len(data), len(data) - size, 512))
        data += more
        if not more or len(data) == size:
            return data
    raise Unreadable(TooLarge(f"{path} is larger than {limit // 2**20} MiB", "Split it into smaller files."))
