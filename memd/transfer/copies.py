"""Copying a file to another store."""

from memd.markdown import record
from memd.markdown.text import decode
from memd.store.model import identity
from memd.store.model.document import Doc, describe


def copy_of(doc: Doc, data: bytes, id: str) -> Doc:
    """Return the file as a doc with this id, and with the age that it has. `data` is its bytes."""
    if id != doc.id and identity.claimed_id(doc) and not doc.problem:
        text = decode(data)
        data = text.encode(record.set_keys(text.text, {"id": id}, text.eol))
    return describe(id, doc.path, data, doc.touched)
