"""Finds the words of a record that match a query, in the text that the search index keeps."""

import contextlib
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from memd.embedding.embedder import Embedder, NoModel
from memd.search import keywords, semantic, words
from memd.search.database import PART_BITS
from memd.search.hits import Candidate
from memd.search.index import Index

CHARS = 140
_LEAD_CHARS = 20
_MARKED = re.compile("\x01(.*?)\x02")
_HIGHLIGHTS = " || ' ' || ".join(f"highlight(texts, {column}, char(1), char(2))" for column in range(4))


class Located(NamedTuple):
    """A candidate, its search index, and its chunks that match best: by words first, then by meaning."""

    candidate: Candidate
    search_index: Index
    parts: list[int]


class Part(NamedTuple):
    """A record's head or one of its chunks."""

    text: str
    """As it was written, on one line."""
    matched: frozenset[str]
    """Its words that match the query."""

    @property
    def weight(self) -> int:
        return _weight(self.matched)

    def around_matches(self, chars: int) -> str:
        """Return about `chars` characters, from just before the place where the matches are densest."""
        found = []
        if self.matched:
            pattern = "|".join(map(_pattern, sorted(self.matched, key=len, reverse=True)))
            found = [(each.start(), each[0]) for each in re.finditer(pattern, self.text)]

        def weight_from(start: int) -> int:
            # Only the first part counts, since a reply that is short of room cuts the end.
            return _weight({word for at, word in found if start <= at < start + chars // 2})

        first = max((at for at, _ in found), key=weight_from, default=0)
        start = max(0, first - _LEAD_CHARS)
        start = (start and self.text.find(" ", start - 1, first) + 1) or start
        return words.short("…" * bool(start) + self.text[start:], chars)


def _weight(matched: frozenset[str] | set[str]) -> int:
    """Return the total length of these words, since a longer word is usually a rarer one."""
    return sum(map(len, {word.casefold() for word in matched}))


def _pattern(word: str) -> str:
    """Return a pattern for the word, alone or as a part of a camel-case name."""
    return "(?<![A-Za-z])" * word[0].islower() + re.escape(word) + "(?![a-z])"


def part_of(index: Index, n: int, part: int, terms: Sequence[keywords.Term]) -> Part:
    """Return one part of record number `n`. It is empty if the record has no such part."""
    row, matched = n << PART_BITS | part, ""
    if query := " OR ".join(term.query for term in keywords.scored(terms)):
        sql = f"SELECT {_HIGHLIGHTS} FROM texts WHERE texts MATCH ? AND rowid = ?"
        matched = " ".join(" ".join(_MARKED.findall(text)) for (text,) in index.db.query(sql, query, row))
    text = "".join(text for (text,) in index.db.query("SELECT written FROM texts WHERE rowid = ?", row))
    return Part(" ".join(unicodedata.normalize("NFKC", text).split()), frozenset(matched.split()))


def locate(
    indexes: Sequence[Index], candidates: Sequence[Candidate], query: str, embedder: Embedder | NoModel
) -> list[Located]:
    """Return each candidate with the chunks that match best. If none does, that is its first."""
    nearest: dict[tuple[int, int], int] = {}
    for at, index in enumerate(indexes):
        numbers = [each.ranked.n for each in candidates if each.ranked.store_number == at]
        if numbers and isinstance(embedder, Embedder):
            with contextlib.suppress(NoModel):
                for n, cosines in zip(
                    numbers, semantic.in_records(embedder, index, numbers, query), strict=True
                ):
                    nearest[at, n] = max(cosines, key=cosines.__getitem__, default=0)
    located = []
    for each in candidates:
        at, n = each.ranked.store_number, each.ranked.n
        parts = dict.fromkeys(filter(None, (each.ranked.keyword_part, nearest.get((at, n)))))
        located.append(Located(each, indexes[at], [*parts] or [1]))
    return located


def snippet(located: Located, terms: Sequence[keywords.Term]) -> str:
    """Return the matching words of the best chunk, or those of the record's head if it has more."""
    candidate, index, parts = located
    if candidate.is_substitute:
        return ""  # The words that matched are those of a record that this one overrules.
    chunk, head = (part_of(index, candidate.ranked.n, part, terms) for part in (parts[0], 0))
    return (chunk if chunk.text and chunk.weight >= head.weight else head).around_matches(CHARS)
