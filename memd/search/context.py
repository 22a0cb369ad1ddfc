"""The step between a hit and the whole record: its best passages, its links, and what was written with it."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import DecodeError, json

from memd import results
from memd.config.settings import DAY
from memd.embedding.embedder import Embedder, NoModel
from memd.markdown.pointers import Pointer
from memd.search import chunks, hits, keywords, links, semantic, words
from memd.search.database import Damaged
from memd.search.index import Index
from memd.search.ranking import Scale
from memd.store import to_json
from memd.store.model.document import Doc

_PASSAGES = 3
_LINKS = 8
_AROUND = 5
_AROUND_SECONDS = 3 * DAY


def describe(
    index: Index, doc: Doc, data: bytes, query: str, embedder: Embedder | NoModel
) -> results.Context:
    store = index.store
    lines = chunks.body_lines(data, doc.header.end)
    title, hook = hits.wording(store, doc)

    def listed(docs: Iterable[Doc | None]) -> list[results.Neighbour]:
        found: dict[str, Doc] = {}
        for other in filter(None, docs):
            found[other.id] = other
            if len(found) == _LINKS:
                break
        return [hits.neighbour(store, other) for other in found.values()]

    return {
        "id": doc.id,
        "title": title,
        "hook": hook,
        "age_days": hits.age_days(doc, store.info.clock.now()),
        "passages": _passages(index, doc, chunks.split(lines), query, embedder),
        "links": listed(_target(index, link, doc) for link in links.written_in(doc, lines)),
        "backlinks": listed(_sources(index, doc)),
        "around": listed(islice(_around(index, doc), _AROUND)),
    }


def _passages(
    index: Index, doc: Doc, body: list[chunks.Chunk], query: str, embedder: Embedder | NoModel
) -> list[results.Passage]:
    n, terms = index.number_of(doc.id), words.terms(query)
    by_words, cosines = keywords.in_record(index, n, terms), {}
    if terms and len(body) > 1 and isinstance(embedder, Embedder):
        with contextlib.suppress(NoModel):
            cosines = semantic.in_record(embedder, index, n, query)
    scale = Scale(max(by_words.values(), default=0.0), cosines.values(), query)
    scores = {
        part: score
        for part in range(1, len(body) + 1)
        if (score := scale.score(by_words.get(part, 0.0), cosines.get(part))) is not None
    }
    best = [body[part - 1] for part in sorted(scores, key=lambda part: -scores[part])] or body
    return [
        {"line": line, "heading": heading and words.short(heading, hits.TITLE_CHARS), "text": text}
        for line, heading, text in best[:_PASSAGES]
    ]


def _target(index: Index, link: Pointer, source: Doc) -> Doc | None:
    named = index.db.query("SELECT min(id) FROM records WHERE name = ? AND NOT retired", link.stems[0])
    return index.store.look_up(lambda catalog: links.target(link, source, catalog, named[0][0]))


def _sources(index: Index, doc: Doc) -> Iterator[Doc]:
    """The last written first."""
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


def _around(index: Index, doc: Doc) -> Iterator[Doc | None]:
    side = """SELECT * FROM (SELECT id, touched FROM records
              WHERE touched BETWEEN {} AND id != ?3 AND coalesce(current_until > ?4, 1)
              ORDER BY touched {} LIMIT ?5)"""
    found = index.db.query(
        f"{side.format('?1 - ?2 AND ?1', 'DESC')} UNION {side.format('?1 AND ?1 + ?2', 'ASC')}",
        *(doc.touched, _AROUND_SECONDS, doc.id, index.store.info.clock.now(), _AROUND),
    )
    return (index.store.doc(id) for id, _ in sorted(found, key=lambda row: abs(row[1] - doc.touched)))
