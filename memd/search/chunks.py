"""Splits a record's body into chunks of about 120 words. A whole note is too long for one score or vector."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from memd.markdown import credentials
from memd.markdown.blocks import headings, literal_lines
from memd.markdown.text import CJK, decode, printable, split_lines, with_eol

CHARS = 1000
_WORDS = 120
_WORD = re.compile(rf"[{CJK}]|[^\s{CJK}]{{1,100}}")


class Chunk(NamedTuple):
    line: int
    """The chunk's first line in the file, counted from 1."""
    heading: str | None
    text: str


def body_lines(data: bytes, header_end: int) -> list[str]:
    """Return the file's lines with the header blanked and secrets redacted. Line numbers are preserved."""
    decoded = decode(data)
    return [] if decoded.binary else text_lines(decoded.text, header_end)


def text_lines(text: str, header_end: int) -> list[str]:
    """Like `body_lines`, for a file that is decoded already."""
    body = printable(with_eol(text[header_end:], "\n"))
    parts, done = ["\n" * len(split_lines(text[:header_end]))], 0
    for found in sorted(credentials.find(body), key=lambda found: found.start):
        if found.start >= done:
            parts += [body[done : found.start], f"[{found.name}]"]
        parts.append("\n" * body.count("\n", max(done, found.start), found.end))
        done = max(done, found.end)
    return split_lines("".join([*parts, body[done:]]))


def split(lines: list[str]) -> list[Chunk]:
    """Return the chunks of `lines`.

    Chunks end at line breaks where possible, so that an append leaves the earlier chunks unchanged.
    """
    titles = {each.line: each.title for each in headings(lines, literal_lines(lines))}
    chunks: list[Chunk] = []
    heading, start, text, count = None, Chunk(0, None, ""), "", 0
    for number, line in enumerate(lines):
        heading = titles.get(number, heading)
        for piece, words in _pieces(line):
            # Add the piece only if that brings the chunk closer to its target size.
            full = count + words / 2 > _WORDS or len(text) + len(piece) > CHARS
            # Short sections share a chunk. The tail of a long section does not, because the next
            # section would then appear under the wrong heading.
            is_tail = bool(chunks) and start.line - 1 not in titles
            if text and (full or (number in titles and (is_tail or count >= _WORDS / 2))):
                chunks.append(start._replace(text=text.rstrip()))
                text, count = "", 0
            if not text and words:
                start = Chunk(number + 1, heading, "")
            if text or words:
                text, count = text + piece, count + words
    return [*chunks, start._replace(text=text.rstrip())] if text else chunks


def _pieces(line: str) -> Iterator[tuple[str, int]]:
    """Yield the line, in several pieces if it is long, each with its word count."""
    if len(line) <= CHARS // 2:
        yield line, len(line.split() if line.isascii() else _WORD.findall(line))
        return
    start = end = count = 0
    for word in _WORD.finditer(line):
        ends_sentence = count >= _WORDS // 6 and line[end - 1] in ".!?。"
        if count >= _WORDS // 3 or ends_sentence or word.end() - start > CHARS // 2:
            yield line[start:end] + " " * (word.start() > end), count
            start, count = word.start(), 0
        end, count = word.end(), count + 1
    yield line[start:end] + "\n", count
