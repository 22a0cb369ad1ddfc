"""One row of the results, and the rounds that give a fair one."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

# The daemon settles a batch, and looks at its own file events, after it has answered.
# Without a pause, that work would be charged to the other side's round.
_PAUSE_SECONDS = 0.15


class BenchError(Exception):
    """No figure would be true."""


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    value: float
    unit: str
    baseline: float | None = None
    ratio: float | None = None
    spread: tuple[float, float] | None = None
    """The lowest and the highest ratio of a pair of rounds."""
    must: float | None = None
    aim: float | None = None
    """`must` and `aim` bound the ratio, or the value where there is no ratio."""
    more_is_better: bool = False

    def meets(self, bound: float | None) -> bool | None:
        if bound is None:
            return None
        figure = self.value if self.ratio is None else self.ratio
        return figure >= bound if self.more_is_better else figure <= bound


def compare(
    name: str,
    title: str,
    unit: str,
    subject: Callable[[], float],
    baseline: Callable[[], float],
    *,
    rounds: int,
    must: float | None = None,
    aim: float | None = None,
    more_is_better: bool = False,
) -> Measure:
    """Pairs of rounds, taking turns to go first, so that a slow spell of the machine hits both sides."""
    values: list[float] = []
    bases: list[float] = []
    for pair in range(1 + rounds):
        sides = [(subject, values), (baseline, bases)]
        for side, results in reversed(sides) if pair % 2 else sides:
            time.sleep(_PAUSE_SECONDS)
            results.append(side())
    del values[0], bases[0]  # The warm-up.
    ratios = [value / base for value, base in zip(values, bases, strict=True)]
    return Measure(
        name,
        title,
        median(values),
        unit,
        baseline=median(bases),
        ratio=median(ratios),
        spread=(min(ratios), max(ratios)),
        must=must,
        aim=aim,
        more_is_better=more_is_better,
    )


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what} is {found!r}, and should be {wanted!r}")
