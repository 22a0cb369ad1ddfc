"""Copying a file to another store, and recognising such a copy."""

from memd.markdown import record
from memd.markdown.text import decode
from memd.store.model import identity
from memd.store.model.document import Doc, describe

# Tools set these when they save a note, so they say nothing of what it means.
_BOOKKEEPING = (
    "id",
    "name",
    "schema",
    "author",
    "confirmed",
    "modified",
    "renewals",
    "originsessionid",
    "node_type",
)


def is_equal(one: Doc, other: Doc) -> bool:
    """Return whether two files say the same, in their bodies and in their headers."""
    headers = [{k: v for k, v in doc.header.values.items() if k not in _BOOKKEEPING} for doc in (one, other)]
    are_notes = not any(doc.problem or doc.role == "plain" for doc in (one, other))
    return one.hash == other.hash or (
        are_notes and one.body_hash == other.body_hash and headers[0] == headers[1]
    )


def copy_of(doc: Doc, data: bytes, id: str) -> Doc:
    """Return the file as a doc with this id, and with the age that it has. `data` is its bytes."""
    if id != doc.id and identity.claimed_id(doc) and not doc.problem:
        text = decode(data)
        data = text.encode(record.set_keys(text.text, {"id": id}, text.eol))
    return describe(id, doc.path, data, doc.touched)
