"""Checks a store's citations in the background, and keeps the results until HEAD or a note changes."""

import contextlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

from memd import git
from memd.config.settings import DAY
from memd.errors import MemdError
from memd.markdown.text import decode, lines_of
from memd.projects import store_projects
from memd.store import History, Store, metadata
from memd.store.model import logs, validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.upkeep.citations import check, cited_paths
from memd.upkeep.citations.check import Broken

READ_SECONDS = 0.75
"""How long the read of a note waits for the check. A hook has under two seconds in all."""
_MAX_TOLD = 2000
_TOLD_SECONDS = DAY
"""A client that has no session id goes by its own name, and must not be told only once for ever."""

_Version = tuple[str, str, float]


def _version(doc: Doc) -> _Version:
    return doc.id, doc.hash, doc.touched


def _notes_to_check(view: View, now: float) -> list[Doc]:
    return [doc for doc in view.records() if not logs.is_log(doc) and validity.is_current(view, doc, now)]


def _cited_since(doc: Doc, data: bytes, history: History) -> dict[str, float]:
    """Return the paths that a note cites, each with the age of the newest line that has it."""
    known, lines = history.origins(), lines_of(decode(data).text)
    return {
        path: max((known.touched(doc, line) for line in lines if path in line), default=doc.touched)
        for path in cited_paths.find(doc, data)
    }


def check_once(
    root: str, projects: Sequence[str], view: View, read: Callable[[Doc], bytes], now: float
) -> dict[str, list[Broken]]:
    """Return the broken citations of a store that no daemon has open, by id."""
    deadline = time.monotonic() + check.SECONDS
    if not (checkout := store_projects.checkout_of(root, projects)) or not (head := git.head(checkout)):
        return {}
    notes = [
        (doc, dict.fromkeys(cited_paths.find(doc, read(doc)), doc.touched))
        for doc in _notes_to_check(view, now)
    ]
    return check.find_broken(checkout, head, root, notes, deadline)


class Checker:
    """One open store's check, which `Store.attached` keeps. Any thread but the writer may call it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._started = 0.0
        self._checkout: str | None = None
        self._head_stamp: object = None
        self._head: str | None = None
        self._cited: dict[_Version, dict[str, float]] = {}
        self._broken: dict[_Version, list[Broken]] = {}
        """The result for each note that has been checked against `_head`."""
        self._seq: int | None = None
        """The commit at which every note had a result."""
        self._telling = threading.Lock()
        self._told: OrderedDict[tuple[str, str, str], float] = OrderedDict()

    def close(self) -> None:
        """Nothing is held open, and a check that is under way ends at its deadline."""

    def broken(self, docs: Iterable[Doc], seconds: float = check.SECONDS + 1) -> dict[str, list[Broken]]:
        """Return the broken citations of these notes, by id. After `seconds`, only those found so far."""
        if self._store.generator:
            return {}
        deadline = time.monotonic() + seconds
        # A check that was under way already may have missed the latest changes, so another follows it.
        for _ in range(2):
            thread, started, is_new = self._running()
            # Counted from the check's start, so that a project that hangs does not delay every read.
            thread.join(max(0.0, min(deadline, started + seconds) - time.monotonic()))
            if is_new or thread.is_alive():
                break
        results = self._broken
        return {doc.id: found for doc in docs if (found := results.get(_version(doc)))}

    def undismissed(self, docs: Sequence[Doc], seconds: float = check.SECONDS + 1) -> dict[str, list[Broken]]:
        """Like `broken`, without the notes whose finding was dismissed."""
        found = self.broken(docs, seconds)
        dismissed = self._store.metadata(metadata.DISMISSED) if found else {}
        kept = (doc for doc in docs if dismissed.get(f"{check.KIND} {doc.path}") != doc.hash)
        return {doc.id: found[doc.id] for doc in kept if doc.id in found}

    def notice(self, id: str, session: str | None, seconds: float = READ_SECONDS) -> str | None:
        """Return the line for a session that has just read this note, unless the session has had it."""
        doc = self._store.doc(id)
        if not doc or doc.role != "record" or self._cited.get(_version(doc)) == {}:
            return None
        if not (found := self.undismissed([doc], seconds)):
            return None
        line, now = check.describe(found[doc.id]), self._store.info.clock.monotonic()
        if session:
            with self._telling:
                if now < self._told.get(key := (session, doc.id, line), now):
                    return None
                self._told[key] = now + _TOLD_SECONDS
                if len(self._told) > _MAX_TOLD:
                    self._told.popitem(last=False)
        return line

    def _running(self) -> tuple[threading.Thread, float, bool]:
        """Return the thread that is checking, when it started, and whether this call started it.

        The project may be on a dead mount, or behind a prompt of macOS, so only that thread touches it.
        """
        with self._starting:
            if self._thread and self._thread.is_alive():
                return self._thread, self._started, False
            self._thread = threading.Thread(target=self._run, name="citations", daemon=True)
            self._started = time.monotonic()
            self._thread.start()
            return self._thread, self._started, True

    def _run(self) -> None:
        try:
            with contextlib.suppress(MemdError):  # The store has gone offline, or has been closed.
                self._update()
        except Exception as error:
            self._store.info.log.error("internal", exc_info=error)

    def _update(self) -> None:
        store, deadline = self._store, time.monotonic() + check.SECONDS
        self._follow_head()
        if not self._checkout or not self._head or self._seq == store.seq:
            return
        copy = store.snapshot()
        docs = {_version(doc): doc for doc in _notes_to_check(copy.catalog, store.info.clock.now())}
        self._cited = {
            key: self._cited[key] if key in self._cited else _cited_since(doc, copy.read(doc), copy.history())
            for key, doc in docs.items()
        }
        notes = [(doc, self._cited[key]) for key, doc in docs.items() if key not in self._broken]
        found = check.find_broken(self._checkout, self._head, store.info.root, notes, deadline)
        self._broken = {key: self._broken.get(key) or found.get(doc.id, []) for key, doc in docs.items()}
        self._seq = copy.seq

    def _follow_head(self) -> None:
        """Forget the results if the project's HEAD has moved. git runs only if HEAD's files have changed."""
        stamp = self._checkout and git.head_stamp(self._checkout)
        if not stamp:
            self._checkout = store_projects.checkout_of(self._store.info.root, self._store.info.projects)
            stamp = self._checkout and git.head_stamp(self._checkout)
        if stamp != self._head_stamp:
            head = git.head(self._checkout) if self._checkout else None
            if head != self._head:
                self._broken, self._seq = {}, None
            self._head_stamp, self._head = stamp, head
