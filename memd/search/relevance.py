"""Thresholds for suggesting a record without a search. Even the best-ranked record may be irrelevant."""

from collections.abc import Sequence

from memd.markdown import words
from memd.search.keywords import Term, coverage
from memd.search.ranking import Ranked

_TOPIC_WORDS = 3
_ON_TOPIC_COSINE = 0.30
_ON_TOPIC_SHARE = 0.4


def has_a_topic(prompt: str) -> bool:
    """Return whether the prompt has enough content words to search for."""
    return len(words.content_words(prompt)) >= _TOPIC_WORDS


def is_on_topic(record: Ranked, terms: Sequence[Term]) -> bool:
    """Return whether the record is relevant enough to suggest for a prompt.

    Without a cosine, the record must match two words or more, one of them outside its body, and cover
    enough of the prompt, weighted by IDF.
    """
    if record.cosine is not None:
        return record.cosine >= _ON_TOPIC_COSINE
    in_head = any(field != "body" for field in record.fields.values())
    return len(record.fields) >= 2 and in_head and coverage(terms, record.fields) >= _ON_TOPIC_SHARE
