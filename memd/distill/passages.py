"""Selects the passages that best match a question, and formats them in file order within a size limit."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TypedDict

from msgspec import Struct
from msgspec.structs import replace

from memd.distill.question import Question
from memd.distill.ranking import Match, rank
from memd.distill.rows import Row, rows

_SEPARATOR = "--\n"


class Span(TypedDict):
    """The first and last line numbers of a passage."""

    line: int
    end_line: int


class Excerpt(Struct, frozen=True):
    """The formatted passages, with the line counts of the whole input."""

    text: str
    passages: list[Span]
    truncated: bool
    """Whether some match was left out, other than those that a note counts as repeats."""
    lines: int
    matching_lines: int


class _Selection:
    """The rows chosen so far. `room` is how many more characters fit, and is never an overestimate."""

    def __init__(self, max_chars: int) -> None:
        self.room = max_chars + len(_SEPARATOR)
        self.rows: dict[int, Row] = {}
        self._notes: dict[int, str] = {}

    def cost(self, row: Row) -> int:
        """Return the most characters that adding `row` can add to the output."""
        if row.index in self.rows:
            return 0
        beside = (self.rows.get(row.index + step) for step in (-1, 1))
        joins = any(other and other.label == row.label for other in beside)
        return len(_numbered(row)) + (0 if joins else len(_SEPARATOR + _heading(row)))

    def add(self, wanted: Iterable[Row], limit: int) -> bool:
        """Add rows in order while they fit in `limit` characters. Return whether all of them did."""
        for row in wanted:
            if (cost := self.cost(row)) > min(limit, self.room):
                return False
            self.rows[row.index] = self.rows.get(row.index, row)
            self.room -= cost
            limit -= cost
        return True

    def note(self, row: Row, text: str) -> None:
        """Add a note after the passage that contains `row`, if there is room."""
        if len(text) <= self.room:
            self._notes[row.index] = text
            self.room -= len(text)

    def runs(self) -> Iterator[list[Row]]:
        """Yield the passages: runs of consecutive rows with the same label."""
        run: list[Row] = []
        for index, row in sorted(self.rows.items()):
            if run and (run[-1].index != index - 1 or run[-1].label != row.label):
                yield run
                run = []
            run.append(row)
        if run:
            yield run

    def text(self) -> str:
        return _SEPARATOR.join(_heading(run[0]) + "".join(self._lines(run)) for run in self.runs())

    def _lines(self, run: list[Row]) -> Iterator[str]:
        """Yield a passage's numbered lines, rejoining the rows of a split line.

        Notes come last, so that they never interrupt a stack trace.
        """
        line = run[0]
        for row in run[1:]:
            if row.first:
                yield _numbered(line)
                line = row
            else:
                line = replace(line, text=line.text + row.text, last=row.last)
        yield _numbered(line)
        yield from (self._notes.get(row.index, "") for row in run)


def best(blocks: Iterable[str], question_text: str, max_chars: int) -> Excerpt:
    """Return the passages of the text that best match the question, in at most `max_chars` characters."""
    selection = _Selection(max_chars)
    with closing(Question(question_text)) as question:
        ranking = rank(rows(blocks), question)
        complete = _fill(selection, ranking.matches, max_chars)
        if ranking.matches and not selection.rows:
            # Not even the best row fits, so show as much of it as does.
            row = ranking.matches[0].examples[0][0]
            selection.add([_clipped(row, question.position(row.text), max_chars)], selection.room)
    spans = [Span(line=run[0].line, end_line=run[-1].line) for run in selection.runs()]
    return Excerpt(
        selection.text(), spans, ranking.partial or not complete, ranking.lines, ranking.matching_lines
    )


def _fill(selection: _Selection, matches: list[Match], max_chars: int) -> bool:
    """Add the matches to `selection`, best first. Return whether everything fitted.

    The first pass adds each match with a limited amount of context. Any room that is left goes to the rest of
    that context, and then to the repeats of each match.
    """
    included = []
    for match in matches:
        row, *context = match.examples[0]
        already_added = row.index in selection.rows
        if not selection.add([row], selection.room):
            break
        included.append(match)
        if already_added:
            continue
        last = match.examples[-1][0]
        if match.count > 1 and last.index not in {other.index for other in context}:
            selection.note(
                row, f"(line {row.line} is one of {match.count:,} alike, the last at line {last.line})\n"
            )
        # The limit keeps one long stack trace from crowding out every other match.
        selection.add(context, max_chars // 2)
        if last.text != row.text:
            selection.add([last], selection.room)
    complete = len(included) == len(matches)
    for match in included:
        complete &= selection.add(match.examples[0], selection.room)
    for match in included:
        for example in match.examples[1:]:
            # If a match has only a few repeats, show those that differ: the same error may have another
            # cause, and the same sentence another number.
            if match.count == len(match.examples) and _texts(example) != _texts(match.examples[0]):
                complete &= selection.add(example, selection.room)
    return complete


def _texts(example: list[Row]) -> list[str]:
    return [row.text for row in example]


def _clipped(row: Row, at: int, max_chars: int) -> Row:
    """Return `row` shortened to fit in `max_chars`, keeping the text around offset `at`."""
    width = max(1, max_chars - len(f"{row.line}: ……\n"))
    start = max(0, min(at - width // 4, len(row.text) - width))
    first, last = row.first and start == 0, row.last and start + width >= len(row.text)
    return replace(row, text=row.text[start : start + width], label="", first=first, last=last)


def _heading(row: Row) -> str:
    return f"[{row.label}]\n" if row.label else ""


def _numbered(row: Row) -> str:
    """Format a row as `12: text`, with `…` at each end where its line was cut."""
    return f"{row.line}: {'' if row.first else '…'}{row.text}{'' if row.last else '…'}\n"
