"""Changing a record's entry and the other pointers to it, on whichever page they are."""

import re
from collections.abc import Callable, Iterator

from memd.errors import MemdError
from memd.markdown import entries, sections
from memd.markdown.outline import Outline
from memd.markdown.page import Page, is_subindex
from memd.markdown.pointers import stem_of
from memd.markdown.text import decode, with_eol
from memd.store.model.catalog import LocatedEntry
from memd.store.model.document import Doc
from memd.store.plan import overflow, ranking, titles
from memd.store.plan.draft import Draft


def fresh_entry(draft: Draft, doc: Doc) -> LocatedEntry | None:
    """Return a record's entry, after checking the pages against the disk so that they are safe to edit."""
    for page_doc in (draft.index(), *draft.pages_naming(stem_of(doc.path))):
        draft.read(page_doc)
    return draft.entry(doc)


def set_title_and_hook(draft: Draft, doc: Doc, title: str | None, hook: str | None) -> None:
    """Set the title or hook of a record's entry, and move the entry to the index if it is in overflow.

    None leaves that part unchanged. A record without an entry gets one.
    """
    if located := fresh_entry(draft, doc):
        draft.write_page(
            located.page_doc, entries.edit_entry(located.page, located.entry, title=title, hook=hook)
        )
        move_entry_to_index(draft, doc)
    else:
        insert(draft, doc, titles.entry_for(draft, doc, title, hook))


def move_entry_to_index(draft: Draft, doc: Doc) -> None:
    """Move a record's entry to the index, if it is on an overflow page."""
    located = fresh_entry(draft, doc)
    if located and located.page_doc.role == "overflow":
        outline = Outline(located.page, draft)
        if item := outline.item_at(located.entry.line):
            overflow.bring_back(draft, outline, {item: doc.type})


def insert(draft: Draft, doc: Doc, text: str) -> None:
    """Add `text` to the index as the record's entry, at the place for its type."""
    page = overflow.page_of(draft.index())
    new = entries.insert_entry(page, text, type=doc.type)
    if ranking.is_misplaced(draft, new, doc):
        outline = Outline(page, draft)
        if heading := sections.other_notes(outline):
            listing = sections.Listing(with_eol(text, "\n").rstrip("\n") + "\n", heading)
            new = page.with_text(sections.insert(outline, [listing]))
    draft.write_page(draft.index(), new)


def put_entry(draft: Draft, doc: Doc, text: str | None) -> None:
    """Replace a record's entry with `text`, or add the entry if there is none. None removes the entry."""
    located = fresh_entry(draft, doc)
    if not located:
        if text:
            insert(draft, doc, text)
    elif text is None:
        draft.write_page(located.page_doc, entries.drop_entry(located.page, located.entry))
    elif text != located.entry.text:
        draft.write_page(located.page_doc, entries.replace_entry(located.page, located.entry, text))


def remove_record(draft: Draft, doc: Doc) -> None:
    """Remove a record, and the pointers to it on pages and in sub-indexes."""
    _rewrite_pointers(draft, doc, lambda page: entries.remove_pointers(page, doc.path, draft))
    draft.remove(doc)


def move_record(draft: Draft, doc: Doc, path: str) -> None:
    """Move a record to `path`, and update the pointers to it on pages and in sub-indexes."""
    draft.check_vacant(path, doc.id)
    _rewrite_pointers(draft, doc, lambda page: entries.move_pointers(page, doc.path, path, draft))
    draft.write(doc.id, path, draft.read(doc))


def _rewrite_pointers(draft: Draft, doc: Doc, rewrite: Callable[[Page], Page]) -> None:
    for page_doc, page in list(_pages_pointing_at(draft, doc)):
        if (new := rewrite(page)).text != page.text:
            draft.write_page(page_doc, new)


def _pages_pointing_at(draft: Draft, doc: Doc) -> Iterator[tuple[Doc, Page]]:
    """Yield the pages and sub-indexes that may point to a record, each with its parsed text."""
    stem = stem_of(doc.path)
    draft.read(draft.index())
    yield from ((page_doc, page_doc.page) for page_doc in draft.pages_naming(stem) if page_doc.page)
    # Every spelling of the file's name contains this word, so a text without it need not be parsed.
    word = max(re.findall("[a-z0-9]*", stem), key=len)
    for page_doc in draft.subindexes():
        if page_doc.id == doc.id:
            continue
        try:
            text = decode(draft.read(page_doc))
        except MemdError:  # An unreadable sub-index must not block a change to another record.
            continue
        if word in text.text.lower():
            page = Page.parse(page_doc.path, text.text, text.eol)
            if stem in page.stems and is_subindex(page, draft):
                yield page_doc, page
