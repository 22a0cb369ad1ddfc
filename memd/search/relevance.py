"""When memd may speak unasked. A rank says which record is best; these say whether it is good enough."""

from collections.abc import Sequence

from memd.search import words
from memd.search.keywords import Term, coverage
from memd.search.ranking import Ranked

_TOPIC_WORDS = 3
_ON_TOPIC_COSINE = 0.30
_ON_TOPIC_SHARE = 0.4
_SAME_COSINE = 0.6
_SAME_WORDS = 0.5


def has_a_topic(prompt: str) -> bool:
    return len(words.content_words(prompt)) >= _TOPIC_WORDS


def is_on_topic(record: Ranked, terms: Sequence[Term]) -> bool:
    """By keywords: the record has a good share of what is rare in the prompt, and its head has some of it."""
    if record.cosine is not None:
        return record.cosine >= _ON_TOPIC_COSINE
    in_head = any(place != "body" for place in record.places.values())
    return len(record.places) >= 2 and in_head and coverage(terms, record.places) >= _ON_TOPIC_SHARE


def says_the_same(one: str, other: str, cosine: float | None) -> bool:
    ours, theirs = set(words.content_words(one)), set(words.content_words(other))
    shared = len(ours & theirs)
    return (cosine or 0) >= _SAME_COSINE or (
        shared >= _TOPIC_WORDS and shared >= _SAME_WORDS * len(ours | theirs)
    )
