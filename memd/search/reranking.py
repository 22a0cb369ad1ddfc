"""Orders the best hybrid hits again, with a model that reads the query and a passage together."""

import time
from collections.abc import Sequence

from memd.embedding.embedder import Embedder
from memd.search import keywords, snippets, words
from memd.search.snippets import Located

CANDIDATES = 20
_SECONDS = 3.0
_WEIGHT = 0.4
_QUERY_CHARS = 400
_HEAD_CHARS = 200
_PASSAGE_CHARS = 350
_MIN_MODEL_RANGE = 3.0
_MIN_HYBRID_RANGE = 0.1
"""Among a few hits, a tiny difference in either score must not be stretched to the whole scale."""


def rerank(
    embedder: Embedder, found: Sequence[Located], query: str, terms: Sequence[keywords.Term]
) -> list[Located]:
    """Return `found` in a better order, with scores in the same range as before. Raises NoReranker."""
    passages = [_passages(each, terms) for each in found]
    texts = [text for each in passages for text in each]
    score_of = dict(
        zip(
            texts,
            embedder.rerank(words.short(query, _QUERY_CHARS), texts, time.monotonic() + _SECONDS),
            strict=True,
        )
    )
    hybrid = [each.candidate.ranked.score for each in found]
    by_model = _scaled([max(score_of[text] for text in each) for each in passages], _MIN_MODEL_RANGE)
    blended = [
        _WEIGHT * one + (1 - _WEIGHT) * other
        for one, other in zip(by_model, _scaled(hybrid, _MIN_HYBRID_RANGE), strict=True)
    ]
    order = sorted(range(len(found)), key=lambda at: -blended[at])
    # Each place keeps its score, so that the scores still fall, down to the hits that were not reranked.
    return [_with_score(found[at], score) for at, score in zip(order, hybrid, strict=True)]


def _passages(located: Located, terms: Sequence[keywords.Term]) -> list[str]:
    n = located.candidate.ranked.n
    head = words.short(snippets.part_of(located.search_index, n, 0, ()).text, _HEAD_CHARS)
    chunks = (snippets.part_of(located.search_index, n, part, terms) for part in located.parts)
    return [f"{head} {chunk.around_matches(_PASSAGE_CHARS)}" for chunk in chunks]


def _scaled(scores: Sequence[float], min_range: float) -> list[float]:
    lowest = min(scores)
    span = max(min_range, max(scores) - lowest)
    return [(score - lowest) / span for score in scores]


def _with_score(located: Located, score: float) -> Located:
    candidate = located.candidate
    return located._replace(candidate=candidate._replace(ranked=candidate.ranked._replace(score=score)))
