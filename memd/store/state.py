"""What a store's writer publishes for every thread to read."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from memd import phrases
from memd.config.settings import Settings
from memd.errors import MemdError, Unavailable
from memd.logger import Log
from memd.projects.scopes import Kind
from memd.store import resting
from memd.store.draft import Draft, ReadCache
from memd.store.files.folder import Folder, StatSignature, Unreadable
from memd.store.files.lock import RootLock
from memd.store.journal import versions
from memd.store.journal.database import Journal
from memd.store.journal.history import History
from memd.store.journal.spare import Spare
from memd.store.leases import Leases
from memd.store.model import holds, layout, packing
from memd.store.model.catalog import Catalog
from memd.store.model.document import Doc, digest
from memd.store.model.holds import Hold
from memd.store.model.lease import LeaseCredentials
from memd.store.outside_writes import OutsideWrites
from memd.store.usage import Usage
from memd.times import Clock

T = TypeVar("T")
_Signatures = dict[str, StatSignature | None]


@dataclass(frozen=True)
class StoreInfo:
    """What never changes while a store is open."""

    root: str
    """The real path of the store's folder."""
    state_dir: str
    """This store's own folder in memd's state directory."""
    name: str
    settings: Settings
    log: Log
    clock: Clock
    projects: tuple[str, ...] = ()
    """The folders of the projects that the config gives this store to."""
    audience: Kind = "project"
    """Whose sessions it reaches: one project's, a team's, or all of the user's."""

    @property
    def derived_dir(self) -> str:
        """The folder for data that can be rebuilt, such as the search index."""
        return os.path.join(self.state_dir, "derived")


class State:
    """Only the writer assigns these fields. Any thread may read them, except `catalog`.

    The writer changes `catalog` in place, so other threads read it through `look_up` or `snapshot`. Their
    lock is never held during I/O, so a reader never waits for the disk on the writer's account.

    While nobody uses them, `catalog` and `signatures` rest as packed bytes. Reading either unpacks both.
    """

    # `load` sets these four, and replaces them when the store is reopened after a failure.
    journal: Journal
    folder: Folder
    generator: str | None
    settings: Settings
    """The settings in effect: those of the config, with no budget if another program generates the folder."""

    def __init__(self, info: StoreInfo) -> None:
        self.info = info
        self.root_lock = RootLock(info.root)
        self.opened_at = self.aged_at = info.clock.monotonic()
        """When the store opened, and when its commits' ages were last saved, on the monotonic clock."""
        self._clock_offset = info.clock.now() - self.opened_at
        self.usage = Usage()
        self.leases = Leases(info.clock)
        self.outside_writes = OutsideWrites(info.clock)
        self.spare: Spare | None = None
        """Kept in memory too, in case the journal's whole folder is deleted."""
        self.modes: dict[str, int] = {}
        """What the journal has as `metadata.MODES`."""
        self.holds: Mapping[str, Hold] = {}
        """What the journal has as `metadata.HOLDS`. The writer replaces it, and never changes it."""
        self.long_write_from = math.inf
        """The monotonic time from which the writer's current job counts as long."""
        self._lock = threading.Lock()
        self._catalog: Catalog | None = Catalog()
        self._packed_catalog: bytes | None = None
        """Kept until the next commit, so that resting again costs nothing."""
        self._signatures: _Signatures | bytes = {}
        self._is_all_compared = False
        """Whether each of the catalog's files had a signature when they were packed."""
        self._workers = 0
        self.seq = 0
        """The latest published commit."""
        self.managed = False
        self.unreadable: dict[str, str] = {}
        """By path, why a file or folder cannot be read. The writer replaces it, and never changes it."""
        self.removed_plain: frozenset[str] = frozenset()
        """The paths of plain files that were removed. A file that comes back there is in the store again."""
        self.in_flight: Collection[str] = ()
        """The paths that a commit is swapping now. They differ from the catalog until it is published."""
        self.missing: str | None = None
        """Says that the root or the index is missing, while it is."""
        self.failure: str | None = None
        """Why the store must be reopened before it takes another write."""
        self.on_commit: list[Callable[[], None]] = []
        self.on_new_root: list[Callable[[], None]] = []
        self.on_lost_history: list[Callable[[], None]] = []

    @property
    def in_long_write(self) -> bool:
        """Whether the writer is busy with a job that reads and hooks must not wait for."""
        return self.info.clock.monotonic() >= self.long_write_from

    @property
    def catalog(self) -> Catalog:
        return self._catalog or self.look_up(lambda catalog: catalog)

    @property
    def signatures(self) -> _Signatures:
        """By path, each file's stat when it was last compared. While that holds, it need not be read."""
        while isinstance(signatures := self._signatures, bytes):
            self.look_up(Catalog.count)
        return signatures

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Keep the catalog from resting, while the writer may hold on to it."""
        with self._lock:
            self._workers += 1
        try:
            yield
        finally:
            with self._lock:
                self._workers -= 1

    def rest(self) -> None:
        if not self._lock.acquire(blocking=False):
            return
        try:
            if self._workers or not (catalog := self._catalog) or isinstance(self._signatures, bytes):
                return
            resting.CATALOGS.leave(self)
            if packing.is_small(catalog):
                self._packed_catalog = self._packed_catalog or packing.pack(catalog)
                signatures = {path: each for path, each in self._signatures.items() if each}
                self._is_all_compared = signatures.keys() == set(catalog.paths())
                self._catalog, self._signatures = None, packing.pack(signatures)
        finally:
            self._lock.release()

    def _awake(self) -> Catalog:
        """Call this with the lock."""
        resting.CATALOGS.use(self)
        if not self._catalog:
            assert self._packed_catalog and isinstance(self._signatures, bytes)
            self._catalog = packing.unpack(self._packed_catalog)
            self._signatures = packing.unpack(self._signatures)
        assert self._catalog
        return self._catalog

    def rests_unchanged(self) -> bool:
        """Return whether the catalog rests, and a scan of the whole store would find nothing. Blocks."""
        with self._lock:
            packed, is_all_compared = self._signatures, self._is_all_compared
        if (
            not (isinstance(packed, bytes) and is_all_compared)
            or self.unreadable
            or self.missing
            or self.failure
        ):
            return False
        signatures: _Signatures = packing.unpack(packed)
        listing = self.folder.walk([*signatures, *self.removed_plain])
        return listing.files == signatures and not listing.problems

    def load(self, journal: Journal, folder: Folder, catalog: Catalog, seq: int) -> None:
        self.folder = folder
        self.generator = folder.generator
        self.settings = self.info.settings if folder.has_budget else self.info.settings.without_budget()
        with self._lock:
            self.journal, self._catalog, self.seq = journal, catalog, seq
            self._packed_catalog, self._signatures = None, {}
            resting.CATALOGS.use(self)

    def publish(self, docs: dict[str, Doc | None], seq: int) -> None:
        """Make the commits up to `seq` visible. `docs` has their changes by id. None is a removal."""
        with self._lock:
            self._awake().update(docs)
            self._packed_catalog = None
            self.seq = seq

    def note_removed(self, paths: Iterable[str]) -> None:
        if plain := [path for path in paths if layout.role_of(path) == "plain"]:
            self.removed_plain = self.removed_plain.union(plain)

    def fail(self, error: BaseException) -> None:
        """Take the store offline until the writer has reopened it."""
        if self.failure is None:
            code = getattr(error, "sqlite_errorname", None) or getattr(error, "errno", None)
            self.info.log.error("fault", seq=self.seq, error=type(error).__name__, code=code)
        self.failure = error.message if isinstance(error, MemdError) else f"{type(error).__name__}: {error}"

    def offline_error(self) -> Unavailable:
        if self.failure:
            hint = "memd keeps trying to recover it. Check the disk and `memctl log`."
        else:
            restore = phrases.command("restore", "--all", "--seq", self.seq, "--apply", store=self.info.name)
            hint = self._why_index_is_unreadable() or f"Put it back, or restore it from history: {restore}"
        return Unavailable(f"the store {self.info.root} is offline: {self.failure or self.missing}", hint)

    def _why_index_is_unreadable(self) -> str | None:
        """Return the hint for an index that is there but cannot be read, which no restore would mend."""
        try:
            self.folder.read(layout.INDEX)
        except Unreadable as unreadable:
            return unreadable.error.hint
        return None

    def mode_for(self, path: str) -> int:
        """Return the mode for a new file: as private as the last one there, or else as the index."""
        for like in (path, layout.original_of(path), layout.INDEX) if self.modes else ():
            if like in self.modes:
                return self.modes[like] & 0o666 | 0o600
        return 0o666

    def cautious_now(self) -> float:
        """Return the time, less any jump forward since the store opened, which must not age its history."""
        return min(self.info.clock.now(), self.info.clock.monotonic() + self._clock_offset)

    def look_up(self, find: Callable[[Catalog], T]) -> T:
        """Return `find(catalog)`, with no commit published meanwhile. `find` must be quick, and do no I/O."""
        with self._lock:
            return find(self._awake())

    def snapshot(self) -> "Snapshot":
        with self._lock:
            return Snapshot(self, self._awake().copy(), self.seq, self.unreadable)

    def history(self) -> History:
        return History(self.journal, self.seq, os.path.basename(self.info.root), self.info.clock)

    def read(self, doc: Doc, seq: int) -> bytes:
        """Return the bytes that `doc` had at `seq`: from its file, or else from the journal."""
        with contextlib.suppress(Unreadable):
            found = self.folder.read(doc.path)
            if found and digest(found.data) == doc.hash:
                return found.data
        return versions.recorded_bytes(self.journal, doc.id, seq) or b""

    def draft(self, catalog: Catalog, read_cache: ReadCache) -> Draft:
        now = self.info.clock.now()
        draft = Draft(catalog, read_cache, self.settings, now)
        draft.usage_score = lambda doc: self.usage.score(doc, now)
        draft.is_held = lambda doc: holds.is_held(catalog, doc, self.holds.get(doc.id))
        draft.store_name = self.info.name
        draft.last_path = lambda id: versions.last_path(self.journal, id)
        draft.index_is_free = self.leases.against(layout.INDEX, LeaseCredentials()) is None
        return draft


@dataclass(frozen=True)
class Snapshot:
    """A store as it was at one commit. It stays the same while later commits are made."""

    _state: State
    catalog: Catalog
    seq: int
    unreadable: dict[str, str]

    def read(self, doc: Doc) -> bytes:
        return self._state.read(doc, self.seq)

    def history(self) -> History:
        return History(self._state.journal, self.seq, self.catalog.folder_name, self._state.info.clock)

    def draft(self) -> Draft:
        """Return a draft for planning outside the queue. It is never stale, and is never committed."""
        return self._state.draft(self.catalog, _SnapshotFiles(self._state.folder, self))


class _SnapshotFiles(ReadCache):
    """Serves each file as the snapshot has it, whatever is on disk now."""

    def __init__(self, folder: Folder, snapshot: Snapshot) -> None:
        super().__init__(folder)
        self._snapshot = snapshot

    def read(self, path: str) -> None:
        return None

    def verified_bytes(self, doc: Doc) -> bytes:
        return self._snapshot.read(doc)
