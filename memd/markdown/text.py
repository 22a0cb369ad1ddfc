"""A file's bytes as text, and back to the very same bytes."""

from __future__ import annotations

import codecs
import re

from msgspec import Struct

from memd.errors import Invalid

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_WIDE_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MULTI_BYTE = re.compile("[^\x00-\x7f\udc80-\udcff]")
_NOT_ASCII = re.compile("[^\x00-\x7f]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_BINARY = "holds NUL bytes, so it is binary, not text"


class Text(Struct, frozen=True):
    """`text` has no BOM, and its line ends as they were saved. `eol` is the prevailing one."""

    text: str
    eol: str = "\n"
    encoding: str = "utf-8"
    problem: str | None = None
    bom: bytes = b""
    errors: str = "strict"

    @property
    def binary(self) -> bool:
        return self.problem == _BINARY

    def first_invalid_line(self) -> int | None:
        """Return the number of the first line with bytes that are not valid Unicode, or None."""
        # Windows-1252 is chosen only for a file in which no byte above ASCII is valid UTF-8.
        invalid = (_NOT_ASCII if self.encoding == "cp1252" else _SURROGATE).search(self.text)
        return self.text.count("\n", 0, invalid.start()) + 1 if invalid else None

    def encode(self, text: str) -> bytes:
        """`text` as this file would save it."""
        try:
            return self.bom + text.encode(self.encoding, self.errors)
        except UnicodeEncodeError as error:
            char = text[error.start]
            if _SURROGATE.match(char):
                raise Invalid(
                    f"the text holds U+{ord(char):04X}, which is not a character",
                    "Send the text as valid UTF-8.",
                ) from None
            raise Invalid(
                f"the file is saved as {self.encoding}, which cannot hold {char!r} (U+{ord(char):04X})",
                "Save the file as UTF-8, or leave that character out.",
            ) from None


def decode(data: bytes) -> Text:
    """Never raises, and `decode(data).encode(decode(data).text) == data` for all bytes."""
    if data.isascii() and 0 not in data:
        text = data.decode()
        return Text(text, eol_of(text))
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) or 0 in data:
        wide = _decode_wide(data)
        if wide is not None:
            return wide
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    data = data[len(bom) :]
    try:
        return _text(data.decode(), "utf-8", None, bom)
    except UnicodeDecodeError:
        text = data.decode("utf-8", "surrogateescape")
    if not bom and not _MULTI_BYTE.search(text):
        try:
            return _text(data.decode("cp1252"), "cp1252", "is not valid UTF-8, and was read as Windows-1252")
        except UnicodeDecodeError:
            pass
    return _text(text, "utf-8", "is not valid UTF-8", bom, "surrogateescape")


def _text(text: str, encoding: str, problem: str | None, bom: bytes = b"", errors: str = "strict") -> Text:
    return Text(text, eol_of(text), encoding, _BINARY if "\0" in text else problem, bom, errors)


def _decode_wide(data: bytes) -> Text | None:
    for bom, encoding in _WIDE_BOMS:
        if data.startswith(bom):
            for errors, problem in (("strict", None), ("surrogatepass", f"is not valid {encoding}")):
                try:
                    return _text(data[len(bom) :].decode(encoding, errors), encoding, problem, bom, errors)
                except UnicodeDecodeError:
                    continue
    # With no mark, the evidence is ASCII: each such character has its zeros on the same side.
    even, odd = data[0:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) < max(2, min(len(data), 4096) // 16):
        return None
    order = "le" if odd > even else "be"
    lopsided = max(even, odd) > 4 * min(even, odd)
    for encoding in (f"utf-16-{order}",) if lopsided else ("utf-32-le", "utf-32-be"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if not _CONTROL.search(text):
            return _text(text, encoding, None)
    return None


def eol_of(text: str) -> str:
    """The commonest line end, or "\\n"."""
    if "\r" not in text:
        return "\n"
    both = text.count("\r\n")
    counts = {"\n": text.count("\n") - both, "\r\n": both, "\r": text.count("\r") - both}
    return max(counts, key=counts.__getitem__)


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, it leaves U+2028 and form feeds alone."""
    if "\r" in text:
        return _LINE.findall(text)
    *whole, last = text.split("\n")
    lines = [line + "\n" for line in whole]
    return [*lines, last] if last else lines


def line_end(line: str) -> str:
    """The line end that `line` closes with, if any."""
    if line.endswith("\r\n"):
        return "\r\n"
    return line[-1] if line.endswith(("\n", "\r")) else ""


def with_eol(text: str, eol: str) -> str:
    """`text` with every line end turned into `eol`."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if eol == "\n" else text.replace("\n", eol)


def printable(text: str) -> str:
    """`text` with U+FFFD for the lone surrogates that stand for bad bytes, which JSON cannot carry."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
