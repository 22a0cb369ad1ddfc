"""An agent's own Read, Write and Edit of a file in a store. Each function runs as a task in its queue.

The agent's check for a changed file leaves a gap before its write, in which another write is lost without a
word. A lease from the hook before the tool to the hook after it closes that gap.
"""

import time

from memd.config.settings import Settings
from memd.errors import Conflict, Denied
from memd.hooks import feedback
from memd.hooks.events import Event, Page
from memd.hooks.seen_files import STALE, Seen, SeenFiles
from memd.markdown.text import decode, split_lines
from memd.session import trace
from memd.store.files.folder import MAX_DEBOUNCE_SECONDS, Unreadable
from memd.store.leases import LeaseCredentials, ToolLease
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.model.document import Doc, digest
from memd.store.plan.budget import page_cut
from memd.store.plan.overflow import page_of
from memd.store.store import Store
from memd.store.writer import scanner
from memd.store.writer.jobs import Deferred, being_written, wait_for_lease

LEASE_SECONDS = 5.0
"""No hook fires after a refused permission, so the lease has to run out."""
AFTERMATH_SECONDS = 0.25
"""The client reads the file back after its hook, and takes any change that it finds then as already seen."""


def check_allowed(settings: Settings, name: str, path: str) -> None:
    if settings.read_only:
        raise Denied(f"the store {name} is read-only, so {path} may not be changed.")
    if settings.strict:
        raise Denied(
            f"{path} is in a store that is written only through memd. Use the memd MCP tool `add` for a new "
            "note, or `edit` to change one or its index entry (in a shell: `memctl add`, `memctl edit`)."
        )


def _catch_up(store: Store, path: str) -> set[str]:
    return scanner.scan(store, {path: store.clock.monotonic()})


def before_write(store: Store, seen_files: SeenFiles, event: Event, path: str) -> None:
    """Take the lease, or raise the reason to deny the tool."""
    check_allowed(store.settings, store.name, path)
    claim = LeaseCredentials(session=event.session, writer=event.caller_id)
    wait_for_lease(store, path, claim)
    # What is there already must be in history, and not under this session's name.
    store.leases.close_turn(path)
    if path in _catch_up(store, path):
        raise Deferred(being_written(path))
    doc = store.catalog.at(path)
    if doc and event.overwrites(path) and not store.vanished and path not in store.unreadable:
        _check_seen(seen_files.get(event.caller_id, store.folder.absolute(path)), doc, event)
    author = Author(
        event.session or "agent", "agent", f"{event.tool} by {event.agent_type}" if event.agent_type else ""
    )
    turn = ToolLease(event.caller_id, author, store.seq, doc.hash if doc else None)
    store.leases.grant_tool_lease(doc.id if doc else layout.id_of(path), path, turn, LEASE_SECONDS)


def _check_seen(seen: Seen | None, doc: Doc, event: Event) -> None:
    if seen and seen.hash != doc.hash:
        fault = "has changes that you have not seen"
    elif seen and seen.unread:
        fault = f"has lines that you have not seen, from line {seen.unread[0][0] + 1}"
    else:
        return
    raise Conflict(f"{doc.path} {fault}, and writing it whole would erase them. {event.overwrite_advice}")


def after_write(store: Store, seen_files: SeenFiles, event: Event, path: str) -> str:
    """Record the write under the session's name. Gives what the agent should be told."""
    leases, doc = store.leases, store.catalog.at(path)
    turn = leases.open_turn(path, event.caller_id)
    if not turn and leases.against(path, LeaseCredentials(session=event.session, writer=event.caller_id)):
        return ""  # Its lease ran out, and the file is another's by now. The watcher has the rest.
    turn = turn or ToolLease(
        event.caller_id, Author(event.session or "agent", "agent"), store.seq, doc.hash if doc else None
    )
    leases.grant_tool_lease(doc.id if doc else layout.id_of(path), path, turn, AFTERMATH_SECONDS)
    if path in _catch_up(store, path):
        raise Deferred(being_written(path))
    leases.close_turn(path)
    doc = store.catalog.at(path)
    if not doc or event.kind != "after_tool":
        return ""
    store.mark_managed()

    file = store.folder.absolute(path)
    seen = seen_files.get(event.caller_id, file)
    if event.overwrites(path) or (seen and seen.hash == turn.hash and not seen.unread):
        seen_files.put(event.caller_id, file, Seen(doc.hash))
    elif seen and seen.hash == turn.hash:  # An Edit shows it nothing new, and moves the lines.
        seen_files.put(event.caller_id, file, Seen(doc.hash, ((0, max(1, _line_count(store, path))),)))
    return feedback.after_write(store, doc, turn.seq)


def _line_count(store: Store, path: str) -> int:
    try:
        reading = store.folder.read(path)
    except Unreadable:
        return 0
    return len(split_lines(decode(reading.data).text)) if reading else 0


def after_read(store: Store, seen_files: SeenFiles, event: Event, path: str) -> None:
    """From any thread: it waits for no queue."""
    try:
        reading = store.folder.read(path)
    except Unreadable:
        return
    if not reading or not event.page:
        return
    file, hash = store.folder.absolute(path), digest(reading.data)
    lines = split_lines(decode(reading.data).text)
    start = event.page.first_line
    stop = len(lines) if event.page.lines is None else start + event.page.lines
    if doc := store.catalog.at(path):
        store.warmth.use([doc], store.clock.now())
        trace.note(store, event.session, "opened", sum(map(len, lines[start:stop])), [doc.id])
    # The client may show a file in ways that we do not know, so a difference counts only just after a change.
    if time.time() - reading.stat.st_ctime < MAX_DEBOUNCE_SECONDS and _differs(event.page, lines[start:stop]):
        seen_files.put(event.caller_id, file, Seen(STALE))
        return
    seen = seen_files.get(event.caller_id, file)
    seen = seen if seen and seen.hash == hash else Seen(hash, ((0, len(lines)),))
    seen_files.put(event.caller_id, file, seen.after_reading(start, stop))


def _differs(page: Page, lines: list[str]) -> bool:
    return page.content is not None and page.content.lstrip("\ufeff").split() != "".join(lines).split()


def index_loaded(
    store: Store, seen_files: SeenFiles, event: Event, index: Doc, cut: int | None = None
) -> int:
    """The session has been given the index, up to line `cut` or else the agent's own. Gives how much."""
    page, settings = page_of(index), store.settings.index
    cut = page_cut(page, settings) if cut is None else cut
    unread = () if cut is None else ((cut, len(page.lines)),)
    seen_files.load(event.caller_id, store.folder.absolute(index.path), Seen(index.hash, unread))
    return sum(len(line.text) for line in page.lines[:cut])
