"""Decodes a file's bytes as UTF-8, and encodes text back to the same bytes. Also handles line ends."""

from __future__ import annotations

import codecs
import re

from msgspec import Struct

from memd.errors import Invalid
from memd.phrases import Hint

# UTF-32 comes first, because its little-endian BOM begins with UTF-16's.
_OTHER_BOMS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}
CJK = "\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
"""The ranges of Chinese, Japanese and Korean letters, for a character class."""
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Text(Struct, frozen=True):
    """A decoded file, with what is needed to save it in the same form."""

    text: str
    """The text without its BOM, and with its line ends as they were saved. An invalid byte is a surrogate."""
    eol: str = "\n"
    """The most common line end."""
    bom: bytes = b""
    problem: str | None = None
    """Why the file is not UTF-8 text, worded to follow its name, or None."""
    binary: bool = False
    """Whether not even its ASCII characters can be read."""
    name: str = "the file"
    """What to call the file in an error."""

    def encode(self, text: str) -> bytes:
        """Return `text` with this file's BOM. Raises Invalid if that would mix two encodings."""
        if not self.problem and (surrogate := _surrogate_in(text)):
            raise Invalid(
                f"the text holds U+{ord(surrogate[0]):04X}, which is not a character",
                "Send the text as valid UTF-8.",
            )
        if self.problem and text != self.text and ("\0" in text or _surrogate_in(text)):
            adds_utf8 = not "".join(set(text) - set(self.text)).isascii()
            if self.binary or adds_utf8:
                raise Invalid(f"{self.name} {self.problem}", Hint(["audit"], " says how to convert it."))
        return self.bom + text.encode(errors="surrogateescape")


def decode(data: bytes, name: str = "the file") -> Text:
    """Decode `data` as UTF-8, as the agents do.

    Never raises, and loses nothing: `decode(data).encode(decode(data).text) == data` for all bytes.
    """
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    text, problem = data[len(bom) :].decode(errors="surrogateescape"), None
    if encoding := encoding_by_bom(data):
        problem = f"is {encoding}, not UTF-8"
    elif "\0" in text:
        problem = "holds NUL bytes, so it is not UTF-8 text"
    elif surrogate := _surrogate_in(text):
        problem = f"is not UTF-8 on line {text.count(chr(10), 0, surrogate.start()) + 1}"
    is_binary = bool(problem and (encoding or "\0" in text))
    return Text(text, eol_of(text), bom, problem, is_binary, name)


def _surrogate_in(text: str) -> re.Match[str] | None:
    return None if text.isascii() else _SURROGATE.search(text)


def encoding_by_bom(data: bytes) -> str | None:
    """Return the encoding that the byte-order mark of `data` names, unless that is UTF-8."""
    if data[:1] not in (b"\xff", b"\xfe", b"\0"):
        return None
    return next((name for bom, name in _OTHER_BOMS.items() if data.startswith(bom)), None)


def as_utf8(data: bytes) -> bytes:
    """Convert `data` from the encoding that its byte-order mark names. Return other data as it is."""
    encoding = encoding_by_bom(data)
    try:
        return data.decode(encoding).encode() if encoding else data
    except UnicodeDecodeError:
        return data


def eol_of(text: str) -> str:
    """Return the most common line end in `text`, or "\\n" if there is none."""
    if "\r" not in text:
        return "\n"
    both = text.count("\r\n")
    counts = {"\n": text.count("\n") - both, "\r\n": both, "\r": text.count("\r") - both}
    return max(counts, key=counts.__getitem__)


def split_lines(text: str) -> list[str]:
    """Return the lines with their ends. Unlike `str.splitlines`, U+2028 and form feeds end no line."""
    if "\r" in text:
        return _LINE.findall(text)
    *whole, last = text.split("\n")
    lines = [line + "\n" for line in whole]
    return [*lines, last] if last else lines


def lines_of(text: str) -> list[str]:
    """Return the lines without their ends."""
    return [line.rstrip("\r\n") for line in split_lines(text)]


def line_end(line: str) -> str:
    """Return the line end of `line`, or "" if it has none."""
    if line.endswith("\r\n"):
        return "\r\n"
    return line[-1] if line.endswith(("\n", "\r")) else ""


def with_eol(text: str, eol: str) -> str:
    """Return `text` with every line end replaced by `eol`."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if eol == "\n" else text.replace("\n", eol)


def printable(text: str) -> str:
    """Replace lone surrogates, which stand for invalid bytes and which JSON cannot carry, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
