"""Builds the `context` reply: a record's best passages, its links, and records from around the same time."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import DecodeError, json

from memd import results
from memd.config.settings import DAY
from memd.embedding.embedder import Embedder, NoModel
from memd.markdown import words
from memd.markdown.pointers import Pointer
from memd.search import chunks, hits, keywords, links, prose, semantic
from memd.search.database import Damaged
from memd.search.index import Index
from memd.search.ranking import Scale
from memd.store import to_json
from memd.store.model.document import Doc

_MAX_PASSAGES = 3
_MAX_LINKS = 8
_MAX_AROUND = 5
_AROUND_SECONDS = 3 * DAY


def describe(
    index: Index, doc: Doc, data: bytes, query: str, embedder: Embedder | NoModel
) -> results.Context:
    """Return the context of `doc`, whose content is `data`. `query` selects the passages."""
    store = index.store
    lines = chunks.body_lines(data, doc.header.end)
    title, hook = hits.title_and_hook(store, doc)

    def as_neighbours(docs: Iterable[Doc | None]) -> list[results.Neighbour]:
        found: dict[str, Doc] = {}
        for other in filter(None, docs):
            found[other.id] = other
            if len(found) == _MAX_LINKS:
                break
        return [hits.neighbour(store, other) for other in found.values()]

    return {
        "id": doc.id,
        "title": title,
        "hook": hook,
        "age_days": doc.age_days(store.info.clock.now()),
        "passages": _passages(index, doc, lines, query, embedder),
        "links": as_neighbours(_target(index, link, doc) for link in links.outgoing(doc, lines)),
        "backlinks": as_neighbours(_backlinks(index, doc)),
        "around": as_neighbours(islice(_around(index, doc), _MAX_AROUND)),
        "warnings": [],
    }


def _passages(
    index: Index, doc: Doc, lines: list[str], query: str, embedder: Embedder | NoModel
) -> list[results.Passage]:
    """Return the chunks that best match `query`, or the first chunks if none matches."""
    n, terms = index.number_of(doc.id), words.terms(query)
    body = chunks.split(lines)
    indexed = chunks.split(prose.lines(index.store, doc)) if doc.page else body
    bm25_scores, cosines = keywords.in_record(index, n, query), {}
    if terms and len(indexed) > 1 and isinstance(embedder, Embedder):
        with contextlib.suppress(NoModel):
            (cosines,) = semantic.in_records(embedder, index, [n], query)
    scale = Scale(max(bm25_scores.values(), default=0.0), cosines.values(), query)
    scores = {
        part: score
        for part in range(1, len(indexed) + 1)
        if (score := scale.score(bm25_scores.get(part, 0.0), cosines.get(part))) is not None
    }
    best = [indexed[part - 1] for part in sorted(scores, key=lambda part: -scores[part])] or body
    return [
        {"line": line, "heading": heading and words.short(heading, hits.TITLE_CHARS), "text": text}
        for line, heading, text in best[:_MAX_PASSAGES]
    ]


def _target(index: Index, link: Pointer, source: Doc) -> Doc | None:
    """Return the record that a link in `source` points to, or None."""
    named = index.db.query(
        "SELECT min(id) FROM records WHERE name = ? AND role = 'record' AND NOT retired", link.stems[0]
    )
    return index.store.look_up(lambda catalog: links.target(link, source, catalog, named[0][0]))


def _backlinks(index: Index, doc: Doc) -> Iterator[Doc]:
    """Yield the records that link to `doc`, most recently touched first."""
    found = index.db.query(
        """SELECT id, link FROM links JOIN records USING (n)
           WHERE stem IN (SELECT value FROM json_each(?)) ORDER BY touched DESC, id LIMIT 1000""",
        to_json(list(links.stems_for(doc))),
    )
    for id, stored in found:
        try:
            link = json.decode(stored, type=Pointer)
        except (DecodeError, UnicodeDecodeError) as error:
            raise Damaged(index.db, error) from None
        if (
            (source := index.store.doc(id))
            and (target := _target(index, link, source))
            and target.id == doc.id
        ):
            yield source


def _around(index: Index, doc: Doc) -> Iterator[Doc]:
    """Return the current records that were touched within a few days of `doc`, closest in time first."""
    side = """SELECT * FROM (SELECT id, touched FROM records
              WHERE touched BETWEEN {} AND id != ?3 AND role = 'record' AND coalesce(current_until > ?4, 1)
              ORDER BY touched {} LIMIT ?5)"""
    now = index.store.info.clock.now()
    found = index.db.query(
        f"{side.format('?1 - ?2 AND ?1', 'DESC')} UNION {side.format('?1 AND ?1 + ?2', 'ASC')}",
        *(doc.touched, _AROUND_SECONDS, doc.id, now, _MAX_AROUND),
    )
    docs = (index.store.doc(id) for id, _ in sorted(found, key=lambda row: abs(row[1] - doc.touched)))
    return (each for each in docs if each and index.store.is_current(each, now))
