"""Search, as the daemon sees it. Every method blocks, and any thread may call it."""

import contextlib
import time
from collections.abc import Callable, Sequence
from itertools import islice

from memd import protocol, results, times
from memd.config.settings import RecallSettings
from memd.embedding.embedder import Embedder, NoModel
from memd.errors import MemdError
from memd.logger import Log
from memd.search import chunks, context, hits, relevance, rows, semantic, words
from memd.search.index import Index, using
from memd.search.indexer import Background
from memd.search.ranking import rank
from memd.session.scopes import Scope
from memd.store import Store, reads
from memd.store.model.document import Doc
from memd.store.plan import lookup

MOST_HITS = 50

_SMALL_STORE = 300
"""Up to this many files, looking at every one is cheap."""
_EMBEDDED_AT_ONCE = 24
_FEW = 3
_NEIGHBOUR_SECONDS = 0.04
_NEIGHBOUR_BYTES = 64_000
_POINTER_SECONDS = 0.9


class Engine:
    def __init__(self, settings: RecallSettings, log: Log) -> None:
        self._embedder = Embedder(settings, log)
        self._background = Background(self._embedder, log)

    def watch(self, store: Store) -> None:
        """Keep this store embedded for as long as it is open, whenever there is a model."""
        self._background.watch(store)

    def close(self) -> None:
        self._background.close()
        self._embedder.close()

    def search(self, scopes: Sequence[Scope], params: protocol.Search) -> results.Found:
        """A store that has vanished is left out, with a warning, unless it is the only one."""
        for scope in scopes:
            scope.store.refresh(_SMALL_STORE)
        warnings = [words.short(s.store.offline_error().message, 300) for s in scopes if s.store.missing]
        if scopes and len(warnings) == len(scopes):
            raise scopes[0].store.offline_error()
        scopes = [scope for scope in scopes if not scope.store.missing]
        now = scopes[0].store.info.clock.now() if scopes else time.time()
        valid_at = None if params.valid_at is None else times.parse_when(params.valid_at, now)
        wanted, query = hits.Filter(now, valid_at, params.type), words.trimmed(params.query)

        def work(indexes: list[Index]) -> results.Found:
            for index in indexes:
                index.follow()
            facts = [index.take_in_retired() for index in indexes if valid_at is not None]
            embedder = self._model_for(indexes, _EMBEDDED_AT_ONCE)
            ranking = rank(indexes, query, [index.excluded(*wanted) for index in indexes], embedder)
            found = hits.candidates(scopes, indexes, ranking.records, wanted, facts)
            no_model = ranking.no_model
            return {
                "mode": "keyword" if no_model else "hybrid",
                "pending": 0 if no_model else sum(map(semantic.pending, indexes)),
                "hits": [
                    hits.hit(scopes, each, wanted) for each in islice(found, min(params.limit, MOST_HITS))
                ],
                "warnings": [*warnings, *([no_model.warning] if no_model and no_model.warning else [])],
            }

        return using([scope.store for scope in scopes], work)

    def context(self, store: Store, params: protocol.Context) -> results.Context:
        lookup.check_id(params.id)
        store.refresh(_SMALL_STORE)
        if not store.doc(params.id):
            reads.get(store, protocol.Get(id=params.id))  # Looks on disk, and else says what became of it.
        if store.missing:
            raise store.offline_error()
        query = words.trimmed(params.query or "")

        def work(indexes: list[Index]) -> results.Context:
            indexes[0].follow()
            if not (found := store.current(params.id)):
                raise lookup.not_found(store.snapshot().catalog, params.id)
            embedder = self._model_for(indexes, _EMBEDDED_AT_ONCE) if query else NoModel()
            return context.describe(indexes[0], found.doc, store.read(found.doc, found.seq), query, embedder)

        return using([store], work)

    def neighbours(self, store: Store, id: str) -> list[results.Neighbour]:
        """The current records that say nearly what this one does, or none if finding out would take time."""
        deadline = time.monotonic() + _NEIGHBOUR_SECONDS
        scopes, wanted = [Scope("project", store)], hits.Filter(store.info.clock.now())

        def work(indexes: list[Index]) -> list[results.Neighbour]:
            (index,), found = indexes, store.current(id)
            if not found or found.doc.size > _NEIGHBOUR_BYTES or not index.follow(deadline, _SMALL_STORE):
                return []
            gist = _gist(store, found.doc, found.seq)
            embedder = self._model_for(indexes) if self._embedder.is_warm else NoModel()
            excluded = index.excluded(*wanted) | {index.number_of(id)}
            ranking = rank(indexes, gist, [excluded], embedder, deadline)
            close = [
                hits.neighbour(store, doc)
                for ranked, _, doc, *_ in islice(hits.candidates(scopes, indexes, ranking.records, wanted), 5)
                if doc.size <= _NEIGHBOUR_BYTES
                and relevance.says_the_same(gist, _gist(store, doc, store.seq), ranked.cosine)
            ]
            return close[:_FEW]

        with contextlib.suppress(MemdError):
            return using([store], work)
        return []

    def pointers(
        self, scopes: Sequence[Scope], prompt: str, exclude: Callable[[Scope, str], bool]
    ) -> list[results.Hit]:
        """The few records that a prompt is clearly about. Usually there are none."""
        deadline, query = time.monotonic() + _POINTER_SECONDS, words.trimmed(prompt)
        scopes = [scope for scope in scopes if not scope.store.missing]
        if not scopes or not relevance.has_a_topic(query):
            return []
        wanted = hits.Filter(scopes[0].store.info.clock.now())

        def work(indexes: list[Index]) -> list[results.Hit]:
            behind = [index for index in indexes if not index.follow(deadline - _POINTER_SECONDS / 2)]
            for index in behind:
                self._background.index_soon(index.store)
            if behind:
                return []
            excluded = [index.excluded(*wanted) for index in indexes]
            ranking = rank(indexes, query, excluded, self._model_for(indexes), deadline)
            relevant = [each for each in ranking.records if relevance.is_on_topic(each, ranking.terms)]
            # Those left out are not made up for: asking again must not dredge up ever worse matches.
            best = islice(hits.candidates(scopes, indexes, relevant, wanted), _FEW)
            return [hits.hit(scopes, each, wanted) for each in best if not exclude(each.scope, each.doc.id)]

        with contextlib.suppress(MemdError):
            return using([scope.store for scope in scopes], work)
        return []

    def _model_for(self, indexes: Sequence[Index], embed_now: int = 0) -> Embedder | NoModel:
        try:
            name = self._embedder.ready()
            for index in indexes:
                index.use_model(name)
                if embed_now:
                    semantic.embed_if_little(self._embedder, index, embed_now)
                if semantic.pending(index):
                    self._background.watch(index.store)
        except NoModel as no_model:
            return no_model
        return self._embedder


def _gist(store: Store, doc: Doc, seq: int) -> str:
    """Return a record's title, hook, keywords and opening text, for comparing it with another."""
    title_and_hook = store.look_up(lambda catalog: catalog.title_and_hook(doc))
    opening = "".join(chunks.body_lines(store.read(doc, seq), doc.header.end)).strip()
    return ". ".join(filter(None, (*rows.head_of(doc, title_and_hook), opening[: chunks.CHARS // 2])))
