"""The background thread that embeds the open stores' records. It slows down while they are being written."""

import threading
import time

from memd.embedding.embedder import Embedder, NoModel
from memd.errors import MemdError
from memd.logger import Log
from memd.search import semantic
from memd.search.index import Index, with_indexes
from memd.store import Store

_DEBOUNCE_SECONDS = 0.5
"""The debounce delay, so that a burst of commits is handled in one pass."""
_RECHECK_SECONDS = 60.0
"""How often to check whether a model was downloaded, or its back-off after a failure has ended."""
_STEP_SECONDS = 0.02
_YIELD_SECONDS = 0.25
_BATCH_SIZE = 8


class BackgroundIndexer:
    def __init__(self, embedder: Embedder, log: Log) -> None:
        self._embedder = embedder
        self._log = log
        self._lock = threading.Lock()
        self._stores: dict[str, Store] = {}
        self._requested: set[str] = set()
        """The state directories of the stores that need a keyword index even if there is no model."""
        self._finished: dict[str, tuple[Index, int, str]] = {}
        """By state directory, the commit and the model that left nothing to do. Such a store may rest."""
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._written = False
        self._thread: threading.Thread | None = None

    def watch(self, store: Store) -> None:
        with self._lock:
            self._finished.pop(store.info.state_dir, None)
            if self._stores.get(store.info.state_dir) is not store:
                self._stores[store.info.state_dir] = store
                store.on_commit(self._on_commit)
            if not self._thread:
                self._thread = threading.Thread(target=self._work, name="embedding", daemon=True)
                self._thread.start()
        self._wake.set()

    def index_soon(self, store: Store) -> None:
        """Update the store's keyword index in the background, even if there is no model."""
        self._requested.add(store.info.state_dir)
        self.watch(store)

    def _on_commit(self) -> None:
        self._written = True
        if not self._wake.is_set():
            self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    def _work(self) -> None:
        busy: list[Store] = []
        while True:
            if not busy:
                self._wake.wait(_RECHECK_SECONDS)
            if self._closed.wait(0 if busy else _DEBOUNCE_SECONDS):
                return
            if not busy or self._wake.is_set():
                self._wake.clear()
                with self._lock:
                    busy = list(self._stores.values())
            busy = [store for store in busy if self._step(store)]

    def _step(self, store: Store) -> bool:
        """Do a little work on one store, and return whether more remains. Stop watching a closed store."""
        try:
            store.attached(Index)
        except MemdError:
            with self._lock:
                if self._stores.get(store.info.state_dir) is store:
                    del self._stores[store.info.state_dir]
                    self._finished.pop(store.info.state_dir, None)
            return False
        try:
            more = with_indexes([store], lambda indexes: self._advance(indexes[0]))
        except (NoModel, MemdError):
            return False  # The next search gets the same error, and can report it.
        except Exception as error:
            self._log.error("internal", exc_info=error)
            return False
        if more and self._written:
            self._written = False
            self._closed.wait(_YIELD_SECONDS)
        return more

    def _advance(self, index: Index) -> bool:
        """Update the keyword index or embed one batch. Return whether there may be more to do."""
        key, seq = index.store.info.state_dir, index.store.seq
        if key not in self._requested and self._finished.get(key) == (index, seq, self._embedder.ready()):
            return False
        if not index.catch_up_postponed(time.monotonic() + _STEP_SECONDS):
            return True
        index.index_pages()
        self._requested.discard(key)
        index.use_model(model := self._embedder.ready())
        # Noted first, so that a `watch` that comes meanwhile takes it back.
        self._finished[key] = index, seq, model
        if semantic.pending(index):
            self._finished.pop(key, None)
        return semantic.embed_some(self._embedder, index, _BATCH_SIZE, background=True)
