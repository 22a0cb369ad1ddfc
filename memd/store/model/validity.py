"""When a record's fact holds, going by its header."""

from memd.markdown.header import parse_date
from memd.store.model.document import Doc


def moment(doc: Doc, key: str) -> float | None:
    value = doc.header.get(key)
    return parse_date(value) if value else None


def ends(doc: Doc) -> float | None:
    return min(
        (at for key in ("valid_until", "expires") if (at := moment(doc, key)) is not None), default=None
    )


def is_current(doc: Doc, now: float) -> bool:
    """Neither superseded nor expired. A fact that has yet to begin is current."""
    end = ends(doc)
    return not doc.header.get("superseded_by") and (end is None or now < end)


def holds_at(doc: Doc, when: float) -> bool:
    start, end = moment(doc, "valid_from"), ends(doc)
    if end is None and doc.header.get("superseded_by"):
        end = doc.touched
    return (start is None or start <= when) and (end is None or when < end)
