"""Finds the records that share a title. It needs no search index, so it works however far that is behind."""

import re

from memd.markdown.pointers import stem_of
from memd.store import Store
from memd.store.model.catalog import View
from memd.store.model.document import Doc


def of(store: Store, id: str) -> list[Doc]:
    """Return the other current records that have the same title as this one, ignoring case and spacing."""
    now = store.info.clock.now()
    return [doc for doc in store.look_up(lambda view: _namesakes(view, id)) if store.is_current(doc, now)]


def _title(view: View, doc: Doc) -> str:
    return " ".join((view.title_and_hook(doc) or doc.default_title_and_hook)[0].casefold().split())


def _namesakes(view: View, id: str) -> list[Doc]:
    if not (doc := view.doc(id)) or not (title := _title(view, doc)):
        return []
    # A record with no entry has its name for a title.
    paths = [*view.named(stem_of(title)), *view.aliased(stem_of(title))]
    # Markdown may have escaped what is between the words.
    written = re.compile(r"[\W_]++".join(re.findall(r"[^\W_]+", title)) + r"(?![^\W_])")
    for page in (each.page for each in view.pages() if each.page):
        if written.search(page.text.casefold()):
            slots = (
                slot for line in page.lines if written.search(line.text.casefold()) for slot in line.slots
            )
            paths += [slot.pointer.resolve(page.path, view) or "" for slot in slots]
    others = {path: other for path in paths if (other := view.at(path)) and other.id != id}
    return [other for other in others.values() if other.role == "record" and _title(view, other) == title]
