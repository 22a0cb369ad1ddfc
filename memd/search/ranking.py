"""Ranks the records of several stores together: 0.4 × (BM25 / best BM25) + 0.6 × min-max scaled cosine."""

import math
from collections.abc import Collection, Sequence
from heapq import nlargest
from typing import NamedTuple

from memd.embedding.embedder import Embedder, NoModel
from memd.markdown import words
from memd.search import keywords, semantic
from memd.search.index import Index

_SEMANTIC_WEIGHT = 0.6
_NON_LATIN_SEMANTIC_WEIGHT = 0.1
"""The model is trained on English, and gives any two texts in a non-Latin script similar vectors."""
_MIN_COSINE = 0.15
"""Below this cosine, a record needs a word of the query to be a hit."""
_MIN_COSINE_RANGE = 0.3
"""In a store of three notes, a tiny difference in cosine must not be stretched to the whole scale."""
_FULL_COVERAGE = 0.8
"""Dividing by the best BM25 gives even one stray word a full score. So keywords get less weight when the
best match covers less than this fraction of the query, weighted by IDF."""
_MIN_KEYWORD_CONFIDENCE = 0.3
_PENDING_DISCOUNT = 0.8
_OTHER_FILE_DISCOUNT = 0.85
"""The index says a little about everything, and a note on the topic is the better answer."""
_MAX_KEYWORD_MATCHES = 300


class Ranked(NamedTuple):
    score: float
    store_number: int
    """The position of the record's index in the list that was searched."""
    n: int
    fields: dict[str, str]
    """For each matched query word, the field of the record that contains it."""
    cosine: float | None
    keyword_part: int | None
    """The chunk that best matches the query's words, if any has one."""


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
    """Return the records that match `query`, best first. At `deadline`, rank with the scores found so far."""
    terms = keywords.weigh(indexes, query, deadline)
    matches = [keywords.match(index, at, terms, excluded[at], deadline) for at, index in enumerate(indexes)]
    top_matches = [nlargest(_MAX_KEYWORD_MATCHES, found, key=lambda n: found[n].score) for found in matches]
    near = [semantic.Nearest(None, {})] * len(indexes)
    no_model = embedder if isinstance(embedder, NoModel) else None
    if terms and isinstance(embedder, Embedder):
        try:
            near = semantic.nearest(embedder, indexes, query, excluded, top_matches, deadline)
        except NoModel as error:
            no_model = error

    def bm25(match: keywords.Match) -> float:
        """Of two records with equal scores, the one that has more of the query's words is the better."""
        return match.score * math.sqrt(keywords.coverage(terms, match.fields))

    tops = [found[n] for found, numbers in zip(matches, top_matches, strict=True) for n in numbers]
    best = max(tops, key=lambda match: match.score, default=keywords.Match())
    scale = Scale(
        max(map(bm25, tops), default=0.0),
        [cosine for each in near for cosine in (each.lowest, *each.cosines.values()) if cosine is not None],
        query,
        keyword_confidence=max(
            _MIN_KEYWORD_CONFIDENCE, min(1.0, keywords.coverage(terms, best.fields) / _FULL_COVERAGE)
        ),
    )
    records = []
    for at, found in enumerate(matches):
        other_files = indexes[at].other_files()
        for n in {*top_matches[at], *near[at].cosines}:
            match, cosine = found.get(n) or keywords.Match(), near[at].cosines.get(n)
            if (score := scale.score(bm25(match), cosine)) is not None:
                score = round(score * _OTHER_FILE_DISCOUNT, 4) if n in other_files else score
                cosine = cosine if scale.is_latin else None
                records.append(Ranked(score, at, n, match.fields, cosine, match.best_part))
    return Ranking(sorted(records, key=lambda each: -each.score), terms, no_model)


class Scale:
    """Combines a BM25 score and a cosine into one score."""

    def __init__(
        self, best_bm25: float, cosines: Collection[float], query: str, keyword_confidence: float = 1.0
    ) -> None:
        """Set the ranges of both scores. A `keyword_confidence` below 1 shifts weight to the cosine."""
        self.is_latin = words.is_latin(query)
        self._best_bm25 = best_bm25 or 1.0
        self._highest = max(cosines, default=0.0)
        self._span = max(_MIN_COSINE_RANGE, self._highest - min(cosines, default=0.0))
        weight = (
            1 - (1 - _SEMANTIC_WEIGHT) * keyword_confidence if self.is_latin else _NON_LATIN_SEMANTIC_WEIGHT
        )
        self._weight = weight if cosines else 0.0

    def score(self, bm25: float, cosine: float | None) -> float | None:
        """Return a score from 0 to 1, or None if the record does not match at all."""
        if not bm25 and (cosine is None or cosine < _MIN_COSINE or not self.is_latin):
            return None
        keyword_score = bm25 / self._best_bm25
        # Until a record is embedded, its keyword score is the best estimate of its semantic score.
        semantic_score = (
            _PENDING_DISCOUNT * keyword_score if cosine is None else 1 - (self._highest - cosine) / self._span
        )
        return round((1 - self._weight) * keyword_score + self._weight * semantic_score, 4)
