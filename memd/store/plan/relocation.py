"""Removing and moving records, together with the pointers to them."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator

from memd import phrases
from memd.errors import MemdError
from memd.markdown import relink
from memd.markdown.page import Page
from memd.markdown.text import decode
from memd.store.draft import Draft, Stale
from memd.store.model.document import Doc

_NAMED = 5
_MAX_WORDS_SEARCHED = 20


def remove_records(draft: Draft, docs: Collection[Doc]) -> None:
    """Remove records, and the pointers to them on pages and in sub-indexes."""
    paths = [doc.path for doc in docs]
    for holder, page in list(_pointing_at(draft, docs, draft.subindexes())):
        if holder.page or holder.is_subindex(page, draft):
            _write(draft, holder, page, relink.remove_pointers(page, paths, draft))
    for doc in docs:
        draft.remove(doc)


def move_record(draft: Draft, doc: Doc, path: str) -> None:
    """Move a record to `path`, and update the pointers to it and from it.

    In an ordinary record only links change, since a bare name there usually means a file of the project.
    """
    draft.check_vacant(path, doc.id)
    holders = [each for each in draft.docs() if each.has_links or each.may_be_subindex]
    for holder, page in list(_pointing_at(draft, [doc], holders)):
        only_links = not (holder.page or holder.is_subindex(page, draft))
        _write(draft, holder, page, relink.move_pointers(page, doc.path, path, draft, only_links=only_links))
    data = draft.read(doc)
    text = decode(data)
    if (doc.has_links or doc.may_be_subindex) and not text.binary:
        page, exists = doc.parse(data), draft.read_cache.folder.exists
        moved = relink.move_page(page, path, draft, exists, only_links=not doc.is_subindex(page, draft))
        data = data if moved.text == page.text else text.encode(moved.text)
    draft.write(doc.id, path, data, touched=doc.touched)


def warn_of_dead_links(draft: Draft) -> None:
    """Add a warning for each record that the draft removes and that other records still link to."""
    gone = [old for id, new in draft.changes.items() if not new and (old := draft.base.doc(id))]
    if not (gone := [doc for doc in gone if doc.role == "record"]):
        return
    linkers: dict[str, list[str]] = {doc.path: [] for doc in gone}
    holders = [each for each in draft.records() if each.has_links]
    with contextlib.suppress(Stale):  # A warning is no reason to wait for another file's writer.
        for holder, page in _records_pointing_at(draft, gone, holders):
            links = (pointer for line in page.lines for pointer in line.pointers if pointer.is_link)
            dead = (link for link in links if not link.resolve(holder.path, draft))
            for path in {link.resolve(holder.path, draft.base) for link in dead}:
                linkers.get(path or "", []).append(holder.path)
    draft.warnings += [
        f"{path} is removed, but is still linked from {phrases.first_few(sorted(paths), _NAMED)}"
        for path, paths in linkers.items()
        if paths
    ]


def _write(draft: Draft, holder: Doc, old: Page, new: Page) -> None:
    if new.text != old.text:
        draft.write_page(holder, new)


def _pointing_at(draft: Draft, docs: Collection[Doc], holders: Iterable[Doc]) -> Iterator[tuple[Doc, Page]]:
    """Yield the pages, and those of the `holders`, that may point to these records, each parsed."""
    draft.read(draft.index())
    pages = {page.id: page for doc in docs for page in draft.pages_for(doc)}
    yield from ((each, each.page) for each in pages.values() if each.page)
    yield from _records_pointing_at(draft, docs, holders)


def _records_pointing_at(
    draft: Draft, docs: Collection[Doc], holders: Iterable[Doc]
) -> Iterator[tuple[Doc, Page]]:
    ids, stems = {doc.id for doc in docs}, {stem for doc in docs for stem in doc.stems}
    # Every spelling of a stem contains its longest word, so a text without that need not be parsed.
    words = {max(re.findall("[a-z0-9]*", stem), key=len) for stem in stems}
    for holder in holders:
        if holder.id in ids or holder.role != "record":
            continue
        try:
            text = decode(draft.read(holder))
        except MemdError:  # An unreadable file must not block a change to another record.
            continue
        may_match = len(words) > _MAX_WORDS_SEARCHED or any(map(text.text.lower().__contains__, words))
        if may_match and not text.binary:
            page = Page.parse(holder.path, text.text, text.eol)
            if not stems.isdisjoint(page.stems):
                yield holder, page
