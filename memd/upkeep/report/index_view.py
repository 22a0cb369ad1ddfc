"""The index as the agent gets it: the lines that load, those past the cut, and those in overflow."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from memd.markdown import credentials
from memd.markdown.budget import counted_lines
from memd.markdown.outline import Outline
from memd.markdown.page import Page
from memd.store.draft import Draft
from memd.store.index import Index, Standing, listed_records, page_of, standings
from memd.store.model import layout

Kind = Literal["text", "heading", "rule", "kept"]


class Line(NamedTuple):
    number: int
    """Counted from 1, in the line's own file."""
    text: str
    kind: Kind
    starts_rule: bool


class IndexView(NamedTuple):
    loaded: list[Line]
    past_cut: list[Line]
    overflow: dict[str, list[Line]]
    """By the path of each overflow page, its items and their headings."""


def of(draft: Draft) -> IndexView:
    index = Index.of(draft)
    lines, cut = list(_lines(draft, index.page)), index.cut
    pages = sorted(draft.pages(), key=lambda doc: layout.page_number(doc.path))
    return IndexView(
        [line for line in lines if line.number <= cut],
        [line for line in lines if line.number > cut],
        {doc.path: list(_lines(draft, page_of(doc))) for doc in pages if doc.role == "overflow"},
    )


def _lines(draft: Draft, page: Page) -> Iterator[Line]:
    """Yield the lines that an agent would read, so not the header, comments or blank lines."""
    outline = Outline(page, draft)
    kinds: dict[int, Kind] = {node.start: "heading" for node in outline.nodes if node.kind == "heading"}
    rule_starts = set()
    for item, standing in standings(draft, outline).items():
        if item.kind == "heading" or standing == Standing.OTHER:
            continue
        is_rule = any(doc.is_rule for doc in listed_records(draft, outline, item))
        kind: Kind = "rule" if is_rule else "kept"
        kinds |= dict.fromkeys(range(item.start, item.stop), kind)
        if is_rule:
            rule_starts.add(item.start)
    hidden = _inside_credentials(page.text)
    for index, text in counted_lines(page.text):
        if text.strip():
            shown = "…" if index in hidden else text.rstrip("\r\n")
            yield Line(index + 1, shown, kinds.get(index, "text"), index in rule_starts)


def _inside_credentials(text: str) -> set[int]:
    """Return the later lines of each credential that has several. Alone, they would not be redacted."""
    return {
        index
        for found in credentials.find(text)
        for index in range(text.count("\n", 0, found.start) + 1, text.count("\n", 0, found.end) + 1)
    }
