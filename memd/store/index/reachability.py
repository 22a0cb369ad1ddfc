"""Find the sub-indexes and records that the index leads to, and the pointers to missing files.

A link in an ordinary record's prose does not count, since an agent has no reason to open that record.
"""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from memd.errors import MemdError
from memd.markdown.page import Page
from memd.markdown.pointers import Files, Pointer
from memd.store.draft import Draft
from memd.store.files.folder import Folder
from memd.store.model import cloud_copies, layout, validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc

_MAX_WORDS_SEARCHED = 20
_DATED = re.compile(r"\d{4}-\d\d-\d\d")


class DeadPointer(NamedTuple):
    page_path: str
    line: int
    pointer: Pointer


@dataclass
class Reach:
    pages: dict[str, Page] = field(default_factory=dict)
    """The index and each reachable sub-index, by path."""
    orphans: list[Doc] = field(default_factory=list)
    dangling: dict[str, list[DeadPointer]] = field(default_factory=dict)
    """The pointers to each missing path."""
    copies: list[Doc] = field(default_factory=list)
    """The files that a cloud drive or a sync program made from one side of a conflict."""


def trace(view: View, read: Callable[[Doc], bytes], folder: Folder, former: Files | None = None) -> Reach:
    """Follow the pointers from the index, and return the pages reached, orphans and dead pointers.

    `former` are the files that the store once had. An entry for one of them is dead in whatever form.
    """
    copies = {doc.path: doc for doc in view.records() if _looks_like_copy(view, doc.path)}
    index_pages = dict(_index_pages(view, read))
    reach, reached = Reach(), set[str]()
    lists = index_pages.keys() - {path for path in copies if _is_surely_copy(path)}
    _follow(view, {path: index_pages[path] for path in lists}, reach.pages, reached)
    # `Part 2.md` beside `Part.md` is a record like any other if the index leads to it.
    reach.copies = [
        doc for path, doc in sorted(copies.items()) if _is_surely_copy(path) or path not in reached
    ]
    copy_paths = {doc.path for doc in reach.copies}
    folders: set[str | None] = {*folder.draft_folders}
    for path, page in reach.pages.items():
        folders |= {pointer.local_path(path) for line in page.lines for pointer in line.pointers}
        for missing, dead in _dead_pointers(page, view, folder, former):
            reach.dangling.setdefault(missing, []).append(dead)
    if folder.notebook:
        return reach

    def is_orphan(doc: Doc) -> bool:
        parents = [doc.path[:at] for at, char in enumerate(doc.path) if char == "/"]
        covered_by_folder = any(
            parent in folders or f"{parent}.md" in reached or posixpath.basename(parent).lower() == "archive"
            for parent in parents
        )
        dated_note = _DATED.match(posixpath.basename(doc.path)) and not doc.type
        retired = validity.is_superseded(view, doc) or doc.path in copy_paths
        return not (covered_by_folder or dated_note or retired)

    # Report an unlinked sub-index as one orphan, rather than every file that it lists.
    unreached = sorted((doc for doc in view.records() if doc.path not in reached), key=lambda doc: doc.path)
    listed = set[str]()
    for path in index_pages.keys() - reach.pages.keys() - copy_paths:
        listed |= index_pages[path].targets(view) - index_pages.keys()
    reach.orphans = [doc for doc in unreached if doc.path not in listed and is_orphan(doc)]
    return reach


def _looks_like_copy(view: View, path: str) -> bool:
    original = cloud_copies.original_of(path)
    return cloud_copies.says_conflict(path) or (original is not None and view.has(original))


def _is_surely_copy(path: str) -> bool:
    """Return whether nobody would give a record the name that this copy has."""
    return (
        cloud_copies.says_conflict(path) or layout.role_of(cloud_copies.original_of(path) or path) != "record"
    )


def _dead_pointers(
    page: Page, view: View, folder: Folder, former: Files | None
) -> Iterator[tuple[str, DeadPointer]]:
    """Yield each dead pointer of a page, after the path that it names. Earlier text stays as it was."""
    for index, line in enumerate(page.lines[: page.earlier_start]):
        listed = {pointer.start for pointer in page.listed(index)}
        for pointer in line.pointers:
            is_mention = pointer.kind != "link" and pointer.start not in listed
            if is_mention or pointer.resolve(page.path, view):
                continue
            missing = pointer.resolve(page.path, former) if former else None
            if not missing and (named := pointer.missing(page.path, view)):
                # If the parent folder is missing too, the link is to a file of the project, not of the store.
                missing = named if os.path.isdir(folder.absolute(posixpath.dirname(named))) else None
            # A file that exists but is not a record is not missing.
            if missing and not folder.exists(missing):
                yield missing, DeadPointer(page.path, index, pointer)


def _index_pages(view: View, read: Callable[[Doc], bytes]) -> Iterator[tuple[str, Page]]:
    """Yield the path and page of the index, each overflow file and each sub-index."""
    for doc in view.docs():
        if doc.page:
            yield doc.path, doc.page
        elif doc.may_be_subindex and doc.is_subindex(page := doc.parse(read(doc)), view):
            yield doc.path, page


def _follow(view: View, index_pages: dict[str, Page], pages: dict[str, Page], reached: set[str]) -> None:
    queue = [layout.INDEX] if layout.INDEX in index_pages else []
    while queue:
        path = queue.pop()
        if path not in pages:
            pages[path] = index_pages[path]
            targets = index_pages[path].targets(view)
            reached |= targets
            queue += sorted(targets & index_pages.keys(), reverse=True)


def records_pointing_at(
    draft: Draft, docs: Collection[Doc], holders: Iterable[Doc]
) -> Iterator[tuple[Doc, Page]]:
    """Yield those of the `holders` that may point to these records, each parsed."""
    ids, stems = {doc.id for doc in docs}, {stem for doc in docs for stem in doc.stems}
    # Every spelling of a stem contains its longest word, so a text without that need not be parsed.
    words = {max(re.findall("[a-z0-9]*", stem), key=len) for stem in stems}
    for holder in holders:
        if holder.id in ids or holder.role != "record":
            continue
        try:
            text = draft.text(holder)
        except MemdError:  # An unreadable file must not block a change to another record.
            continue
        may_match = len(words) > _MAX_WORDS_SEARCHED or any(map(text.text.lower().__contains__, words))
        if may_match and not text.binary:
            page = Page.parse(holder.path, text.text, text.eol)
            if not stems.isdisjoint(page.stems):
                yield holder, page
