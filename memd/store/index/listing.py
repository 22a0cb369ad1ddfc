"""Making a record's entry, and changing it on whichever page it is."""

import re

from memd.markdown import entries, record, sections, titles
from memd.markdown.blocks import literal_lines
from memd.markdown.budget import units
from memd.markdown.header import read_header
from memd.markdown.outline import Outline
from memd.markdown.page import Page
from memd.markdown.text import with_eol
from memd.store.draft import Draft
from memd.store.index import overflow, standing
from memd.store.index.loading import Index, page_of
from memd.store.model.catalog import LocatedEntry
from memd.store.model.document import Doc

_TITLE_CHARS = 100
_BODY_CHARS = 20_000
# A line with words that is no table row, image or HTML tag.
_WORDS = re.compile(r"(?!\s*+(?:[|<]|\[?!\[))\W*+\w")
_MARKUP = re.compile(r"\A[\s#>*+-]+|\*\*")
_LEADING_COMMENTS = re.compile(r"(?s)\A(?:\s*+<!--.*?-->)++\s*+")


def entry_for(draft: Draft, doc: Doc, title: str | None = None, hook: str | None = None) -> str:
    """Return an entry line for a record.

    A title or hook that is not given comes from the record's header, or else from the first lines of its
    body.
    """
    if title is not None and hook is not None:
        return entries.entry_line(doc.path, title, hook)
    saved = draft.text(doc)
    if saved.problem:
        return entries.entry_line(doc.path, titles.plain(doc.id) if title is None else title, hook or "")
    # A header under a comment is no header to the agent, but it still says what the note is about.
    text = _LEADING_COMMENTS.sub("", saved.text)
    header, lines = read_header(text), record.body_of(text)[:_BODY_CHARS].split("\n")
    literal = literal_lines(lines)
    lines = [line for n, line in enumerate(lines) if n not in literal and _WORDS.match(line)]
    if title is None:
        heading = lines[0] if lines and lines[0].startswith("#") else ""
        name = header.get("name") or header.get("title") or _MARKUP.sub("", heading)
        title = titles.whole_clauses(titles.plain(name), lambda text: len(text) <= _TITLE_CHARS)
        title = title or titles.plain(doc.id)
    if hook is None:
        first_line = next((line for line in lines if not line.startswith("#")), "")
        summary = titles.without_links(header.get("description") or _MARKUP.sub("", first_line))
        limit = draft.settings.index.max_line_chars
        hook = _fitting_hook(doc, title, summary, limit)
        if doc.is_rule and not hook:  # The agent obeys a rule's entry without opening the note.
            hook = _fitting_hook(doc, title, summary, 2 * limit)
    return entries.entry_line(doc.path, title, hook)


def _fitting_hook(doc: Doc, title: str, summary: str, limit: int) -> str:
    return titles.whole_clauses(
        summary, lambda hook: units(entries.entry_line(doc.path, title, hook)) <= limit
    )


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
        insert_entry(draft, doc, entry_for(draft, doc, title, hook))


def move_entry_to_index(draft: Draft, doc: Doc) -> None:
    """Move a record's entry to the index, if it is on an overflow page."""
    located = fresh_entry(draft, doc)
    if located and located.page_doc.role == "overflow":
        outline = Outline(located.page, draft)
        if item := outline.item_at(located.entry.line):
            overflow.bring_back(draft, outline, {item: doc.type})


def insert_entry(draft: Draft, doc: Doc, text: str) -> None:
    """Add `text` to the index as the record's entry, at the place for its type."""
    page = page_of(draft.index())
    new = entries.insert_entry(page, text, type=doc.type)
    if _joins_marked_section(draft, new, doc):
        outline = Outline(page, draft)
        if heading := sections.other_notes(outline):
            listing = sections.Listing(with_eol(text, "\n").rstrip("\n") + "\n", heading)
            new = page.with_text(sections.insert(outline, [listing]))
    draft.write_page(draft.index(), new)


def _joins_marked_section(draft: Draft, page: Page, doc: Doc) -> bool:
    """Return whether a new entry is in a section marked `<!-- memd:keep -->`, which it could never leave."""
    # Most indexes have no marker, and then an `add` need not build the outline.
    if not standing.may_have_marker(page.text) or not (entry := page.entry(doc.path, draft)):
        return False
    outline = Outline(page, draft)
    item = outline.item_at(entry.line)
    return item is not None and not standing.marked_sections(outline).isdisjoint(outline.headings(item))


def insert_unasked(draft: Draft, doc: Doc, text: str) -> None:
    """Like `insert_entry`, for one that memd adds by itself: it never joins a section on something else."""
    outline = Index.of(draft).outline
    if sections.has_place_for(outline, doc.type):
        insert_entry(draft, doc, text)
    else:
        listing = sections.Listing(with_eol(text, "\n").rstrip("\n") + "\n")
        draft.write_text(draft.index(), sections.insert(outline, [listing], doc.type))


def put_entry(draft: Draft, doc: Doc, text: str | None) -> None:
    """Replace a record's entry with `text`, or add the entry if there is none. None removes the entry."""
    located = fresh_entry(draft, doc)
    if not located:
        if text:
            insert_entry(draft, doc, text)
    elif text is None:
        draft.write_page(located.page_doc, entries.drop_entry(located.page, located.entry, draft))
    elif text != located.entry.text:
        draft.write_page(located.page_doc, entries.replace_entry(located.page, located.entry, text))
