"""Splits a question into search terms, and finds which of them occur in a text.

A set of terms is an integer mask, with one bit for each term.
"""

import re
import sqlite3
import unicodedata
from functools import lru_cache

from memd.markdown.words import UNSPACED_RUN, content_words, spelled_words

_MAX_TERMS = 48
_HIRAGANA = re.compile("[\u3041-\u309f]+")
_LETTERS_OR_DIGITS = re.compile(r"[a-z]+|\d+")
# Words joined by punctuation, which are also searched for whole: `api.example.com`, `max_retries`.
_COMPOUND = re.compile(r"[a-z0-9]+(?:[-_.:/]+[a-z0-9]+)+")
_ACCENT = re.compile("[\u0300-\u036f]")
# People ask why something "failed", but programs print "error", "panic" or "Killed". So a question that
# matches the first pattern gets one more term, which matches any word of the second.
_ASKS_ABOUT_FAILURE = re.compile(
    r"\b(?:fail|error|crash|wrong|broke|break|exception|problem|die[ds]?\b)|失败|失敗|错误|錯誤|出错|エラー"
)
_FAILURE_WORD = re.compile(
    r"error|exception|fatal|panic|fail|traceback|killed|segmentation fault|失败|失敗|错误|錯誤|エラー"
)


class Question:
    """The terms of a question. `size` is their number, which is the number of bits in a mask.

    A word matches any word with the same stem. Compounds, and character pairs in scripts without spaces,
    match as substrings. Stop words are ignored unless the question has nothing else.
    """

    def __init__(self, text: str) -> None:
        # The database is only a way to use SQLite's Porter stemmer.
        self._db = sqlite3.connect(":memory:")
        self._db.executescript(
            "create virtual table words using fts5(word, tokenize=porter);"
            "create virtual table stems using fts5vocab(words, row);"
        )
        self._stem = lru_cache(1 << 14)(self._porter)
        self._stems = lru_cache(1 << 14)(self._token_stems)
        plain = _fold(text)
        words = spelled_words(plain.lower())
        literals = [*_COMPOUND.findall(plain.lower()), *_pairs(plain)]
        keywords = content_words(" ".join(words))
        if not (keywords or literals or words):
            literals = plain.split()
        terms: dict[str | None, str] = {}
        for word in keywords if keywords or literals else words:
            stem = self._stem(word)
            # The needle is a prefix to search for before stemming. A stem's last letter may not be in every
            # form of the word: "retri" is also the stem of "retry".
            needle = stem[:-1] if len(stem) > 3 and stem[-1] in "ie" else stem
            while not word.startswith(needle):
                needle = needle[:-1]
            terms[stem] = needle
        wanted = [*terms.items(), *((None, literal) for literal in dict.fromkeys(literals))][:_MAX_TERMS]
        # Each term is (bit, stem, needle). A literal has no stem.
        self._terms = [(1 << n, stem, needle) for n, (stem, needle) in enumerate(wanted)]
        self._failure_bit = 1 << len(wanted) if _ASKS_ABOUT_FAILURE.search(plain.lower()) else 0
        self.size = len(wanted) + bool(self._failure_bit)

    def close(self) -> None:
        self._db.close()

    def mask(self, text: str) -> int:
        """Return the mask of the terms that occur in `text`."""
        plain = _fold(text)
        lower = plain.lower()
        mask = self._failure_bit if self._failure_bit and _FAILURE_WORD.search(lower) else 0
        for bit, stem, needle in self._terms:
            # Search for the needle first, so that very few words have to be stemmed.
            at = lower.find(needle)
            while at >= 0:
                # The end of the word. The modulo turns -1 (no more spaces) into the end of the text.
                end = lower.find(" ", at) % (len(lower) + 1)
                if stem is None or stem in self._stems(plain[lower.rfind(" ", 0, at) + 1 : end]):
                    mask |= bit
                    break
                at = lower.find(needle, end)
        return mask

    def position(self, text: str) -> int:
        """Return the approximate offset of the first term in `text`, or 0 if there is none."""
        lower = _fold(text).lower()
        return min((at for _, _, needle in self._terms if (at := lower.find(needle)) >= 0), default=0)

    def _token_stems(self, token: str) -> frozenset[str]:
        """Return the stems of a token and of its parts: `ReadTimeoutError` has four."""
        parts = (part for word in spelled_words(token) for part in (word, *_LETTERS_OR_DIGITS.findall(word)))
        return frozenset(map(self._stem, parts))

    def _porter(self, word: str) -> str:
        """Return the Porter stem of an ASCII word, by indexing it in FTS5 and reading the term back."""
        if not (word.isascii() and word.isalpha() and 2 < len(word) < 30):
            return word
        self._db.execute("insert into words values (?)", [word])
        stem: str = self._db.execute("select term from stems").fetchone()[0]
        self._db.rollback()
        return stem


def _fold(text: str) -> str:
    """Remove accents, and replace compatibility characters such as full-width letters with plain ones."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def _pairs(text: str) -> list[str]:
    """Return the overlapping character pairs that serve as terms in scripts without spaces.

    Pairs that are all hiragana are mostly grammar, so they are dropped unless there are no others.
    """
    pairs = [run[at : at + 2] for run in UNSPACED_RUN.findall(text) for at in range(max(1, len(run) - 1))]
    return [pair for pair in pairs if not _HIRAGANA.fullmatch(pair)] or pairs
