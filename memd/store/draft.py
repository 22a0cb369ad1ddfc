"""The draft: changes that are planned but not committed, laid over the store's catalog."""

import contextlib
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec import structs

from memd import limits
from memd.config.settings import Settings
from memd.errors import Exists, Invalid, MemdError, TooLarge
from memd.markdown.page import Page, changed_stems
from memd.markdown.pointers import stem_of
from memd.markdown.text import Text, decode
from memd.phrases import Hint
from memd.store.files.folder import FileRead, Folder, Unreadable
from memd.store.model import layout
from memd.store.model.catalog import Catalog, Label, View, in_page_order
from memd.store.model.commit import Version
from memd.store.model.document import Doc, describe, digest, revise


class Stale(Exception):
    """A file differs from what the journal recorded, or is still being written.

    The writer has to record the outside write, and then plan the request again.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path


class ReadCache:
    """The files that one batch has read from disk, so that each is read only once."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._readings: dict[str, FileRead | None] = {}
        self._verified: dict[tuple[str, str], bytes] = {}

    def read(self, path: str) -> FileRead | None:
        """Return the file as first read, or None if it does not exist. Raises MemdError if unreadable."""
        if path not in self._readings:
            try:
                self._readings[path] = self.folder.read(path)
            except Unreadable as unreadable:
                raise unreadable.error from None
        return self._readings[path]

    def verified_bytes(self, doc: Doc) -> bytes:
        """Return the doc's bytes from disk. Raises Stale if the file differs or is being written."""
        if (data := self._verified.get((doc.path, doc.hash))) is None:
            reading = self.read(doc.path)
            if not reading or reading.being_written or digest(reading.data) != doc.hash:
                raise Stale(doc.path)
            data = self._verified[doc.path, doc.hash] = reading.data
        return data


class Draft(View):
    """A view of the store with planned changes applied.

    Each request is planned on a separate draft, so that a refused request does not affect the rest of its
    batch.
    """

    def __init__(
        self, base: "Catalog | Draft", read_cache: ReadCache, settings: Settings, now: float
    ) -> None:
        self.base = base
        self.folder_name = base.folder_name
        self.read_cache = read_cache
        self.settings = settings
        self.now = now
        self.changes: dict[str, Doc | None] = {}
        """The planned version of each changed file, by id. None removes the file."""
        self.affected_ids: dict[str, None] = {}
        """The ids that the request is about, as an ordered set. The reply reports their revs."""
        self.warnings: list[str] = []
        self.being_written: Collection[str] = ()
        """The paths at which an outside write is still in progress."""
        self.overflowed: dict[str, None] = {}
        """The ids whose entries this request moved to an overflow page, as an ordered set."""
        self.usage_score: Callable[[Doc], float] = lambda doc: doc.touched
        """Ranks the records for overflow: entries with a lower score move first."""
        self.last_path: Callable[[str], str | None] = lambda id: None
        """Returns where history last had the file with an id."""
        self.is_held: Callable[[Doc], bool] = lambda doc: False
        """Returns whether a record waits for the owner's `accept`."""
        self.store_name: str | None = None
        """For the commands that a warning suggests."""
        self.index_is_free = True
        """Whether the index is free of leases."""
        self._changed_catalog: Catalog | None = None
        self._uncataloged: dict[str, Doc | None] = {}
        """The changes that `_changed` has yet to add to `_changed_catalog`."""

    def child(self) -> "Draft":
        """Return a new draft on top of this draft, which must not change while the child is in use."""
        return self._on(self)

    def _on(self, base: "Catalog | Draft") -> "Draft":
        new = Draft(base, self.read_cache, self.settings, self.now)
        new.being_written = self.being_written
        new.usage_score = self.usage_score
        new.last_path = self.last_path
        new.is_held = self.is_held
        new.store_name = self.store_name
        new.index_is_free = self.index_is_free
        return new

    @contextlib.contextmanager
    def try_step(self, path: str) -> Iterator["Draft"]:
        """Yield a child draft for one step of a repair, and keep its changes if the step succeeds.

        If the step raises MemdError, drop its changes and add a warning about `path`.
        """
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
    def _changed(self) -> Catalog:
        """A catalog of only the changed docs, updated lazily when a lookup needs it."""
        self._changed_catalog = self._changed_catalog or Catalog()
        if self._uncataloged:
            self._changed_catalog.update(self._uncataloged)
            self._uncataloged = {}
        return self._changed_catalog

    def at(self, path: str) -> Doc | None:
        if not self.changes:
            return self.base.at(path)
        if doc := self._changed.at(path):
            return doc
        doc = self.base.at(path)
        return None if doc and doc.id in self.changes else doc

    def named(self, stem: str) -> Collection[str]:
        paths = self.base.named(stem)
        return {p for p in (*paths, *self._changed.named(stem)) if self.has(p)} if self.changes else paths

    def ids_like(self, id: str) -> Collection[str]:
        return {other for other in (*self.base.ids_like(id), *self._changed.ids_like(id)) if self.doc(other)}

    def docs(self) -> Iterable[Doc]:
        return [*(doc for doc in self.base.docs() if doc.id not in self.changes), *self._changed.docs()]

    def pages(self) -> list[Doc]:
        return self._overlay(self.base.pages(), self._changed.pages())

    def pages_naming(self, stem: str) -> list[Doc]:
        pages = self.base.pages_naming(stem)
        return self._overlay(pages, self._changed.pages_naming(stem)) if self.changes else pages

    def subindexes(self) -> list[Doc]:
        return self._overlay(self.base.subindexes(), self._changed.subindexes())

    def labelled(self, key: Label, value: str) -> list[Doc]:
        return self._overlay(self.base.labelled(key, value), self._changed.labelled(key, value))

    def _overlay(self, from_base: list[Doc], from_changes: list[Doc]) -> list[Doc]:
        """Merge the results of one lookup in the base and in the changed docs, which take precedence."""
        kept = [doc for doc in from_base if doc.id not in self.changes]
        return in_page_order(kept + from_changes) if from_changes else kept

    def count(self) -> int:
        return self.base.count() + sum(
            bool(new) - bool(self.base.doc(id)) for id, new in self.changes.items()
        )

    def read(self, doc: Doc) -> bytes:
        """Return the doc's planned bytes, or else its bytes on disk. Raises Stale if those have changed."""
        return self.read_cache.verified_bytes(doc) if doc.data is None else doc.data

    def text(self, doc: Doc) -> Text:
        return decode(self.read(doc), doc.path)

    def index(self) -> Doc:
        doc = self.doc(layout.INDEX_ID)
        assert doc, "a store without an index is offline"
        return doc

    def check_entry_pages(self, doc: Doc) -> None:
        """Raise Stale if a page that may hold the doc's entry, and so affects its rev, changed on disk.

        Pages that are being written are skipped, so that a change to the record alone does not wait for them.
        """
        for page in (self.index(), *self.pages_for(doc)):
            if page.path not in self.being_written:
                self.read(page)

    def check_vacant(self, path: str, id: str, *, allow_twin: bool = False) -> None:
        """Raise Exists if a file other than `id` is at `path`, ignoring case and Unicode form.

        `allow_twin` lets the path differ from another only in those, if the file system tells them apart.
        Raises Stale if the path has a file that memd has not recorded yet.
        """
        for taken in self.named(stem_of(path)):
            other = self.at(taken)
            if other and other.id != id and layout.fold(taken) == layout.fold(path):
                if allow_twin and taken != path and not self.read_cache.read(path):
                    continue
                self.read(other)
                raise Exists(
                    f"{taken} is already the note {other.id}",
                    Hint("Pick another name, or see it with ", ["show", other.id], ".", about=other.id),
                    id=other.id,
                    rev=self.rev(other),
                )
        self.check_recorded(path)

    def _check_folders(self, path: str) -> None:
        """Raise Invalid if a file is where `path` needs a folder, even one that this draft removes."""
        folder = path
        while folder := posixpath.dirname(folder):
            if self.has(folder) or os.path.isfile(self.read_cache.folder.absolute(folder)):
                raise Invalid(f"{folder} is a file, so it cannot hold {path}", "Rename or remove it first.")

    def check_recorded(self, path: str) -> None:
        """Raise Stale if the path has a file that memd has not recorded yet."""
        is_unknown = not self._is_known_path(path) and self.read_cache.read(path)
        # If the file system ignores case, this may be the file that is moving or leaving.
        if is_unknown and not self._is_known_path(self.read_cache.folder.spelling_of(path)):
            raise Stale(path)

    def _is_known_path(self, path: str) -> bool:
        """Return whether the catalog or any draft above it has a file here, even one since removed."""
        in_base = self.base._is_known_path(path) if isinstance(self.base, Draft) else self.base.has(path)
        return in_base or self._changed.has(path)

    def check_room(self) -> None:
        """Raise TooLarge if the store cannot take another file."""
        if self.count() >= limits.STORE_FILES + len(self.pages()):
            raise TooLarge(
                f"the store has {limits.STORE_FILES:,} files", "Remove some, or start another store."
            )

    @staticmethod
    def check_size(path: str, data: bytes) -> None:
        if len(data) > limits.FILE_BYTES:
            raise TooLarge(
                f"{path} would be larger than {limits.FILE_BYTES // 2**20} MiB",
                "Split it into smaller notes.",
            )

    def write(self, id: str, path: str, data: bytes, *, touched: float | None = None) -> Doc:
        """Plan to create, replace or move a file, and return its new doc."""
        self.check_size(path, data)
        old = self.doc(id)
        new = self.revised(old, path, data) if old else describe(id, path, data, self.now)
        if touched is not None:
            new = structs.replace(new, touched=touched)
        self.put(new)
        return new

    def revised(self, old: Doc, path: str, data: bytes) -> Doc:
        """Return the version that would follow `old`, without planning it."""
        return revise(old, path, data, self.now)

    def write_page(self, page_doc: Doc, page: Page) -> None:
        """Plan to write a page or sub-index.

        A sub-index keeps its `touched` time, since fixing its pointers does not show that it is up to date.
        """
        self.write_text(page_doc, page.text)

    def write_text(self, page_doc: Doc, text: str) -> None:
        """Like `write_page`, for text that has not been parsed."""
        data = self.text(page_doc).encode(text)
        self.write(page_doc.id, page_doc.path, data, touched=None if page_doc.page else page_doc.touched)

    def put(self, new: Doc, *, allow_twin: bool = False) -> None:
        """Plan to store this doc, after checking that the old version is not stale and the path is free."""
        old = self.doc(new.id)
        if old:
            self.read(old)
        if not old or old.path != new.path:
            self._check_folders(new.path)
            self.check_vacant(new.path, new.id, allow_twin=allow_twin)
        self.apply_unchecked({new.id: new})

    def put_all(self, docs: dict[str, Doc | None]) -> None:
        """Plan these changes, removals first, since a file may go to a path that another file is leaving."""
        for id, doc in docs.items():
            if (now := self.doc(id)) and (not doc or doc.path != now.path):
                self.remove(now)
        for doc in filter(None, docs.values()):
            self.put(doc, allow_twin=True)

    def remove(self, doc: Doc) -> None:
        """Plan to remove a file, after checking that it is not stale. Pointers to it stay."""
        self.read(doc)
        self.apply_unchecked({doc.id: None})

    def apply_unchecked(self, changes: dict[str, Doc | None]) -> None:
        """Add these changes without checking for stale files or occupied paths."""
        self.changes.update(changes)
        self._uncataloged.update(changes)

    def differences(self) -> list[tuple[str, Doc | None, Doc | None]]:
        """Return the id, old doc and new doc of each file whose path or bytes differ from the base."""
        return [
            (id, old, new)
            for id, new in self.changes.items()
            if state_of(old := self.base.doc(id)) != state_of(new)
        ]

    def versions(self) -> list[Version]:
        """Return the differences as the versions of a commit."""
        changed = self.differences()
        return [Version(id, old, new, self.read(old) if old and new else None) for id, old, new in changed]

    def changed_ids(self) -> list[str]:
        """Return the ids of the records whose bytes, path or entry change, plus the index if edited."""
        ids: dict[str, None] = {}
        stems: set[str] = set()
        for id, old, new in self.differences():
            before, after = old.page if old else None, new.page if new else None
            stems |= changed_stems(before, after)
            if id in self.affected_ids or not (before or after):
                ids[id] = None
        for stem in sorted(stems):
            for path in sorted({*self.named(stem), *self.aliased(stem)}):
                doc = self.at(path)
                if doc and doc.id not in ids and self.title_and_hook(doc) != self.base.title_and_hook(doc):
                    ids[doc.id] = None
        return list(ids)


def state_of(doc: Doc | None) -> tuple[str, str] | None:
    """Return a doc's path and hash, by which two versions are compared, or None for no file."""
    return (doc.path, doc.hash) if doc else None
