"""The facts that were once true, and that only history still has."""

from typing import NamedTuple

from memd.store.journal.versions import Archive, Erased, Past
from memd.store.model import validity
from memd.store.model.document import Doc
from memd.store.store import Store


class Fact(NamedTuple):
    doc: Doc
    """With its bytes."""
    view: Past
    """The store just before it was removed."""


def facts(store: Store) -> list[Fact]:
    """The records that were removed after they were superseded or had expired."""
    removed = store.journal.query(
        """SELECT id, seq, time
           FROM (SELECT id, max(seq) AS seq, hash FROM versions WHERE seq <= ? GROUP BY id)
           JOIN commits USING (seq) WHERE hash IS NULL""",
        store.seq,
    )
    archive, found = Archive(store.journal), []
    views: dict[int, Past] = {}
    for id, seq, time in removed:
        view = views.setdefault(seq, archive.at(seq - 1))
        try:
            doc = view.doc(id)
        except Erased:
            continue
        if doc and doc.role == "record" and not validity.is_current(doc, time / 1e6):
            found.append(Fact(doc, view))
    return found
