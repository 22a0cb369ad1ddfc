"""Finding a record by its id, and suggesting similar ids when there is no such record."""

import difflib
import unicodedata

from memd.errors import Invalid, NotFound
from memd.markdown.pointers import stem_of
from memd.phrases import Hint
from memd.store.draft import Draft
from memd.store.model import layout
from memd.store.model.catalog import Catalog, View
from memd.store.model.document import Doc

_MAX_COMPARED_IDS = 2000


def find(draft: Draft, id: str) -> Doc | None:
    """Return the doc with this id after checking it against the disk, or None if there is none.

    Raises Stale if the file has changed, or is so new that memd has not recorded it yet.
    """
    if doc := draft.doc(id):
        draft.read(doc)
        draft.check_entry_pages(doc)
        return doc
    path = f"{id}.md"
    plausible = layout.belongs(path, draft.notebook) and path.isprintable() and len(path.encode()) < 256
    if plausible and "//" not in path and not draft.named(stem_of(path)) and id not in draft.changes:
        draft.check_vacant(path, id)
    return None


def same_id(view: Catalog, id: str) -> str:
    """Return the id of the record that is `id` in another Unicode form, or else `id`. They look the same."""
    composed = unicodedata.normalize("NFC", id)
    alike = (other for other in view.ids_like(id) if unicodedata.normalize("NFC", other) == composed)
    return id if view.doc(id) else next(alike, id)


def not_found(view: View, id: str, hint: Hint | None = None) -> NotFound:
    """Build the error for an unknown id, with up to three similar ids as suggestions."""
    wanted = layout.fold(id[:200])
    docs = view.records()
    nearest = [doc.id for doc in docs if wanted in (layout.fold(doc.id), layout.fold(doc.path))]
    # Fuzzy matching is slow and may run on the writer thread, so try only the ids closest in length.
    ids = sorted((doc.id for doc in docs), key=lambda other: abs(len(other) - len(wanted)))[
        :_MAX_COMPARED_IDS
    ]
    nearest += difflib.get_close_matches(wanted, ids, n=3)
    if len(wanted) >= 3:
        nearest += sorted(doc.id for doc in docs if wanted in layout.fold(doc.id))
    nearest = list(dict.fromkeys(nearest))[:3]
    suggestion = f"Did you mean {' or '.join(nearest)}? " if nearest else ""
    hint = hint or Hint(["list"], " shows the ids.")
    message = f"there is no note {id[:200]!r}"
    return NotFound(message, Hint(suggestion, *hint.parts, about=hint.about), nearest=nearest)


def check_id(id: str) -> None:
    """Raise Invalid for an id that no record can have.

    This is looser than the rule for new ids, because an adopted file's id can be almost any path.
    """
    if not id or len(id) > 4096 or "\0" in id or id.startswith("/") or ".." in id.split("/"):
        raise Invalid(
            f"{id[:120]!r} cannot be an id", Hint("Name one note of this store; ", ["list"], " shows them.")
        )
