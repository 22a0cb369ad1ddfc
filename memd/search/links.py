"""The links between records: Markdown links, [[wikilinks]], and the header's two supersession keys."""

from memd.markdown import pointers
from memd.markdown.blocks import literal_lines
from memd.markdown.header import NOTE_TYPES
from memd.markdown.pointers import Kind, Pointer, stem_of
from memd.store.model.catalog import View
from memd.store.model.document import Doc

_MAX_LINKS = 500
_TYPE_PREFIXES = tuple(f"{type}-" for type in NOTE_TYPES)


def outgoing(doc: Doc, lines: list[str]) -> list[Pointer]:
    """Return the distinct links in a record's header and body."""
    found: dict[tuple[str, ...], Pointer] = {}
    for key in ("superseded_by", "supersedes"):
        for id in (doc.header.get(key) or "").split(",")[:_MAX_LINKS]:
            if id := id.strip(" []"):
                found[id,] = _bare("wiki", (id,), (stem_of(id),))
    literal = literal_lines(lines)
    for number, line in enumerate(lines):
        if ("](" in line or "[[" in line) and number not in literal and len(found) < _MAX_LINKS:
            for each in pointers.scan(line).pointers:
                if each.kind in ("link", "wiki") and all(map(str.isprintable, each.spellings)):
                    found.setdefault(each.spellings, _bare(each.kind, each.spellings, each.stems))
    return list(found.values())[:_MAX_LINKS]


def _bare(kind: Kind, spellings: tuple[str, ...], stems: tuple[str, ...]) -> Pointer:
    """Return a Pointer that has a target but no position or text."""
    return Pointer(kind, 0, 0, (0, 0), None, "", spellings, stems)


def name_of(doc: Doc) -> str:
    """Return the stem of the `name` in the record's header."""
    return stem_of((doc.header.get("name") or "")[:1024])


def stems_for(doc: Doc) -> set[str]:
    """Return the stems that a link to `doc` can have."""
    stem = stem_of(doc.path)
    return {stem, stem_of(doc.id), name_of(doc), *map(stem.removeprefix, _TYPE_PREFIXES)} - {""}


def target(link: Pointer, source: Doc, view: View, named: str | None) -> Doc | None:
    """Return the other record that a link in `source` points to, or None.

    `named` is the id of the record whose `name_of` equals the link's stem, if there is one.
    """
    doc = view.at(path) if (path := link.resolve(source.path, view)) else None
    if not doc and link.kind == "wiki":
        stem = link.stems[0]
        prefixed = sorted(path for prefix in _TYPE_PREFIXES for path in view.named(prefix + stem))
        doc = view.doc(link.path) or view.doc(named or "") or view.at(prefixed[0] if prefixed else "")
    return doc if doc and doc.role == "record" and doc.id != source.id else None
