"""Reads a file of any size as a stream of text."""

import codecs
import contextlib
import io
import re
from collections.abc import Iterator

from memd import errors
from memd.markdown.text import encoding_by_bom

_BLOCK_BYTES = 1 << 18
_SAMPLE_BYTES = 4096
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"%PDF-")
# NUL is no evidence: a log that was truncated while open starts with any number of them.
_NOT_TEXT = re.compile("[\x01-\x06\x10-\x19\x1c-\x1f]")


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
        encoding = encoding_by_bom(head) or "utf-8-sig"
        sample = head[:_SAMPLE_BYTES].decode(encoding, "replace")
        if head.startswith(_PACKED) or len(_NOT_TEXT.findall(sample)) > 4 + len(sample) / 50:
            hint = "Give it as text, as in `zcat app.log.gz | memctl distill - --question Q`."
            raise errors.Invalid(f"{name} is compressed or binary, not text", hint)
        blocks = codecs.iterdecode(_blocks(head, file, name), encoding, "replace")
        yield _with_newlines(blocks, bare_cr=b"\r" in head and b"\n" not in head)


def _blocks(head: bytes, file: io.FileIO, name: str) -> Iterator[bytes]:
    yield head
    try:
        while block := file.read(_BLOCK_BYTES):
            yield block
    except OSError as error:
        raise errors.from_os(f"read {name}", error) from None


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
