"""Scores chunks with BM25, using one inverse document frequency (IDF) per word across all searched stores.

FTS5 computes IDF per table, and makes it zero for a word in half of the rows, as in any store of two notes.
So each word is queried separately, and only the term frequency part of FTS5's score is kept.
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import takewhile
from typing import NamedTuple, TypeVar

from memd.markdown import words
from memd.search import inflections
from memd.search.database import PART_BITS
from memd.search.index import Index
from memd.store import to_json

T = TypeVar("T")

_MAX_TERMS = 32
_COMMON = 1000
"""A word in more rows than this is scored only for the candidates, which keeps large stores fast."""
_MAX_COMMON_TERMS = 8
_CANDIDATES = 200
_PART_MASK = (1 << PART_BITS) - 1
# With huge weights, bm25() depends only on the IDF. Dividing by it leaves the term frequency part, 0 to 1.
_TERM_FREQUENCY = f"""
SELECT rowid, bm25(texts, 3, 2.5, 3, 1) / bm25(texts, 1e12, 1e12, 1e12, 1e12),
       CASE WHEN rowid & {_PART_MASK} THEN 'body' WHEN bm25(texts, 1, 0, 0, 0) < 0 THEN 'title'
            WHEN bm25(texts, 0, 0, 1, 0) < 0 THEN 'keywords' ELSE 'hook' END
FROM texts WHERE texts MATCH ?"""
_AMONG = f"rowid >> {PART_BITS} IN (SELECT value FROM json_each(?))"


class Term(NamedTuple):
    word: str
    query: str
    """What FTS5 is asked for: the word or any other form of it."""
    idf: float
    rows: list[int]
    """For each index, the number of rows that contain the word."""


class Match:
    """One record's keyword scores for a query: that of its head, and that of its best chunk."""

    __slots__ = ("best", "fields", "head", "parts")

    def __init__(self) -> None:
        self.head = 0.0
        self.best = 0.0
        self.parts: dict[int, float] = {}
        """What each chunk adds to the head's score."""
        self.fields: dict[str, str] = {}
        """For each matched word, the best field that contains it: title, keywords, hook or body."""

    @property
    def score(self) -> float:
        return self.head + self.best

    @property
    def best_part(self) -> int | None:
        return max(self.parts, key=self.parts.__getitem__, default=None)


def _until(deadline: float, items: Iterable[T]) -> Iterator[T]:
    return takewhile(lambda _: time.monotonic() < deadline, items)


def weigh(indexes: Sequence[Index], query: str, deadline: float = math.inf) -> list[Term]:
    """Return a Term for each word of `query`, rarest first. Words that no record has come first of all."""
    total = sum(index.db.meta("texts")[0] for index in indexes)
    terms, parts = [], words.camel_case_parts(query)
    for word in _until(deadline, words.terms(query)):
        forms = [word, parts.get(word), *inflections.forms_of(word, [index.db for index in indexes])]
        either = f"({' OR '.join(words.phrase(form) for form in forms if form)})"
        count = "SELECT count(*) FROM texts WHERE texts MATCH ?"
        rows = [index.db.query(count, either)[0][0] for index in indexes]
        idf = math.log(1 + (max(0, total - sum(rows)) + 0.5) / (sum(rows) + 0.5))
        terms.append(Term(word, either, idf, rows))
    return sorted(terms, key=lambda term: -term.idf)


def scored(terms: Sequence[Term]) -> list[Term]:
    """Return the terms that count: the rarest of those that some record has."""
    return [term for term in terms if any(term.rows)][:_MAX_TERMS]


def coverage(terms: Sequence[Term], matched: Collection[str]) -> float:
    """Return the fraction of the query that the matched words make up, weighted by IDF."""
    return sum(term.idf for term in terms if term.word in matched) / (sum(t.idf for t in terms) or 1)


def match(
    index: Index, store_number: int, terms: Sequence[Term], excluded: Collection[int], deadline: float
) -> dict[int, Match]:
    """Return the matches in one index, by record number.

    `store_number` is the position of `index` in the list that was passed to `weigh`.
    """
    present = [term for term in scored(terms) if term.rows[store_number]]
    found: dict[int, Match] = defaultdict(Match)
    for term in _until(deadline, present):
        if term.rows[store_number] <= _COMMON:
            _add(found, term, index.db.query(_TERM_FREQUENCY, term.query), excluded)
    common = [term for term in present if term.rows[store_number] > _COMMON][:_MAX_COMMON_TERMS]
    if common and time.monotonic() < deadline:
        candidates = set(nlargest(_CANDIDATES, found, key=lambda n: found[n].score))
        among = to_json(list(_top_up(index, candidates, common, excluded, deadline)))
        for term in _until(deadline, common):
            rows = index.db.query(f"{_TERM_FREQUENCY} AND {_AMONG}", term.query, among)
            _add(found, term, rows, excluded)
    return dict(found)


def _top_up(
    index: Index, candidates: set[int], common: list[Term], excluded: Collection[int], deadline: float
) -> set[int]:
    """Return `candidates`, topped up with the records most likely to score well on the common words."""
    phrases = [term.query for term in common]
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
    """Add one term's scores to `found`. `rows` must be in rowid order: a record's head before its chunks."""
    last, in_head = 0, 0.0
    for row, frequency, field in rows:
        n, part = row >> PART_BITS, row & _PART_MASK
        if n in excluded:
            continue
        record = found[n]
        if n != last:
            last, in_head = n, 0.0
            record.fields[term.word] = field
        if part:
            # As in BM25 itself, each repeat of a word adds less to the score.
            gain = record.parts[part] = record.parts.get(part, 0.0) + term.idf * frequency * (1 - in_head)
            record.best = max(record.best, gain)
        else:
            in_head = frequency
            record.head += term.idf * frequency


def in_record(index: Index, n: int, query: str) -> dict[int, float]:
    """Return the score of each chunk of record `n` that contains a query word, by part number."""
    found: dict[int, Match] = defaultdict(Match)
    for term in scored(weigh([index], query)):
        span = (n << PART_BITS, (n + 1) << PART_BITS)
        rows = index.db.query(f"{_TERM_FREQUENCY} AND rowid > ? AND rowid < ?", term.query, *span)
        _add(found, term, rows, ())
    return found[n].parts
