"""The part of the index that fits in the room that an agent has: the rules first, and then from the top."""

from typing import NamedTuple

from memd.markdown.outline import Node
from memd.markdown.sanitize import sanitize
from memd.markdown.text import with_eol
from memd.store.draft import Draft
from memd.store.index.loading import Index
from memd.store.index.standing import Standing, records_of, standings

_WORTH_FILLING = 200
"""With more bytes than this to spare, the start of an item that is too long is given too."""


class Excerpt(NamedTuple):
    text: str
    is_whole: bool
    unloaded: list[str]
    """The ids whose entries are left out."""


def excerpt(draft: Draft, room: int) -> Excerpt:
    """Return at most `room` bytes of the index, in its own order and under its own headings."""
    index = Index.of(draft)
    if index.loads_whole and len((whole := _as_given(index.page.text)).encode()) <= room:
        return Excerpt(whole, True, [])
    outline, standing = index.outline, standings(draft, index.outline)
    wanted = [
        item for item in outline.items if item.start < index.cut or standing[item] is not Standing.OTHER
    ]
    wanted.sort(key=lambda item: (standing[item] is Standing.OTHER, not standing[item].is_kept))

    def size(node: Node) -> int:
        has_gap = node.start > 0 and not index.page.lines[node.start - 1].text.strip()
        return len(sanitize(outline.text(node)).encode()) + has_gap

    given = outline.with_parents(outline.fixed)
    spare, items, starts = room - sum(map(size, given)), list[Node](), dict[Node, str]()
    for item in wanted:
        nodes = outline.with_parents([item]) - given
        if (needed := sum(map(size, nodes))) > spare:
            fitting = spare - needed + size(item) - len("…\n\n".encode())
            if fitting < _WORTH_FILLING or size(item) < room // 4:
                continue
            starts[item] = sanitize(outline.text(item)).encode()[:fitting].decode(errors="ignore") + "…\n"
        spare, given = max(0, spare - needed), given | nodes
        items.append(item)
    while len((text := _as_given(outline.only(items, starts))).encode()) > room and items:
        given.discard(items.pop())
    loaded = {doc.id for item in items for doc in records_of(draft, item)}
    left = (doc.id for item in outline.items if item not in given for doc in records_of(draft, item))
    return Excerpt(text if items else "", False, [id for id in dict.fromkeys(left) if id not in loaded])


def _as_given(text: str) -> str:
    return sanitize(with_eol(text, "\n")).strip()
