"""Find the sub-indexes and records that the index leads to, and the pointers to missing files.

A link in an ordinary record's body does not count, since an agent has no reason to open that record.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from memd.markdown.page import Page, is_subindex
from memd.markdown.text import decode
from memd.store import Folder
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc

_DATED = re.compile(r"\d{4}-\d\d-\d\d")
# The names that Syncthing and Dropbox give to conflict copies.
_CONFLICT_COPY = re.compile(r"\.sync-conflict-[\w-]+\.md\Z|conflicted copy[^/]*\.md\Z")


@dataclass
class Reach:
    pages: dict[str, Page] = field(default_factory=dict)
    """The index and each reachable sub-index, by path."""
    orphans: list[Doc] = field(default_factory=list)
    dangling: dict[str, list[str]] = field(default_factory=dict)
    """Maps each missing path to the pages that link to it."""


def is_conflict_copy(path: str) -> bool:
    return _CONFLICT_COPY.search(path) is not None


def trace(view: View, read: Callable[[Doc], bytes], folder: Folder) -> Reach:
    """Follow the pointers from the index, and return the pages reached, orphans and dead links."""
    index_pages = dict(_index_pages(view, read))
    reach, reached = Reach(), set[str]()
    _follow(view, [layout.INDEX] if layout.INDEX in index_pages else [], index_pages, reach.pages, reached)
    folders: set[str | None] = set()
    for path, page in reach.pages.items():
        folders |= {pointer.local_path(path) for line in page.lines for pointer in line.pointers}
        for missing in sorted(page.missing(view)):
            # If the parent folder is missing too, the link is to a file of the project, not of the store. A
            # file that exists but is not a record is not dangling either.
            parent = folder.absolute(posixpath.dirname(missing))
            if os.path.isdir(parent) and not folder.exists(missing):
                reach.dangling.setdefault(missing, []).append(path)
    if folder.notebook:
        return reach

    def is_orphan(doc: Doc) -> bool:
        parents = [doc.path[:at] for at, char in enumerate(doc.path) if char == "/"]
        covered_by_folder = any(
            parent in folders or f"{parent}.md" in reached or posixpath.basename(parent).lower() == "archive"
            for parent in parents
        )
        dated_note = _DATED.match(posixpath.basename(doc.path)) and not doc.type
        retired = doc.header.get("superseded_by") or is_conflict_copy(doc.path)
        return not (covered_by_folder or dated_note or retired)

    # Report an unlinked sub-index as one orphan, rather than every file that it lists.
    unreached = sorted((doc for doc in view.records() if doc.path not in reached), key=lambda doc: doc.path)
    listed = set[str]()
    for path in index_pages.keys() - reach.pages.keys():
        listed |= index_pages[path].targets(view) - index_pages.keys()
    reach.orphans = [doc for doc in unreached if doc.path not in listed and is_orphan(doc)]
    return reach


def _index_pages(view: View, read: Callable[[Doc], bytes]) -> Iterator[tuple[str, Page]]:
    """Yield the path and page of the index, each overflow file and each sub-index."""
    for doc in view.docs():
        if doc.page:
            yield doc.path, doc.page
        elif doc.may_be_subindex:
            text = decode(read(doc))
            page = Page.parse(doc.path, text.text, text.eol)
            if is_subindex(page, view):
                yield doc.path, page


def _follow(
    view: View, queue: list[str], index_pages: dict[str, Page], pages: dict[str, Page], reached: set[str]
) -> None:
    while queue:
        path = queue.pop()
        if path not in pages:
            pages[path] = index_pages[path]
            targets = index_pages[path].targets(view)
            reached |= targets
            queue += sorted(targets & index_pages.keys(), reverse=True)
