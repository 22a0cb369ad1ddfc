"""Decodes a file's bytes to text, and encodes text back to exactly the same bytes. Also handles line ends."""

from __future__ import annotations

import codecs
import re

from msgspec import Struct

from memd.errors import Invalid

# UTF-32 comes first, because its little-endian BOM begins with UTF-16's.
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
    """A decoded file, with what is needed to save it in the same form."""

    text: str
    """The text without its BOM, and with its line ends as they were saved."""
    eol: str = "\n"
    """The most common line end."""
    encoding: str = "utf-8"
    problem: str | None = None
    """What is wrong with the bytes, worded to follow the file's name, or None."""
    bom: bytes = b""
    errors: str = "strict"
    """The codec error handler that turns `text` back into the original bytes."""

    @property
    def binary(self) -> bool:
        return self.problem == _BINARY

    def is_garbled(self) -> bool:
        """Return whether this was read as Windows-1252, and looks like text in another code page."""
        if self.encoding != "cp1252":
            return False
        from charset_normalizer import from_bytes  # Imported late, since few stores have such a file.

        return from_bytes(self.encode(self.text), cp_isolation=["cp1252"]).best() is None

    def first_invalid_line(self) -> int | None:
        """Return the number of the first line with bytes that are not valid Unicode, or None."""
        # Windows-1252 is chosen only for a file in which no byte above ASCII is valid UTF-8.
        invalid = (_NOT_ASCII if self.encoding == "cp1252" else _SURROGATE).search(self.text)
        return self.text.count("\n", 0, invalid.start()) + 1 if invalid else None

    def encode(self, text: str) -> bytes:
        """Return `text` in this file's encoding, with its BOM. Raises Invalid if a character does not fit."""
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
    """Detect the encoding of `data` (UTF-8, UTF-16, UTF-32 or Windows-1252) and decode it.

    Never raises, and loses nothing: `decode(data).encode(decode(data).text) == data` for all bytes.
    """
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
    """Decode `data` as UTF-16 or UTF-32. Return None if it is neither."""
    for bom, encoding in _WIDE_BOMS:
        if data.startswith(bom):
            for errors, problem in (("strict", None), ("surrogatepass", f"is not valid {encoding}")):
                try:
                    return _text(data[len(bom) :].decode(encoding, errors), encoding, problem, bom, errors)
                except UnicodeDecodeError:
                    continue
    # With no BOM, go by the zero bytes in ASCII characters. In UTF-16 they are all at odd offsets
    # (little-endian) or all at even ones. In UTF-32 they are at both.
    even, odd = data[0:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) < max(2, min(len(data), 4096) // 16):
        return None
    order = "le" if odd > even else "be"
    one_sided = max(even, odd) > 4 * min(even, odd)
    for encoding in (f"utf-16-{order}",) if one_sided else ("utf-32-le", "utf-32-be"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if not _CONTROL.search(text):
            return _text(text, encoding, None)
    return None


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
