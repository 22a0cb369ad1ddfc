"""Changing a record's entry, on whichever page it is."""

from memd.markdown import entries, sections
from memd.markdown.outline import Outline
from memd.markdown.text import with_eol
from memd.store.model.catalog import LocatedEntry
from memd.store.model.document import Doc
from memd.store.plan import overflow, ranking, titles
from memd.store.plan.draft import Draft


def fresh_entry(draft: Draft, doc: Doc) -> LocatedEntry | None:
    """Return a record's entry, after checking the pages against the disk so that they are safe to edit."""
    for page_doc in (draft.index(), *draft.pages_for(doc)):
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


def insert_listed(draft: Draft, doc: Doc, text: str) -> None:
    """Like `insert`, for an entry that memd adds unasked: it never joins a section about something else."""
    outline = Outline(overflow.page_of(draft.index()), draft)
    if sections.has_place_for(outline, doc.type):
        insert(draft, doc, text)
    else:
        listing = sections.Listing(with_eol(text, "\n").rstrip("\n") + "\n")
        draft.write_text(draft.index(), sections.insert(outline, [listing], doc.type))


def put_entry(draft: Draft, doc: Doc, text: str | None) -> None:
    """Replace a record's entry with `text`, or add the entry if there is none. None removes the entry."""
    located = fresh_entry(draft, doc)
    if not located:
        if text:
            insert(draft, doc, text)
    elif text is None:
        draft.write_page(located.page_doc, entries.drop_entry(located.page, located.entry, draft))
    elif text != located.entry.text:
        draft.write_page(located.page_doc, entries.replace_entry(located.page, located.entry, text))
