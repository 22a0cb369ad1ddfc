"""All that a check or a planner may know about a store, taken at one moment."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from memd.markdown.text import Text, decode
from memd.store import reads
from memd.store.journal.database import Journal
from memd.store.model.document import Doc
from memd.store.plan.draft import Draft, ReadCache
from memd.store.refresh import refresh
from memd.store.store import Store
from memd.store.writer.loop import Writer

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""Called with the step, how much of it is done, and its total."""

_PROGRESS_EVERY = 200


@dataclass
class UpkeepSnapshot:
    draft: Draft
    """The files. A planner makes its changes here."""
    journal: Journal | None = None
    seq: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    clobbered: dict[str, Any] = field(default_factory=dict)
    dismissed: dict[str, str] = field(default_factory=dict)
    named: str | None = None
    """How the caller named the store, so that a suggested command acts on the same one."""
    progress: Progress | None = None

    def text(self, doc: Doc) -> Text:
        return decode(self.draft.read(doc))

    def counting(self, step: str, items: Sequence[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            if self.progress and done % _PROGRESS_EVERY == 0:
                self.progress(step, done, len(items))
            yield item

    def command(self, *words: object) -> str:
        store = ("--store", self.named) if self.named else ()
        return shlex.join(map(str, ("memctl", *words, *store)))

    def state_of(self, path: str) -> str:
        """What a dismissal holds for. It ends when this changes."""
        doc = self.draft.at(path)
        return self.unreadable.get(path) or (doc.hash if doc else "missing")

    def is_dismissed(self, kind: str, path: str) -> bool:
        return self.dismissed.get(f"{kind} {path}") == self.state_of(path)


class _Recorded(ReadCache):
    """Gives each file as it was at one commit, so that work outside the queue never has to start again."""

    def __init__(self, store: Store, seq: int) -> None:
        super().__init__(store.folder)
        self._store = store
        self._seq = seq

    def reading(self, path: str) -> None:
        return None

    def expect(self, doc: Doc) -> bytes:
        return reads.read(self._store, doc, self._seq)


def take(writer: Writer, named: str | None = None, progress: Progress | None = None) -> UpkeepSnapshot:
    """From any thread but the writer's. Edits go on while it is used."""
    store = writer.store
    refresh(writer)
    if store.offline:
        raise store.refusal()
    catalog, seq = store.snapshot()
    return on(store, store.draft_on(catalog, _Recorded(store, seq)), seq, named, progress)


def on(store: Store, draft: Draft, seq: int, named: str | None, progress: Progress | None) -> UpkeepSnapshot:
    notes = store.journal.notes
    return UpkeepSnapshot(
        draft, store.journal, seq, store.unreadable, notes("clobbered"), notes("dismissed"), named, progress
    )
