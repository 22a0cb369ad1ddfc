"""Changes that are planned but not committed, laid over the store as it is."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal

from msgspec import structs

from memd import limits
from memd.config.settings import Settings
from memd.errors import Exists, Invalid, MemdError, TooLarge
from memd.markdown.page import Page, changed_stems
from memd.markdown.pointers import stem_of
from memd.markdown.text import Text, decode
from memd.store.files.folder import FileRead, Folder, Unreadable
from memd.store.model import layout
from memd.store.model.catalog import Catalog, LocatedEntry, View, in_page_order
from memd.store.model.commit import Version
from memd.store.model.document import Doc, describe, digest, revise


class Stale(Exception):
    """This file is not as the journal knows it. It must be recorded before anything is planned on it."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path


class ReadCache:
    """The files that one batch has read from disk, each of them once."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._readings: dict[str, FileRead | None] = {}
        self._confirmed: dict[tuple[str, str], bytes] = {}

    def reading(self, path: str) -> FileRead | None:
        if path not in self._readings:
            try:
                self._readings[path] = self.folder.read(path)
            except Unreadable as unreadable:
                raise unreadable.error from None
        return self._readings[path]

    def expect(self, doc: Doc) -> bytes:
        if (data := self._confirmed.get((doc.path, doc.hash))) is None:
            reading = self.reading(doc.path)
            if not reading or reading.being_written or digest(reading.data) != doc.hash:
                raise Stale(doc.path)
            data = self._confirmed[doc.path, doc.hash] = reading.data
        return data


class Draft(View):
    """A request plans on a draft of its own, so that a refusal leaves no trace on the rest of its batch."""

    def __init__(
        self, base: "Catalog | Draft", read_cache: ReadCache, settings: Settings, now: float
    ) -> None:
        self.base = base
        self.read_cache = read_cache
        self.settings = settings
        self.now = now
        self.changes: dict[str, Doc | None] = {}
        self.affected_ids: dict[str, None] = {}
        """The ids that the request is about, in order. The reply gives their revs."""
        self.warnings: list[str] = []
        self.being_written: Collection[str] = ()
        """The paths that someone is still writing from outside."""
        self.overflowed: dict[str, None] = {}
        """The ids whose entries this request sent to an overflow page."""
        self.usage_score: Callable[[Doc], float] = lambda doc: doc.touched
        self.index_is_free = True
        """No one holds a lease on it."""
        self._plain: Catalog | None = base._plain if isinstance(base, Draft) else base
        """The catalog underneath, for as long as the changes only give records new bytes, as most do.
        Until then it has the same names, pages and entries as this draft, and finds them much faster."""
        self._filed: Catalog | None = None
        self._unfiled: dict[str, Doc | None] = {}

    def child(self) -> "Draft":
        """A draft on top of this one, which must not change for as long as the child is in use."""
        child = Draft(self, self.read_cache, self.settings, self.now)
        child.being_written, child.usage_score, child.index_is_free = (
            self.being_written,
            self.usage_score,
            self.index_is_free,
        )
        return child

    @contextlib.contextmanager
    def trying(self, path: str) -> Iterator["Draft"]:
        """One step of a repair. If it is refused, it leaves a warning and nothing else."""
        trial = self.child()
        try:
            yield trial
        except MemdError as refusal:
            self.warnings.append(f"{path} is left alone: {refusal.message}")
        else:
            self.apply_unchecked(trial.changes)

    @property
    def notebook(self) -> bool:
        return self.read_cache.folder.notebook

    def doc(self, id: str) -> Doc | None:
        return self.changes[id] if id in self.changes else self.base.doc(id)

    @property
    def _own(self) -> Catalog:
        """The changed docs, filed only once something is looked up among them."""
        self._filed = self._filed or Catalog()
        if self._unfiled:
            self._filed.update(self._unfiled)
            self._unfiled = {}
        return self._filed

    def at(self, path: str) -> Doc | None:
        if self._plain:
            doc = self._plain.at(path)
            return doc and self.doc(doc.id)
        if doc := self._own.at(path):
            return doc
        doc = self.base.at(path)
        return None if doc and doc.id in self.changes else doc

    def named(self, stem: str) -> Collection[str]:
        if self._plain:
            return self._plain.named(stem)
        paths = self.base.named(stem)
        return {p for p in (*paths, *self._own.named(stem)) if self.has(p)} if self.changes else paths

    def ids_like(self, id: str) -> Collection[str]:
        return {other for other in (*self.base.ids_like(id), *self._own.ids_like(id)) if self.doc(other)}

    def docs(self) -> Iterable[Doc]:
        return [*(doc for doc in self.base.docs() if doc.id not in self.changes), *self._own.docs()]

    def pages(self) -> list[Doc]:
        return self._overlay(self.base.pages(), self._own.pages())

    def pages_naming(self, stem: str) -> list[Doc]:
        if self._plain:
            return self._plain.pages_naming(stem)
        pages = self.base.pages_naming(stem)
        return self._overlay(pages, self._own.pages_naming(stem)) if self.changes else pages

    def entry(self, doc: Doc) -> LocatedEntry | None:
        return self._plain.entry(doc) if self._plain else super().entry(doc)

    def subindexes(self) -> list[Doc]:
        return self._overlay(self.base.subindexes(), self._own.subindexes())

    def labelled(self, key: Literal["subject", "description"], value: str) -> list[Doc]:
        return self._overlay(self.base.labelled(key, value), self._own.labelled(key, value))

    def _overlay(self, below: list[Doc], own: list[Doc]) -> list[Doc]:
        kept = [doc for doc in below if doc.id not in self.changes]
        return in_page_order(kept + own) if own else kept

    def count(self) -> int:
        return self.base.count() + sum(
            bool(new) - bool(self.base.doc(id)) for id, new in self.changes.items()
        )

    def read(self, doc: Doc) -> bytes:
        """Its bytes as drafted, else fresh from the disk. Raises Stale."""
        return self.read_cache.expect(doc) if doc.data is None else doc.data

    def text(self, doc: Doc) -> Text:
        """Its text, for a change to part of it."""
        text = decode(self.read(doc))
        if text.binary:
            raise Invalid(f"{doc.path} {text.problem}", "Give it a whole new body, or remove it.")
        return text

    def index(self) -> Doc:
        doc = self.doc(layout.INDEX_ID)
        assert doc, "a store without an index is offline"
        return doc

    def check_entry(self, doc: Doc) -> None:
        """Re-read the pages that decide its rev. A change to the record alone need not wait for them."""
        for page in (self.index(), *self.pages_naming(stem_of(doc.path))):
            if page.path not in self.being_written:
                self.read(page)

    def check_vacant(self, path: str, id: str) -> None:
        """Refuse `path` for `id` if a file is there, or would be on a file system that ignores case."""
        for taken in self.named(stem_of(path)):
            other = self.at(taken)
            if other and other.id != id and layout.fold(taken) == layout.fold(path):
                self.read(other)
                raise Exists(
                    f"{taken} is already the record {other.id}",
                    f"Pick another name, or see it with `memctl show {other.id}`.",
                    id=other.id,
                    rev=self.rev(other),
                )
        if not self._knows(path) and self.read_cache.reading(path):
            raise Stale(path)

    def _knows(self, path: str) -> bool:
        below = self.base._knows(path) if isinstance(self.base, Draft) else self.base.has(path)
        return below or self._own.has(path)

    def write(self, id: str, path: str, data: bytes, *, touched: float | None = None) -> Doc:
        if len(data) > limits.FILE_BYTES:
            raise TooLarge(
                f"{path} would be larger than {limits.FILE_BYTES // 2**20} MiB",
                "Split it into smaller records.",
            )
        old = self.doc(id)
        new = revise(old, path, data, self.now) if old else describe(id, path, data, self.now)
        if touched is not None:
            new = structs.replace(new, touched=touched)
        self.put(new)
        return new

    def write_page(self, page_doc: Doc, page: Page) -> None:
        """Mending its pointers is no sign that a second-tier index is up to date, so it is not touched."""
        data = decode(self.read(page_doc)).encode(page.text)
        self.write(page_doc.id, page_doc.path, data, touched=None if page_doc.page else page_doc.touched)

    def put(self, new: Doc) -> None:
        old = self.doc(new.id)
        if old:
            self.read(old)
        if not old or old.path != new.path:
            self.check_vacant(new.path, new.id)
        self.apply_unchecked({new.id: new})

    def remove(self, doc: Doc) -> None:
        self.read(doc)
        self.apply_unchecked({doc.id: None})

    def apply_unchecked(self, changes: dict[str, Doc | None]) -> None:
        """Take these as they are, unchecked."""
        self.changes.update(changes)
        self._unfiled.update(changes)
        for id, new in changes.items():
            old = self._plain and self._plain.doc(id)
            if not (old and new and old.path == new.path and not new.page):
                self._plain = None

    def differences(self) -> list[tuple[str, Doc | None, Doc | None]]:
        """The id, old doc and new doc of each file that really changes."""
        return [
            (id, old, new)
            for id, new in self.changes.items()
            if state_of(old := self.base.doc(id)) != state_of(new)
        ]

    def versions(self) -> list[Version]:
        changed = self.differences()
        return [Version(id, old, new, self.read(old) if old and new else None) for id, old, new in changed]

    def changed_ids(self) -> list[str]:
        """The records whose bytes, path or entry change, and the index if it was edited as a whole."""
        if self._plain:
            return [id for id, _, _ in self.differences()]
        ids: dict[str, None] = {}
        stems: set[str] = set()
        for id, old, new in self.differences():
            before, after = old.page if old else None, new.page if new else None
            stems |= changed_stems(before, after)
            if id in self.affected_ids or not (before or after):
                ids[id] = None
        for stem in sorted(stems):
            for path in sorted(self.named(stem)):
                doc = self.at(path)
                if doc and doc.id not in ids and self.title_and_hook(doc) != self.base.title_and_hook(doc):
                    ids[doc.id] = None
        return list(ids)


def state_of(doc: Doc | None) -> tuple[str, str] | None:
    return (doc.path, doc.hash) if doc else None
