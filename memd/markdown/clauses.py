"""Finds where a line of Markdown may be cut: at the end of a sentence or clause, outside all markup."""

import re
from collections.abc import Iterator

from memd.markdown.inline import PUNCTUATION, CodeSpans

_TOKEN = re.compile(
    rf"\\{PUNCTUATION}|(?P<ticks>`+)|(?P<pair>\*\*|~~|\")|(?P<open>[(\[{{（「『“]|<!--)|(?P<close>[)\]}}）」』”]|-->)"
    r"|(?P<stop>(?<![.&])[.!?;,](?=(?:\*\*|[\"”)])*+\s)|[。！？；，]|\s(?=[—–]\s))"
)
# A full stop that may belong to an abbreviation: "vs. Redis", "e.g. Go", "approx. 5" or "incl. tests".
_SHORT_WORD = re.compile(r"(?<![^\W\d_])[A-Za-z]{1,2}\.\Z")
_SENTENCE_GOES_ON = re.compile(r"\s++[a-z\d]")
_ENTITY = re.compile(r"&#?\w{1,32};\Z")


def ends(text: str, *, minor: bool = False) -> Iterator[int]:
    """Yield the offset after each sentence or clause of `text` that more text follows.

    A clause ends at a semicolon, and with `minor` at a comma or before a dash too.
    """
    spans, open_pairs = CodeSpans(text), set[str]()
    at, depth, stop_at, length = 0, 0, -1, len(text.rstrip())
    while token := _TOKEN.search(text, at):
        at, kind = token.end(), token.lastgroup
        if kind == "ticks":
            at = spans.end(token.start(), len(token[0])) or at
        elif kind == "pair":
            open_pairs ^= {token[0]}
        elif kind == "open":
            depth += 1
        elif kind == "close":
            depth = max(0, depth - 1)
        if kind == "stop" and _is_stop(text, at, minor):
            stop_at = at
        elif kind in ("pair", "close") and token.start() == stop_at:
            stop_at = at  # In `**Do it.** Next`, the sentence ends after the bold does.
        if stop_at == at < length and not depth and not open_pairs:
            yield at


def _is_stop(text: str, at: int, minor: bool) -> bool:
    """Return whether the punctuation mark before offset `at` ends a sentence or clause."""
    mark = text[at - 1]
    if mark == ".":
        return not (_SHORT_WORD.search(text, max(0, at - 3), at) or _SENTENCE_GOES_ON.match(text, at))
    if mark == ";":
        return not _ENTITY.search(text, max(0, at - 35), at)
    return minor or mark in "!?。！？；"
