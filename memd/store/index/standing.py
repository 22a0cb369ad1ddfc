"""What is known of each item of a page, from a marker or from its notes' headers and names.

The words of a line are never evidence: it takes a reader to tell what prose means.
"""

import re
from enum import Enum, auto

from memd.markdown.outline import Node, Outline
from memd.store.draft import Draft
from memd.store.index.loading import Index
from memd.store.model import validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc

_KEEP = re.compile(r"<!--\s*memd:\s*keep\s*-->", re.I)


class Standing(Enum):
    MARKED = auto()
    """In a section with `<!-- memd:keep -->`. It never leaves the index."""
    PINNED = auto()
    """Has the entry of a pinned note. It never leaves the index."""
    RULE = auto()
    """Lists a current note of type `feedback` or `user`."""
    OTHER = auto()

    @property
    def is_kept(self) -> bool:
        return self in (Standing.MARKED, Standing.PINNED)


def standings(draft: Draft, outline: Outline) -> dict[Node, Standing]:
    """Return the standing of each item, in page order."""
    marked, found = marked_sections(outline), {}
    for item in outline.items:
        docs = [
            doc for doc in listed_records(draft, outline, item) if validity.is_current(draft, doc, draft.now)
        ]
        if marked and _is_in(marked, outline, item):
            found[item] = Standing.MARKED
        elif any(doc.header.flag("pinned") for doc in docs):
            found[item] = Standing.PINNED
        elif any(doc.is_rule for doc in docs):
            found[item] = Standing.RULE
        else:
            found[item] = Standing.OTHER
    return found


def records_of(view: View, item: Node) -> list[Doc]:
    """Return the records that have an entry in this item."""
    docs = (view.at(entry.target) for entry in item.entries if entry.target)
    return [doc for doc in docs if doc and doc.role == "record"]


def listed_records(view: View, outline: Outline, item: Node) -> list[Doc]:
    """Like `records_of`, with the records that the item lists after a label, as in `- Tests → tests.md`."""
    page = outline.page
    pointers = (pointer for line in range(item.start, item.stop) for pointer in page.listed(line))
    docs = (view.at(pointer.resolve(page.path, view) or "") for pointer in pointers)
    return [doc for doc in docs if doc and doc.role == "record"]


def marked_sections(outline: Outline) -> set[Node]:
    """Return the sections that have `<!-- memd:keep -->`, other than in code."""
    if not may_have_marker(outline.page.text):
        return set()
    prose = (node for node in outline.nodes[1:] if not outline.page.lines[node.start].opens_fence)
    return {
        node.section
        for node in (outline.root, *prose)
        if _KEEP.search(re.sub(r"`[^`\n]*`", "", outline.text(node)))
    }


def marked_lines(index: Index) -> set[int]:
    """Return the lines of the marked sections, with the blank lines above their headings."""
    if not may_have_marker(index.page.text):
        return set()
    outline, found = index.outline, set[int]()
    marked, above = marked_sections(outline), 0
    for node in outline.nodes:
        if _is_in(marked, outline, node):
            found.update(range(above, node.stop))
        above = node.stop
    return found


def may_have_marker(text: str) -> bool:
    return _KEEP.search(text) is not None


def _is_in(sections: set[Node], outline: Outline, node: Node) -> bool:
    """Return whether `node` is in one of these sections. The text above the first heading is one too."""
    return node.section in sections or any(
        each in sections for each in node.lineage() if each is not outline.root
    )
