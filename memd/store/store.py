"""The state of one open store.

Only its writer thread changes it. Other threads read `catalog` and `seq` under `lock`, which is never held
during I/O, and so never wait behind a write.
"""

import os
import shutil
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol, TypeVar, cast

from memd.config.settings import Settings
from memd.errors import Unavailable
from memd.logger import Log
from memd.store.files.closer import Closer
from memd.store.files.disk import Disk
from memd.store.files.folder import Folder, StatSignature
from memd.store.files.lock import Ownership
from memd.store.files.swap import Swap, Swapper
from memd.store.journal.database import Journal
from memd.store.leases import LeaseCredentials, Leases
from memd.store.model import layout
from memd.store.model.catalog import Catalog
from memd.store.model.commit import Commit, paths_of
from memd.store.plan.draft import Draft, ReadCache
from memd.store.usage import Warmth
from memd.store.writer.changed_paths import Dirty
from memd.times import Clock

_IDS_IN_LOG = 20


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Store:
    journal: Journal
    folder: Folder
    swapper: Swapper
    leases: Leases

    def __init__(
        self, root: str, home: str, *, name: str, settings: Settings, log: Log, clock: Clock, disk: Disk
    ) -> None:
        self.root = root
        self.home = home
        """Its own folder in the state directory."""
        self.name = name
        self.settings = settings
        self.log = log
        self.clock = clock
        self.disk = disk
        self.ownership = Ownership(root)

        self.lock = threading.Lock()
        self.catalog = Catalog()
        self.seq = 0
        self.last_time = 0
        self.managed = False
        self.on_commit: list[Callable[[], None]] = []
        self.on_new_root: list[Callable[[], None]] = []

        self._attached: dict[object, Closable] = {}
        self._attaching = threading.Lock()
        self._closed = False
        self.warmth = Warmth()
        self.dirty = Dirty(clock)
        self.stamps: dict[str, StatSignature | None] = {}
        self.unreadable: dict[str, str] = {}
        """By path, why each such file or folder cannot be read."""
        self.in_flight: Collection[str] = ()
        """The paths that a commit is swapping now. Until it is published, the journal speaks for them."""
        self.unsettled = False
        """Whether the journal has yet to hear that the last batch is over."""
        self.rolled_back: Sequence[Swap] = ()
        """The swaps of a void batch. Recovery needs their temporaries until it is settled."""
        self.displaced: list[tuple[Swap, float]] = []
        """The finished swaps whose temporaries are still there, and since when."""
        self.closer = Closer()

        self.vanished: str | None = None
        """What is gone: the root or the index."""
        self.fault: str | None = None
        """Why the store has to recover before it takes another write."""
        self.unknown_outcome_keys: set[str] = set()

    @property
    def notebook(self) -> bool:
        return self.folder.notebook

    @property
    def offline(self) -> str | None:
        return self.fault or self.vanished

    def refusal(self) -> Unavailable:
        hint = (
            "memd keeps trying to recover it. Check the disk and `memctl log`."
            if self.fault
            else f"Put it back, or bring it back from history: memctl restore --all --seq {self.seq}"
        )
        return Unavailable(f"the store {self.root} is offline: {self.offline}", hint)

    def snapshot(self) -> tuple[Catalog, int]:
        with self.lock:
            return self.catalog.copy(), self.seq

    def draft(self) -> Draft:
        return self.draft_on(self.catalog, ReadCache(self.folder))

    def draft_on(self, catalog: Catalog, read_cache: ReadCache) -> Draft:
        now = self.clock.now()
        draft = Draft(catalog, read_cache, self.settings, now)
        draft.usage_score = lambda doc: self.warmth.of(doc, now)
        draft.index_is_free = self.leases.against(layout.INDEX, LeaseCredentials()) is None
        return draft

    def next_time(self) -> int:
        """Later than any commit's, even if the clock was set back, so that a time names one state."""
        self.last_time = max(self.last_time + 1, int(self.clock.now() * 1e6))
        return self.last_time

    def record(self, commits: Sequence[Commit] = ()) -> None:
        """Journal and publish commits that need no change on disk."""
        self.append(commits, ())
        self.publish(commits)

    def append(self, commits: Sequence[Commit], swaps: Sequence[Swap]) -> None:
        self.journal.append(commits, swaps)
        self.displaced += [(swap, self.clock.monotonic()) for swap in self.rolled_back]
        self.unsettled, self.rolled_back = bool(swaps), ()

    def publish(self, commits: Sequence[Commit]) -> None:
        if not commits:
            return
        versions = [version for commit in commits for version in commit.versions]
        latest = {version.id: version.new for version in versions}
        docs = {id: doc and doc.without_data() for id, doc in latest.items()}
        with self.lock:
            self.catalog.update(docs)
            self.seq = commits[-1].seq
        for path in paths_of(versions):
            self.stamps.pop(path, None)
        used = [id for commit in commits if commit.author.source in ("client", "agent") for id in commit.ids]
        self.warmth.use(filter(None, map(self.catalog.doc, used)), commits[-1].time / 1e6)
        for commit in commits:
            author = commit.author
            self.log.info(
                "outside_write" if author.source in ("outside", "agent") else "commit",
                seq=commit.seq,
                actor=author.actor,
                source=author.source,
                **logged_ids(commit.ids),
            )
        for listener in self.on_commit:
            listener()

    def mark_managed(self) -> None:
        if not self.managed:
            self.journal.note("store", {"managed": True})
            self.managed = True

    @property
    def derived(self) -> str:
        """The folder for what can be made again from the files, such as the search index."""
        return os.path.join(self.home, "derived")

    def attached(self, make: Callable[["Store"], C]) -> C:
        """This store's one `make(self)`, made on first use and closed with it. For any thread."""
        with self._attaching:
            if self._closed:
                raise Unavailable(f"the store {self.name} is closed", "Try again in a moment.")
            if make not in self._attached:
                self._attached[make] = make(self)
            return cast(C, self._attached[make])

    def drop_derived(self) -> None:
        with self._attaching:
            self._detach()
            shutil.rmtree(self.derived, ignore_errors=True)

    def _detach(self) -> None:
        while self._attached:
            self._attached.popitem()[1].close()

    def close(self) -> None:
        with self._attaching:
            self._closed = True
            self._detach()
        self.closer.flush()
        self.journal.close()
        self.ownership.release()


def logged_ids(ids: Sequence[str]) -> dict[str, Any]:
    """`id` is the first, so that one filter serves for every line."""
    shown = [id[:200] for id in ids[:_IDS_IN_LOG]]
    return {"id": shown[0] if shown else None, "ids": shown, "count": len(ids)}
