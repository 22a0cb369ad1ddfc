"""Chooses the line of a page at which a new entry is inserted."""

from __future__ import annotations

import re

from memd.markdown.blocks import headings, is_horizontal_rule
from memd.markdown.page import Page
from memd.markdown.pointers import stem_of

_FIRST_OVERFLOW = stem_of("MEMORY-overflow-1.md")
# The punctuation at which a heading's topic ends: `Projects (3)`, `Feedback: how to work`.
_TOPIC_END = re.compile(r"[(（:：—–&/,]| - ")
# Words in a heading that do not help to tell which record type it is for.
_FILLER = frozenset(
    {"memory", "memories", "notes", "entries", "files", "active", "current", "about", "the"}
    | {"context", "preferences", "profile", "rules", "status", "state"}
)


def place(page: Page, type: str | None) -> int:
    """Return the line index at which to insert a new entry of this record type.

    That is the end of the section whose heading names the type, or else the end of the page. Either way it is
    above any unclosed block, and above a final link to the overflow.
    """
    lines = page.lines
    end = next((block.start for block in page.blocks if not block.closed), len(lines))
    last = _after_text(page, end)
    while last and page.is_wrapped(last - 1):
        last -= 1
    if last and _FIRST_OVERFLOW in lines[last - 1].stems:
        end = last - 1
    section_end = _section_end(page, type, end) if type else None
    if section_end is not None:
        return section_end
    at = _after_text(page, end)
    # Add directly to a list, but keep the blank line after a heading, a paragraph or a table.
    in_list = at and (lines[at - 1].is_item or lines[at - 1].is_indented_text or lines[at - 1].slots)
    return at + 1 if at and at < end and (not in_list or lines[at - 1].is_row) else at


def has_section(page: Page, type: str | None) -> bool:
    """Return whether the page has a heading that names this record type."""
    return type is not None and _section_end(page, type, len(page.lines)) is not None


def safe_position(page: Page, at: int, *, is_row: bool) -> int:
    """Return the line index near `at` where an insertion splits no block, table or wrapped entry.

    `is_row` says that the new line is a table row, which may go inside a table.
    """
    lines = page.lines
    at = max(0, min(at, len(lines)))
    # Nothing may go above the header.
    if page.blocks and page.blocks[0].start == at == 0 and not lines[0].opens_fence:
        at = 0 if lines[0].open_comment is not None else page.blocks[0].stop
    for block in page.blocks:
        if block.start < at < block.stop and block.closed:
            at = block.stop
    while page.is_wrapped(at) or (
        not is_row and 0 < at < len(lines) and lines[at - 1].is_row and lines[at].is_row
    ):
        at += 1
    for block in reversed(page.blocks):
        if block.start < at and (at < block.stop or not block.closed):
            at = block.start
    return at


def _after_text(page: Page, end: int) -> int:
    """Return the index after the last non-blank line above `end`."""
    while end and not page.lines[end - 1].text.strip():
        end -= 1
    return end


def _section_end(page: Page, type: str, end: int) -> int | None:
    """Return the line index after the text under this type's heading, or None if it has no heading.

    Only the lines above `end` are searched. A horizontal rule that ends the section stays last.
    """
    skip = {index for block in page.blocks for index in range(block.start, block.stop)}
    found = headings([line.text for line in page.lines[:end]], skip)
    wanted = _topic_words(type)
    for index, heading in enumerate(found):
        if not wanted or _topic_words(heading.title) != wanted:
            continue
        # "# Project Memory" is the page's title, not a section for one type.
        if index == 0 and heading.level == 1 and len(heading.title.split()) > 1:
            continue
        at = _after_text(page, found[index + 1].line if index + 1 < len(found) else end)
        if at > heading.end and at - 1 not in skip and is_horizontal_rule(page.lines[at - 1].text):
            at = _after_text(page, at - 1)
        return at
    return None


def _topic_words(title: str) -> list[str]:
    """Return a heading's topic as singular lower-case words: "📌 Active Projects (3)" becomes ["project"]."""
    words = re.findall(r"[^\W\d_]+", _TOPIC_END.split(title[:200], maxsplit=1)[0].casefold())
    return [word.removesuffix("s") for word in [word for word in words if word not in _FILLER] or words]
