"""Requests to the embedding model about a search index. Each request may raise NoModel."""

import base64
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from memd.embedding.embedder import Embedder, Unreadable
from memd.search.database import Damaged
from memd.search.index import Index


class Nearest(NamedTuple):
    lowest: float | None
    cosines: dict[int, float]
    """The cosine similarity to the query, by record number."""


def pending(index: Index) -> int:
    """Return the number of records that are not fully embedded yet."""
    return int(index.db.query("SELECT count(*) FROM waiting")[0][0])


def embed_some(embedder: Embedder, index: Index, count: int, *, background: bool) -> bool:
    """Embed up to `count` pending texts. Return False if there were none.

    The head and first chunk of every record come before the later chunks of any record.
    """
    work = index.db.query(
        "SELECT n, part, digest, text FROM pending ORDER BY part > 1, n, part LIMIT ?", count
    )
    if not work:
        return False
    vectors = embedder.ask({"op": "embed", "texts": [row[3] for row in work], "background": background})
    with index.db.transaction() as db:
        for (n, part, key, _), vector in zip(work, vectors, strict=True):
            # The record may have changed meanwhile.
            if db.execute("DELETE FROM pending WHERE (n, part, digest) = (?, ?, ?)", (n, part, key)).rowcount:
                db.execute(
                    "REPLACE INTO vectors VALUES (?, ?, ?, ?)", (n, part, key, base64.b64decode(vector))
                )
                db.execute("REPLACE INTO moved (n) VALUES (?)", (n,))
                db.execute(
                    "DELETE FROM waiting WHERE n = ?1 AND n NOT IN (SELECT n FROM pending WHERE n = ?1)", (n,)
                )
    return True


def embed_small_backlog(embedder: Embedder, index: Index, limit: int) -> None:
    """Embed all pending texts if there are at most `limit`, so that new writes are searchable at once."""
    if not index.db.query("SELECT 1 FROM pending LIMIT 1 OFFSET ?", limit):
        embed_some(embedder, index, limit, background=False)


def nearest(
    embedder: Embedder,
    indexes: Sequence[Index],
    query: str,
    excluded: Sequence[Collection[int]],
    also: Sequence[Collection[int]],
    deadline: float,
) -> list[Nearest]:
    """Return, for each index, the cosines of the records nearest to `query` and of those in `also`."""
    requests = [
        {"path": index.db.path, "excluded": list(left_out), "also": list(wanted)}
        for index, left_out, wanted in zip(indexes, excluded, also, strict=True)
    ]
    answers = _ask(embedder, indexes, {"op": "nearest", "query": query, "indexes": requests}, deadline)
    return [Nearest(answer["lowest"], dict(answer["cosines"])) for answer in answers]


def in_records(
    embedder: Embedder, index: Index, numbers: Sequence[int], query: str
) -> list[dict[int, float]]:
    """Return, for each of these record numbers, the cosine of each of its chunks, by part number."""
    request = {"op": "parts", "query": query, "path": index.db.path, "numbers": numbers}
    return [{part: cosine for part, cosine in answer if part} for answer in _ask(embedder, [index], request)]


def _ask(
    embedder: Embedder, indexes: Sequence[Index], request: dict[str, Any], deadline: float = math.inf
) -> Any:
    """Return the embedder's reply. Raise Damaged if it cannot read the vectors of an index."""
    try:
        return embedder.ask(request, deadline)
    except Unreadable as error:
        db = next(index.db for index in indexes if index.db.path == error.args[0])
        raise Damaged(db, "its vectors cannot be read") from None
