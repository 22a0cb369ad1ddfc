"""Who wrote a record, from what, and for how long it holds."""

from memd import results, times
from memd.store.model.document import Doc
from memd.store.store import Store

# Adoption wrote nothing, and upkeep only tidies.
_WRITER = """SELECT actor FROM versions JOIN commits USING (seq)
             WHERE id = ? AND seq BETWEEN 2 AND ? AND source != 'upkeep' ORDER BY seq {} LIMIT 1"""


def writer(store: Store, doc: Doc, seq: int, *, first: bool = False) -> str | None:
    rows = store.journal.query(_WRITER.format("ASC" if first else "DESC"), doc.id, seq)
    return str(rows[0][0]) if rows else None


def author(store: Store, doc: Doc, seq: int) -> str | None:
    if stated := doc.header.get("author") or doc.header.get("originSessionId"):
        return stated
    adopted = store.journal.query("SELECT 1 FROM versions WHERE id = ? AND (seq = 1 OR cut) LIMIT 1", doc.id)
    return None if adopted else writer(store, doc, seq, first=True)


def provenance(store: Store, doc: Doc, seq: int) -> results.Provenance:
    get = doc.header.get
    return {
        "author": author(store, doc, seq),
        "source": get("source"),
        "changed_by": writer(store, doc, seq),
        "confirmed": times.iso(doc.touched),
        "store": store.name,
        "subject": get("subject"),
        "valid_from": get("valid_from"),
        "valid_until": get("valid_until"),
        "expires": get("expires"),
        "superseded_by": get("superseded_by"),
    }
