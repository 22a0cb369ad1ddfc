"""Splits text into words, for search and `distill`. No character in a query has a special meaning."""

import re
import unicodedata

from memd.markdown.sanitize import sanitize
from memd.markdown.text import CJK

_CJK_RUN = re.compile(f"[{CJK}]+")
# Thai, Lao, Myanmar and Khmer. They have no spaces either, but are spelt with letters.
_UNSPACED_LETTERS = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0edf\u1000-\u103f\u1780-\u17d3"
UNSPACED_RUN = re.compile(f"[{CJK}]+|[{_UNSPACED_LETTERS}]+")
# Combining marks are not `\w`, yet are the vowels of many scripts.
_MARKS = "".join(char for char in map(chr, range(0x300, 0x1800)) if unicodedata.category(char)[0] == "M")
_LETTER = re.compile(f".[{_MARKS}]*")
_WORD = re.compile(rf"[^\W_](?:[^\W_]|[{_MARKS}])*+")
# A word with a capital after its first letter, and the places where `getToken` or `HTTPServer` comes apart.
_INNER_CAPITAL = re.compile(r"\b\w[a-z0-9_]*+[A-Z]\w*+", re.ASCII)
_CAMEL_JOINT = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SIGNED_NAME = re.compile(r"(?<![\w+#])([A-Za-z]{1,64})(\+\+|#(?!\w))")
_SIGNS = {"++": "plusplus", "#": "sharp"}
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
    """Return `text` as the keyword index takes it, with what FTS5 would leave joined taken apart.

    A camel-case name is followed by its parts. A run of a script without spaces is replaced by overlapping
    groups of letters (n-grams). The last ones are shorter, so that every letter starts some token.
    """

    def with_parts(name: re.Match[str]) -> str:
        parts, joints = _CAMEL_JOINT.subn(" ", name[0])
        return f"{name[0]} {parts}" if joints else name[0]

    return _INNER_CAPITAL.sub(with_parts, _ngrams(text, tail=True))


def camel_case_parts(text: str) -> dict[str, str]:
    """Return the parts of each camel-case name in `text`, with spaces between them, by name in lower case."""
    names = filter(_CAMEL_JOINT.search, _INNER_CAPITAL.findall(text))
    return {name.lower(): _CAMEL_JOINT.sub(" ", name) for name in names}


def _ngram_size(run: str) -> int:
    return 2 if _CJK_RUN.match(run) else 3


def _ngrams(text: str, *, tail: bool) -> str:
    def groups(run: re.Match[str]) -> str:
        letters, size = _LETTER.findall(run[0]), _ngram_size(run[0])
        starts = len(letters) if tail else max(1, len(letters) - size + 1)
        return f" {' '.join(''.join(letters[at : at + size]) for at in range(starts))} "

    # FTS5 drops the signs, which alone tell C++ from C#.
    text = _SIGNED_NAME.sub(lambda name: f"{name[0]} {name[1]}{_SIGNS[name[2]]} ", text)
    return text if text.isascii() else UNSPACED_RUN.sub(groups, unicodedata.normalize("NFKC", text))


def trimmed(query: str) -> str:
    """Return the query with secrets redacted, and with its middle removed if it is too long.

    Both ends are kept, because the question about a pasted log comes before or after it.
    """
    if len(query) > _QUERY_CHARS:
        query = f"{query[: _QUERY_CHARS // 2]}\n{query[-_QUERY_CHARS // 2 :]}"
    return sanitize(query)


def spelled_words(text: str) -> list[str]:
    """Return the words of the scripts that have spaces, and the parts of camel-case names, in lower case."""
    spaced = UNSPACED_RUN.sub(" ", text) if not text.isascii() else text
    return _words(" ".join([spaced, *camel_case_parts(spaced).values()]))


def _words(text: str) -> list[str]:
    found = _WORD.findall(_CONTRACTION.sub("", _ngrams(text, tail=False).lower()))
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
    is_prefix = UNSPACED_RUN.match(term) and len(_LETTER.findall(term)) < _ngram_size(term)
    return f'"{term}" *' if is_prefix else f'"{term}"'


def is_latin(text: str) -> bool:
    """Return whether at least half of the letters are in the Latin script."""
    letters = [char for char in text if char.isalpha()]
    return 2 * sum(char < "\u0250" for char in letters) >= len(letters)


def short(text: str, chars: int) -> str:
    """Return `text` as one line of at most `chars` characters.

    Secrets are redacted first, because a truncated secret would no longer be recognised.
    """
    line = " ".join(sanitize(text[: chars + 1000]).split())
    return line if len(line) <= chars else line[: chars - 1].rstrip() + "…"
