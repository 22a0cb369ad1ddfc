"""The overflow pages, `MEMORY-overflow-N.md`: adding entries to them, and keeping them linked.

One line of the index links to the first overflow page, and that page lists the others.
"""

import itertools
from collections.abc import Mapping, Sequence

from memd.config.settings import IndexSettings
from memd.markdown import budget, entries, sections
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Page
from memd.markdown.pointers import stem_of
from memd.markdown.sections import Listing
from memd.markdown.text import decode, with_eol
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan.draft import Draft

FIRST = layout.overflow_path(1)
"""The path of the first overflow page."""
LINK = f"- [More memories]({FIRST}) — entries that did not fit here; look there too"
"""The line in the index that links to the first overflow page."""
LINK_SIZE = budget.size_of_lines(LINK + "\n")

_TITLE = "# More memories"
_LIST_PREFIX = "More pages: "
_LINKS_PER_LINE = 5
_FIRST_STEM = stem_of(FIRST)


def share(settings: IndexSettings, percent: int) -> budget.Size:
    """Return this percentage of the index's budget."""
    return budget.Size(settings.max_lines * percent // 100, settings.max_chars * percent // 100)


def fits(size: budget.Size, room: budget.Size) -> bool:
    return size.lines <= room.lines and size.chars <= room.chars


def page_of(doc: Doc) -> Page:
    """Return the parsed page of a doc that is known to be the index or an overflow page."""
    assert doc.page
    return doc.page


def is_link_line(line: str) -> bool:
    """Return whether this is a line that memd writes to link to overflow pages."""
    return line.strip() == LINK or line.startswith(_LIST_PREFIX)


def is_linked(index: Page) -> bool:
    """Return whether the index points to the first overflow page."""
    return _FIRST_STEM in index.stems


def cut_of(page: Page, settings: IndexSettings) -> int:
    """Return how many of the page's lines come before the cut, which is all of them if it fits."""
    cut = budget.first_unloaded_line(page.text, settings.max_lines, settings.max_chars)
    return len(page.lines) if cut is None else cut


def add(draft: Draft, texts: Sequence[str], *, after: int = 0) -> None:
    """Add entries to the first overflow pages numbered above `after` that have room, or to new pages."""
    add_listings(draft, [Listing(with_eol(text, "\n").strip() + "\n") for text in texts], after=after)


def add_listings(draft: Draft, listings: Sequence[Listing], *, after: int = 0) -> None:
    """Like `add`, for entries that keep their headings."""
    # Fill pages to only 80%, which leaves the first page room for its list of the others.
    room = share(draft.settings.index, 80)
    remaining = list(reversed(listings))
    for number in itertools.count(after + 1):
        if not remaining:
            return
        doc = draft.at(layout.overflow_path(number))
        used = budget.size_of_lines(page_of(doc).text if doc else f"{_TITLE}\n\n")
        taken: list[Listing] = []
        while remaining:
            text, parents = remaining[-1]
            if not taken or taken[-1].parents != parents:
                text += "".join(f"\n{parent.text}" for parent in parents)
            used = used.plus(budget.size_of_lines(text))
            if not fits(used, room) and (doc or taken):
                break
            taken.append(remaining.pop())
        if taken:
            doc = doc or _new_page(draft, number)
            draft.write_text(doc, sections.insert(Outline(page_of(doc), draft), taken))


def bring_back(draft: Draft, outline: Outline, items: Mapping[Node, str | None]) -> None:
    """Move items of an overflow page to the index: under their headings, or else their record type's."""
    page_doc = draft.at(outline.page.path)
    assert page_doc
    draft.write_text(page_doc, outline.without(items))
    for type in dict.fromkeys(items.values()):
        listings = sections.listings(outline, (item for item in items if items[item] == type))
        index = Outline(page_of(draft.index()), draft)
        draft.write_text(draft.index(), sections.insert(index, listings, type))


def _new_page(draft: Draft, number: int) -> Doc:
    """Create an empty overflow page with the index's encoding and line endings, so any entry can move in."""
    style, path = decode(draft.read(draft.index())), layout.overflow_path(number)
    return draft.write(layout.id_of(path), path, style.encode(with_eol(f"{_TITLE}\n\n", style.eol)))


def link(draft: Draft) -> None:
    """Remove the overflow pages that are empty, and update the links to the remaining pages."""
    pages = [doc for doc in draft.pages() if doc.role == "overflow"]
    if not pages:
        return
    others = []
    for doc in pages:
        if doc.path != FIRST and _is_empty(page_of(doc)):
            draft.remove(doc)
        elif doc.path != FIRST:
            others.append(doc.path)
    first = draft.at(FIRST) or (_new_page(draft, 1) if others else None)
    if first and not others and _is_empty(page_of(first)):
        draft.remove(first)
        first = None
    if first:
        _update_page_list(draft, first, others)

    index = page_of(draft.index())
    if first and not is_linked(index):
        draft.write_page(draft.index(), entries.insert_entry(index, LINK))
    elif not first and is_linked(index):
        removals = (
            (n, n + 1, list[str]()) for n, line in enumerate(index.lines) if line.text.strip() == LINK
        )
        draft.write_page(draft.index(), entries.replace_lines(index, *removals))


def _is_empty(page: Page) -> bool:
    """Return whether a page has only headings and the list of pages. Any other text keeps the page."""
    return all(
        not line.text.strip() or line.text.startswith(("# ", "##", _LIST_PREFIX)) for line in page.lines
    )


def _update_page_list(draft: Draft, first: Doc, others: list[str]) -> None:
    """Make the first overflow page list the `others`. If it is then over budget, move its last entries on."""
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
    page = entries.replace_lines(page, (min(1, len(page.lines)), min(1, len(page.lines)), wanted))
    spilled: list[Listing] = []
    while not fits(budget.measure(page.text), share(draft.settings.index, 100)):
        outline = Outline(page, draft)
        last = [item for item in outline.items if item.entries][-20:]
        if not last:
            break
        page, spilled = page.with_text(outline.without(last)), sections.listings(outline, last) + spilled
    draft.write_page(first, page)
    if spilled:
        add_listings(draft, spilled, after=1)
        link(draft)
