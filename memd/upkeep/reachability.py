"""What the index leads to: its second-tier indexes, the records in reach, and the links to nothing.

A link in an ordinary body does not count, since an agent has no reason to open that body.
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
# As Syncthing and Dropbox name them.
_CONFLICT_COPY = re.compile(r"\.sync-conflict-[\w-]+\.md\Z|conflicted copy[^/]*\.md\Z")


@dataclass
class Reach:
    pages: dict[str, Page] = field(default_factory=dict)
    """By path: the index, and each second-tier index that it reaches."""
    orphans: list[Doc] = field(default_factory=list)
    dangling: dict[str, list[str]] = field(default_factory=dict)
    """By the missing path, the pages that link it."""


def is_conflict_copy(path: str) -> bool:
    return _CONFLICT_COPY.search(path) is not None


def trace(view: View, read: Callable[[Doc], bytes], folder: Folder) -> Reach:
    tiers = dict(_second_tiers(view, read))
    reach, reached = Reach(), set[str]()
    _follow(view, [layout.INDEX] if layout.INDEX in tiers else [], tiers, reach.pages, reached)
    folders: set[str | None] = set()
    for path, page in reach.pages.items():
        folders |= {pointer.local_path(path) for line in page.lines for pointer in line.pointers}
        for missing in sorted(page.missing(view)):
            # A missing folder marks a path in the project. A file that is there may be no record.
            parent = folder.absolute(posixpath.dirname(missing))
            if os.path.isdir(parent) and not folder.exists(missing):
                reach.dangling.setdefault(missing, []).append(path)
    if folder.notebook:
        return reach

    def is_orphan(doc: Doc) -> bool:
        parents = [doc.path[:at] for at, char in enumerate(doc.path) if char == "/"]
        in_place = any(
            parent in folders or f"{parent}.md" in reached or posixpath.basename(parent).lower() == "archive"
            for parent in parents
        )
        diary = _DATED.match(posixpath.basename(doc.path)) and not doc.type
        retired = doc.header.get("superseded_by") or is_conflict_copy(doc.path)
        return not (in_place or diary or retired)

    # An unlinked second-tier index is the one orphan, and stands for the files that it lists.
    lost = sorted((doc for doc in view.records() if doc.path not in reached), key=lambda doc: doc.path)
    listed = set[str]()
    for path in tiers.keys() - reach.pages.keys():
        listed |= tiers[path].targets(view) - tiers.keys()
    reach.orphans = [doc for doc in lost if doc.path not in listed and is_orphan(doc)]
    return reach


def _second_tiers(view: View, read: Callable[[Doc], bytes]) -> Iterator[tuple[str, Page]]:
    for doc in view.docs():
        if doc.page:
            yield doc.path, doc.page
        elif doc.may_be_subindex:
            text = decode(read(doc))
            page = Page.parse(doc.path, text.text, text.eol)
            if is_subindex(page, view):
                yield doc.path, page


def _follow(
    view: View, queue: list[str], tiers: dict[str, Page], pages: dict[str, Page], reached: set[str]
) -> None:
    while queue:
        path = queue.pop()
        if path not in pages:
            pages[path] = tiers[path]
            targets = tiers[path].targets(view)
            reached |= targets
            queue += sorted(targets & tiers.keys(), reverse=True)
