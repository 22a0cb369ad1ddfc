"""The best passages for a question, in file order and within a size."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TypedDict

from msgspec import Struct
from msgspec.structs import replace

from memd.distill.question import Question
from memd.distill.ranking import Match, rank
from memd.distill.rows import Row, rows

_GAP = "--\n"


class Span(TypedDict):
    line: int
    end_line: int


class Excerpt(Struct, frozen=True):
    text: str
    passages: list[Span]
    truncated: bool
    """Whether some of what matched is neither shown nor counted as a repeat."""
    lines: int
    matching_lines: int


class _Page:
    """The chosen rows. `room` never overstates what `text` leaves of the limit."""

    def __init__(self, max_chars: int) -> None:
        self.room = max_chars + len(_GAP)
        self.rows: dict[int, Row] = {}
        self._notes: dict[int, str] = {}

    def cost(self, row: Row) -> int:
        if row.index in self.rows:
            return 0
        beside = (self.rows.get(row.index + step) for step in (-1, 1))
        joins = any(other and other.where == row.where for other in beside)
        return len(_numbered(row)) + (0 if joins else len(_GAP + _heading(row)))

    def add(self, wanted: Iterable[Row], share: int) -> bool:
        """As many as fit in `share` characters. False if that was not all."""
        for row in wanted:
            if (cost := self.cost(row)) > min(share, self.room):
                return False
            self.rows[row.index] = self.rows.get(row.index, row)
            self.room -= cost
            share -= cost
        return True

    def note(self, row: Row, text: str) -> None:
        if len(text) <= self.room:
            self._notes[row.index] = text
            self.room -= len(text)

    def runs(self) -> Iterator[list[Row]]:
        run: list[Row] = []
        for index, row in sorted(self.rows.items()):
            if run and (run[-1].index != index - 1 or run[-1].where != row.where):
                yield run
                run = []
            run.append(row)
        if run:
            yield run

    def text(self) -> str:
        return _GAP.join(_heading(run[0]) + "".join(self._lines(run)) for run in self.runs())

    def _lines(self, run: list[Row]) -> Iterator[str]:
        """Notes come last, so that none splits a stack trace."""
        line = run[0]
        for row in run[1:]:
            if row.first:
                yield _numbered(line)
                line = row
            else:
                line = replace(line, text=line.text + row.text, last=row.last)
        yield _numbered(line)
        yield from (self._notes.get(row.index, "") for row in run)


def best(blocks: Iterable[str], asked: str, max_chars: int) -> Excerpt:
    page = _Page(max_chars)
    with closing(Question(asked)) as question:
        ranking = rank(rows(blocks), question)
        whole = _fill(page, ranking.matches, max_chars)
        if ranking.matches and not page.rows:
            row = ranking.matches[0].examples[0][0]
            page.add([_clipped(row, question.position(row.text), max_chars)], page.room)
    spans = [Span(line=run[0].line, end_line=run[-1].line) for run in page.runs()]
    return Excerpt(page.text(), spans, ranking.partial or not whole, ranking.lines, ranking.matching_lines)


def _fill(page: _Page, matches: list[Match], max_chars: int) -> bool:
    """False if something did not fit."""
    shown = []
    for match in matches:
        row, *others = match.examples[0]
        known = row.index in page.rows
        if not page.add([row], page.room):
            break
        shown.append(match)
        if known:
            continue
        last = match.examples[-1][0]
        if match.count > 1 and last.index not in {other.index for other in others}:
            page.note(
                row, f"(line {row.line} is one of {match.count:,} alike, the last at line {last.line})\n"
            )
        # One long trace must not crowd out every other match.
        page.add(others, max_chars // 2)
        if last.text != row.text:
            page.add([last], page.room)
    whole = len(shown) == len(matches)
    for match in shown:
        whole &= page.add(match.examples[0], page.room)
    for match in shown:
        for example in match.examples[1:]:
            # The same error may have another cause, and the same sentence another figure.
            if match.count == len(match.examples) and _texts(example) != _texts(match.examples[0]):
                whole &= page.add(example, page.room)
    return whole


def _texts(example: list[Row]) -> list[str]:
    return [row.text for row in example]


def _clipped(row: Row, at: int, max_chars: int) -> Row:
    width = max(1, max_chars - len(f"{row.line}: ……\n"))
    start = max(0, min(at - width // 4, len(row.text) - width))
    first, last = row.first and start == 0, row.last and start + width >= len(row.text)
    return replace(row, text=row.text[start : start + width], where="", first=first, last=last)


def _heading(row: Row) -> str:
    return f"[{row.where}]\n" if row.where else ""


def _numbered(row: Row) -> str:
    return f"{row.line}: {'' if row.first else '…'}{row.text}{'' if row.last else '…'}\n"
