"""Removing and moving records, together with the pointers to them."""

from collections.abc import Collection, Iterable, Iterator

from memd.markdown import relink
from memd.markdown.page import Page
from memd.markdown.text import decode
from memd.store.draft import Draft
from memd.store.index import records_pointing_at
from memd.store.model.document import Doc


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


def _write(draft: Draft, holder: Doc, old: Page, new: Page) -> None:
    if new.text != old.text:
        draft.write_page(holder, new)


def _pointing_at(draft: Draft, docs: Collection[Doc], holders: Iterable[Doc]) -> Iterator[tuple[Doc, Page]]:
    """Yield the pages, and those of the `holders`, that may point to these records, each parsed."""
    draft.read(draft.index())
    pages = {page.id: page for doc in docs for page in draft.pages_for(doc)}
    yield from ((each, each.page) for each in pages.values() if each.page)
    yield from records_pointing_at(draft, docs, holders)
