"""Tokenizes text for the keyword index. A query is plain words: no character in it has a special meaning."""

import re
import unicodedata

from memd.markdown import credentials
from memd.markdown.text import printable

CJK = "\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"

_CJK_RUN = re.compile(f"[{CJK}]+")
# Combining marks are not `\w`, yet are the vowels of many scripts.
_WORD = re.compile(r"[^\W_](?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u0966-\u0e4e])*+")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|d|m|re|ve|ll)\b")
_QUERY_CHARS = 4000
_WORD_CHARS = 64
_MAX_TERMS = 96
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about above after again against all also am an and any anything are aren as at be because been
        before being below between both but by can cannot could couldn did didn do does doesn doing don down
        during each else few for from further had hadn has hasn have haven having he her here hers herself him
        himself his how i if in into is isn it its itself just let me might more most much must my myself no
        nor not now of off on once only or other our ours ourselves out over own please same shall she should
        shouldn so some something such than that the their theirs them themselves then there these they this
        those through to too under until up us very was wasn we were weren what when where whether which while
        who whom whose why will with would wouldn you your yours yourself yourselves""",
    )
)


def searchable(text: str) -> str:
    """Return `text` with Chinese, Japanese and Korean runs split into overlapping character pairs (bigrams).

    These scripts do not mark words with spaces. A run's last character is also a token by itself, so that
    every character starts some token.
    """
    return _bigrams(text, tail=True)


def _bigrams(text: str, *, tail: bool) -> str:
    def pairs(run: re.Match[str]) -> str:
        starts = len(run[0]) if tail else max(1, len(run[0]) - 1)
        return f" {' '.join(run[0][at : at + 2] for at in range(starts))} "

    return text if text.isascii() else _CJK_RUN.sub(pairs, unicodedata.normalize("NFKC", text))


def trimmed(query: str) -> str:
    """Return the query with secrets redacted, and with its middle removed if it is too long.

    Both ends are kept, because the question about a pasted log comes before or after it.
    """
    if len(query) > _QUERY_CHARS:
        query = f"{query[: _QUERY_CHARS // 2]}\n{query[-_QUERY_CHARS // 2 :]}"
    return credentials.redact(printable(query))


def _words(text: str) -> list[str]:
    found = _WORD.findall(_CONTRACTION.sub("", _bigrams(text, tail=False).lower()))
    return [word for word in dict.fromkeys(found) if len(word) <= _WORD_CHARS]


def content_words(text: str) -> list[str]:
    """Return the distinct words of `text` in lower case, without stop words."""
    return [word for word in _words(text) if word not in _STOP_WORDS]


def terms(query: str) -> list[str]:
    """Return the words to search for. Stop words are kept only if the query has no other words."""
    found = content_words(query) or _words(query)
    return found if len(found) <= _MAX_TERMS else found[: _MAX_TERMS // 2] + found[-_MAX_TERMS // 2 :]


def phrase(term: str) -> str:
    """Return `term` quoted for FTS5's MATCH. A term never contains a quote, so nothing needs escaping."""
    return f'"{term}" *' if len(term) == 1 and _CJK_RUN.match(term) else f'"{term}"'


def is_latin(text: str) -> bool:
    """Return whether at least half of the letters are in the Latin script."""
    letters = [char for char in text if char.isalpha()]
    return 2 * sum(char < "\u0250" for char in letters) >= len(letters)


def short(text: str, chars: int) -> str:
    """Return `text` as one line of at most `chars` characters.

    Secrets are redacted first, because a truncated secret would no longer be recognised.
    """
    line = " ".join(credentials.redact(printable(text[: chars + 1000])).split())
    return line if len(line) <= chars else line[: chars - 1].rstrip() + "…"
