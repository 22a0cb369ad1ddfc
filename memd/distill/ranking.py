"""One pass over the rows that keeps a bounded number of the best matches."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, reduce
from itertools import islice
from operator import or_

from msgspec import Struct

from memd.distill.question import Question
from memd.distill.rows import Row
from memd.distill.surroundings import REACH, around

_BATCH_ROWS = 16_384
_KEPT = 400
_EXAMPLES = 5
_PASSAGE_CHARS = 6000
_NEIGHBOUR_SHARE = 0.5
_WEAKEST_SHARE = 0.3
# Times, counters and ids are what differs between the repeats of a log line.
_VARYING = b"0123456789abcdef"


class Match(Struct):
    """Rows that have the same terms, and differ only in their numbers."""

    mask: int
    count: int = 0
    examples: list[list[Row]] = []
    """The first few and the last, each as `around` gives it."""
    fresh: list[int] = []
    """Further examples, as places in the batch at hand."""


class Ranking(Struct, frozen=True):
    matches: list[Match]
    """Best first."""
    lines: int
    matching_lines: int
    partial: bool
    """Whether weaker matches were left out."""


def rank(rows: Iterator[Row], question: Question) -> Ranking:
    pool: dict[tuple[int, str, bytes], Match] = {}
    masks: Counter[int] = Counter()
    window: list[Row] = []
    start = matching_lines = last_line = 0
    weigh, partial, more = _weigher(masks, 0, question.size), False, True
    while more:
        batch = list(islice(rows, _BATCH_ROWS))
        more = len(batch) == _BATCH_ROWS
        window += batch
        # The last rows wait for the next batch, which may hold the rest of their trace.
        end = len(window) - REACH if more else len(window)
        for at in range(start, end):
            row = window[at]
            if not (mask := question.mask(row.text)):
                continue
            masks[mask] += 1
            matching_lines += row.line != last_line
            last_line = row.line
            key = (mask, row.where, row.text.encode().translate(None, _VARYING))
            if (match := pool.get(key)) is None:
                match = pool[key] = Match(mask)
            match.count += 1
            match.fresh[_EXAMPLES - 1 :] = [at]
        weigh = _weigher(masks, window[-1].index + 1 if window else 0, question.size)
        if len(pool) > _KEPT:
            # Among equals, a line that is seldom seen says more than one that is routine.
            best = sorted(pool.items(), key=lambda item: (-weigh(item[1].mask), item[1].count))
            pool, partial = dict(best[:_KEPT]), True
        masks = _bounded(masks, question.size)
        for match in pool.values():
            for at in match.fresh:
                match.examples[_EXAMPLES - 1 :] = [around(window, at, _PASSAGE_CHARS)]
            match.fresh.clear()
        if more:
            window, start = window[end - REACH :], REACH

    def score(match: Match) -> float:
        near = reduce(or_, (question.mask(row.text) for row in match.examples[0]))
        return weigh(match.mask) + _NEIGHBOUR_SHARE * weigh(near & ~match.mask)

    scored = sorted(((score(match), match) for match in pool.values()), key=lambda s: (-s[0], s[1].count))
    strong = [match for value, match in scored if value >= _WEAKEST_SHARE * scored[0][0]]
    return Ranking(
        strong, window[-1].line if window else 0, matching_lines, partial or len(strong) < len(pool)
    )


def _per_term(masks: Counter[int], size: int) -> list[int]:
    return [sum(count for mask, count in masks.items() if mask >> bit & 1) for bit in range(size)]


def _bounded(masks: Counter[int], size: int) -> Counter[int]:
    """The same count for each term, in at most one entry for each."""
    return Counter({1 << bit: count for bit, count in enumerate(_per_term(masks, size))})


def _weigher(masks: Counter[int], rows: int, size: int) -> Callable[[int], float]:
    """A term weighs its inverse frequency, as in BM25."""
    weights = [math.log(1 + (rows - count + 0.5) / (count + 0.5)) for count in _per_term(masks, size)]
    return cache(lambda mask: sum(weight for bit, weight in enumerate(weights) if mask >> bit & 1))
