"""What an agent or a person has taken out of the index, by rewriting it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from memd import phrases
from memd.markdown import titles
from memd.markdown.blocks import is_horizontal_rule
from memd.markdown.budget import units
from memd.markdown.outline import Node, Outline
from memd.markdown.sanitize import sanitize
from memd.store.draft import Draft
from memd.store.index.filing import file_earlier
from memd.store.index.loading import Index
from memd.store.index.overflow import is_link_line
from memd.store.index.standing import listed_records, marked_lines
from memd.store.model import validity
from memd.store.model.document import Doc

T = TypeVar("T")

_CORRECTION_LINES = 2
"""Whoever deletes up to this many lines corrects the index, and does not trim it."""
_CORRECTION_PERCENT = 10
"""The same, as a share of the budget's characters, for lines that are huge."""
_ALMOST_EMPTY_PERCENT = 5
_RULE_CHARS, _RULES_NAMED = 160, 30
_MARKS = re.compile(r"\A\s*+(?:(?:#{1,6}|[*+-])\s)?")


class Trim:
    """The difference between an index and a rewritten one."""

    def __init__(self, old: Index, new: Index) -> None:
        self.old, self.new = old, new

    @cached_property
    def _missing(self) -> dict[Node, list[str]]:
        """By node of the old index, its lines that the new one lacks.

        A line of the new index stands for one old line only, and for one under the same heading if it can.
        """
        new = self.new.outline
        placed = Counter((node.section.title, line) for node in new.nodes for line in _lines(new, node))
        unmatched: dict[Node, list[str]] = {}
        for node in self.old.outline.nodes:
            for line in _lines(self.old.outline, node):
                if not _take(placed, (node.section.title, line)):
                    unmatched.setdefault(node, []).append(line)
        moved = Counter(line for _, line in placed.elements())
        missing = {
            node: [line for line in lines if not _take(moved, line)] for node, lines in unmatched.items()
        }
        return {node: lines for node, lines in missing.items() if lines}

    @property
    def left_out(self) -> list[Node]:
        """The items, headings and other nodes that the new index lacks, or has in other words."""
        return list(self._missing)

    @property
    def kept_left_out(self) -> list[Node]:
        """Those of `left_out` that are in a section marked `memd:keep`."""
        marked = marked_lines(self.old)
        return [node for node in self.left_out if node.start in marked]

    @property
    def moves(self) -> Counter[tuple[str, str]]:
        """How many lines the new index has under another heading, by the old heading and the new one."""
        old, new = (index.outline for index in (self.old, self.new))
        places: dict[str, list[str]] = {}
        for node in new.items:
            for line in _lines(new, node):
                places.setdefault(line, []).append(node.section.title)
        lines = ((node.section.title, line) for node in old.items for line in _lines(old, node))
        return Counter(
            (title, places[line][0]) for title, line in lines if title not in places.get(line, [title])
        )

    @property
    def lines_left_out(self) -> int:
        return sum(map(len, self._missing.values()))

    @property
    def is_shorter(self) -> bool:
        return self.new.size.chars < self.old.size.chars

    @property
    def cuts_down(self) -> bool:
        """Whether the rewrite made room, and did not just correct a line or two, or reword some."""
        saved = self.old.size.chars - self.new.size.chars
        if saved >= self.old.room(_CORRECTION_PERCENT).chars:
            return True
        fewer_lines = _count_lines(self.old) - _count_lines(self.new)
        is_smaller = fewer_lines > _CORRECTION_LINES or saved > self.old.settings.max_line_chars
        return is_smaller and self.lines_left_out > _CORRECTION_LINES


def _lines(outline: Outline, node: Node) -> list[str]:
    """Return a node's lines of text, without their indent, bullet or heading marks, and spacing."""
    lines = (line.text for line in outline.page.lines[node.start : node.stop])
    text = (line for line in lines if line.strip() and not (is_horizontal_rule(line) or is_link_line(line)))
    return [" ".join(_MARKS.sub("", line).split()) for line in text]


def _take(counts: Counter[T], key: T) -> bool:
    """Use up one of `key`, and return whether there was one."""
    if counts[key] < 1:
        return False
    counts[key] -= 1
    return True


def _count_lines(index: Index) -> int:
    return sum(bool(line.text.strip()) for line in index.page.lines)


def is_almost_empty(index: Index) -> bool:
    lines, room = index.loaded_lines(), index.room(_ALMOST_EMPTY_PERCENT)
    return len(lines) < room.lines and sum(map(units, lines)) < room.chars


def unloaded_rules(draft: Draft, old: Index, new: Index) -> list[Doc]:
    """Return the rules and pinned notes that the agent loaded with `old`, and that `new` does not mention."""
    loaded = (item for item in old.outline.items if item.start < old.cut)
    paths = (doc.path for item in loaded for doc in listed_records(old.view, old.outline, item))
    docs = (draft.at(path) for path in dict.fromkeys(paths))
    current = (doc for doc in docs if doc and validity.is_current(draft, doc, draft.now))
    return [doc for doc in current if (doc.is_rule or doc.header.flag("pinned")) and not new.mentions(doc)]


def describe_rule(index: Index, doc: Doc) -> str:
    """Return the line of the index that lists a rule, for a message."""
    lines = (index.page.lines[line].text for line, _ in index.page.pointers_to(doc.path, index.view))
    entry = index.page.entry(doc.path, index.view)
    return _plain(entry.text if entry else next(lines, doc.path))


def _plain(text: str) -> str:
    return titles.shorten(titles.plain(sanitize(text)).lstrip("-*+ "), _RULE_CHARS)


def file_trim(draft: Draft, trims: Sequence[Trim]) -> list[str]:
    """File what a session's writes have cut, and return what to tell the session, a line at a time."""
    pages = [file_earlier(draft, trim.old.outline, trim.left_out, trim.new.page) for trim in trims]
    if not any(pages):
        return []
    lines = phrases.count(sum(trim.lines_left_out for trim in trims), "line")
    page = next(filter(None, reversed(pages)))
    told = [
        f"the {lines} that you cut from the index or reworded are now in {page}, where search finds them."
    ]
    index = Index.of(draft)
    rules = [describe_rule(trim.old, doc) for trim in trims for doc in unloaded_rules(draft, trim.old, index)]
    rules += [_plain(trim.old.outline.text(node)) for trim in trims for node in trim.kept_left_out]
    if rules:
        told.append("These rules no longer load. Put back any that still holds:")
        told += [f"- {rule}" for rule in rules[:_RULES_NAMED]]
    if len(rules) > _RULES_NAMED:
        audit = phrases.command("audit", store=draft.store_name)
        told.append(f"... and {len(rules) - _RULES_NAMED} more, which `{audit}` lists.")
    return told
