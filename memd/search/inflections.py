"""Finds the other forms of a query's word, such as "миграцией" for "миграция", with Snowball's stemmers.

FTS5 stems only English. So the search index lists the words of all other text, and a query looks there for
words that share its stem in any common language of its script. No note's language has to be known, and
indexing does no stemming, which is slow in Python.
"""

import re
import sqlite3
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import filterfalse

from memd.markdown import words
from memd.search.database import Database

_LANGUAGES = {
    "LATIN": (
        *("spanish", "portuguese", "french", "german", "italian"),
        *("dutch", "swedish", "polish", "czech", "turkish", "finnish"),
    ),
    "CYRILLIC": ("russian",),
    "GREEK": ("greek",),
    "ARABIC": ("arabic",),
    "DEVANAGARI": ("hindi",),
}
_ENGLISH = frozenset(("the", "and", "with", "when", "from", "that", "this", "not", "are", "only"))
_ENGLISH_SHARE = 0.02
_ACCENT = re.compile("[\u0300-\u036f]")
_MIN_STEM_CHARS = 3
_MAX_CANDIDATES = 200
_MAX_FORMS = 12


def add(db: sqlite3.Connection, texts: Sequence[str]) -> None:
    """List the words of a file that FTS5 may not stem. In English prose, those are the non-ASCII ones.

    `texts` are its head, then its chunks. The words stay until the index is rebuilt, since one that is in
    no row matches nothing.
    """
    head, body = texts[0].lower().split(), " ".join(texts[1:]).lower().split()
    # An agent may give an English title to a note in another language.
    is_english = _is_english(body or head)
    found = list(filterfalse(str.isascii, head + body)) if is_english else head + body
    listed = [(_unaccented(word), word) for word in words.content_words(" ".join(found)) if _languages(word)]
    db.executemany("INSERT OR IGNORE INTO words VALUES (?, ?)", listed)


def _is_english(found: list[str]) -> bool:
    return sum(map(_ENGLISH.__contains__, found)) > _ENGLISH_SHARE * len(found)


def forms_of(word: str, databases: Sequence[Database]) -> list[str]:
    """Return the other listed words that have the same stem as `word`."""
    sql = "SELECT word FROM words WHERE unaccented GLOB ? LIMIT ?"
    languages = _languages(word)

    def listed(start: str, limit: int) -> list[str]:
        # Arabic puts its article and prepositions before the stem.
        pattern = f"{'*' * (languages == ('arabic',))}{_unaccented(start)}*"
        return [other for db in databases for (other,) in db.query(sql, pattern, limit)]

    if word.isascii() and not listed(word[:_MIN_STEM_CHARS], 1):
        return []  # This spares most queries in English the stemmers.
    found: dict[str, None] = {}
    for language in languages:
        if len(stem := _stem(language, word)) >= _MIN_STEM_CHARS:
            # A stemmer may have changed the stem's last letter.
            candidates = listed(stem[: max(_MIN_STEM_CHARS, len(stem) - 1)], _MAX_CANDIDATES)
            found |= {other: None for other in candidates if _stem(language, other) == stem}
    return [other for other in found if other != word][:_MAX_FORMS]


def _languages(word: str) -> tuple[str, ...]:
    if len(word) < _MIN_STEM_CHARS or any(map(str.isdigit, word)):
        return ()
    return _LANGUAGES.get(unicodedata.name(word[0], "").partition(" ")[0], ())


@lru_cache(1 << 13)
def _stem(language: str, word: str) -> str:
    import snowballstemmer  # Imported late, since it takes 3 MB and most stores are in English.

    # A stemmer has state, so threads cannot share one.
    return _unaccented(snowballstemmer.stemmer(language).stemWord(word))


def _unaccented(word: str) -> str:
    return word if word.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", word.casefold()))
