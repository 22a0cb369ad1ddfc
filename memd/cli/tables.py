"""Formats tables, diffs and times for people to read."""

from __future__ import annotations

import os
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from memd import limits, phrases
from memd.cli import output

if TYPE_CHECKING:
    from memd import results

_GAP = "  "
_MIN_WIDTH = 10
_UNLOADED_SHOWN = 20
_DIFF_STYLES = {"+": output.GREEN, "-": output.RED, "@": output.CYAN}


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, shrinkable: Sequence[str] = ()
) -> None:
    """Print a table. Only `shrinkable` columns are cut to fit the terminal, so ids can be copied whole."""
    cells = [list(headings), *([one_line(value) for value in row] for row in rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(headings))]
    if terminal_width := _terminal_columns():
        shrinkable_at = [headings.index(heading) for heading in shrinkable]
        widths = [
            min(width, terminal_width) if column in shrinkable_at else width
            for column, width in enumerate(widths)
        ]
        for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - terminal_width):
            widest = max(shrinkable_at, key=widths.__getitem__, default=None)
            if widest is None or widths[widest] <= _MIN_WIDTH:
                break
            widths[widest] -= 1
    for number, row in enumerate(cells):
        text = _GAP.join([*map(_fit, row, widths)]).rstrip()
        output.line(text, "" if number else output.BOLD)


def fields(pairs: Sequence[tuple[str, object]]) -> None:
    """Print each name and value on a line, with the values aligned."""
    width = max(len(name) for name, _ in pairs)
    for name, value in pairs:
        output.line(f"{name:{width}}{_GAP}{one_line(value)}")


def budget(used: results.Budget) -> list[tuple[str, object]]:
    """Return rows for `fields` that say how full the index is."""
    index = "{lines:,} of {max_lines:,} lines, {chars:,} of {max_chars:,} characters".format_map(used)
    if used["max_lines"] == limits.NO_BUDGET:
        index = "{lines:,} lines, {chars:,} characters; no budget applies".format_map(used)
    elif used["lines"] > used["max_lines"] or used["chars"] > used["max_chars"]:
        index += ": the agent does not load all of it"
    elif used["past_mark"]:
        index += ": past the 80% mark, where the agent starts to trim it"
    rows: list[tuple[str, object]] = [("index", index)]
    if unloaded := used["unloaded"]:
        rows.append(("unloaded", phrases.first_few(unloaded, _UNLOADED_SHOWN, hint="which --json lists")))
    if overflow := used["overflow"]:
        rows.append(("overflow", f"{phrases.count(overflow, 'note')}, on pages linked from the index"))
    return rows


def diffs(files: Iterable[results.FileChange]) -> None:
    """Print each file's diff, in colour on a terminal."""
    for file in files:
        output.line(f"{file['change']} {file['path']}", output.BOLD)
        in_hunk = False
        for text in file["diff"].removesuffix("\n").split("\n") if file["diff"] else ():
            in_hunk |= text.startswith("@@")
            style = _DIFF_STYLES.get(text[:1], "") if in_hunk else output.BOLD
            output.line(text.removesuffix("\r") if sys.stdout.isatty() else text, style)


def local_time(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def one_line(value: object) -> str:
    """Return `value` as one line with control characters escaped, or "-" if it is empty."""
    text = "" if value is None else str(value)
    return output.visible(text).replace("\n", " ").replace("\t", " ") or "-"


def _width(text: str) -> int:
    """Return how many terminal columns `text` takes."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _fit(text: str, width: int) -> str:
    """Pad `text` to `width` columns, or cut it and add an ellipsis."""
    if _width(text) > width:
        used = 0
        for end, character in enumerate(text):
            used += _character_width(character)
            if used >= width:
                text = text[:end] + "…"
                break
    return text + " " * (width - _width(text))


def _terminal_columns() -> int:
    """Return the terminal's width, or 0 if stdout is no terminal or its width is unknown."""
    return os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else 0
