"""Finds the records that share a title. It needs no search index, so it works however far that is behind."""

import re

from memd.markdown.pointers import stem_of
from memd.store import Store
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc


def of(store: Store, id: str) -> list[Doc]:
    """Return the other current records that have the same title as this one, ignoring case and spacing."""
    now = store.info.clock.now()
    return [doc for doc in store.look_up(lambda view: _namesakes(view, id)) if store.is_current(doc, now)]


def _title(view: View, doc: Doc) -> str:
    return " ".join(layout.fold((view.title_and_hook(doc) or doc.default_title_and_hook)[0]).split())


def _may_hold(text: str, title: str) -> bool:
    """Return whether `text` has the title's words. Markdown may have escaped what is between them."""
    folded = layout.fold(text)
    return all(word in folded for word in re.findall(r"[^\W_]+", title))


def _namesakes(view: View, id: str) -> list[Doc]:
    if not (doc := view.doc(id)) or not (title := _title(view, doc)):
        return []
    # A record with no entry has its name for a title.
    paths = [*view.named(stem_of(title)), *view.aliased(stem_of(title))]
    for page in (each.page for each in view.pages() if each.page):
        if _may_hold(page.text, title):
            slots = (slot for line in page.lines if _may_hold(line.text, title) for slot in line.slots)
            paths += [slot.pointer.resolve(page.path, view) or "" for slot in slots]
    others = {path: other for path in paths if (other := view.at(path)) and other.id != id}
    return [other for other in others.values() if other.role == "record" and _title(view, other) == title]
