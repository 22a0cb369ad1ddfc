"""The results, as a Markdown table or as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from bench.measure import Measure

_HEAD = ("Measure", "Value", "Baseline", "Ratio", "Must", "Aim", "Result")


def as_json(machine: dict[str, Any], measures: list[Measure]) -> dict[str, Any]:
    rows = [asdict(m) | {"meets_must": m.meets(m.must), "meets_aim": m.meets(m.aim)} for m in measures]
    return {"machine": machine, "measures": rows}


def as_table(machine: dict[str, Any], measures: list[Measure]) -> str:
    about = "memd {memd}, Python {python}, {system}, {cores} cores of {cpu}, {file_system}, load {load:.1f}"
    return f"{about.format(**machine)}\n\n{of_measures(measures)}"


def of_measures(measures: list[Measure]) -> str:
    return aligned([_HEAD, *map(_row, measures)])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first column is text, and whose others are numbers."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [" | ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows]
    lines.insert(1, " | ".join(["-" * first, *(":".rjust(width, "-") for width in others)]))
    return "\n".join(f"| {line} |" for line in lines)


def _row(m: Measure) -> tuple[str, ...]:
    def bound(limit: float | None) -> str:
        unit = f" {m.unit}" if m.ratio is None else ""
        return "" if limit is None else f"{'≥' if m.more_is_better else '≤'} {limit:g}{unit}"

    return (
        m.title,
        _amount(m.value, m.unit),
        _amount(m.baseline, m.unit),
        "" if m.ratio is None else f"{m.ratio:.2f}",
        bound(m.must),
        bound(m.aim),
        "aim met" if m.meets(m.aim) else {True: "must met", False: "MISSED", None: ""}[m.meets(m.must)],
    )


def _amount(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"
