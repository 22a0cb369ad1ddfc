"""One order for the records of several stores: 0.4 × BM25 over its best, and 0.6 × min-max cosine."""

import math
from collections.abc import Collection, Sequence
from heapq import nlargest
from typing import NamedTuple

from memd.embedding.embedder import Embedder, NoModel
from memd.search import keywords, semantic, words
from memd.search.index import Index

_MEANING = 0.6
_MEANING_IN_OTHER_SCRIPTS = 0.1
"""The model knows English. To it, any two texts in another script look alike."""
_UNRELATED = 0.15
"""Below this cosine, a record needs a word of the query to be a hit."""
_NARROWEST_SPAN = 0.3
"""In a store of three notes, a hair's difference in cosine must not be stretched to the whole scale."""
_FULL_COVERAGE = 0.4
"""Dividing by the best BM25 makes even one stray word a full score. So words count for less when the best
match has less than this share of what is rare in the query."""
_LEAST_TRUST = 0.5
_PENDING_DISCOUNT = 0.8
_KEPT = 300


class Ranked(NamedTuple):
    score: float
    place: int
    """Which of the indexes."""
    n: int
    places: dict[str, str]
    """By word of the query, where the record has it."""
    cosine: float | None


class Ranking(NamedTuple):
    records: list[Ranked]
    """Best first."""
    terms: list[keywords.Term]
    no_model: NoModel | None


def rank(
    indexes: Sequence[Index],
    query: str,
    excluded: Sequence[Collection[int]],
    embedder: Embedder | NoModel,
    deadline: float = math.inf,
) -> Ranking:
    """Past the `deadline`, it makes do with what it has."""
    terms = keywords.weigh(indexes, words.terms(query), deadline)
    matches = [keywords.match(index, at, terms, excluded[at], deadline) for at, index in enumerate(indexes)]
    leaders = [nlargest(_KEPT, found, key=lambda n: found[n].score) for found in matches]
    near = [semantic.Nearest(None, {})] * len(indexes)
    no_model = embedder if isinstance(embedder, NoModel) else None
    if terms and isinstance(embedder, Embedder):
        try:
            near = semantic.nearest(embedder, indexes, query, excluded, leaders, deadline)
        except NoModel as error:
            no_model = error

    best = max(
        (m for found in matches for m in found.values()), key=lambda m: m.score, default=keywords.Match()
    )
    scale = Scale(
        best.score,
        [cosine for each in near for cosine in (each.lowest, *each.cosines.values()) if cosine is not None],
        query,
        trust=max(_LEAST_TRUST, min(1.0, keywords.coverage(terms, best.places) / _FULL_COVERAGE)),
    )
    records = []
    for at, found in enumerate(matches):
        for n in {*leaders[at], *near[at].cosines}:
            match, cosine = found.get(n) or keywords.Match(), near[at].cosines.get(n)
            if (score := scale.score(match.score, cosine)) is not None:
                records.append(Ranked(score, at, n, match.places, cosine if scale.understood else None))
    return Ranking(sorted(records, key=lambda each: -each.score), terms, no_model)


class Scale:
    def __init__(self, best_bm25: float, cosines: Collection[float], query: str, trust: float = 1.0) -> None:
        """`trust` lowers the weight of the words against that of the meaning."""
        self.understood = words.is_latin(query)
        self._best_bm25 = best_bm25 or 1.0
        self._highest = max(cosines, default=0.0)
        self._span = max(_NARROWEST_SPAN, self._highest - min(cosines, default=0.0))
        weight = 1 - (1 - _MEANING) * trust if self.understood else _MEANING_IN_OTHER_SCRIPTS
        self._weight = weight if cosines else 0.0

    def score(self, bm25: float, cosine: float | None) -> float | None:
        """From 0 to 1, or None for what is no match at all."""
        if not bm25 and (cosine is None or cosine < _UNRELATED or not self.understood):
            return None
        by_words = bm25 / self._best_bm25
        # Until it is embedded, a record's words are the best guess at its meaning.
        by_meaning = (
            _PENDING_DISCOUNT * by_words if cosine is None else 1 - (self._highest - cosine) / self._span
        )
        return round((1 - self._weight) * by_words + self._weight * by_meaning, 4)
