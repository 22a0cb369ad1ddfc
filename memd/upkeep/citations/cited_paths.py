"""Finds the paths that a note presents as existing. Only the project's history can say which are real."""

import re
import unicodedata
from collections.abc import Iterator

from memd.markdown.blocks import BULLET
from memd.markdown.text import decode, printable, with_eol
from memd.store.model.document import Doc

_MAX_CHARS = 200_000
_MAX_PATHS = 500
_NEAR_CHARS = 80
# Where a paragraph, a list item, a table row, a heading or a labelled line such as `**Why:**` starts.
_BLOCK_START = re.compile(rf"\n(?=[ \t>]*+(?:\n|{BULLET} |[|#]|\*\*|How to apply))")
# What follows this label is an anecdote about the past.
_WHY = re.compile(r"[\W\d]*+Why\b[^\n:*?]{0,40}(?:[:*?]|\n|\Z)")
_URL = re.compile(r"(?<![\w+.-])[a-z][\w+.-]*+://\S+")
_CODE = re.compile(r"`([^`\n]{3,300})`")
_TOKEN = re.compile(r"[\w.@+~$/\\*{}<>-]{3,}+")
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,11}\Z")
_SAYS_IT_WENT = re.compile(
    r"\b(?:remov(?:ed|al|ing)|delet(?:ed|ion|ing)|renam(?:ed|e|ing)|moved|dropped|replaced|retired|superseded"
    r"|deprecated|obsolete|old|legacy|former(?:ly)?|previously|no longer|used to|gone)\b",
    re.I,
)


def find(doc: Doc, data: bytes) -> list[str]:
    """Return what may be paths in a note's description and body, as written. `data` is the file's bytes."""
    body = decode(data).text[doc.header.end :][:_MAX_CHARS]
    text = printable(with_eol(f"{doc.header.get('description') or ''}\n\n{body}", "\n"))
    present: dict[str, None] = {}
    gone = set()
    for block in _BLOCK_START.split(unicodedata.normalize("NFC", _URL.sub(" ", text))):
        if _WHY.match(block):
            continue
        spans = list(_spans(block))
        words = _without_paths(block, spans) if spans and _SAYS_IT_WENT.search(block) else ""
        for start, end in spans:
            if _SAYS_IT_WENT.search(words, max(0, start - _NEAR_CHARS), end + _NEAR_CHARS):
                gone.add(block[start:end])
            else:
                present[block[start:end]] = None
    return [path for path in present if path not in gone][:_MAX_PATHS]


def _spans(block: str) -> Iterator[tuple[int, int]]:
    """Yield where each path is. In prose it needs an extension, and in code a slash is enough."""
    codes = [found.span(1) for found in _CODE.finditer(block)]
    for start, end in codes:
        # Only the backticks show where a path with spaces or brackets starts and ends.
        if not _TOKEN.fullmatch(code := block[start:end]) and "/" in code and _EXTENSION.search(code):
            yield start, end
    code_starts = {start for start, _ in codes}
    for found in _TOKEN.finditer(block):
        if "." in found[0] or "/" in found[0]:
            lead = len(found[0]) - len(found[0].lstrip("*<"))
            word = found[0][lead:].rstrip(".*>")
            is_path = _EXTENSION.search(word) or ("/" in word and found.start() in code_starts)
            if is_path and not re.search(r"[*{}<>]", word):
                yield found.start() + lead, found.start() + lead + len(word)


def _without_paths(block: str, spans: list[tuple[int, int]]) -> str:
    """Return the block with its paths blanked, since `old/sync.py` does not say that anything is old."""
    chars = list(block)
    for start, end in spans:
        chars[start:end] = " " * (end - start)
    return "".join(chars)
