"""Ranks the rows that match a question, in one pass and in bounded memory.

- Rows that differ only in their numbers are grouped into one `Match`, so that a repeated log line appears
  once.
- A match scores the weights of its terms, plus part of the weight of other terms in the rows around it. Rare
  terms weigh more.
- Rows are read in batches, and only the best matches are kept after each batch.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, reduce
from itertools import islice
from operator import or_

from msgspec import Struct

from memd.distill.question import Question
from memd.distill.rows import Row
from memd.distill.surroundings import MAX_TRACE_ROWS, around

_BATCH_ROWS = 16_384
_MAX_MATCHES = 400
_MAX_EXAMPLES = 5
_PASSAGE_CHARS = 6000
# The part of its weight that a term scores if it is only in the rows around a match.
_NEIGHBOUR_SHARE = 0.5
# A match that scores less than this fraction of the best score is dropped.
_WEAKEST_SHARE = 0.3
# Repeats of a log line differ in times, counters and ids, so rows are compared without hex digits.
_VARYING = b"0123456789abcdef"


class Match(Struct):
    """A group of rows that have the same terms and label, and differ only in their numbers."""

    mask: int
    count: int = 0
    examples: list[list[Row]] = []
    """The first few rows and the last, each followed by its context, as `around` returns it."""
    new_examples: list[int] = []
    """The positions in the current batch of the rows that have yet to be added to `examples`."""


class Ranking(Struct, frozen=True):
    """The best matches, with the line counts of the whole input."""

    matches: list[Match]
    """Best first."""
    lines: int
    matching_lines: int
    partial: bool
    """Whether weaker matches were left out."""


def rank(rows: Iterator[Row], question: Question) -> Ranking:
    """Read all the rows, and return the best matches for the question."""
    pool: dict[tuple[int, str, bytes], Match] = {}
    masks: Counter[int] = Counter()
    window: list[Row] = []
    start = matching_lines = last_line = 0
    weigh, partial, more = _weight_function(masks, 0, question.size), False, True
    while more:
        batch = list(islice(rows, _BATCH_ROWS))
        more = len(batch) == _BATCH_ROWS
        window += batch
        # Leave the last rows for the next batch, which may hold the rest of their stack trace.
        end = len(window) - MAX_TRACE_ROWS if more else len(window)
        for at in range(start, end):
            row = window[at]
            if not (mask := question.mask(row.text)):
                continue
            masks[mask] += 1
            matching_lines += row.line != last_line
            last_line = row.line
            key = (mask, row.label, row.text.encode().translate(None, _VARYING))
            if (match := pool.get(key)) is None:
                match = pool[key] = Match(mask)
            match.count += 1
            # Append while there is room, and after that overwrite the last.
            match.new_examples[_MAX_EXAMPLES - 1 :] = [at]
        weigh = _weight_function(masks, window[-1].index + 1 if window else 0, question.size)
        if len(pool) > _MAX_MATCHES:
            # Among matches of equal weight, a rare line is more informative than a frequent one.
            best = sorted(pool.items(), key=lambda item: (-weigh(item[1].mask), item[1].count))
            pool, partial = dict(best[:_MAX_MATCHES]), True
        masks = _compacted(masks, question.size)
        for match in pool.values():
            for at in match.new_examples:
                match.examples[_MAX_EXAMPLES - 1 :] = [around(window, at, _PASSAGE_CHARS)]
            match.new_examples.clear()
        if more:
            window, start = window[end - MAX_TRACE_ROWS :], MAX_TRACE_ROWS

    def score(match: Match) -> float:
        near = reduce(or_, (question.mask(row.text) for row in match.examples[0]))
        return weigh(match.mask) + _NEIGHBOUR_SHARE * weigh(near & ~match.mask)

    scored = sorted(((score(match), match) for match in pool.values()), key=lambda s: (-s[0], s[1].count))
    strong = [match for value, match in scored if value >= _WEAKEST_SHARE * scored[0][0]]
    return Ranking(
        strong, window[-1].line if window else 0, matching_lines, partial or len(strong) < len(pool)
    )


def _counts_per_term(masks: Counter[int], size: int) -> list[int]:
    """Return how many rows have each term, given how many rows have each mask."""
    return [sum(count for mask, count in masks.items() if mask >> bit & 1) for bit in range(size)]


def _compacted(masks: Counter[int], size: int) -> Counter[int]:
    """Return a counter with the same total for each term, but only one key per term, to bound memory."""
    return Counter({1 << bit: count for bit, count in enumerate(_counts_per_term(masks, size))})


def _weight_function(masks: Counter[int], rows: int, size: int) -> Callable[[int], float]:
    """Return a function that sums the weights of a mask's terms. A weight is the term's IDF, as in BM25."""
    weights = [math.log(1 + (rows - count + 0.5) / (count + 0.5)) for count in _counts_per_term(masks, size)]
    return cache(lambda mask: sum(weight for bit, weight in enumerate(weights) if mask >> bit & 1))
