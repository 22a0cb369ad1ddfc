"""Reads and rewrites an agent's settings file, keeping its BOM, line ends, mode, owner and symlinks."""

import contextlib
import os
import stat
from dataclasses import dataclass

from memd import errors, paths
from memd.markdown.text import decode


@dataclass(frozen=True)
class TextFile:
    """A file as it was when it was read."""

    path: str
    """The real path, so that a write replaces a symlink's target and not the symlink."""
    data: bytes | None
    """The bytes, or None if the file does not exist."""
    text: str
    """The text without its BOM. If every line ends in CRLF, the line ends are turned into LF."""
    bom: bytes = b""
    newline: str = "\n"

    def encode(self, text: str) -> bytes:
        """Return `text` with this file's BOM and line ends."""
        return self.bom + text.replace("\n", self.newline).encode()


def raw(path: str) -> TextFile:
    """Read a file without decoding it, for a caller that will replace all of it."""
    real = os.path.realpath(path)
    return TextFile(real, _read_bytes(real), "")


def load(path: str) -> TextFile:
    """Read and decode a file. A missing file has empty text. Raises Invalid if it is not UTF-8."""
    real = os.path.realpath(path)
    data = _read_bytes(real)
    decoded = decode(data or b"")
    if decoded.problem:
        raise errors.Invalid(
            f"{path} {decoded.problem}", "The agent reads only UTF-8: save the file as that."
        )
    text = decoded.text
    newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
    return TextFile(real, data, text.replace(newline, "\n"), decoded.bom, newline)


def _read_bytes(path: str) -> bytes | None:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise errors.Invalid(f"{path} is not a regular file", "Move it away, then try again.")
        with open(path, "rb") as stream:
            return stream.read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise errors.from_os(f"read {path}", error) from None


def missing_folders(path: str) -> list[str]:
    """Return the folders above `path` that do not exist, deepest first."""
    folder = os.path.dirname(path)
    return [] if os.path.exists(folder) else [folder, *missing_folders(folder)]


def is_read_only(file: TextFile) -> bool:
    """Return whether the file, or the nearest folder above it that exists, is read-only. Even for root."""
    folder = os.path.dirname([file.path, *missing_folders(file.path)][-1])
    present = filter(os.path.exists, (folder, file.path))
    return not all(os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222 for path in present)


def swap(file: TextFile, data: bytes | None) -> bool:
    """Replace the file with `data`, or delete it if `data` is None.

    Return False, and change nothing, if the file has changed since it was read.
    """
    try:
        if data is not None:
            return _replace(file, data)
        if unchanged := _read_bytes(file.path) == file.data:
            os.unlink(file.path)
        return unchanged
    except OSError as error:
        raise errors.from_os(f"write {file.path}", error) from None


def _replace(file: TextFile, data: bytes) -> bool:
    os.makedirs(os.path.dirname(file.path), mode=0o700, exist_ok=True)
    mode, owner = 0o600, None
    with contextlib.suppress(FileNotFoundError):
        old = os.stat(file.path)
        mode, owner = stat.S_IMODE(old.st_mode), (old.st_uid, old.st_gid)
    return paths.write_atomically(
        file.path, data, mode=mode, owner=owner, only_if=lambda: _read_bytes(file.path) == file.data
    )
