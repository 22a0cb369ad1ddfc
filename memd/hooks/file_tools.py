"""What happens around an agent's own read or write of a file in a store, by a file tool or the shell.

An agent checks that a file is unchanged before it writes, but another write can slip in between the check and
the write, and is then lost silently. A tool lease, held from the hook before the tool to the hook after it,
closes that gap. Whatever gets past it, `own_writes` finds afterwards.
"""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from memd.config.settings import Settings
from memd.errors import Busy, Conflict, Denied
from memd.hooks import feedback, own_writes
from memd.hooks.events import Event
from memd.hooks.own_writes import OwnWrites
from memd.hooks.seen_files import Seen, SeenFiles, first_unseen, key_of, keys_in_output, keys_of
from memd.hooks.trims import Trims
from memd.markdown import budget
from memd.markdown.text import decode, lines_of
from memd.session import trace
from memd.store import Erased, FileRead, Store, Unreadable
from memd.store.index import page_of
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.model.document import Doc, digest
from memd.store.model.lease import LeaseCredentials, ToolLease
from memd.store.writer import overwriting
from memd.store.writer.jobs import Deferred, being_written, wait_for_lease
from memd.store.writer.loop import Writer

T = TypeVar("T")
Reviewed = tuple[str, tuple[Doc, str, str] | None]
"""The warnings for the agent. If it wrote a note, also that note, and its texts before and after."""

LEASE_SECONDS = 5.0
"""How long a tool lease lasts. It has to expire, since not every agent says that the user has refused."""
PROMPT_SECONDS = 120.0
"""How long it lasts at most while the user is asked. Other writers of the file are refused meanwhile."""
AFTER_WRITE_SECONDS = 0.25
"""How long the lease outlasts the write. The agent then reads the file back, and counts it all as seen."""
_BEFORE_OWN_CHANGE_SECONDS = 0.6
"""The same, before memd changes the file itself. Claude Code misses a change within 300 ms of its write."""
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
        _start_tool(store, seen_files, event, path)

    return _on_writer(store, event, path, run, timeout)


def before_write_beside_writer(store: Store, seen_files: SeenFiles, event: Event, path: str) -> None:
    """Like `before_write`, on the caller's thread, for when the writer is in a long write.

    Raises Busy at once if someone else holds the file, or if that write is changing it.
    """
    check_allowed(store.info.settings, store.info.name, path)
    leases, busy = store.leases, Busy(f"{path} is being written by memd")
    if path in leases.claimed:
        raise busy
    tool = _start_tool(store, seen_files, event, path)
    if path in leases.claimed:
        leases.finish_tool(path)
        leases.grant_tool_lease(path, tool, _credentials(event), 0)
        raise busy


def _start_tool(store: Store, seen_files: SeenFiles, event: Event, path: str) -> ToolLease:
    """Take the lease on a file. Raises Conflict or Busy."""
    file, seq = store.folder.absolute(path), store.seq
    if event.overwrites(path) and (on_disk := _read(store, path)):
        shown = seen_files.lines_in(event.caller_id, store.folder.absolute(""))
        _check_seen(seen_files.get(event.caller_id, file), shown, path, decode(on_disk.data).text, event)
    reason = f"{event.tool} by {event.agent_type}" if event.agent_type else ""
    tool = ToolLease(event.caller_id, _author(event, reason))
    if blocking := store.leases.grant_tool_lease(path, tool, _credentials(event), LEASE_SECONDS):
        raise blocking.refusal()
    store.leases.start_tool(path, tool)
    seen_files.update(event.caller_id, file, lambda seen: structs.replace(seen, writing_since=seq))
    return tool


def _check_seen(seen: Seen, in_store: frozenset[int], path: str, text: str, event: Event) -> None:
    """Raise Conflict if overwriting the file would erase text or changes that the agent has not seen."""
    unseen = first_unseen(text, in_store)
    if text.strip() and not seen.lines <= keys_of(lines_of(text)):
        problem = "has changes that you have not seen"
    elif unseen:
        problem = "has lines that you have not seen" + (f", from line {unseen}" if seen.lines else "")
    else:
        return
    raise Conflict(f"{path} {problem}, and writing it whole would erase them. {event.overwrite_advice}")


def after_write(
    store: Store, seen_files: SeenFiles, event: Event, path: str, is_wanted: Callable[[], bool] = lambda: True
) -> Future[Reviewed]:
    """Record the write under the session's name."""

    def run(writer: Writer) -> Reviewed:
        if not is_wanted():
            return "", None
        if tool := _shorten_lease(store, event, path):
            store.leases.start_tool(path, tool)
        if path in writer.scanner.scan_finished(path):
            raise Deferred(being_written(path))
        if tool:
            store.leases.finish_tool(path)
        seen = seen_files.get(event.caller_id, store.folder.absolute(path))
        return _review(store, writer, seen_files, seen, event, path, tool)

    return _on_writer(store, event, path, run, _AFTER_WRITE_TIMEOUT)


def _review(
    store: Store,
    writer: Writer,
    seen_files: SeenFiles,
    seen: Seen,
    event: Event,
    path: str,
    tool: ToolLease | None,
) -> Reviewed:
    """Note what the tool wrote, and put back what it erased unseen.

    `seen` is what the agent knew of the file when it wrote.
    """
    file, history = store.folder.absolute(path), store.history()
    since, seen = seen.writing_since, structs.replace(seen, writing_since=None)
    writes, told = [], []
    if event.kind == "after_tool" and not store.missing:
        with contextlib.suppress(Erased):
            writes = store.attached(OwnWrites).find(writer, event, path, since, _author(event))
        if writes or event.surely_wrote:
            writer.recorder.mark_managed()
    if not writes:
        seen_files.update(event.caller_id, file, lambda now: structs.replace(now, writing_since=None))
        after_write_unrecorded(seen_files, event, path, file)  # The store may have been adopted with it.
        return "", None
    id, start = writes[0].id, writes[0].seq - 1 if since is None else since
    at_start = history.kept_text(id, start)
    # Claude Code reads the file back after its own write, and would take memd's change for one that it knows.
    must_wait = event.client.reads_back and not event.command
    elsewhere = seen_files.lines_in(event.caller_id, store.folder.absolute(""))
    for write in writes:
        overwrite = (
            None if store.generator else own_writes.unseen_erased(event, seen, elsewhere, write, at_start)
        )
        # An earlier write during a command may have been an editor's.
        if write is writes[-1]:
            seen = seen.after_writing(write.before, write.after, write.seq)
        if overwrite and not store.info.settings.read_only:
            now_as = None if must_wait else _credentials(event)
            told.append(own_writes.put_back(store, writer, write, overwrite, now_as))
        else:
            overwriting.note(writer.state, id, write.seq, overwrite)
    seen_files.update(event.caller_id, file, lambda _: seen)
    old, new = history.at(writes[0].seq - 1).doc(id), writer.state.catalog.doc(id)
    filed = None
    if old and old.page and new and new.page and new.role == "index":
        filed = store.attached(Trims).after_write(writer, event, old.page, new.page)
    if tool and (filed or (told and must_wait)):
        store.leases.grant_tool_lease(path, tool, _credentials(event), _BEFORE_OWN_CHANGE_SECONDS)
    warnings = feedback.after_write(store, writer.recorder.draft(), old, new, [*told, *filter(None, [filed])])
    return warnings, (new, writes[0].before, writes[-1].after) if new and new.role == "record" else None


def after_write_beside_writer(store: Store, seen_files: SeenFiles, event: Event, path: str) -> None:
    """Like `after_write`, on the caller's thread. The rest waits for the writer, so there are no warnings."""
    if tool := _shorten_lease(store, event, path):
        if on_disk := _read(store, path):
            store.leases.credit(path, digest(on_disk.data), tool.author)
        store.leases.finish_tool(path)
    file = store.folder.absolute(path)
    seen = seen_files.get(event.caller_id, file)
    after_write_unrecorded(seen_files, event, path, file)

    def run(writer: Writer) -> None:
        writer.scanner.scan_finished(path)
        _review(store, writer, seen_files, seen, event, path, None)

    store.on_writer(run)


def after_commit(store: Store, seen_files: SeenFiles, session: str, seq: int) -> None:
    """Note that a session knows the lines that its own request has written."""
    history = store.history()
    for id in () if seen_files.has_sub_agents(session) else history.files_changed(seq):
        if doc := store.doc(id):
            before, after = own_writes.texts(history, id, seq)
            written = partial(Seen.after_writing, before=before, after=after, seq=seq)
            seen_files.update(session, store.folder.absolute(doc.path), written)


def after_write_unrecorded(seen_files: SeenFiles, event: Event, path: str, file: str) -> None:
    """Note that the agent knows a file, if it wrote it whole, where history cannot yet say what it wrote."""
    if event.surely_wrote and event.overwrites(path):
        with contextlib.suppress(OSError):
            text = decode(Path(file).read_bytes()).text
            seen_files.show(event.caller_id, file, text, text, 1)


def _shorten_lease(store: Store, event: Event, path: str) -> ToolLease | None:
    """Return the finished tool's lease, or None if that expired and someone else holds the file now."""
    tool = store.leases.unfinished_tool(path, event.caller_id) or ToolLease(event.caller_id, _author(event))
    is_blocked = store.leases.grant_tool_lease(path, tool, _credentials(event), AFTER_WRITE_SECONDS)
    return None if is_blocked else tool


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


def after_read(store: Store, seen_files: SeenFiles, event: Event, path: str) -> bool:
    """Note which lines of the file the tool has shown. Return whether there were any. This does not wait."""
    seq, on_disk = store.seq, _read(store, path)
    if not on_disk or not event.shown:
        return False
    text, shown = decode(on_disk.data).text, keys_in_output(event.shown)
    if not (chars := sum(len(line) + 1 for line in lines_of(text) if line.strip() and key_of(line) in shown)):
        return False
    if doc := store.look_up(lambda catalog: catalog.at(path)):
        store.usage.use([doc], store.info.clock.now())
        trace.note(store, event.session, "opened", chars, [doc.id])
    file = store.folder.absolute(path)
    seen_files.update(event.caller_id, file, lambda seen: seen.after_reading(text, shown, seq))
    return True


def index_loaded(store: Store, seen_files: SeenFiles, event: Event, index: Doc, given: str = "") -> int:
    """Note that the session was `given` this text, or else has loaded the index. Return the characters."""
    page, settings = page_of(index), store.index_settings
    if not given and event.client.hides_comments:
        given = "\n".join(budget.loaded_lines(page.text, settings.max_lines, settings.max_chars))
    given = given or page.text
    seen_files.load(event.caller_id, store.folder.absolute(index.path), page.text, given, store.seq)
    return len(given)
