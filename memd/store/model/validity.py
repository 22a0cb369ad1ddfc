"""The period in which a record is valid, according to its header."""

from collections.abc import Iterator

from memd.markdown.dates import parse_date, parse_deadline
from memd.markdown.pointers import scan
from memd.store.model.catalog import View
from memd.store.model.document import Doc

_MAX_STATED_CHARS = 1000


def header_date(doc: Doc, key: str) -> float | None:
    """Return the date under this header key as a Unix time, or None if it is missing or malformed."""
    value = doc.header.get(key)
    return parse_date(value) if value else None


def ends(doc: Doc) -> float | None:
    """Return when the record stops being valid: the earlier of `valid_until` and `expires`, or None."""
    stated = filter(None, (doc.header.get("valid_until"), doc.header.get("expires")))
    # A successor starts on the day that the record names. Any other lasts through that day.
    parse = parse_date if doc.header.get("superseded_by") else parse_deadline
    return min((moment for moment in map(parse, stated) if moment is not None), default=None)


def successor(view: View, doc: Doc) -> Doc | None:
    """Return the other record that `superseded_by` names by its id, path or name, or with a link.

    Return None if it names no record, as with `superseded_by: none`. Such a record is not superseded.
    """
    if not (stated := (doc.header.get("superseded_by") or "").strip()[:_MAX_STATED_CHARS]):
        return None

    def candidates() -> Iterator[Doc | None]:
        for name in (stated, *(part.strip(" []") for part in stated.split(","))):
            yield view.doc(name)
            yield view.doc(name.removesuffix(".md"))
        first_word = stated.split()[0].strip("[],;")
        for pointer in scan(f"{stated} [[{stated}]] [[{first_word}]]").pointers:
            yield view.at(pointer.resolve(doc.path, view) or "")

    return next((each for each in candidates() if each and each.role == "record" and each.id != doc.id), None)


def is_superseded(view: View, doc: Doc) -> bool:
    """Return whether the record has a successor, or had one that ended it, and that has since left."""
    return bool(successor(view, doc) or (doc.header.get("superseded_by") and header_date(doc, "valid_until")))


def is_current(view: View, doc: Doc, now: float) -> bool:
    """Return whether the record is neither superseded nor expired. A future `valid_from` is ignored."""
    end = ends(doc)
    return (end is None or now < end) and not successor(view, doc)


def holds_at(view: View, doc: Doc, when: float) -> bool:
    """Return whether the record was valid at `when`.

    A superseded record with no end date counts as valid until it was last touched.
    """
    start, end = header_date(doc, "valid_from"), ends(doc)
    if end is None and successor(view, doc):
        end = doc.touched
    return (start is None or start <= when) and (end is None or when < end)
