"""A settings file as text, and a write that changes nothing about it but that text."""

import codecs
import contextlib
import os
import stat
from dataclasses import dataclass

from memd import errors, paths
from memd.setup.jsontext import BadSettingsFile

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}


@dataclass(frozen=True)
class TextFile:
    path: str
    """With links resolved, so that they survive a write."""
    data: bytes | None
    """None if there is no such file."""
    text: str
    mark: bytes
    newline: str

    @property
    def encoding(self) -> str:
        return _MARKS[self.mark]

    def encode(self, text: str) -> bytes:
        return self.mark + text.replace("\n", self.newline).encode(self.encoding)


def raw(path: str) -> TextFile:
    """A file whose text is of no concern."""
    real = os.path.realpath(path)
    return TextFile(real, _bytes(real), "", b"", "\n")


def load(path: str) -> TextFile:
    real = os.path.realpath(path)
    data = _bytes(real)
    mark = next(each for each in _MARKS if (data or b"").startswith(each))
    body = (data or b"")[len(mark) :]
    try:
        text = body.decode(_MARKS[mark])
    except UnicodeDecodeError as error:
        raise BadSettingsFile(
            body.count(b"\n", 0, error.start) + 1, f"not {_MARKS[mark].upper()} text"
        ) from None
    newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
    return TextFile(real, data, text.replace(newline, "\n"), mark, newline)


def _bytes(path: str) -> bytes | None:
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
    """Those above `path`, deepest first."""
    folder = os.path.dirname(path)
    return [] if os.path.exists(folder) else [folder, *missing_folders(folder)]


def check_writable(file: TextFile) -> None:
    folder = os.path.dirname([file.path, *missing_folders(file.path)][-1])
    for path in (folder, file.path):
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise errors.Denied(
                f"{path} is read-only",
                "Nothing was changed. Make it writable, or copy in what `memctl setup --dry-run` shows.",
            )


def swap(file: TextFile, data: bytes | None) -> bool:
    """Replace the file, or with None delete it. False, and no change, if it is no longer as it was read."""
    try:
        if data is not None:
            return _replace(file, data)
        if unchanged := _bytes(file.path) == file.data:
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
        file.path, data, mode=mode, owner=owner, only_if=lambda: _bytes(file.path) == file.data
    )
