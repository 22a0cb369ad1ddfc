"""Reading a store's folder safely: without following symlinks out of it, blocking on a FIFO or writing.

File times come from the kernel, so they are compared with the real time and not with the injected clock.
"""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from memd import errors, limits, system
from memd.agents import AGENTS
from memd.errors import Invalid, MemdError, TooLarge
from memd.store.model import layout

TEMPORARY_PREFIX = ".memd-"
QUIET_SECONDS = 0.1
"""The debounce interval: a file that has not changed for this long counts as completely written."""
MAX_DEBOUNCE_SECONDS = 2.0
"""The longest that memd waits for an outside write to finish. Also the coarsest step of file times."""

StatSignature = tuple[int, int, int, int]
"""A file's inode, size, mtime and ctime. While these are unchanged, so are its bytes."""
_READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC


class FileRead(Struct, frozen=True):
    """A file's bytes and status, from one read."""

    data: bytes
    stat: os.stat_result
    place: str
    """Where the bytes really are: the path with symlinks resolved. Absolute if outside the store."""
    being_written: bool
    """Whether another process has the file open for writing."""
    may_be_unfinished: bool
    """That, or the file has just changed on a system that cannot tell.

    This matters only for bytes that memd does not know, or it would wait after each of its own writes.
    """


class Unreadable(Exception):
    """Something exists at this path, so it was not deleted, but memd cannot or may not read it.

    `transient` marks a transient error, such as running out of descriptors.
    """

    def __init__(self, error: MemdError, *, transient: bool = False) -> None:
        super().__init__(error.message)
        self.error = error
        self.transient = transient


@dataclass
class Listing:
    """The result of walking a store's folder."""

    files: dict[str, StatSignature | None] = field(default_factory=dict)
    """The store's files, by path. A signature of None means that the file has to be read to compare it."""
    temporaries: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    """An error message for each unusable name, and for each folder (ending in `/`) that cannot be listed."""


def signature_of(status: os.stat_result) -> StatSignature | None:
    """Return a file's signature, or None if it is so fresh that a rewrite could get the same times."""
    if time.time() - status.st_ctime < MAX_DEBOUNCE_SECONDS:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Folder:
    """Read-only access to the files under a store's root."""

    def __init__(self, root: str, *, notebook: bool, follow_symlinks: bool) -> None:
        self.root = root
        self.name = os.path.basename(root)
        self.notebook = notebook
        self.generator = layout.generator_of(root, notebook)
        """The program that generates this folder, if any. memd neither repairs nor reviews such a folder."""
        owners = [agent for agent in AGENTS.values() if agent.writes_notes_in(root)]
        self.has_budget = not (self.generator or any(agent.loads_whole_index for agent in owners))
        self.draft_folders = {folder for agent in owners for folder in agent.draft_folders}
        self._prefix = os.path.join(root, "")
        self._follow = follow_symlinks

    def absolute(self, place: str) -> str:
        """Return the absolute form of a path that is relative to the root, or already absolute."""
        return place if place.startswith("/") else self._prefix + place

    def read(
        self, path: str, limit: int = limits.FILE_BYTES, *, detect_writer: bool = True
    ) -> FileRead | None:
        """Read a file, or return None if it does not exist. Raises Unreadable.

        Without `detect_writer`, `being_written` and `may_be_unfinished` are always False.
        """
        try:
            place = self.place_for(path)
            try:
                descriptor = os.open(self.absolute(place), _READ_FLAGS)
            except OSError as error:
                if error.errno != errno.ELOOP:
                    raise
                place = self._resolve(path, path)
                if not os.path.exists(self.absolute(place)):
                    broken = Invalid(f"{path} is a broken symlink", "Fix the link or remove it.")
                    raise Unreadable(broken) from None
                descriptor = os.open(self.absolute(place), _READ_FLAGS)
            try:
                return _read(descriptor, path, place, limit, detect_writer)
            finally:
                os.close(descriptor)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            transient = error.errno in (errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)
            raise Unreadable(errors.from_os(f"read {path}", error), transient=transient) from None

    def place_for(self, path: str) -> str:
        """Return `path` with the symlinks among its folders resolved. The file need not exist.

        Raises Unreadable if a symlink leads out of the store and `follow_symlinks` is off.
        """
        if "/" not in path:
            return path
        parent, name = os.path.split(path)
        return os.path.normpath(os.path.join(self._resolve(parent, path), name))

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.absolute(path))

    def spelling_of(self, path: str) -> str:
        """Return `path` as the folder lists it. The file system may ignore case and Unicode form."""
        spelled = ""
        for part in path.split("/"):
            if self.exists(spelled + part):
                with contextlib.suppress(OSError):
                    names = os.listdir(self.absolute(spelled))
                    alike = (name for name in names if layout.fold(name) == layout.fold(part))
                    part = part if part in names else next(alike, part)
            spelled += part + "/"
        return spelled[:-1]

    def open_temporary(self, temporary: str) -> int | None:
        """Open a temporary for reading, or return None if it is gone or is a symlink. Raises OSError."""
        try:
            return os.open(self.absolute(temporary), _READ_FLAGS)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise

    def walk(self, named: Iterable[str] = ()) -> Listing:
        """List the store's files and memd's temporaries, in all folders that are not hidden.

        Those of the paths in `named` that do not belong to every store are listed too, if they are files.
        """
        listing = Listing()
        folders, entered = [""], {self.root}
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(self._prefix + folder) as entries:
                    for entry in entries:
                        self._add_to_listing(entry, folder + entry.name, listing, folders, entered)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                listing.problems[folder] = f"cannot list {folder or 'the store'}: {error.strerror}"
        for path in named:
            if path and path not in listing.files and not layout.belongs(path, self.notebook):
                try:
                    if not stat.S_ISDIR((status := os.stat(self.absolute(path))).st_mode):
                        listing.files[path] = signature_of(status)
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError:
                    listing.files[path] = None
        return listing

    def plain_files(self) -> list[str]:
        """Return the visible files that are not Markdown, and that history can hold. Raises TooLarge."""
        found = []
        for folder, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if not name.startswith(".")]
            for file in (os.path.join(folder, name) for name in names if not name.startswith(".")):
                with contextlib.suppress(OSError, UnicodeError, Invalid):
                    status, path = os.lstat(file), layout.check_file_path(file.removeprefix(self._prefix))
                    is_small = stat.S_ISREG(status.st_mode) and status.st_size <= limits.FILE_BYTES
                    found += [path] if is_small and not layout.is_markdown(path) else []
            if len(found) > limits.STORE_FILES:
                raise TooLarge(
                    f"{self.root} has more than {limits.STORE_FILES:,} files", "Name the memory folder."
                )
        return found

    def _add_to_listing(
        self, entry: os.DirEntry[str], path: str, listing: Listing, folders: list[str], entered: set[str]
    ) -> None:
        """Add a directory entry to `listing`, or to `folders` if it is a folder to walk.

        `entered` has the real paths of the symlinked folders already taken, so that none is walked twice.
        """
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
        escaped = os.fsencode(path).decode(errors="backslashreplace")
        if escaped != path:
            listing.problems[escaped] = f"the name {escaped} is not UTF-8"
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
            # A folder inside the store is listed under its real name, and an ancestor would cause a loop.
            is_ancestor = self._prefix.startswith(os.path.join(target, ""))
            if target.startswith("/") and target not in entered and not is_ancestor:
                entered.add(target)
                folders.append(path + "/")

    def _resolve(self, path: str, requested: str) -> str:
        """Resolve the symlinks in `path`. The result is relative to the root, unless it is outside the store.

        Raises Unreadable, naming `requested`, if it is outside and `follow_symlinks` is off.
        """
        real = os.path.realpath(self.absolute(path))
        if real == self.root or real.startswith(self._prefix):
            return real[len(self._prefix) :]
        if self._follow:
            return real
        raise Unreadable(
            Invalid(
                f"{requested} leads out of the store through a symlink",
                "Put the file itself in the store, or set follow_symlinks = true in the config.",
            )
        )


def _read(descriptor: int, path: str, place: str, limit: int, detect_writer: bool) -> FileRead:
    status = os.fstat(descriptor)
    age = abs(time.time() - status.st_ctime)
    # Check before reading: a check afterwards would miss a writer that finished after a partial read.
    writer = detect_writer and age < MAX_DEBOUNCE_SECONDS and system.has_writer(descriptor)
    data = bytes_of(descriptor, status, path, limit)
    return FileRead(data, status, place, bool(writer), age < QUIET_SECONDS if writer is None else writer)


def bytes_of(descriptor: int, status: os.stat_result, path: str, limit: int) -> bytes:
    """Read all of an open file. Raises Unreadable if it is not regular or exceeds `limit`, or OSError."""
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable(Invalid(f"{path} is not a regular file", "Remove it or rename it."))
    data, size = b"", status.st_size
    while size <= limit and len(data) <= limit:
        # Ask for more than the expected size: getting exactly that size shows that the file has not grown.
        more = os.read(descriptor, max(size + 1 - len(data), len(data) - size, 512))
        data += more
        if not more or len(data) == size:
            return data
    raise Unreadable(TooLarge(f"{path} is larger than {limit // 2**20} MiB", "Split it into smaller files."))
