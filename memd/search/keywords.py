"""BM25 over chunks, with one rarity for each word across all the stores searched.

FTS5's own rarity is per table, and is zero for a word in half of its rows, as in any store of two notes.
So each word is looked up alone, and only the part of FTS5's score that counts occurrences is kept.
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import takewhile
from typing import NamedTuple, TypeVar

from memd.search import words
from memd.search.database import PART_BITS
from memd.search.index import Index
from memd.store import to_json

T = TypeVar("T")

_TERMS = 32
_COMMON = 1000
"""A word in more rows than this is scored only for the candidates, so that a large store costs no more."""
_COMMON_TERMS = 8
_CANDIDATES = 200
_PART = (1 << PART_BITS) - 1
# With endless weights a score is its rarity alone, so the quotient is the occurrences' part, from 0 to 1.
_OCCURRENCES = f"""
SELECT rowid, bm25(texts, 3, 2.5, 3, 1) / bm25(texts, 1e12, 1e12, 1e12, 1e12),
       CASE WHEN rowid & {_PART} THEN 'body' WHEN bm25(texts, 1, 0, 0, 0) < 0 THEN 'title'
            WHEN bm25(texts, 0, 0, 1, 0) < 0 THEN 'keywords' ELSE 'hook' END
FROM texts WHERE texts MATCH ?"""
_AMONG = f"rowid >> {PART_BITS} IN (SELECT value FROM json_each(?))"


class Term(NamedTuple):
    word: str
    rarity: float
    rows: list[int]
    """How many rows of each index have it."""


class Match:
    """What one record has of the query."""

    __slots__ = ("best", "head", "parts", "places")

    def __init__(self) -> None:
        self.head = 0.0
        self.best = 0.0
        self.parts: dict[int, float] = {}
        """What each chunk adds to the head's score."""
        self.places: dict[str, str] = {}
        """By word, the best place that has it."""

    @property
    def score(self) -> float:
        return self.head + self.best


def _until(deadline: float, items: Iterable[T]) -> Iterator[T]:
    return takewhile(lambda _: time.monotonic() < deadline, items)


def weigh(indexes: Sequence[Index], query_words: Sequence[str], deadline: float = math.inf) -> list[Term]:
    """Rarest first, so those that no record has lead."""
    total = sum(index.db.meta("texts")[0] for index in indexes)
    terms = []
    for word in _until(deadline, query_words):
        count = "SELECT count(*) FROM texts WHERE texts MATCH ?"
        rows = [index.db.query(count, words.phrase(word))[0][0] for index in indexes]
        terms.append(Term(word, math.log(1 + (max(0, total - sum(rows)) + 0.5) / (sum(rows) + 0.5)), rows))
    return sorted(terms, key=lambda term: -term.rarity)


def coverage(terms: Sequence[Term], matched: Collection[str]) -> float:
    """The matched words' share of the query, each word counting by its rarity."""
    return sum(term.rarity for term in terms if term.word in matched) / (sum(t.rarity for t in terms) or 1)


def match(
    index: Index, place: int, terms: Sequence[Term], excluded: Collection[int], deadline: float
) -> dict[int, Match]:
    """By record number. `place` is this index's among those that the terms were weighed on."""
    present = [term for term in [term for term in terms if any(term.rows)][:_TERMS] if term.rows[place]]
    found: dict[int, Match] = defaultdict(Match)
    for term in _until(deadline, present):
        if term.rows[place] <= _COMMON:
            _add(found, term, index.db.query(_OCCURRENCES, words.phrase(term.word)), excluded)
    common = [term for term in present if term.rows[place] > _COMMON][:_COMMON_TERMS]
    if common and time.monotonic() < deadline:
        candidates = set(nlargest(_CANDIDATES, found, key=lambda n: found[n].score))
        among = to_json(list(_fill(index, candidates, common, excluded, deadline)))
        for term in _until(deadline, common):
            rows = index.db.query(f"{_OCCURRENCES} AND {_AMONG}", words.phrase(term.word), among)
            _add(found, term, rows, excluded)
    return dict(found)


def _fill(
    index: Index, candidates: set[int], common: list[Term], excluded: Collection[int], deadline: float
) -> set[int]:
    """Where rare words give too few candidates: the records that are likeliest to score on common ones."""
    phrases = [words.phrase(term.word) for term in common]
    every, some = " AND ".join(phrases), " OR ".join(phrases)
    sql = f"""SELECT DISTINCT rowid >> {PART_BITS} FROM texts WHERE texts MATCH ? AND NOT {_AMONG}
              ORDER BY rowid DESC LIMIT ?"""
    queries = (f"- body : ({every})", every, f"- body : ({some})", phrases[0], some)
    for query in _until(deadline, dict.fromkeys(queries)):
        if (room := _CANDIDATES - len(candidates)) > 0:
            candidates |= {n for (n,) in index.db.query(sql, query, to_json([*excluded, *candidates]), room)}
    return candidates


def _add(
    found: dict[int, Match], term: Term, rows: list[tuple[int, float, str]], excluded: Collection[int]
) -> None:
    """Rows come in order, so a record's head comes before its chunks."""
    last, in_head = 0, 0.0
    for row, share, place in rows:
        n, part = row >> PART_BITS, row & _PART
        if n in excluded:
            continue
        record = found[n]
        if n != last:
            last, in_head = n, 0.0
            record.places[term.word] = place
        if part:
            # As in BM25 itself, a word counts for less each time that it comes again.
            gain = record.parts[part] = record.parts.get(part, 0.0) + term.rarity * share * (1 - in_head)
            record.best = max(record.best, gain)
        else:
            in_head = share
            record.head += term.rarity * share


def in_record(index: Index, n: int, query_words: Sequence[str]) -> dict[int, float]:
    """The score of each chunk of one record that has a word of the query."""
    found: dict[int, Match] = defaultdict(Match)
    for term in [term for term in weigh([index], query_words) if any(term.rows)][:_TERMS]:
        span = (n << PART_BITS, (n + 1) << PART_BITS)
        rows = index.db.query(f"{_OCCURRENCES} AND rowid > ? AND rowid < ?", words.phrase(term.word), *span)
        _add(found, term, rows, ())
    return found[n].parts
