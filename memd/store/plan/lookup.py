"""Finding a record by its id, and saying what was probably meant when there is none."""

import difflib

from memd.errors import Invalid, NotFound
from memd.markdown.pointers import stem_of
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.plan.draft import Draft

_COMPARED = 2000


def find(draft: Draft, id: str) -> Doc | None:
    """The record, re-read from disk. A file too new for the watcher to have seen counts too."""
    if doc := draft.doc(id):
        draft.read(doc)
        draft.check_entry(doc)
        return doc
    path = f"{id}.md"
    plausible = layout.belongs(path, draft.notebook) and path.isprintable() and len(path.encode()) < 256
    if plausible and "//" not in path and not draft.named(stem_of(path)) and id not in draft.changes:
        draft.check_vacant(path, id)
    return None


def not_found(view: View, id: str, hint: str = "`memctl list` shows the ids.") -> NotFound:
    wanted = layout.fold(id[:200])
    docs = view.records()
    nearest = [doc.id for doc in docs if wanted in (layout.fold(doc.id), layout.fold(doc.path))]
    # Comparing is slow, and this may be the writer's thread: take those of about the right length.
    ids = sorted((doc.id for doc in docs), key=lambda other: abs(len(other) - len(wanted)))[:_COMPARED]
    nearest += difflib.get_close_matches(wanted, ids, n=3)
    if len(wanted) >= 3:
        nearest += sorted(doc.id for doc in docs if wanted in layout.fold(doc.id))
    nearest = list(dict.fromkeys(nearest))[:3]
    guess = f"Did you mean {' or '.join(nearest)}? " if nearest else ""
    return NotFound(f"there is no record {id[:200]!r}", guess + hint, nearest=nearest)


def check_id(id: str) -> None:
    """Ids that were adopted are as free as paths, so this refuses only what no record can have."""
    if not id or len(id) > 4096 or "\0" in id or id.startswith("/") or ".." in id.split("/"):
        raise Invalid(
            f"{id[:120]!r} cannot be an id", "Name one record of this store; `memctl list` shows them."
        )
