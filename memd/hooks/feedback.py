"""Warning an agent about what its own write broke, or about a note that it has read and may act on.

A new record with no entry yet, or an entry with no record yet, is half of a normal save: no warning.
"""

import time

from memd import phrases
from memd.hooks.events import Event
from memd.markdown import credentials, titles
from memd.markdown.sanitize import sanitize
from memd.markdown.text import decode, printable
from memd.session import trace
from memd.store import Store
from memd.store.index import Index
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.upkeep import reachability
from memd.upkeep.citations.checker import Checker

_MAX_QUOTED = 8


def after_read(store: Store, event: Event, path: str, deadline: float) -> str:
    """Return the line that says which of a note's citations are broken, once a session."""
    doc, seconds = store.look_up(lambda catalog: catalog.at(path)), max(0.0, deadline - time.monotonic())
    if not doc or not (notice := store.attached(Checker).notice(doc.id, event.caller_id, seconds)):
        return ""
    line = f"memd: {printable(path)} {notice}"
    trace.note(store, event.session, "injected", len(line), [doc.id])
    return line


def after_write(store: Store, catalog: View, old: Doc | None, new: Doc, filed: str | None) -> str:
    """Return the warnings about a write that turned `old` into `new`. `filed` is the notice of a trim."""
    if old and old.hash == new.hash:
        return ""
    warnings = [
        *([filed] if filed else _dropped_entries(store, catalog, old, new)),
        *_index_too_full(store, catalog, old, new),
        *_broken_header(old, new),
        *_new_secrets(store, old, new),
        *store.hold_notices(catalog, [new.id] if new.role == "record" else []),
    ]
    return sanitize("\n".join(f"memd: {each}" for each in warnings))


def _dropped_entries(store: Store, catalog: View, old: Doc | None, new: Doc) -> list[str]:
    """Warn of the entries that left a page, if nothing else leads to their files."""
    if store.generator or not (old and old.page and new.page):
        return []
    dropped = {
        entry.target: entry
        for entry in old.page.entries(catalog)
        if entry.target and not new.page.entry(entry.target, catalog)
    }
    if not dropped:
        return []
    reach = reachability.trace(catalog, lambda doc: store.read(doc, store.seq), store.folder)
    unlinked_pages = {doc.path for doc in catalog.pages()} - reach.pages.keys()
    unreachable = {doc.path for doc in reach.orphans} | unlinked_pages
    lost = [entry for path, entry in dropped.items() if path in unreachable and store.folder.exists(path)]
    if not lost:
        return []
    lines = [
        f"that write dropped {phrases.count(len(lost), 'entry')} from {new.path}, and no session will find "
        "the files now. Put them back, or delete the files if they are meant to go:",
        *(titles.shorten(sanitize(entry.text).strip(), 220) for entry in lost[:_MAX_QUOTED]),
    ]
    if len(lost) > _MAX_QUOTED:
        audit = phrases.command("audit", store=store.info.name)
        lines.append(f"... and {len(lost) - _MAX_QUOTED} more, which `{audit}` lists.")
    return ["\n".join(lines)]


def _index_too_full(store: Store, catalog: View, old: Doc | None, new: Doc) -> list[str]:
    """Say that the index is over its budget, or has just passed the mark.

    Claude Code tells its model to shorten the index at the same moment, so this gives no other instruction.
    """
    if new.role != "index" or not new.page:
        return []
    index, settings = Index(catalog, store.index_settings, new.page), store.index_settings
    filing = "When you shorten it, memd files what you leave out, so nothing is lost."
    if not index.loads_whole:
        return [
            f"{new.path} is over its budget: it has {index.size.lines} lines and {index.size.chars:,} "
            f"characters, and sessions load only the first {settings.max_lines} and {settings.max_chars:,}. "
            + filing
        ]
    was_past_mark = old is not None and Index(catalog, settings, old.page).is_past_mark
    return (
        [f"{new.path} is nearly at its budget. {filing}"] if index.is_past_mark and not was_past_mark else []
    )


def _broken_header(old: Doc | None, new: Doc) -> list[str]:
    problem = new.header.problem
    if new.role != "record" or not problem or (old and old.header.problem == problem):
        return []
    return [
        f"the header of {new.path} is broken, so its name, description and type may be missed: {problem}."
    ]


def _new_secrets(store: Store, old: Doc | None, new: Doc) -> list[str]:
    before, text = decode(old.data or b"").text if old else "", decode(store.read(new, store.seq)).text
    kinds = {each.name: None for each in credentials.find(text) if text[each.start : each.end] not in before}
    if not kinds:
        return []
    purge = phrases.command("purge", new.id, about=new.id, store=store.info.name)
    return [
        f"{new.path} now holds a secret: what looks like {' and '.join(kinds)}. Memory is plain text that "
        f"every session may read. Take it out. Then ask the user to erase it from history: {purge}"
    ]
