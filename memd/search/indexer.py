"""The one thread that keeps the open stores embedded. It steps back while they are being written."""

import threading
import time

from memd.embedding.embedder import Embedder, NoModel
from memd.errors import MemdError
from memd.logger import Log
from memd.search import semantic
from memd.search.index import Index, using
from memd.store import Store

_SETTLE_SECONDS = 0.5
"""A burst of commits is taken as one."""
_RECHECK_SECONDS = 60.0
"""For a model that has been fetched meanwhile, or has sat out its pause."""
_STEP_SECONDS = 0.02
_YIELD_SECONDS = 0.25
_TEXTS = 8


class Background:
    def __init__(self, embedder: Embedder, log: Log) -> None:
        self._embedder = embedder
        self._log = log
        self._lock = threading.Lock()
        self._stores: dict[str, Store] = {}
        self._asked_for: set[str] = set()
        """The homes of the stores whose keyword index is wanted even without a model."""
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._written = False
        self._thread: threading.Thread | None = None

    def watch(self, store: Store) -> None:
        with self._lock:
            if self._stores.get(store.info.state_dir) is not store:
                self._stores[store.info.state_dir] = store
                store.on_commit(self._committed)
            if not self._thread:
                self._thread = threading.Thread(target=self._work, name="embedding", daemon=True)
                self._thread.start()
        self._wake.set()

    def index_soon(self, store: Store) -> None:
        self._asked_for.add(store.info.state_dir)
        self.watch(store)

    def _committed(self) -> None:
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
            if self._closed.wait(0 if busy else _SETTLE_SECONDS):
                return
            if not busy or self._wake.is_set():
                self._wake.clear()
                with self._lock:
                    busy = list(self._stores.values())
            busy = [store for store in busy if self._step(store)]

    def _step(self, store: Store) -> bool:
        """True if the store has more to do."""
        try:
            store.attached(Index)
        except MemdError:
            with self._lock:
                if self._stores.get(store.info.state_dir) is store:
                    del self._stores[store.info.state_dir]
            return False
        try:
            more = using([store], lambda indexes: self._advance(indexes[0]))
        except (NoModel, MemdError):
            return False  # A search meets the same fault, and has someone to tell.
        except Exception as fault:
            self._log.error("internal", exc_info=fault)
            return False
        if more and self._written:
            self._written = False
            self._closed.wait(_YIELD_SECONDS)
        return more

    def _advance(self, index: Index) -> bool:
        if index.store.info.state_dir not in self._asked_for:
            self._embedder.ready()
        if not index.follow(time.monotonic() + _STEP_SECONDS):
            return True
        self._asked_for.discard(index.store.info.state_dir)
        index.use_model(self._embedder.ready())
        return semantic.embed_some(self._embedder, index, _TEXTS, background=True)
