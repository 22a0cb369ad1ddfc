"""Divides an index page into sections and items, and writes out any subset of the items with their headings.

An item is the smallest part that can move without changing the meaning of the rest: a list item with what is
indented under it, a paragraph, a table row or a code fence. Their parents are the headings, table headers,
bullets above nested lists, and lead-ins of lists, such as "Never run these:". A comment or a horizontal rule
belongs to whatever is above it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from memd.markdown import blocks
from memd.markdown.fields import find_layout
from memd.markdown.page import EARLIER, Entry, Page, is_overflow
from memd.markdown.pointers import Files
from memd.markdown.text import split_lines

# A longer paragraph is divided into its lines, and a longer list item into its sub-items.
_MAX_ITEM_LINES = 12
_MAX_DEPTH = 20
LEAD_IN = re.compile(r"[:：][\s*_]*+\Z|\A\*\*[^*\n]++\*\*\s*+\Z")
"""Text that ends in a colon, or is one line in bold."""
_TABLE_DIVIDER = re.compile(r"[\s|:]*+-[\s|:-]*+")


@dataclass(eq=False, slots=True)
class Node:
    """An item or a parent. Its own lines are `start` to `stop`, without its children's."""

    kind: Literal["root", "heading", "lead-in", "group", "item"]
    start: int
    stop: int
    parent: Node | None = None
    title: str = ""
    """The text of a heading."""
    level: int = 0
    entries: list[Entry] = field(default_factory=list)
    has_children: bool = False

    def lineage(self) -> Iterator[Node]:
        """Yield this node, then its parents up to the root."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    @property
    def section(self) -> Node:
        """The nearest heading at or above this node, or else the root."""
        return next(node for node in self.lineage() if node.kind in ("heading", "root"))


class Outline:
    """The structure of one page."""

    def __init__(self, page: Page, files: Files) -> None:
        self.page = page
        layout = find_layout(page.text)
        self.root = Node("root", 0, len(split_lines(page.text[: layout.end])) if layout else 0)
        """Owns the page's header, and any comments right after it."""
        self.nodes = [self.root]
        """In page order."""
        self._lines = [line.text for line in page.lines]
        self._block_ends = {block.start: block.stop for block in page.blocks}
        self._entries: dict[int, list[Entry]] = {}
        for entry in page.entries(files):
            self._entries.setdefault(entry.line, []).append(entry)
        self._read_sections()

        top = [node for node in self.nodes if node.level == 1]
        first = next((node for node in self.nodes if node.kind == "heading"), None)
        self.title = first if top == [first] or (is_overflow(page.path) and first in top) else None
        """The heading that names the whole page: the first, if it is the only one of level 1."""
        self.fixed = {self.root, *filter(None, [self.title]), *filter(_is_overflow_link, self.nodes)}
        """What never moves: the header, the title, the links to overflow pages and the `EARLIER` headings."""
        if is_overflow(page.path):
            self.fixed.update(node for node in top if self._lines[node.start].startswith(EARLIER))
        self.items = [node for node in self.nodes if not node.has_children and node not in self.fixed]
        """What can move, in page order. A heading with nothing under it is an item too."""

    def text(self, node: Node) -> str:
        return "".join(self._lines[node.start : node.stop])

    def item_at(self, line: int) -> Node | None:
        return next((item for item in self.items if item.start <= line < item.stop), None)

    def headings(self, node: Node) -> list[Node]:
        """Return the headings at and above `node`, outermost first, without the page's title."""
        return [each for each in node.lineage() if each.kind == "heading" and each is not self.title][::-1]

    def with_parents(self, items: Iterable[Node]) -> set[Node]:
        found: set[Node] = set()
        for item in items:
            for node in item.lineage():
                if node in found:
                    break
                found.add(node)
        return found

    def without(self, leaving: Collection[Node]) -> str:
        """Return the page's text without these items, and without the parents that they leave empty."""
        gone = set(leaving)
        return self.only(item for item in self.items if item not in gone)

    def only(self, items: Iterable[Node], replaced: Mapping[Node, str] | None = None) -> str:
        """Return the page's text with no other items than these. `replaced` has new text for some."""
        return self._render(self.with_parents([*self.fixed, *items]), replaced or {})

    def excerpt(self, nodes: Iterable[Node]) -> str:
        """Return these nodes as they are written, under their parents, but for the page's title."""
        nodes = list(nodes)
        return self._render((self.with_parents(nodes) - self.fixed).union(nodes), {}).strip("\r\n") + "\n"

    def _render(self, nodes: Collection[Node], replaced: Mapping[Node, str]) -> str:
        """Return the text of these nodes. Two that had a blank line anywhere next to them keep one."""
        lines, parts = self._lines, list[str]()
        previous: Node | None = None
        for before, node in zip([None, *self.nodes], self.nodes, strict=False):
            if node not in nodes:
                continue
            if previous and before:
                if before is previous:
                    parts += lines[before.stop : node.start]
                elif any(parts) and (before.stop < node.start or self._is_blank(previous.stop)):
                    parts.append(self.page.eol)
            parts.append(replaced.get(node) or self.text(node))
            previous = node
        if previous is self.nodes[-1]:
            parts += lines[previous.stop :]
        return "".join(parts)

    def _is_blank(self, index: int) -> bool:
        return index < len(self._lines) and not self._lines[index].strip()

    def _add(self, node: Node) -> Node:
        assert node.parent
        if _is_overflow_link(node):
            node.parent = self.root  # It does not belong to the section that it happens to follow.
        node.parent.has_children = True
        self.nodes.append(node)
        return node

    def _read_sections(self) -> None:
        literal = {index for block in self.page.blocks for index in range(block.start, block.stop)}
        section, at = self.root, self.root.stop
        for heading in blocks.headings(self._lines, literal):
            self._read_items(at, heading.line, section)
            parent = next(node for node in section.lineage() if node.level < heading.level)
            section = Node("heading", heading.line, heading.end, parent, heading.title, heading.level)
            at = self._add(section).stop
        self._read_items(at, len(self._lines), section)

    def _read_items(self, at: int, end: int, parent: Node, depth: int = 0) -> None:
        table: Node | None = None
        while at < end:
            line = self.page.lines[at]
            stop = min(end, self._own_end(at))
            table = table if line.is_row else None
            if not line.text.strip():
                stop = at + 1
            elif self._is_decoration(at, stop):
                self.nodes[-1].stop = stop
            elif line.is_row and not table and stop < end and _TABLE_DIVIDER.fullmatch(self._lines[stop]):
                stop += 1
                table = self._add(Node("group", at, stop, parent, entries=self._entries_in(at, stop)))
            elif line.is_row or line.opens_fence:
                self._add(Node("item", at, stop, table or parent, entries=self._entries_in(at, stop)))
            elif line.is_item or at in self._entries:
                own, stop = stop, min(end, self.page.nested_end(at, stop))
                entries = self._entries_in(at, stop)
                is_group = at not in self._entries and (entries or stop - at > _MAX_ITEM_LINES)
                if is_group and own < stop and depth < _MAX_DEPTH:
                    self._read_items(own, stop, self._add(Node("group", at, own, parent)), depth + 1)
                else:
                    self._add(Node("item", at, stop, parent, entries=entries))
            else:
                stop = self._read_paragraph(at, end, parent)
                stop = self._read_led_list(stop, end, depth)
            at = stop

    def _read_led_list(self, at: int, end: int, depth: int) -> int:
        """If the last paragraph leads into a list, read that list as its children. Return where to go on."""
        lead_in, start = self.nodes[-1], at + self._is_blank(at)
        if depth >= _MAX_DEPTH or not LEAD_IN.search(self.text(lead_in)):
            return at
        stop, following, is_loose = at, start, False
        while following < end and (self.page.lines[following].is_item or following in self._entries):
            is_first = following == start
            stop = min(end, self.page.nested_end(following, self._own_end(following)))
            is_loose = self._is_blank(stop) if is_first else is_loose
            following = stop + (is_loose and self._is_blank(stop))
        if stop > at:
            self._read_items(at, stop, lead_in, depth + 1)
        if lead_in.has_children:
            lead_in.kind = "lead-in"
        return stop

    def _read_paragraph(self, at: int, end: int, parent: Node) -> int:
        starts, stop = [at], self._own_end(at)
        while stop < end and not self._is_blank(stop) and stop not in self._entries:
            line = self.page.lines[stop]
            if line.is_item or line.is_row or line.opens_fence:
                break
            starts.append(stop)
            stop = self._own_end(stop)
        stop = min(stop, end)
        starts = starts if len(starts) > _MAX_ITEM_LINES else [at]
        for start, following in zip(starts, [*starts[1:], stop], strict=True):
            self._add(Node("item", start, following, parent))
        return stop

    def _own_end(self, at: int) -> int:
        """Return the index after a line, its wrapped lines, and any fence or comment that it opens."""
        stop = at + 1
        while True:
            if self._block_ends.get(stop - 1, 0) > stop:
                stop = self._block_ends[stop - 1]
            elif self.page.is_wrapped(stop):
                stop += 1
            else:
                return stop

    def _is_decoration(self, at: int, stop: int) -> bool:
        """Return whether these lines are only a comment or a horizontal rule."""
        text = "".join(self._lines[at:stop]).strip()
        is_comment = text.startswith("<!--") and text.find("-->") == len(text) - 3
        return is_comment or blocks.is_horizontal_rule(text)

    def _entries_in(self, start: int, stop: int) -> list[Entry]:
        return [entry for index in range(start, stop) for entry in self._entries.get(index, ())]


def _is_overflow_link(node: Node) -> bool:
    return bool(node.entries) and all(is_overflow(e.target or e.missing or "") for e in node.entries)
