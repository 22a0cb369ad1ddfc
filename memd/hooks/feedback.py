"""Warning an agent about what its own write broke, or about a note that it has read and may act on."""

import time
from collections.abc import Sequence

from memd.hooks import reminders
from memd.hooks.events import Event
from memd.markdown.sanitize import sanitize
from memd.markdown.text import printable
from memd.search.engine import Engine
from memd.session import corrections, trace
from memd.store import Store, checks
from memd.store.draft import Draft
from memd.store.index import Index
from memd.store.model.document import Doc
from memd.upkeep.citations.checker import Checker

_FILING = "When you shorten it, memd files what you leave out, so nothing is lost."


def after_read(store: Store, retracting: Sequence[Store], event: Event, path: str, deadline: float) -> str:
    """Return the corrections of what the tool has shown, and once a session the note's broken citations."""
    doc, seconds = store.look_up(lambda catalog: catalog.at(path)), max(0.0, deadline - time.monotonic())
    if not doc:
        return ""
    lines = [] if doc.is_retraction else corrections.for_text(retracting, event.shown)
    if notice := store.attached(Checker).notice(doc.id, event.caller_id, seconds):
        lines.append(f"{printable(path)} {notice}")
    return _injected(store, event, doc, lines)


def reminders_after(engine: Engine, store: Store, event: Event, doc: Doc, before: str, after: str) -> str:
    """Return what is already there, for the writer of a note."""
    if store.generator:
        return ""
    lines = (
        reminders.own_entry(store, event.caller_id, doc, before, after)
        if before
        else reminders.nearest(engine, store, doc)
    )
    return _injected(store, event, doc, lines + reminders.to_add_cues(store, event.caller_id, doc))


def _injected(store: Store, event: Event, doc: Doc, lines: list[str]) -> str:
    if text := "\n".join(f"memd: {line}" for line in lines):
        trace.note(store, event.session, "injected", len(text), [doc.id])
    return text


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
