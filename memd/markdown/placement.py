"""Where on a page a new entry goes."""

from __future__ import annotations

import re

from memd.markdown.blocks import headings
from memd.markdown.page import Page
from memd.markdown.pointers import stem_of

_FIRST_OVERFLOW = stem_of("MEMORY-overflow-1.md")
_RULE = re.compile(r"\s*+(?:[-*_][ \t]*+){3,}+\s*+")
_ASIDE = re.compile(r"[(（:：—–&/,]| - ")
_FILLER = frozenset(
    {"memory", "memories", "notes", "entries", "files", "active", "current", "about", "the"}
    | {"context", "preferences", "profile", "rules", "status", "state"}
)


def place(page: Page, type: str | None) -> int:
    """The index of the line that a new entry of this type goes before."""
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
    # A list stays tight, but a blank line under a heading or a paragraph was meant to come first.
    in_list = at and (lines[at - 1].is_item or lines[at - 1].is_indented_text or lines[at - 1].slots)
    return at + 1 if at and at < end and (not in_list or lines[at - 1].is_row) else at


def settle(page: Page, at: int, *, is_row: bool) -> int:
    """The nearest place to `at` that splits no header, fence, comment, table or wrapped entry."""
    lines = page.lines
    at = max(0, min(at, len(lines)))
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
    while end and not page.lines[end - 1].text.strip():
        end -= 1
    return end


def _section_end(page: Page, type: str, end: int) -> int | None:
    skip = {index for block in page.blocks for index in range(block.start, block.stop)}
    found = headings([line.text for line in page.lines[:end]], skip)
    wanted = _words(type)
    for index, heading in enumerate(found):
        if not wanted or _words(heading.title) != wanted:
            continue
        # "# Project Memory" is the page's title, not a section for one type.
        if index == 0 and heading.level == 1 and len(heading.title.split()) > 1:
            continue
        at = _after_text(page, found[index + 1].line if index + 1 < len(found) else end)
        if at > heading.end and at - 1 not in skip and _RULE.fullmatch(page.lines[at - 1].text):
            at = _after_text(page, at - 1)
        return at
    return None


def _words(title: str) -> list[str]:
    """What a heading is about: "📌 Active Projects (3)" is about "project"."""
    words = re.findall(r"[^\W\d_]+", _ASIDE.split(title[:200], maxsplit=1)[0].casefold())
    return [word.removesuffix("s") for word in [word for word in words if word not in _FILLER] or words]
