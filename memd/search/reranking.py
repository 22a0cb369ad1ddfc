"""Orders the best hybrid hits again, with a model that reads the query and a passage together."""

import time
from collections.abc import Sequence

from memd.embedding.embedder import Embedder
from memd.embedding.model import Model
from memd.markdown import words
from memd.search.passages import HEAD, Located

CANDIDATES = 12
"""Reading more takes longer, and found no more."""
_SECONDS = 3.0
_WEIGHT = 0.06
"""The model's scores run from about -11 to 11, and the hybrid ones from 0 to 1."""
_IRRELEVANT = -8.0
"""Below this the model sees no answer, as for most vague queries, and its order is only noise."""
_QUERY_CHARS = 400
_HEAD_CHARS = 200


def rerank(embedder: Embedder, reranker: Model, found: Sequence[Located], query: str) -> list[Located]:
    """Return `found` in a better order. Raises NoReranker."""
    passages = [_passages(each) for each in found]
    texts = list(dict.fromkeys(text for each in passages for text in each))
    scores = embedder.rerank(reranker, words.short(query, _QUERY_CHARS), texts, time.monotonic() + _SECONDS)
    score_of = dict(zip(texts, scores, strict=True))
    hybrid = [each.candidate.ranked.score for each in found]

    def blended(at: int) -> float:
        return hybrid[at] + _WEIGHT * max(_IRRELEVANT, *(score_of[text] for text in passages[at]))

    order = sorted(range(len(found)), key=blended, reverse=True)
    # Each place keeps its score, so that the scores still fall, down to the hits that were not reranked.
    return [_with_score(found[at], score) for at, score in zip(order, hybrid, strict=True)]


def _passages(located: Located) -> list[str]:
    """Return each of the record's best chunks, after the start of its head."""
    head = words.short(located.text(HEAD), _HEAD_CHARS)
    return [f"{head} {located.text(part)}" for part in located.parts]


def _with_score(located: Located, score: float) -> Located:
    candidate = located.candidate
    return located._replace(candidate=candidate._replace(ranked=candidate.ranked._replace(score=score)))
