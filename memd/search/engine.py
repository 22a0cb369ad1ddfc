"""The daemon's interface to search. Every method blocks, and any thread may call it."""

import contextlib
import re
import time
from collections.abc import Callable, Sequence
from itertools import islice

from msgspec.structs import replace

from memd import protocol, results, times
from memd.config.settings import RecallSettings
from memd.embedding.embedder import Embedder, NoModel
from memd.errors import MemdError
from memd.logger import Log
from memd.markdown import words
from memd.markdown.phrase import Phrase
from memd.search import (
    chunks,
    context,
    hits,
    namesakes,
    passages,
    relevance,
    rows,
    semantic,
    snippets,
)
from memd.search.index import Index, with_indexes
from memd.search.indexer import BackgroundIndexer
from memd.search.ranking import rank
from memd.session.scopes import Scope
from memd.store import Store, reads
from memd.store.model.document import Doc
from memd.store.plan import lookup

MAX_HITS = 50

_SMALL_STORE = 300
"""Up to this many files, it is cheap to check all of them for outside writes before a search."""
_MAX_INLINE_EMBEDS = 24
_MAX_SUGGESTIONS = 3
_NEIGHBOUR_SECONDS = 0.15
_POINTER_SECONDS = 0.9
_QUOTED = re.compile(r'["“]([^"“”]*)["”]')


class Engine:
    def __init__(self, settings: RecallSettings, log: Log) -> None:
        self._embedder = Embedder(settings, log)
        self._background = BackgroundIndexer(self._embedder, log)

    def watch(self, store: Store) -> None:
        """Keep this store's embeddings up to date while it is open and a model is available."""
        self._background.watch(store)

    def prepare(self, store: Store) -> None:
        """Bring the store's keyword index up to date in the background. This does not block."""
        self._background.index_soon(store)

    def close(self) -> None:
        self._background.close()
        self._embedder.close()

    def search(self, scopes: Sequence[Scope], params: protocol.Search) -> results.Found:
        """Return the best hits in `scopes`.

        A missing store is skipped with a warning. If every store is missing, that is an error.
        """
        for scope in scopes:
            scope.store.refresh(_SMALL_STORE)
        warnings = [words.short(s.store.offline_error().message, 300) for s in scopes if s.store.missing]
        if scopes and len(warnings) == len(scopes):
            raise scopes[0].store.offline_error()
        scopes = [scope for scope in scopes if not scope.store.missing]
        now = scopes[0].store.info.clock.now() if scopes else time.time()
        valid_at = None if params.valid_at is None else times.parse_when(params.valid_at, now)
        filters, query = hits.Filter(now, valid_at, params.type or None), words.trimmed(params.query)
        quoted = [Phrase(text) for text in _QUOTED.findall(query) if text.strip()]

        def work(indexes: list[Index]) -> results.Found:
            for index in indexes:
                index.catch_up()
                index.index_pages()
                if index.postponed:
                    self._background.index_soon(index.store)
            facts = [index.index_retired() for index in indexes if valid_at is not None]
            embedder = self._model_for(indexes, _MAX_INLINE_EMBEDS)
            ranking = rank(indexes, query, [index.excluded(*filters) for index in indexes], embedder)
            no_model, limit = ranking.no_model, min(params.limit, MAX_HITS)
            found = hits.candidates(scopes, indexes, ranking.records, filters, facts)
            found = (each for each in found if hits.has_phrases(each, quoted))
            located = passages.locate(indexes, list(islice(found, limit)), query, no_model or embedder)
            problem = no_model.warning if no_model else None
            if quoted and not located:
                problem = "no note has the words in quotes exactly. Without the quotes, any of them will do."
            return {
                "mode": "keyword" if no_model else "hybrid",
                "pending": 0 if no_model else sum(map(semantic.pending, indexes)),
                "hits": [
                    hits.hit(scopes, each.candidate, filters, snippets.snippet(each, ranking.terms))
                    for each in located
                ],
                "warnings": [*warnings, *([problem] if problem else [])],
            }

        return with_indexes([scope.store for scope in scopes], work)

    def pending(self, store: Store) -> int | None:
        """Return how many of the store's notes are not embedded yet, or None if there is no model."""

        def work(indexes: list[Index]) -> int:
            if indexes[0].catch_up(time.monotonic() + _NEIGHBOUR_SECONDS):
                self._model_for(indexes)
                return semantic.pending(indexes[0])
            self._background.index_soon(store)
            return len(store.snapshot().catalog.records())

        with contextlib.suppress(NoModel, MemdError):
            self._embedder.ready()
            return None if store.offline else with_indexes([store], work)
        return None

    def context(self, store: Store, params: protocol.Context) -> results.Context:
        """Return a record's best passages, its links, and the records written around the same time."""
        params = replace(params, id=store.id_for(params.id))
        store.refresh(_SMALL_STORE)
        if not store.doc(params.id):
            reads.get(store, protocol.Get(id=params.id))  # Checks the disk, or raises a helpful error.
        if store.missing:
            raise store.offline_error()
        query = words.trimmed(params.query or "")

        def work(indexes: list[Index]) -> results.Context:
            indexes[0].catch_up()
            indexes[0].index_pages()
            if not (found := store.current(params.id)):
                raise lookup.not_found(store.snapshot().catalog, params.id)
            embedder = self._model_for(indexes, _MAX_INLINE_EMBEDS) if query else NoModel()
            return context.describe(indexes[0], found.doc, store.read(found.doc, found.seq), query, embedder)

        return with_indexes([store], work)

    def neighbours(self, store: Store, id: str) -> tuple[list[results.Neighbour], bool]:
        """Return the current records nearest to this one, however far, and whether time ran out."""
        deadline = time.monotonic() + _NEIGHBOUR_SECONDS
        scopes, filters = [Scope("project", store)], hits.Filter(store.info.clock.now(), only_records=True)

        def work(indexes: list[Index]) -> list[Doc] | None:
            (index,), found = indexes, store.current(id)
            if not index.catch_up(deadline, _SMALL_STORE):
                self._background.index_soon(store)
                return None
            query = words.trimmed(_summary(store, found.doc, found.seq)) if found else ""
            embedder = self._model_for(indexes) if self._embedder.is_warm else NoModel()
            ranking = rank(
                indexes, query, [index.excluded(*filters) | {index.number_of(id)}], embedder, deadline
            )
            return [
                each.doc
                for each in islice(
                    hits.candidates(scopes, indexes, ranking.records, filters), _MAX_SUGGESTIONS
                )
            ]

        nearest = None
        with contextlib.suppress(MemdError):
            nearest = with_indexes([store], work)
        is_cut_short = nearest is None or time.monotonic() >= deadline
        docs = {doc.id: doc for doc in (*namesakes.of(store, id), *(nearest or ())) if not store.is_held(doc)}
        return [hits.neighbour(store, doc) for doc in islice(docs.values(), _MAX_SUGGESTIONS)], is_cut_short

    def pointers(
        self, scopes: Sequence[Scope], prompt: str, exclude: Callable[[Scope, str], bool]
    ) -> list[results.Hit]:
        """Return the few records that a prompt is clearly about. Usually there are none."""
        deadline, query = time.monotonic() + _POINTER_SECONDS, words.trimmed(prompt)
        scopes = [scope for scope in scopes if not scope.store.missing]
        if not scopes or not relevance.has_a_topic(query):
            return []
        filters = hits.Filter(scopes[0].store.info.clock.now(), only_records=True)

        def work(indexes: list[Index]) -> list[results.Hit]:
            behind = [index for index in indexes if not index.catch_up(deadline - _POINTER_SECONDS / 2)]
            for index in behind:
                self._background.index_soon(index.store)
            if behind:
                return []
            excluded = [index.excluded(*filters) for index in indexes]
            ranking = rank(indexes, query, excluded, self._model_for(indexes), deadline)
            relevant = [each for each in ranking.records if relevance.is_on_topic(each, ranking.terms)]
            # Excluded hits are not replaced, or a repeated prompt would get ever worse matches.
            best = islice(hits.candidates(scopes, indexes, relevant, filters), _MAX_SUGGESTIONS)
            free = (each for each in best if not each.scope.store.is_held(each.doc))
            return [hits.hit(scopes, each, filters) for each in free if not exclude(each.scope, each.doc.id)]

        with contextlib.suppress(MemdError):
            return with_indexes([scope.store for scope in scopes], work)
        return []

    def _model_for(self, indexes: Sequence[Index], embed_now: int = 0) -> Embedder | NoModel:
        """Return the embedder, or a NoModel that says why there is none.

        An index with at most `embed_now` pending texts is embedded now. Larger backlogs are left to the
        background thread.
        """
        try:
            name = self._embedder.ready()
            for index in indexes:
                index.use_model(name)
                if embed_now:
                    semantic.embed_small_backlog(self._embedder, index, embed_now)
                if semantic.pending(index):
                    self._background.watch(index.store)
        except NoModel as no_model:
            return no_model
        return self._embedder


def _summary(store: Store, doc: Doc, seq: int) -> str:
    """Return a record's title, hook and keywords. One that has no hook goes by its opening text."""
    title_and_hook = store.look_up(lambda catalog: catalog.title_and_hook(doc))
    has_hook = (title_and_hook or doc.default_title_and_hook)[1]
    opening = "" if has_hook else "".join(chunks.body_lines(store.read(doc, seq), doc.header.end)).strip()
    return ". ".join(filter(None, (*rows.head_of(doc, title_and_hook), opening[: chunks.CHARS // 2])))
