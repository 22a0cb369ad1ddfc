"""Turns text into one short, plain line: a title, a hook, or a quotation in a message."""

import re
from collections.abc import Callable

from memd.markdown import clauses, credentials
from memd.markdown.text import printable

_CLAUSE_END = re.compile(r"[.!?;](?=\s)|[。！？；]|\s[—–](?=\s)")
_LINK = re.compile(r"!?\[([^\[\]]+)\]\([^()]*\)|\[\[([^\[\]]+)\]\]")
_BOLD = re.compile(r"(?<![\w/*])\*\*(?=[^\s/])((?:(?!\*\*).){1,400})\*\*")


def shorten(text: str, limit: int) -> str:
    """Cut `text` to at most `limit` characters, ending in "…" if it was cut.

    The cut is at the end of a clause, or else of a word, if that keeps at least half of `limit`.
    """
    if len(text) <= limit:
        return text
    head = text[: max(0, limit - 1)]
    stops = [found.start() for found in _CLAUSE_END.finditer(head)]
    cut = next((at for at in (*stops[-1:], head.rfind(" ")) if at >= limit // 2), len(head))
    head = head[:cut]
    # A cut inside a code span, link or bold phrase would leave its opening delimiter unmatched.
    for opening, closing in (("`", "`"), ("**", "**"), ("[", "]"), ("(", ")")):
        at = head.rfind(opening)
        unclosed = head.count(opening) % 2 if opening == closing else at > head.rfind(closing)
        if unclosed and at >= limit // 3:
            head = head[:at]
        elif unclosed and opening == closing:
            head = head[:at] + head[at + len(opening) :]
    head = head.rstrip(" ,;:—–-(（、，")
    return f"{head}…" if head else ""


def plain(text: str) -> str:
    """Return `text` as one printable line with credentials redacted, for use as a title or hook."""
    return "".join(filter(str.isprintable, " ".join(printable(credentials.redact(text[:2000])).split())))


def without_links(text: str) -> str:
    """Return `plain(text)` without link or bold markup, which a hook would show as raw Markdown."""
    return plain(_LINK.sub(lambda link: link[1] or link[2], _BOLD.sub(r"\1", text[:2000])))


def whole_clauses(text: str, is_short_enough: Callable[[str], bool]) -> str:
    """Return `text`, or else its longest start that is short enough and ends with a clause, or else ""."""
    starts = (f"{text[:end].rstrip(' ,，')} …" for end in reversed(list(clauses.ends(text, minor=True))))
    return next(filter(is_short_enough, (text, *starts)), "")
