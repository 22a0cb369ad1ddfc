"""Warning an agent about what its own write broke, or about a note that it has read and may act on."""

import time

from memd.hooks.events import Event
from memd.markdown.sanitize import sanitize
from memd.markdown.text import printable
from memd.session import trace
from memd.store import Store, checks
from memd.store.draft import Draft
from memd.store.index import Index
from memd.store.model.document import Doc
from memd.upkeep.citations.checker import Checker

_FILING = "When you shorten it, memd files what you leave out, so nothing is lost."


def after_read(store: Store, event: Event, path: str, deadline: float) -> str:
    """Return the line that says which of a note's citations are broken, once a session."""
    doc, seconds = store.look_up(lambda catalog: catalog.at(path)), max(0.0, deadline - time.monotonic())
    if not doc or not (notice := store.attached(Checker).notice(doc.id, event.caller_id, seconds)):
        return ""
    line = f"memd: {printable(path)} {notice}"
    trace.note(store, event.session, "injected", len(line), [doc.id])
    return line


def after_write(store: Store, now: Draft, old: Doc | None, new: Doc | None, told: list[str]) -> str:
    """Return the warnings about a write that turned `old` into `new`. `told` is what memd did about it."""
    doc = new or old
    if not doc:
        return ""
    now.apply_unchecked({doc.id: old})
    write = now.child()
    write.apply_unchecked({doc.id: new})
    # The link to what was filed, or the lines that are put back, may be yet to come.
    found = checks.run(write, store.info.log, skip=["dropped_entries"] if told else [])
    if doc.role == "index" and found and Index.of(write).is_past_mark:
        found.append(_FILING)
    held = store.hold_notices(write, [doc.id] if doc.role == "record" else [])
    return sanitize("\n".join(f"memd: {line}" for line in (*told, *found, *held)))
