"""Changing a record's entry and its other pointers, on whichever page they are."""

import re
from collections.abc import Callable, Iterator

from memd.errors import MemdError
from memd.markdown import entries
from memd.markdown.page import Page, is_subindex
from memd.markdown.pointers import stem_of
from memd.markdown.text import decode
from memd.store.model.catalog import LocatedEntry
from memd.store.model.document import Doc
from memd.store.plan import titles
from memd.store.plan.draft import Draft


def fresh_entry(draft: Draft, doc: Doc) -> LocatedEntry | None:
    """Its entry, on a page that has been re-read, and so may be changed."""
    for page_doc in (draft.index(), *draft.pages_naming(stem_of(doc.path))):
        draft.read(page_doc)
    return draft.entry(doc)


def set_wording(draft: Draft, doc: Doc, title: str | None, hook: str | None) -> None:
    """Change the entry's title or hook, and have it in the index. A record without an entry gets one."""
    if placed := fresh_entry(draft, doc):
        draft.write_page(
            placed.page_doc, entries.edit_entry(placed.page, placed.entry, title=title, hook=hook)
        )
        bring_back(draft, doc)
    else:
        insert(draft, doc, titles.entry_for(draft, doc, title, hook))


def bring_back(draft: Draft, doc: Doc) -> None:
    """Move its entry from an overflow page to the index."""
    placed = fresh_entry(draft, doc)
    if placed and placed.page_doc.role == "overflow":
        draft.write_page(placed.page_doc, entries.take_entries(placed.page, [placed.entry]))
        insert(draft, doc, placed.entry.text)


def insert(draft: Draft, doc: Doc, text: str) -> None:
    index = draft.index()
    assert index.page
    draft.write_page(index, entries.insert_entry(index.page, text, type=doc.type))


def put_entry(draft: Draft, doc: Doc, text: str | None) -> None:
    """Make its entry this text, in the place of the one that it has. None drops it."""
    placed = fresh_entry(draft, doc)
    if not placed:
        if text:
            insert(draft, doc, text)
    elif text is None:
        draft.write_page(placed.page_doc, entries.drop_entry(placed.page, placed.entry))
    elif text != placed.entry.text:
        draft.write_page(placed.page_doc, entries.replace_entry(placed.page, placed.entry, text))


def remove_record(draft: Draft, doc: Doc) -> None:
    _rewrite_pointers(draft, doc, lambda page: entries.remove_pointers(page, doc.path, draft))
    draft.remove(doc)


def move_record(draft: Draft, doc: Doc, path: str) -> None:
    draft.check_vacant(path, doc.id)
    _rewrite_pointers(draft, doc, lambda page: entries.move_pointers(page, doc.path, path, draft))
    draft.write(doc.id, path, draft.read(doc))


def _rewrite_pointers(draft: Draft, doc: Doc, rewrite: Callable[[Page], Page]) -> None:
    for page_doc, page in list(_pages_pointing_at(draft, doc)):
        if (new := rewrite(page)).text != page.text:
            draft.write_page(page_doc, new)


def _pages_pointing_at(draft: Draft, doc: Doc) -> Iterator[tuple[Doc, Page]]:
    """The index, its overflow, and any second-tier index."""
    stem = stem_of(doc.path)
    draft.read(draft.index())
    yield from ((page_doc, page_doc.page) for page_doc in draft.pages_naming(stem) if page_doc.page)
    # However a pointer spells the name, it has this word.
    word = max(re.findall("[a-z0-9]*", stem), key=len)
    for page_doc in draft.subindexes():
        if page_doc.id == doc.id:
            continue
        try:
            text = decode(draft.read(page_doc))
        except MemdError:  # One bad file must not stop the removal of another.
            continue
        if word in text.text.lower():
            page = Page.parse(page_doc.path, text.text, text.eol)
            if stem in page.stems and is_subindex(page, draft):
                yield page_doc, page
