"""The files of a store at one moment, and the ways to find one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from memd.markdown.page import Entry, Page
from memd.markdown.pointers import stem_of
from memd.store.model import layout
from memd.store.model.document import Doc, digest

_ALIKE = 100


class LocatedEntry(NamedTuple):
    """An entry, and the index or overflow page that it is on."""

    page_doc: Doc
    page: Page
    entry: Entry


class View(ABC):
    """The store as it is, as it was, or as a request would leave it."""

    @abstractmethod
    def doc(self, id: str) -> Doc | None: ...

    @abstractmethod
    def at(self, path: str) -> Doc | None: ...

    @abstractmethod
    def named(self, stem: str) -> Collection[str]:
        """The paths with this stem."""

    @abstractmethod
    def docs(self) -> Iterable[Doc]: ...

    @abstractmethod
    def pages(self) -> list[Doc]:
        """The index, then the overflow pages in order."""

    def pages_naming(self, stem: str) -> list[Doc]:
        return [doc for doc in self.pages() if doc.page and stem in doc.page.stems]

    def has(self, path: str) -> bool:
        return self.at(path) is not None

    def records(self) -> list[Doc]:
        return [doc for doc in self.docs() if doc.role == "record"]

    def conflicts(self) -> dict[str, list[Doc]]:
        """By id, the other sides of each record that has an unresolved conflict. A stray copy is its own."""
        found: dict[str, list[Doc]] = {}
        for copy in sorted((doc for doc in self.docs() if doc.role == "conflict"), key=lambda doc: doc.path):
            found.setdefault((self.owner_of(copy) or copy).id, []).append(copy)
        return found

    def owner_of(self, copy: Doc) -> Doc | None:
        rival = layout.rival_of(copy.path)
        return self.at(rival) or self.doc(copy.header.get("id") or layout.id_of(rival))

    def entry(self, doc: Doc) -> LocatedEntry | None:
        if doc.role == "record":
            for page_doc in self.pages_naming(stem_of(doc.path)):
                if page_doc.page and (entry := page_doc.page.entry(doc.path, self)):
                    return LocatedEntry(page_doc, page_doc.page, entry)
        return None

    def title_and_hook(self, doc: Doc | None) -> tuple[str, str] | None:
        """The title and hook of its entry."""
        placed = self.entry(doc) if doc else None
        return (placed.entry.title, placed.entry.hook) if placed else None

    def rev(self, doc: Doc) -> str:
        state = "\n".join((doc.hash, *(self.title_and_hook(doc) or ())))
        return "r" + digest(state.encode(errors="surrogatepass"))[:12]


def in_page_order(pages: Iterable[Doc]) -> list[Doc]:
    return sorted(pages, key=lambda doc: layout.page_number(doc.path))


class Catalog(View):
    """Its tables hold tuples and frozen docs, so that a copy of the tables is a snapshot."""

    def __init__(self, docs: Iterable[Doc] = ()) -> None:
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

    def pages(self) -> list[Doc]:
        return in_page_order(self._pages.values())

    def pages_naming(self, stem: str) -> list[Doc]:
        ids = self._pages_by_stem.get(stem, ())
        return [self._pages[ids[0]]] if len(ids) == 1 else in_page_order(self._pages[id] for id in ids)

    def subindexes(self) -> list[Doc]:
        """The records that may be second-tier indexes."""
        return list(self._subindexes.values())

    def labelled(self, key: Literal["subject", "description"], value: str) -> list[Doc]:
        return [self._by_id[id] for id in self._ids_by_label.get(f"{key} {value}", ())]

    def ids_like(self, id: str) -> Collection[str]:
        """The ids that differ from this one at most in case or Unicode form."""
        return self._ids_by_fold.get(layout.fold(id), ())

    def copy(self) -> "Catalog":
        twin = Catalog()
        for name, table in vars(self).items():
            setattr(twin, name, table.copy())
        return twin

    def update(self, changes: dict[str, Doc | None]) -> None:
        pairs = [(id, self._by_id.get(id), new) for id, new in changes.items()]
        # Every old path goes before any new one comes, since two files may have traded places.
        for id, old, new in pairs:
            if old and (not new or new.path != old.path):
                del self._by_id[id], self._by_path[old.path]
                _unfile(self._ids_by_fold, layout.fold(id), id)
                _unfile(self._paths_by_stem, stem_of(old.path), old.path)
        for id, old, new in pairs:
            if new:
                if id not in self._by_id:
                    _file(self._ids_by_fold, layout.fold(id), id)
                    _file(self._paths_by_stem, stem_of(new.path), new.path)
                self._by_id[id] = self._by_path[new.path] = new
            if not (old and new and old.header is new.header):
                for label in _labels(old):
                    _unfile(self._ids_by_label, label, id)
                for label in _labels(new):
                    # Filing copies the tuple, and generated notes may all have one description.
                    if label.startswith("subject") or len(self._ids_by_label.get(label, ())) < _ALIKE:
                        _file(self._ids_by_label, label, id)
            if new and new.may_be_subindex:
                self._subindexes[id] = new
            else:
                self._subindexes.pop(id, None)
            if (old and old.page) or (new and new.page):
                self._update_page(id, old, new)

    def _update_page(self, id: str, old: Doc | None, new: Doc | None) -> None:
        before = set(old.page.stems if old and old.page else ())
        after = set(new.page.stems if new and new.page else ())
        for stem in before - after:
            _unfile(self._pages_by_stem, stem, id)
        for stem in after - before:
            _file(self._pages_by_stem, stem, id)
        if new and new.page:
            self._pages[id] = new
        else:
            del self._pages[id]


def _labels(doc: Doc | None) -> list[str]:
    labels = (("subject", doc.subject), ("description", doc.header.get("description"))) if doc else ()
    return [f"{key} {value}" for key, value in labels if value]


def _file(table: dict[str, tuple[str, ...]], key: str, value: str) -> None:
    table[key] = (*table.get(key, ()), value)


def _unfile(table: dict[str, tuple[str, ...]], key: str, value: str) -> None:
    if rest := tuple(other for other in table.pop(key, ()) if other != value):
        table[key] = rest
