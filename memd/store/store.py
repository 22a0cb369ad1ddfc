"""`Store`: the handle through which other packages use a store."""

import math
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from memd import limits, results
from memd.config.settings import IndexSettings
from memd.errors import Unavailable
from memd.store import refresh
from memd.store.files.disk import Disk
from memd.store.files.folder import Folder
from memd.store.journal import imports, metadata, origins, spare
from memd.store.journal.history import History
from memd.store.journal.metadata import Kind, Origin
from memd.store.leases import Leases
from memd.store.model import holds, layout, validity
from memd.store.model.catalog import Catalog, View
from memd.store.model.commit import Author
from memd.store.model.document import Doc
from memd.store.model.holds import Hold
from memd.store.plan import lookup
from memd.store.state import Snapshot, StoreInfo
from memd.store.writer import holding
from memd.store.writer.jobs import CommitJob, Task
from memd.store.writer.loop import Writer


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T")
C = TypeVar("C", bound=Closable)


class Current(NamedTuple):
    """A doc and its entry, as they were at commit `seq`."""

    doc: Doc
    title_and_hook: tuple[str, str] | None
    seq: int


class Store:
    """An open store. Any thread may call any method.

    Code that already runs on the writer thread, such as a commit's plan, must not wait for the writer: it
    may not call a `refresh` method, or ask a returned future for its result.
    """

    def __init__(self, writer: Writer) -> None:
        self.info = writer.state.info
        self.usage = writer.state.usage
        self._writer = writer
        self._state = writer.state
        self._attached: dict[object, Closable] = {}
        self._attaching = threading.Lock()
        self._closed = False
        self._state.on_lost_history.append(self._start_afresh)
        self.generation = 0
        """Increases whenever history is lost, after which commits may reuse earlier numbers."""

    @classmethod
    def open(cls, info: StoreInfo) -> "Store":
        """Lock the store, recover or adopt it, and start its writer."""
        writer = Writer(info, Disk())
        writer.start()
        return cls(writer)

    def close(self) -> None:
        """Finish the queued jobs, then release everything. A deferred job is refused."""
        self._writer.stop()
        with self._attaching:
            self._closed = True
            self._detach()
        self._writer.close()

    # The store's condition

    @property
    def seq(self) -> int:
        return self._state.seq

    @property
    def managed(self) -> bool:
        return self._state.managed

    @property
    def missing(self) -> bool:
        """Whether the root or the index is gone. History can still be read."""
        return self._state.missing is not None

    @property
    def failed(self) -> bool:
        """Whether the store is recovering from a failed write. The journal may then be closed."""
        return self._state.failure is not None

    @property
    def offline(self) -> str | None:
        """Why the store takes no writes, or None if it takes them."""
        return self._state.failure or self._state.missing

    def offline_error(self) -> Unavailable:
        return self._state.offline_error()

    @property
    def is_locked(self) -> bool:
        """Whether the writer holds the root's lock, as it does unless it has found the root missing."""
        return self._state.root_lock.held

    @property
    def unreadable(self) -> Mapping[str, str]:
        """By path, why a file or folder cannot be read."""
        return self._state.unreadable

    @property
    def leases(self) -> Leases:
        return self._state.leases

    @property
    def in_long_write(self) -> bool:
        """Whether the writer is busy with a job that reads and hooks must not wait for."""
        return self._state.in_long_write

    def age_of_outside_write(self, seq: int, time: float) -> float:
        """Return the seconds since that commit, which is dated `time`, whatever the wall clock has done."""
        return self._state.outside_writes.age_of(seq, time)

    # Reading

    @property
    def generator(self) -> str | None:
        """The program that generates the store's folder, if any."""
        return self._state.generator

    @property
    def index_settings(self) -> IndexSettings:
        """The limits that the index is held to. A folder that another program generates has none."""
        return self._state.settings.index

    @property
    def folder(self) -> Folder:
        """Read-only access to the files as they are on disk now."""
        return self._state.folder

    def look_up(self, find: Callable[[Catalog], T]) -> T:
        """Return `find(catalog)`. Commits wait meanwhile, so `find` must be quick, and do no I/O."""
        return self._state.look_up(find)

    def doc(self, id: str) -> Doc | None:
        return self.look_up(lambda catalog: catalog.doc(id))

    def has(self, path: str) -> bool:
        return self.look_up(lambda catalog: catalog.has(path))

    def id_for(self, name: str) -> str:
        """Return the id that a caller means by `name`, which is an id or a file's path. Raises Invalid."""
        if not layout.is_markdown(name) or self.doc(name):
            lookup.check_id(name)
            return name if name.isascii() else self.look_up(lambda catalog: lookup.same_id(catalog, name))
        path = name.removeprefix(self.folder.absolute("")).removeprefix("./")
        lookup.check_id(path)
        path = self.path_for(path)
        if doc := self.look_up(lambda catalog: catalog.at(path)):
            return doc.id
        known = None if self.failed else self.history().id_for(path)
        return known or (layout.id_of(path) if self.folder.exists(path) else name)

    def path_for(self, path: str) -> str:
        """Return the spelling that the store has for `path`, if the file system takes it for the same."""
        return path if self.has(path) else self.folder.spelling_of(path)

    def is_current(self, doc: Doc, now: float) -> bool:
        return self.look_up(lambda catalog: validity.is_current(catalog, doc, now))

    @property
    def holds(self) -> Mapping[str, Hold]:
        """By id, what is kept of each file that someone other than the owner has written."""
        return self._state.holds

    def is_held(self, doc: Doc) -> bool:
        return doc.id in self.holds and self.look_up(
            lambda view: holds.is_held(view, doc, self.holds.get(doc.id))
        )

    def hold_notices(self, view: View, ids: Iterable[str]) -> list[str]:
        return holding.notices(self.info, self.holds, view, ids)

    def current(self, id: str) -> Current | None:
        def find(catalog: Catalog) -> Current | None:
            doc = catalog.doc(id)
            return Current(doc, catalog.title_and_hook(doc), self.seq) if doc else None

        return self.look_up(find)

    def snapshot(self) -> Snapshot:
        """Copy the catalog, for work that is too slow for `look_up`."""
        return self._state.snapshot()

    def read(self, doc: Doc, seq: int) -> bytes:
        """Return the bytes of a doc that the catalog had at `seq`."""
        return self._state.read(doc, seq)

    def history(self) -> History:
        """Return the commits that have been published so far."""
        return self._state.history()

    def metadata(self, kind: Kind[T]) -> T:
        return self._state.journal.metadata(kind)

    # Catching up with outside writes, since the watcher runs a moment behind the disk

    def refresh(self, max_files: float = math.inf) -> None:
        """Record every outside write. In a store of over `max_files`, only those that the watcher saw."""
        refresh.whole_store(self._writer, max_files)

    def refresh_paths(self, paths: Iterable[str]) -> None:
        """Record the outside writes to `paths`, and those that the watcher saw."""
        refresh.paths(self._writer, paths)

    def refresh_record(self, id: str) -> None:
        """Record any outside write to this record or to its entry."""
        refresh.record(self._writer, id)

    def path_changed(self, path: str | None) -> None:
        """Note that `path` may have changed on disk. None means that any path may have."""
        if (
            path is None
            or layout.belongs(path, self.folder.notebook)
            or path in self._state.removed_plain
            or self.has(path)
        ):
            self._writer.path_changed(path)

    # Writing

    def commit(self, job: CommitJob) -> Future[results.Committed]:
        return self._writer.submit(job)

    def on_writer(
        self,
        work: Callable[[Writer], T],
        *,
        author: Author | None = None,
        ids: Iterable[str] = (),
        timeout: float = limits.WAIT_SECONDS,
        may_be_long: bool = False,
    ) -> Future[T]:
        """Queue `work` to run alone on the writer thread. `Job` describes the other arguments."""
        task = Task(run=lambda: work(self._writer), author=author, ids=list(ids), timeout=timeout)
        task.may_be_long = may_be_long
        return self._writer.submit(task)

    def save_metadata(
        self, kind: Kind[Any], values: Mapping[str, object], *, author: Author | None = None
    ) -> Future[None]:
        """Set these keys, and keep the others. A value of None deletes its key."""

        def save(writer: Writer) -> None:
            writer.state.journal.save_metadata(kind, values)
            if kind is metadata.SYNC and not values.keys().isdisjoint(spare.Spare.__struct_fields__):
                writer.state.spare = spare.save(writer.state.journal)

        return self.on_writer(save, author=author)

    def update_metadata(self, kind: Kind[T], change: Callable[[T], Mapping[str, object]]) -> Future[T]:
        """Save the keys that `change` returns for the current values, atomically. Yields the new values."""

        def update(writer: Writer) -> T:
            journal = writer.state.journal
            if values := change(journal.metadata(kind)):
                journal.save_metadata(kind, values)
            return journal.metadata(kind)

        return self.on_writer(update)

    def update_holds(
        self, change: Callable[[View, Mapping[str, Hold]], Mapping[str, Hold | None]]
    ) -> Future[None]:
        """Save the holds that `change` returns for the current files and holds, atomically."""
        state = self._state
        return self.on_writer(lambda _: holding.save(state, change(state.catalog, state.holds)))

    def copy_history(
        self, source: "Store", seq: int, names: Mapping[str, tuple[str, str]], reason: str
    ) -> Future[None]:
        """Add the history of these files of `source`, up to its commit `seq`. See `imports.copy_history`."""

        def copy(writer: Writer) -> None:
            state, recorder = writer.state, writer.recorder
            recorder.settle()
            last = imports.copy_history(
                state.journal, source._state.journal, seq, names, recorder.next_time(), reason
            )
            state.publish({}, last)
            for listener in state.on_commit:
                listener()

        return self.on_writer(copy, may_be_long=True)

    def carry_origins(
        self, by_id: Mapping[str, Mapping[int, Origin]], source: "Store | None" = None
    ) -> Future[None]:
        """Save the origins of lines that come from elsewhere, with the sessions that `source` has of them."""
        actors = {origin.actor for found in by_id.values() for origin in found.values()}
        sessions = {
            actor: found
            for actor in actors
            if source and (found := source.history().origins().session(actor))
        }

        def save(writer: Writer) -> None:
            journal, known = writer.state.journal, writer.state.history().origins()
            merged = {
                id: origins.grouped(known.carried(id) | dict(found)) for id, found in by_id.items() if found
            }
            with journal.transaction():
                journal.put_metadata(metadata.ORIGINS, merged)
                journal.put_metadata(metadata.SESSIONS, sessions)

        return self.on_writer(save)

    def keep_private(self, source: "Store", paths: Mapping[str, str]) -> Future[None]:
        """Make the files that are about to be copied from `source` as private here. `paths` is old to new."""
        modes = {new: mode for old, new in paths.items() if (mode := source._state.modes.get(old))}

        def note(writer: Writer) -> None:
            writer.state.modes = modes | writer.state.modes

        return self.on_writer(note)

    def mark_managed(self) -> Future[None]:
        return self.on_writer(lambda writer: writer.recorder.mark_managed())

    # What other packages keep for as long as the store is open

    def on_commit(self, callback: Callable[[], None]) -> None:
        """Call `callback` on the writer thread after each commit. It must not block."""
        self._state.on_commit.append(callback)

    def on_new_root(self, callback: Callable[[], None]) -> None:
        """Call `callback` on the writer thread when the store's folder goes, returns or is replaced."""
        self._state.on_new_root.append(callback)

    def attached(self, make: Callable[["Store"], C]) -> C:
        """Return this store's single `make(store)`. It is made on first use, and closed with the store."""
        with self._attaching:
            if self._closed:
                raise Unavailable(f"the store {self.info.name} is closed", "Try again in a moment.")
            if make not in self._attached:
                self._attached[make] = make(self)
            return cast(C, self._attached[make])

    def drop_derived(self) -> None:
        """Close the attached objects, and delete the data that can be rebuilt."""
        with self._attaching:
            self._detach()
            shutil.rmtree(self.info.derived_dir, ignore_errors=True)

    def _start_afresh(self) -> None:
        self.generation += 1
        self.drop_derived()

    def _detach(self) -> None:
        while self._attached:
            self._attached.popitem()[1].close()
