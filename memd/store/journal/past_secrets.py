"""Finding the credentials that past versions hold. They stay there until `purge`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from memd.markdown import credentials
from memd.store.journal import delta

Query = Callable[..., list[Any]]

_CHANGED = "SELECT id, path, max(seq), count(*) FROM versions GROUP BY id HAVING count(*) > 1"
_DELTAS = "SELECT depth, head, tail, middle FROM versions WHERE id = ? ORDER BY seq"


class PastSecret(NamedTuple):
    id: str
    path: str
    name: str
    """Its kind, such as "a GitHub token"."""


class PastSecrets:
    """Reads a file's history again only when that has changed."""

    def __init__(self, store: object = None) -> None:
        self._found: dict[str, tuple[object, str | None]] = {}

    def close(self) -> None:
        self._found = {}

    def find(self, query: Query) -> list[PastSecret]:
        """Return one for each file that has had several versions, and a credential in any of them."""
        found = []
        for id, path, *extent in query(_CHANGED):
            scanned, name = self._found.get(id, (None, None))
            if scanned != extent:
                name = _first_in(query, id)
                self._found[id] = extent, name
            if name:
                found.append(PastSecret(id, path, name))
        return found


def _first_in(query: Query, id: str) -> str | None:
    data = bytearray()
    for stored in map(delta.Delta._make, query(_DELTAS, id)):
        delta.apply(data, stored)
        # Only the lines that this version changed can hold a new credential.
        start, end = data.rfind(b"\n", 0, stored.head) + 1, data.find(b"\n", len(data) - stored.tail)
        changed = data[start : len(data) if end < 0 else end].decode(errors="replace")
        if found := next(credentials.find(changed), None):
            return found.name
    return None
