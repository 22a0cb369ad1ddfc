"""Reads a file of any size and encoding as a stream of text."""

import codecs
import contextlib
import io
import re
from collections.abc import Iterator

from memd import errors
from memd.markdown.text import decode

_BLOCK_BYTES = 1 << 18
_SAMPLE_BYTES = 4096
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"%PDF-")
# NUL is no evidence: a log that was truncated while open starts with any number of them.
_NOT_TEXT = re.compile("[\x01-\x06\x10-\x19\x1c-\x1f]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_AS_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


def name_of(path: str) -> str:
    """Return the name to use for the input in messages."""
    return "standard input" if path == "-" else path


@contextlib.contextmanager
def opened(path: str) -> Iterator[Iterator[str]]:
    """Open a file, or standard input for `-`, as blocks of text with no BOM and with "\\n" line ends.

    Raise NotFound or Invalid if it cannot be read, or is not text.
    """
    name = name_of(path)
    with contextlib.ExitStack() as stack:
        try:
            # Unbuffered, because a thread blocked in a buffered read holds a lock that `close` needs.
            file = stack.enter_context(io.FileIO(0 if path == "-" else path, closefd=path != "-"))
            head = b""
            while len(head) < _SAMPLE_BYTES and (more := file.read(_BLOCK_BYTES)):
                head += more
        except OSError as error:
            kind = errors.NotFound if isinstance(error, FileNotFoundError) else errors.Invalid
            hint = "Name a file that you can read, or - for standard input."
            raise kind(f"cannot read {name}: {error.strerror}", hint) from None
        sample = decode(head[:_SAMPLE_BYTES])
        if head.startswith(_PACKED) or len(_NOT_TEXT.findall(sample.text)) > 4 + len(sample.text) / 50:
            hint = "Give it as text, as in `zcat app.log.gz | memctl distill - --question Q`."
            raise errors.Invalid(f"{name} is compressed or binary, not text", hint)
        # The sample cannot speak for the rest, so narrow text is UTF-8 until a byte says otherwise.
        encoding = "utf-8" if sample.encoding == "cp1252" else sample.encoding
        blocks = _decoded(_blocks(head[len(sample.bom) :], file, name), encoding)
        yield _with_newlines(blocks, bare_cr=b"\r" in head and b"\n" not in head)


def _blocks(head: bytes, file: io.FileIO, name: str) -> Iterator[bytes]:
    yield head
    try:
        while block := file.read(_BLOCK_BYTES):
            yield block
    except OSError as error:
        raise errors.from_os(f"read {name}", error) from None


def _decoded(blocks: Iterator[bytes], encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape" if encoding == "utf-8" else "replace")
    for block in blocks:
        text = decoder.decode(block)
        yield text.translate(_AS_WINDOWS) if not text.isascii() and _STRAY_BYTE.search(text) else text
    yield decoder.decode(b"", final=True).translate(_AS_WINDOWS)


def _with_newlines(blocks: Iterator[str], bare_cr: bool) -> Iterator[str]:
    """Among other line ends, a lone CR is a progress bar's, and `grep -n` does not count it either."""
    held = ""
    for block in blocks:
        text = held + block
        held = "\r" if text.endswith("\r") else ""
        text = text.removesuffix(held).replace("\r\n", "\n")
        yield text.replace("\r", "\n") if bare_cr else text
    if held:
        yield "\n"
