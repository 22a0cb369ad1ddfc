"""A question's terms, and which of them a text has. A set of terms is a mask, with one bit for each."""

import re
import sqlite3
import unicodedata
from functools import lru_cache

_MAX_TERMS = 48
_UNSPACED = "\u0e00-\u0e7f\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN = re.compile(f"[{_UNSPACED}]+")
_HIRAGANA = re.compile("[\u3041-\u309f]+")
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+")
_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_COMPOUND = re.compile(r"[a-z0-9]+(?:[-_.:/]+[a-z0-9]+)+")
_ACCENT = re.compile("[\u0300-\u036f]")
_FILLER = re.compile(
    "a|about|an|and|any|anything|are|as|at|be|been|but|by|can|could|did|do|does|for|from|had|has|have|how|i|"
    "if|in|is|it|its|me|my|of|on|or|our|s|should|so|t|that|the|their|there|these|they|this|to|us|was|we|"
    "went|were|what|when|where|which|who|why|will|with|would|you|your"
)
# People ask why something "failed"; programs say "error", "panic" or "Killed".
_ASKS_OF_TROUBLE = re.compile(
    r"\b(?:fail|error|crash|wrong|broke|break|exception|problem|die[ds]?\b)|失败|失敗|错误|錯誤|出错|エラー"
)
_TROUBLE = re.compile(
    r"error|exception|fatal|panic|fail|traceback|killed|segmentation fault|失败|失敗|错误|錯誤|エラー"
)


class Question:
    def __init__(self, text: str) -> None:
        self._db = sqlite3.connect(":memory:")
        self._db.executescript(
            "create virtual table words using fts5(word, tokenize=porter);"
            "create virtual table stems using fts5vocab(words, row);"
        )
        self._stem = lru_cache(1 << 14)(self._porter)
        self._stems = lru_cache(1 << 14)(self._token_stems)
        plain = _fold(text)
        words = [word.lower() for word in _WORD.findall(plain)]
        literals = [*_COMPOUND.findall(plain.lower()), *_pairs(plain)]
        telling = [word for word in words if not _FILLER.fullmatch(word)]
        if not (telling or literals or words):
            literals = plain.split()
        terms: dict[str | None, str] = {}
        for word in telling if telling or literals else words:
            stem = self._stem(word)
            # Porter's last letter may not be in every form: "retri" stands for "retry" too.
            needle = stem[:-1] if len(stem) > 3 and stem[-1] in "ie" else stem
            while not word.startswith(needle):
                needle = needle[:-1]
            terms[stem] = needle
        wanted = [*terms.items(), *((None, literal) for literal in dict.fromkeys(literals))][:_MAX_TERMS]
        self._terms = [(1 << n, stem, needle) for n, (stem, needle) in enumerate(wanted)]
        self._trouble = 1 << len(wanted) if _ASKS_OF_TROUBLE.search(plain.lower()) else 0
        self.size = len(wanted) + bool(self._trouble)

    def close(self) -> None:
        self._db.close()

    def mask(self, text: str) -> int:
        plain = _fold(text)
        lower = plain.lower()
        mask = self._trouble if self._trouble and _TROUBLE.search(lower) else 0
        for bit, stem, needle in self._terms:
            # Looking for a substring first spares nearly every word the stemmer.
            at = lower.find(needle)
            while at >= 0:
                end = lower.find(" ", at) % (len(lower) + 1)
                if stem is None or stem in self._stems(plain[lower.rfind(" ", 0, at) + 1 : end]):
                    mask |= bit
                    break
                at = lower.find(needle, end)
        return mask

    def position(self, text: str) -> int:
        """About where the first term is."""
        lower = _fold(text).lower()
        return min((at for _, _, needle in self._terms if (at := lower.find(needle)) >= 0), default=0)

    def _token_stems(self, token: str) -> frozenset[str]:
        """`ReadTimeoutError` has itself, and its three parts."""
        return frozenset(self._stem(word.lower()) for word in _WORD.findall(token) + _PART.findall(token))

    def _porter(self, word: str) -> str:
        if not (word.isascii() and word.isalpha() and 2 < len(word) < 30):
            return word
        self._db.execute("insert into words values (?)", [word])
        stem: str = self._db.execute("select term from stems").fetchone()[0]
        self._db.rollback()
        return stem


def _fold(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def _pairs(text: str) -> list[str]:
    """Scripts without spaces are matched by overlapping pairs. Hiragana alone is mostly grammar."""
    pairs = [run[at : at + 2] for run in _RUN.findall(text) for at in range(max(1, len(run) - 1))]
    return [pair for pair in pairs if not _HIRAGANA.fullmatch(pair)] or pairs
