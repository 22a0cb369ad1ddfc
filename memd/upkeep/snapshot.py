"""All that an audit check or a repair may know about a store, taken at one commit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from memd import phrases
from memd.markdown.pointers import Files
from memd.store import History, PastSecret, PastSecrets, Store, Trail, metadata
from memd.store.draft import Draft
from memd.store.index import Reach, trace
from memd.upkeep import losses, overwrites
from memd.upkeep.citations.check import Broken
from memd.upkeep.citations.checker import Checker

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""Called with the name of a step, how many of its items are done, and how many it has."""

_PROGRESS_EVERY = 200


@dataclass
class UpkeepSnapshot:
    draft: Draft
    """The store's files. A repair makes its changes here."""
    trail: Trail = field(default_factory=Trail)
    """Lookups in the store's history, such as which record was last at a path."""
    seq: int = 0
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """By path, why a file or folder cannot be read."""
    clobbered: dict[str, metadata.Clobbered] = field(default_factory=dict)
    dismissed: dict[str, str] = field(default_factory=dict)
    """By "KIND PATH" of each dismissed finding, the file's `state_of` when it was dismissed."""
    store_argument: str | None = None
    """How the caller named the store, so that a suggested command acts on the same one."""
    progress: Progress | None = None
    find_losses: Callable[[Draft, Mapping[str, str]], list[losses.Lost]] = lambda draft, dismissed: []
    find_overwrites: Callable[[Draft], list[overwrites.Overwritten]] = lambda draft: []
    find_broken_citations: Callable[[Draft], dict[str, list[Broken]]] = lambda draft: {}
    """It runs git, so a snapshot on the writer thread has none."""
    find_past_secrets: Callable[[], list[PastSecret]] = list
    is_for_agent: bool = False
    """An agent is to be handed no command that cannot be undone."""

    def lost(self) -> list[losses.Lost]:
        return self.find_losses(self.draft, self.dismissed)

    def former_files(self) -> Files:
        """Return the files that the store once had, and has no more."""
        return self.trail.former_files(self.draft)

    def trace(self) -> Reach:
        return trace(self.draft, self.draft.read, self.draft.read_cache.folder, self.former_files())

    def with_progress(self, step: str, items: Sequence[T]) -> Iterator[T]:
        """Yield `items`, and report progress on `step` meanwhile."""
        for done, item in enumerate(items):
            if self.progress and done % _PROGRESS_EVERY == 0:
                self.progress(step, done, len(items))
            yield item

    def command(self, *words: object, about: str | None = None) -> str:
        """Return a `memctl` command line for this store."""
        return phrases.command(*words, about=about, store=self.store_argument)

    def state_of(self, path: str) -> str:
        """Return the file's hash, or why it has none. A dismissal lasts until this changes."""
        doc = self.draft.at(path)
        return self.unreadable.get(path) or (doc.hash if doc else "missing")

    def is_dismissed(self, kind: str, path: str) -> bool:
        return self.dismissed.get(f"{kind} {path}") == self.state_of(path)


def take_snapshot(
    store: Store, store_argument: str | None = None, progress: Progress | None = None
) -> UpkeepSnapshot:
    """Record outside writes, then copy the store. Commits go on meanwhile. Not for the writer thread."""
    store.refresh()
    if store.offline:
        raise store.offline_error()
    copy = store.snapshot()
    snapshot = _build_snapshot(store, copy.draft(), copy.history(), store_argument, progress)
    snapshot.find_broken_citations = lambda draft: store.attached(Checker).broken(draft.records())
    snapshot.find_past_secrets = lambda: copy.history().past_secrets(store.attached(PastSecrets))
    return snapshot


def live_snapshot(
    store: Store, draft: Draft, store_argument: str | None, progress: Progress | None
) -> UpkeepSnapshot:
    """Wrap the draft of a commit that is being planned, on the writer thread."""
    return _build_snapshot(store, draft, store.history(), store_argument, progress)


def _build_snapshot(
    store: Store, draft: Draft, history: History, store_argument: str | None, progress: Progress | None
) -> UpkeepSnapshot:
    return UpkeepSnapshot(
        draft,
        history.trail(),
        history.seq,
        store.unreadable,
        store.metadata(metadata.CLOBBERED),
        store.metadata(metadata.DISMISSED),
        store_argument or store.info.name,
        progress,
        lambda draft, dismissed: losses.find(draft, history.drops(), dismissed),
        lambda draft: overwrites.find(draft, history.drops(), store.metadata(metadata.OVERWRITES)),
    )
