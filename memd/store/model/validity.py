"""The period in which a record is valid, according to the dates in its header."""

from memd.markdown.header import parse_date
from memd.store.model.document import Doc


def header_date(doc: Doc, key: str) -> float | None:
    """Return the date under this header key as a Unix time, or None if it is missing or malformed."""
    value = doc.header.get(key)
    return parse_date(value) if value else None


def ends(doc: Doc) -> float | None:
    """Return when the record stops being valid: the earlier of `valid_until` and `expires`, or None."""
    return min(
        (at for key in ("valid_until", "expires") if (at := header_date(doc, key)) is not None), default=None
    )


def is_current(doc: Doc, now: float) -> bool:
    """Return whether the record is neither superseded nor expired. A future `valid_from` is ignored."""
    end = ends(doc)
    return not doc.header.get("superseded_by") and (end is None or now < end)


def holds_at(doc: Doc, when: float) -> bool:
    """Return whether the record was valid at `when`.

    A superseded record with no end date counts as valid until it was last touched.
    """
    start, end = header_date(doc, "valid_from"), ends(doc)
    if end is None and doc.header.get("superseded_by"):
        end = doc.touched
    return (start is None or start <= when) and (end is None or when < end)
