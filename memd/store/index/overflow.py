"""The overflow pages, `MEMORY-overflow-N.md`: adding to them, and keeping them linked.

One line of the index links to the first overflow page, and that page lists the others. A page starts with
what memd has moved there for lack of room. Below that comes any earlier text, under `EARLIER` headings.
"""

import itertools
from collections.abc import Mapping, Sequence

from memd.markdown import entries, sections
from memd.markdown.budget import size_of_lines
from memd.markdown.outline import Node, Outline
from memd.markdown.page import EARLIER, Page
from memd.markdown.pointers import stem_of
from memd.markdown.sections import Listing
from memd.markdown.text import decode, with_eol
from memd.store.draft import Draft
from memd.store.index.loading import Index, page_of, share
from memd.store.model import layout
from memd.store.model.document import Doc

FIRST_OVERFLOW = layout.overflow_path(1)
LINK = f"- [More memories]({FIRST_OVERFLOW}) — entries that did not fit here; look there too"
"""The line in the index that links to the first overflow page."""
LINK_SIZE = size_of_lines(LINK + "\n")
DESCRIBED_LINK = f"{LINK}. It has "
"""How that line starts if it goes on to say what the page has."""

_EARLIER_LINK = f"{DESCRIBED_LINK}earlier text, which may be out of date"
_TITLE = "# More memories"
_LIST_PREFIX = "More pages: "
_LINKS_PER_LINE = 5
_FIRST_STEM = stem_of(FIRST_OVERFLOW)
_MAX_PAGE_CHARS = 250_000
"""About the largest file that an agent's Read tool opens."""


def is_link_line(line: str) -> bool:
    """Return whether this is a line that memd writes to link to overflow pages."""
    return line.strip() == LINK or line.startswith((DESCRIBED_LINK, _LIST_PREFIX))


def is_linked(index: Page) -> bool:
    """Return whether the index points to the first overflow page."""
    return _FIRST_STEM in index.stems


def split_earlier(page: Page) -> tuple[Page, str]:
    """Return an overflow page without its earlier text, and that text."""
    start = page.earlier_start
    if start == len(page.lines):
        return page, ""
    earlier = "".join(line.text for line in page.lines[start:])
    return page.with_text(page.text.removesuffix(earlier)), earlier


def add_to_overflow(draft: Draft, texts: Sequence[str]) -> None:
    """Add entries to the first overflow pages that have room, or to new pages."""
    add_listings(draft, [Listing(with_eol(text, "\n").strip() + "\n") for text in texts])


def add_listings(draft: Draft, listings: Sequence[Listing]) -> None:
    """Like `add_to_overflow`, for entries that keep their headings."""
    # Each edit of an entry rewrites its page, so a page that grows entry by entry stays as short as an index.
    room = share(draft.settings.index, 80)
    remaining = list(reversed(listings))
    for number in itertools.count(1):
        if not remaining:
            return
        doc = draft.at(layout.overflow_path(number))
        used = size_of_lines(split_earlier(page_of(doc))[0].text if doc else f"{_TITLE}\n\n")
        taken: list[Listing] = []
        while remaining:
            text, parents = remaining[-1]
            if not taken or taken[-1].parents != parents:
                text += "".join(f"\n{parent.text}" for parent in parents)
            used = used.plus(size_of_lines(text))
            if not used.fits(room) and (doc or taken):
                break
            taken.append(remaining.pop())
        if taken:
            doc = doc or _new_page(draft, number)
            page, earlier = split_earlier(page_of(doc))
            _write(draft, doc, sections.insert(Outline(page, draft), taken), earlier)


def add_moved(draft: Draft, loose: str, headed: str) -> None:
    """Add text to one page, as it is written. `loose` has no heading, and `headed` starts with one."""
    doc = _page_for(draft, loose + headed)
    page, earlier = split_earlier(page_of(doc))
    at = sections.above_sections(Outline(page, draft))
    above, below = ("".join(line.text for line in lines) for lines in (page.lines[:at], page.lines[at:]))
    _write(draft, doc, above, loose, below, headed, earlier)


def add_earlier(draft: Draft, text: str) -> str:
    """Add text that starts with an `EARLIER` heading to the end of one page, and return that page's path."""
    doc = _page_for(draft, text)
    _write(draft, doc, page_of(doc).text, text)
    return doc.path


def _page_for(draft: Draft, text: str) -> Doc:
    """Return the first page that has room for all of `text`, which may be a new one."""
    number = 1
    while doc := draft.at(layout.overflow_path(number)):
        if len(page_of(doc).text) + len(text) <= _MAX_PAGE_CHARS:
            return doc
        number += 1
    return _new_page(draft, number)


def _write(draft: Draft, doc: Doc, *parts: str) -> None:
    """Make these parts the page's text, with a blank line between them."""
    eol = page_of(doc).eol
    *first, last = (with_eol(part, eol) for part in parts if part.strip())
    above = "".join(part.strip("\r\n") + 2 * eol for part in first)
    draft.write_text(doc, above + last.strip("\r\n") + eol)


def bring_back(draft: Draft, outline: Outline, items: Mapping[Node, str | None]) -> None:
    """Move items of an overflow page to the index: under their headings, or else their record type's."""
    page_doc = draft.at(outline.page.path)
    assert page_doc
    draft.write_text(page_doc, outline.without(items))
    for type in dict.fromkeys(items.values()):
        listings = sections.listings(outline, (item for item in items if items[item] == type))
        draft.write_text(draft.index(), sections.insert(Index.of(draft).outline, listings, type))


def _new_page(draft: Draft, number: int) -> Doc:
    """Create an empty overflow page with the index's encoding and line endings, so any entry can move in."""
    style, path = decode(draft.read(draft.index())), layout.overflow_path(number)
    return draft.write(layout.id_of(path), path, style.encode(with_eol(f"{_TITLE}\n\n", style.eol)))


def link_overflow(draft: Draft) -> None:
    """Remove the overflow pages that are empty, and update the links to the remaining pages."""
    pages = [doc for doc in draft.pages() if doc.role == "overflow"]
    if not pages:
        return
    others = []
    for doc in pages:
        if doc.path != FIRST_OVERFLOW and _is_empty(draft, doc):
            draft.remove(doc)
        elif doc.path != FIRST_OVERFLOW:
            others.append(doc.path)
    first = draft.at(FIRST_OVERFLOW) or (_new_page(draft, 1) if others else None)
    if first and not others and _is_empty(draft, first):
        draft.remove(first)
        first = None
    if first:
        _update_page_list(draft, first, others)

    index = page_of(draft.index())
    if first and not is_linked(index):
        link = _EARLIER_LINK if EARLIER in page_of(first).text else LINK
        draft.write_page(draft.index(), entries.insert_entry(index, link))
    elif not first and is_linked(index):
        own = (
            n for n, line in enumerate(index.lines) if FIRST_OVERFLOW in line.text and is_link_line(line.text)
        )
        draft.write_page(draft.index(), entries.replace_lines(index, *((n, n + 1, []) for n in own)))


def _is_empty(draft: Draft, doc: Doc) -> bool:
    """Return whether a page has nothing but memd's own lines, and headings whose entries have just gone."""
    page, before = page_of(doc), draft.base.at(doc.path)
    own = (_TITLE, _LIST_PREFIX, EARLIER)
    text = [line.text for line in page.lines if line.text.strip() and not line.text.startswith(own)]
    if not text:
        return True
    if EARLIER in page.text or not all(line.startswith(("# ", "##")) for line in text):
        return False
    # On a page that had no entries, the headings are themselves what was filed.
    return before is not None and any(line.slots for line in page_of(before).lines)


def _update_page_list(draft: Draft, first: Doc, others: list[str]) -> None:
    """Make the first overflow page list the `others`."""
    page = page_of(first)
    links = [f"[{layout.page_number(path)}]({path})" for path in others]
    wanted = [
        _LIST_PREFIX + ", ".join(links[n : n + _LINKS_PER_LINE])
        for n in range(0, len(links), _LINKS_PER_LINE)
    ]
    listed = [n for n, line in enumerate(page.lines) if line.text.startswith(_LIST_PREFIX)]
    if wanted == [page.lines[n].text.rstrip("\r\n") for n in listed]:
        return
    page = entries.replace_lines(page, *((n, n + 1, []) for n in listed))
    below_title = min(1, len(page.lines))
    draft.write_page(first, entries.replace_lines(page, (below_title, below_title, wanted)))
