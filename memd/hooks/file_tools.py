"""What happens around an agent's own read or write of a file in a store, by a file tool or the shell.

An agent checks that a file is unchanged before it writes, but another write can slip in between the check and
the write, and is then lost silently. A tool lease, held from the hook before the tool to the hook after it,
closes that gap.
"""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from memd.config.settings import Settings
from memd.errors import Busy, Conflict, Denied
from memd.hooks import feedback
from memd.hooks.events import Event, Page
from memd.hooks.seen_files import STALE, Seen, SeenFiles
from memd.hooks.trims import Trims
from memd.markdown.text import decode, split_lines
from memd.session import trace
from memd.store import MAX_DEBOUNCE_SECONDS, Erased, FileRead, Store, Unreadable
from memd.store.index import Index, page_of
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.model.document import Doc, digest
from memd.store.model.lease import LeaseCredentials, ToolLease
from memd.store.writer.jobs import Deferred, being_written, wait_for_lease
from memd.store.writer.loop import Writer

T = TypeVar("T")

LEASE_SECONDS = 5.0
"""How long a tool lease lasts. It has to expire, since no hook runs after the user refuses a permission."""
AFTER_WRITE_SECONDS = 0.25
"""How long the lease outlasts the write. The agent then reads the file back, and counts it all as seen."""
_AFTER_TRIM_SECONDS = 0.6
"""The same, before memd links what a trim has cut. Claude Code misses a change within 300 ms of its write."""
_AFTER_WRITE_TIMEOUT = 0.5


def check_allowed(settings: Settings, name: str, path: str) -> None:
    """Raise Denied if the settings of the store `name` forbid an agent's own tools to write to it."""
    if settings.read_only:
        raise Denied(f"the store {name} is read-only, so {path} may not be changed.")
    if settings.strict:
        raise Denied(
            f"{path} is in a store that is written only through memd. Use the memd MCP tool `add` for a new "
            "note, or `edit` to change one or its index entry (in a shell: `memctl add`, `memctl edit`)."
        )


def before_write(
    store: Store,
    seen_files: SeenFiles,
    event: Event,
    path: str,
    timeout: float,
    is_wanted: Callable[[], bool] = lambda: True,
) -> Future[None]:
    """Take the tool lease, waiting up to `timeout` for it. If the future fails, the tool is denied.

    If `is_wanted()` is false when the job's turn comes, nothing happens: no tool would use the lease.
    """

    def run(writer: Writer) -> None:
        if not is_wanted():
            return
        check_allowed(store.info.settings, store.info.name, path)
        wait_for_lease(writer.state, path, _credentials(event))
        # Record what the file holds already, without crediting it to this session.
        store.leases.finish_tool(path)
        if path in writer.scanner.scan({path: store.info.clock.monotonic()}):
            raise Deferred(being_written(path))
        doc = writer.state.catalog.at(path)
        is_readable = not store.missing and path not in store.unreadable
        _start_tool(store, seen_files, event, path, doc.hash if doc and is_readable else None)

    return _on_writer(store, event, path, run, timeout)


def before_write_beside_writer(store: Store, seen_files: SeenFiles, event: Event, path: str) -> None:
    """Like `before_write`, on the caller's thread, for when the writer is in a long write.

    Raises Busy at once if someone else holds the file, or if that write is changing it.
    """
    check_allowed(store.info.settings, store.info.name, path)
    leases, busy = store.leases, Busy(f"{path} is being written by memd")
    if path in leases.claimed:
        raise busy
    tool = _start_tool(store, seen_files, event, path, _hash_on_disk(store, path))
    if path in leases.claimed:
        leases.finish_tool(path)
        leases.grant_tool_lease(path, tool, _credentials(event), 0)
        raise busy


def _start_tool(store: Store, seen_files: SeenFiles, event: Event, path: str, hash: str | None) -> ToolLease:
    """Take the lease on a file that has this hash. Raises Conflict or Busy."""
    if hash and event.overwrites(path):
        _check_seen(seen_files.get(event.caller_id, store.folder.absolute(path)), path, hash, event)
    reason = f"{event.tool} by {event.agent_type}" if event.agent_type else ""
    tool = ToolLease(event.caller_id, _author(event, reason), store.seq, hash)
    if blocking := store.leases.grant_tool_lease(path, tool, _credentials(event), LEASE_SECONDS):
        raise blocking.refusal()
    store.leases.start_tool(path, tool)
    return tool


def _check_seen(seen: Seen | None, path: str, hash: str, event: Event) -> None:
    """Raise Conflict if overwriting the file would erase text that the agent has not seen."""
    if not seen and (event.command or not event.client.checks_overwrites) and hash != digest(b""):
        problem = "has lines that you have not seen"
    elif seen and seen.hash != hash:
        problem = "has changes that you have not seen"
    elif seen and seen.unread:
        problem = f"has lines that you have not seen, from line {seen.unread[0][0] + 1}"
    else:
        return
    raise Conflict(f"{path} {problem}, and writing it whole would erase them. {event.overwrite_advice}")


def after_write(
    store: Store, seen_files: SeenFiles, event: Event, path: str, is_wanted: Callable[[], bool] = lambda: True
) -> Future[str]:
    """Record the write under the session's name. The future has the warnings for the agent, if any."""

    def run(writer: Writer) -> str:
        catalog = writer.state.catalog
        if not is_wanted() or not (tool := _shorten_lease(store, event, path)):
            return ""
        store.leases.start_tool(path, tool)
        if path in writer.scanner.scan_finished(path):
            raise Deferred(being_written(path))
        store.leases.finish_tool(path)
        doc = catalog.at(path)
        if event.kind != "after_tool" or (event.command and tool.hash == (doc.hash if doc else None)):
            return ""
        if not doc:
            removed = None if store.missing else store.history().at(tool.seq).at(path)
            renamed = removed and catalog.doc(removed.id)
            return feedback.after_write(store, writer.recorder.draft(), removed, renamed, None)
        writer.recorder.mark_managed()
        _note_written(store, seen_files, event, path, tool, doc.hash)
        old, filed = _version_before(store, doc, tool), None
        if old and old.page and doc.page and doc.role == "index":
            filed = store.attached(Trims).after_write(writer, event, old.page, doc.page)
        if filed:
            store.leases.grant_tool_lease(path, tool, _credentials(event), _AFTER_TRIM_SECONDS)
        return feedback.after_write(store, writer.recorder.draft(), old, doc, filed)

    return _on_writer(store, event, path, run, _AFTER_WRITE_TIMEOUT)


def _version_before(store: Store, doc: Doc, tool: ToolLease) -> Doc | None:
    try:
        return store.history().at(tool.seq).doc(doc.id)
    except Erased:
        return None


def after_write_beside_writer(store: Store, seen_files: SeenFiles, event: Event, path: str) -> None:
    """Like `after_write`, on the caller's thread. The write is recorded later, so there are no warnings."""
    if tool := _shorten_lease(store, event, path):
        if hash := _hash_on_disk(store, path):
            store.leases.credit(path, hash, tool.author)
            if event.kind == "after_tool":
                _note_written(store, seen_files, event, path, tool, hash)
        store.leases.finish_tool(path)
    store.path_changed(path)


def after_write_outside_store(seen_files: SeenFiles, event: Event, file: str) -> None:
    """Note that the agent knows a file that it wrote whole, in a folder that is no store yet."""
    with contextlib.suppress(OSError):
        seen_files.put(event.caller_id, file, Seen(digest(Path(file).read_bytes())))


def _shorten_lease(store: Store, event: Event, path: str) -> ToolLease | None:
    """Return the finished tool's lease, or None if that expired and someone else holds the file now."""
    doc = store.look_up(lambda catalog: catalog.at(path))
    unfinished = store.leases.unfinished_tool(path, event.caller_id)
    tool = unfinished or ToolLease(event.caller_id, _author(event), store.seq, doc.hash if doc else None)
    return (
        None if store.leases.grant_tool_lease(path, tool, _credentials(event), AFTER_WRITE_SECONDS) else tool
    )


def _note_written(
    store: Store, seen_files: SeenFiles, event: Event, path: str, tool: ToolLease, hash: str
) -> None:
    """Note how much the agent knows of the version that it has written."""
    file = store.folder.absolute(path)
    seen = seen_files.get(event.caller_id, file)
    if event.overwrites(path) or not tool.hash or (seen and seen.hash == tool.hash and not seen.unread):
        seen_files.put(event.caller_id, file, Seen(hash))
    elif seen and seen.hash == tool.hash:
        # An Edit shows the agent nothing new, and shifts the lines, so all of them count as unread.
        on_disk = _read(store, path)
        lines = split_lines(decode(on_disk.data).text) if on_disk else []
        seen_files.put(event.caller_id, file, Seen(hash, ((0, max(1, len(lines))),)))


def _on_writer(
    store: Store, event: Event, path: str, run: Callable[[Writer], T], timeout: float
) -> Future[T]:
    return store.on_writer(run, author=_author(event), ids=[layout.id_of(path)], timeout=timeout)


def _author(event: Event, reason: str = "") -> Author:
    return Author(event.session or "agent", "agent", reason, by_agent=True)


def _credentials(event: Event) -> LeaseCredentials:
    return LeaseCredentials(session=event.session, caller_id=event.caller_id, is_shell=bool(event.command))


def _read(store: Store, path: str) -> FileRead | None:
    try:
        return store.folder.read(path)
    except Unreadable:
        return None


def _hash_on_disk(store: Store, path: str) -> str | None:
    return digest(on_disk.data) if (on_disk := _read(store, path)) else None


def after_read(store: Store, seen_files: SeenFiles, event: Event, path: str) -> None:
    """Note which lines of the file the agent has now seen. This does not wait for the writer."""
    on_disk = _read(store, path)
    if not on_disk or not event.page:
        return
    file, hash = store.folder.absolute(path), digest(on_disk.data)
    lines = split_lines(decode(on_disk.data).text)
    start = event.page.first_line
    stop = len(lines) if event.page.lines is None else start + event.page.lines
    if doc := store.look_up(lambda catalog: catalog.at(path)):
        store.usage.use([doc], store.info.clock.now())
        trace.note(store, event.session, "opened", sum(map(len, lines[start:stop])), [doc.id])
    # An agent may reformat what it shows, so a difference counts as stale only just after the file changed.
    just_changed = abs(time.time() - on_disk.stat.st_ctime) < MAX_DEBOUNCE_SECONDS
    if just_changed and _differs(event.page, lines[start:stop]):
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
    """Note that the session has the index up to line `cut`, or the budget's cut. Returns the characters."""
    page = page_of(index)
    cut = (
        store.look_up(lambda catalog: Index(catalog, store.index_settings, page)).cut if cut is None else cut
    )
    unread = ((cut, len(page.lines)),) if cut < len(page.lines) else ()
    seen_files.load(event.caller_id, store.folder.absolute(index.path), Seen(index.hash, unread))
    return sum(len(line.text) for line in page.lines[:cut])
