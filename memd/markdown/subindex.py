"""Decides whether a record is a sub-index: a list of other records, which an agent opens to find them."""

from __future__ import annotations

import re

from memd.markdown.blocks import BULLET
from memd.markdown.header import ANY_TYPE
from memd.markdown.page import Entry, Page, is_overflow
from memd.markdown.pointers import Files, stem_of

# A stem that suggests an index: `memory`, `memory-tools`, `project-index` or `archive`.
_INDEX_NAME = re.compile(r"^memory(?:-|$)|(?<![a-z])(?:index|indexes|indices|archive[ds]?)(?![a-z])")
_STEM = rf"`[^\W_]++[_-]|{ANY_TYPE}[_-]"
# A line that starts, after any bullet, with what may be a "stem" pointer: `- feedback_tests`.
_LEADING_STEM = re.compile(rf"\n[^\w\n`]{{0,12}}+(?:{_STEM})")
# A list item or a table row that may have an entry. A search for "\n" is faster than one for "^".
_LISTED = re.compile(
    r"\n[ \t>]*+(?:"
    rf"{BULLET}[ \t][^\w\n`]{{0,12}}+"
    rf"(?:(?:{_STEM})[\w-]*+`?\s*+(?![\w`])|`?[^\s`]+?\.md)"
    rf"|(?:{BULLET}|\|)[^\n]*?(?:\]\(|\]\])"
    r"|\|[^\n]*?\.md)"
)
# The heading or label of a note's own cross-references.
_CROSS_REFERENCES = re.compile(
    r"\b(?:related|connected|sister|see also|references?|links?|linked|sources?"
    r"|cross.?ref\w*|siehe|verwandt\w*|voir aussi|relacionad\w+|связан\w+)\b|관련|相关|関連",
    re.I,
)
_LABEL_CHARS = 60


def is_mostly_links(path: str, text: str) -> bool:
    """Return whether a record is named like an index, or has enough links to be a long list of records."""
    if _INDEX_NAME.search(stem_of(path)):
        return True
    # Searching for one character is many times faster than for two, so check for one before counting.
    links = max(
        text.count(".md") if "." in text else 0,
        text.count("](") if "]" in text else 0,
        text.count("[[") if "[" in text else 0,
        len(_LEADING_STEM.findall(text)),
    )
    # Half of the lines, if each wrapped entry has four.
    return links >= 5 and 8 * links >= text.count("\n") - text.count("\n\n")


def may_list_records(text: str) -> bool:
    """Return whether the text may have an entry in a list or table. Far cheaper than parsing it as a page."""
    return _LISTED.search(f"\n{text}") is not None


def is_subindex(page: Page, files: Files) -> bool:
    """Return whether the page counts as an index, so that the files it points to are not orphans.

    It does if it lists a file other than as a cross-reference, if half of its lines are five or more entries,
    or if it is named like an index and has an entry or three pointers. An overflow page always counts.
    """
    if is_overflow(page.path):
        return True
    entries = [entry for entry in page.entries(files) if entry.target not in (None, page.path)]
    if _INDEX_NAME.search(stem_of(page.path)) and (entries or len(page.targets(files) - {page.path}) >= 3):
        return True
    return _has_own_list(page, entries) or _is_mostly_entries(page, entries)


def _has_own_list(page: Page, entries: list[Entry]) -> bool:
    """Return whether a list or table is at least half entries, and has no heading or label like "Related"."""
    entry_lines = {entry.line for entry in entries}
    in_heading = in_label = False
    listed = other_items = 0
    for index, line in enumerate(page.lines if entries else ()):
        text = line.text.strip()
        if index in entry_lines and (line.is_item or line.is_row):
            listed += not (
                in_heading or in_label or _CROSS_REFERENCES.search(line.text[: line.slots[0].start])
            )
        elif line.is_item and not text.rstrip("*").endswith(":"):
            other_items += not (line.slots or line.text[0].isspace())
        elif text and not line.is_indented_text:
            if listed >= max(1, other_items):
                return True
            listed = other_items = 0
            in_label = in_label if line.is_row else _is_reference_label(text)
            in_heading = text.startswith("##") and in_label if text.startswith("#") else in_heading
    return listed >= max(1, other_items)


def _is_reference_label(text: str) -> bool:
    return len(text) <= _LABEL_CHARS and _CROSS_REFERENCES.search(text) is not None


def _is_mostly_entries(page: Page, entries: list[Entry]) -> bool:
    if len(entries) < 5:
        return False
    entry_lines = {index for entry in entries for index in range(entry.line, entry.end_line)}
    skipped = {index for block in page.blocks for index in range(block.start, block.stop)}
    non_blank = sum(bool(line.text.strip()) for index, line in enumerate(page.lines) if index not in skipped)
    return 2 * len(entry_lines) >= non_blank
