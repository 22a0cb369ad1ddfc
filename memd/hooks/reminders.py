"""Showing a writer what is already there: the nearest entries, its note's own, and the key `when`."""

from memd import phrases
from memd.markdown import titles
from memd.markdown.sanitize import sanitize
from memd.search.engine import Engine
from memd.session import trace
from memd.store import Store, merge
from memd.store.model.document import Doc

_WHEN = (
    "if this rule is about certain commands or files, list them in its header, as in "
    '`when: ["git push --force", "db/migrate/**"]`. memd then shows it to a session at that moment.'
)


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


def to_add_cues(store: Store, session: str, doc: Doc) -> list[str]:
    """Return, once a session, how a rule that has no `when` can get one."""
    is_wanted = doc.is_rule and "when" not in doc.header.values and store.info.settings.recall.cues
    return [_WHEN] if is_wanted and trace.is_first_time(store, session, "when") else []
