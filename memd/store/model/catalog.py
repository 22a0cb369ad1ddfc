"""The files of a store at one moment, with lookups by id, path, name and header."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from memd.markdown.page import Entry, Page
from memd.markdown.pointers import stem_of
from memd.store.model import layout
from memd.store.model.document import Doc, digest

Label = Literal["subject", "description", "alias", "kind"]

_MAX_IDS_PER_LABEL = 100


class LocatedEntry(NamedTuple):
    """An entry, and the page (the index or an overflow file) that it is on."""

    page_doc: Doc
    page: Page
    entry: Entry


class View(ABC):
    """Read access to a store's files: as they are (Catalog), as they were (Past), or as planned (Draft)."""

    folder_name: str
    """The name of the store's folder, with which a path from the project's root may start."""

    @abstractmethod
    def doc(self, id: str) -> Doc | None:
        """Return the doc with this id, or None."""

    @abstractmethod
    def at(self, path: str) -> Doc | None:
        """Return the doc at this path, or None."""

    @abstractmethod
    def named(self, stem: str) -> Collection[str]:
        """Return the paths with this stem, which is a file name as `stem_of` normalizes it."""

    @abstractmethod
    def docs(self) -> Iterable[Doc]:
        """Return the docs of all files, in no particular order."""

    @abstractmethod
    def pages(self) -> list[Doc]:
        """Return the index, then the overflow pages in order."""

    @abstractmethod
    def labelled(self, key: Label, value: str) -> list[Doc]:
        """Return the docs with this subject, description or alias."""

    def aliased(self, stem: str) -> Collection[str]:
        return [doc.path for doc in self.labelled("alias", stem)]

    def alias_of(self, path: str) -> str | None:
        doc = self.at(path)
        return doc.alias if doc else None

    def pages_naming(self, stem: str) -> list[Doc]:
        """Return the pages that have a pointer with this stem."""
        return [doc for doc in self.pages() if doc.page and stem in doc.page.stems]

    def pages_for(self, doc: Doc) -> list[Doc]:
        """Return the pages that may have a pointer to this file, in order."""
        pages = self.pages_naming(stem_of(doc.path))
        if doc.alias and (more := self.pages_naming(doc.alias)):
            return in_page_order({page.id: page for page in pages + more}.values())
        return pages

    def has(self, path: str) -> bool:
        return self.at(path) is not None

    def records(self) -> list[Doc]:
        return [doc for doc in self.docs() if doc.role == "record"]

    def conflicts(self) -> dict[str, list[Doc]]:
        """Return the conflict copies, by the id of their original.

        A copy whose original is gone is listed under the copy's id.
        """
        copies: dict[str, list[Doc]] = {}
        for each in sorted((doc for doc in self.docs() if doc.role == "conflict"), key=lambda doc: doc.path):
            copies.setdefault((self.owner_of(each) or each).id, []).append(each)
        return copies

    def owner_of(self, copy: Doc) -> Doc | None:
        """Return the original of a conflict copy, found by path or else by id. None if it is gone."""
        original_path = layout.original_of(copy.path)
        return self.at(original_path) or self.doc(copy.header.get("id") or layout.id_of(original_path))

    def entry(self, doc: Doc) -> LocatedEntry | None:
        """Return a record's entry, from the first page that has one. None if no page does."""
        if doc.role == "record":
            for page_doc in self.pages_for(doc):
                if page_doc.page and (entry := page_doc.page.entry(doc.path, self)):
                    return LocatedEntry(page_doc, page_doc.page, entry)
        return None

    def title_and_hook(self, doc: Doc | None) -> tuple[str, str] | None:
        """Return the title and hook of a record's entry, or None if it has no entry."""
        located = self.entry(doc) if doc else None
        return (located.entry.title, located.entry.hook) if located else None

    def rev(self, doc: Doc) -> str:
        """Return the doc's rev: a hash of the file's bytes and of its entry's title and hook."""
        state = "\n".join((doc.hash, *(self.title_and_hook(doc) or ())))
        return "r" + digest(state.encode(errors="surrogatepass"))[:12]


def in_page_order(pages: Iterable[Doc]) -> list[Doc]:
    return sorted(pages, key=lambda doc: layout.page_number(doc.path))


class Catalog(View):
    """The docs of a store at one commit, in lookup tables.

    The tables hold only tuples and frozen docs, so a shallow copy of each table makes a snapshot.
    """

    def __init__(self, docs: Iterable[Doc] = (), folder_name: str = "") -> None:
        self.folder_name = folder_name
        self._by_id: dict[str, Doc] = {}
        self._by_path: dict[str, Doc] = {}
        self._pages: dict[str, Doc] = {}
        self._subindexes: dict[str, Doc] = {}
        self._ids_by_label: dict[str, tuple[str, ...]] = {}
        self._ids_by_fold: dict[str, tuple[str, ...]] = {}
        self._paths_by_stem: dict[str, tuple[str, ...]] = {}
        self._pages_by_stem: dict[str, tuple[str, ...]] = {}
        self.update({doc.id: doc for doc in docs})

    def count(self) -> int:
        return len(self._by_id)

    def doc(self, id: str) -> Doc | None:
        return self._by_id.get(id)

    def at(self, path: str) -> Doc | None:
        return self._by_path.get(path)

    def named(self, stem: str) -> Collection[str]:
        return self._paths_by_stem.get(stem, ())

    def docs(self) -> Iterable[Doc]:
        return self._by_id.values()

    def paths(self) -> Collection[str]:
        return self._by_path.keys()

    def pages(self) -> list[Doc]:
        return in_page_order(self._pages.values())

    def pages_naming(self, stem: str) -> list[Doc]:
        ids = self._pages_by_stem.get(stem, ())
        return [self._pages[ids[0]]] if len(ids) == 1 else in_page_order(self._pages[id] for id in ids)

    def subindexes(self) -> list[Doc]:
        """Return the records that may be sub-indexes. Only parsing a record tells for sure."""
        return list(self._subindexes.values())

    def labelled(self, key: Label, value: str) -> list[Doc]:
        """For a description or an alias, only up to `_MAX_IDS_PER_LABEL` docs are found."""
        return [self._by_id[id] for id in self._ids_by_label.get(f"{key} {value}", ())]

    def ids_like(self, id: str) -> Collection[str]:
        """Return the ids that equal `id` when case and Unicode form are ignored."""
        return self._ids_by_fold.get(layout.fold(id), ())

    def copy(self) -> "Catalog":
        snapshot = Catalog()
        for name, table in vars(self).items():
            setattr(snapshot, name, copy.copy(table))
        return snapshot

    def update(self, changes: dict[str, Doc | None]) -> None:
        """Add or replace these docs, by id. None removes a doc."""
        pairs = [(id, self._by_id.get(id), new) for id, new in changes.items()]
        # Remove all old paths before adding new ones, since two files may have swapped paths.
        for id, old, new in pairs:
            if old and (not new or new.path != old.path):
                del self._by_id[id], self._by_path[old.path]
                _remove_from(self._ids_by_fold, layout.fold(id), id)
                _remove_from(self._paths_by_stem, stem_of(old.path), old.path)
        for id, old, new in pairs:
            if new:
                if id not in self._by_id:
                    _add_to(self._ids_by_fold, layout.fold(id), id)
                    _add_to(self._paths_by_stem, stem_of(new.path), new.path)
                self._by_id[id] = self._by_path[new.path] = new
            if not (old and new and old.header == new.header and old.alias == new.alias):
                for label in labels_of(old):
                    _remove_from(self._ids_by_label, label, id)
                for label in labels_of(new):
                    # Capped: each addition copies the tuple, and generated notes may share one description.
                    if (
                        label.startswith("subject")
                        or len(self._ids_by_label.get(label, ())) < _MAX_IDS_PER_LABEL
                    ):
                        _add_to(self._ids_by_label, label, id)
            if new and new.may_be_subindex:
                self._subindexes[id] = new
            else:
                self._subindexes.pop(id, None)
            if (old and old.page) or (new and new.page):
                self._update_page(id, old, new)

    def _update_page(self, id: str, old: Doc | None, new: Doc | None) -> None:
        """Update the page tables after a page was added, changed or removed."""
        before = set(old.page.stems if old and old.page else ())
        after = set(new.page.stems if new and new.page else ())
        for stem in before - after:
            _remove_from(self._pages_by_stem, stem, id)
        for stem in after - before:
            _add_to(self._pages_by_stem, stem, id)
        if new and new.page:
            self._pages[id] = new
        else:
            del self._pages[id]


def labels_of(doc: Doc | None) -> list[str]:
    """Return "KEY VALUE" for each label by which `View.labelled` finds this doc."""
    if not doc:
        return []
    labels = (
        ("subject", doc.subject),
        ("description", doc.header.get("description")),
        ("alias", doc.alias),
        ("kind", doc.is_retraction and "retraction"),
        ("kind", "when" in doc.header.values and "cued"),
    )
    return [f"{key} {value}" for key, value in labels if value]


def _add_to(table: dict[str, tuple[str, ...]], key: str, value: str) -> None:
    table[key] = (*table.get(key, ()), value)


def _remove_from(table: dict[str, tuple[str, ...]], key: str, value: str) -> None:
    if rest := tuple(other for other in table.pop(key, ()) if other != value):
        table[key] = rest
