"""Showing a writer what is already there: the entries nearest to a new note, and a rewritten note's own."""

from memd import phrases
from memd.markdown import titles
from memd.markdown.sanitize import sanitize
from memd.search.engine import Engine
from memd.session import trace
from memd.store import Store, merge
from memd.store.model.document import Doc


def nearest(engine: Engine, store: Store, doc: Doc) -> list[str]:
    line = phrases.nearest(*engine.neighbours(store, doc.id))
    return [sanitize(line)] if line else []


def own_entry(store: Store, session: str, doc: Doc, before: str, after: str) -> list[str]:
    """Return a note's entry, once a session, if this write has rewritten lines of the note."""
    located = store.look_up(lambda catalog: catalog.entry(doc))
    if not (
        located
        and merge.erased_lines(before, after)
        and trace.is_first_time(store, session, f"entry {doc.id}")
    ):
        return []
    entry = titles.shorten(" ".join(sanitize(located.entry.text).split()), 300)
    return [f"check that the entry of {doc.id} in the index still holds: {entry}"]
