"""Finds the blank lines, dividers and padding that a page can do without."""

from __future__ import annotations

import re
from itertools import pairwise

from memd.markdown.blocks import headings, is_horizontal_rule
from memd.markdown.line import Line
from memd.markdown.page import Page

_PADDING = re.compile(r"(?P<kept>\A +|`[^`]*+`)|(?<= ) +")
_DELIMITER_ROW = re.compile(r"[-|:\s]++\Z")


def without_padding(row: str) -> str:
    """Return a table's row without the spaces and dashes that only align its columns."""
    if _DELIMITER_ROW.match(row):
        row = re.sub(r"-{4,}", "---", row)
    return _PADDING.sub(lambda match: match["kept"] or "", row)


def spare_lines(page: Page) -> list[int]:
    """Return the indexes of the lines that can go, starting with those whose loss shows least.

    Without them, no line continues another as a wrapped entry, joins a table, or underlines a heading.
    """
    literal = {index for block in page.blocks for index in range(block.start, block.stop)}
    texts = [line.text for line in page.lines]
    in_headings = {index for each in headings(texts, literal) for index in range(each.line, each.end)}
    header_end = page.blocks[0].stop if page.blocks and page.text.startswith("---") else 0

    def is_spacing(index: int) -> bool:
        is_text = index in literal or index in in_headings
        return not is_text and (not texts[index].strip() or is_horizontal_rule(texts[index]))

    written = [index for index in range(header_end, len(texts)) if not is_spacing(index)]
    invisible, visible = list[int](), list[int]()
    for above, below in pairwise(written):
        gap = list(range(above + 1, below))
        if texts[below].startswith("#") or texts[above].startswith("#"):
            invisible += gap
        elif below not in in_headings and _stays_apart(page.lines[above], page.lines[below]):
            visible += gap
        else:
            blank = next((index for index in gap if not texts[index].strip()), None)
            invisible += [index for index in gap if index != blank and blank is not None]
    return invisible[::-1] + visible[::-1]


def _stays_apart(above: Line, below: Line) -> bool:
    """Return whether two lines still read as two things with no blank line between them."""
    if above.is_row or below.is_row or below.is_indented_text:
        return False
    return not below.text.lstrip().startswith(("=", "--"))
