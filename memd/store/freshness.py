"""When a file that memd has not seen before was last touched."""

from msgspec import structs

from memd.markdown.header import parse_date
from memd.store.doc import Doc


def dated(doc: Doc, now: float) -> Doc:
    """`doc` comes with its mtime, which a copy or a checkout resets. So the dates in its header go first."""
    stated = (parse_date(value) for key in ("confirmed", "modified") if (value := doc.header.get(key)))
    return structs.replace(doc, touched=min(now, max(filter(None, stated), default=doc.touched)))


def at_adoption(root: str, docs: list[Doc], now: float) -> list[Doc]:
    return [dated(doc, now) for doc in docs]
