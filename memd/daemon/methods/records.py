"""The methods that read and change records, and their history."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from typing import TypeVar

from memd import protocol, results
from memd.daemon.context import Context, Services
from memd.daemon.handlers import Handler, Ordered, Queued, is_large, naming_other_scopes, queued, short_read
from memd.daemon.methods import oversight
from memd.daemon.threads import in_own_thread
from memd.errors import Denied, Invalid, MemdError
from memd.hooks import file_tools, own_writes, reminders
from memd.markdown.sanitize import sanitize
from memd.projects import known_stores, listing
from memd.session import corrections, trace
from memd.store import Store, reads, remains, rewinds, writes
from memd.store.model import layout
from memd.upkeep.citations.checker import Checker

T = TypeVar("T")

_SHOWN_WHOLE_CHARS = 8000
"""No agent cuts a tool's result that is this short."""
_MAX_CHANGES_REVIEWED = 50
_MAX_ADDS_COMPARED = 3
"""A commit with more adds than this is a bulk import, and gets no `similar`."""


def _get(store: Store, params: protocol.Get) -> results.Record:
    record = reads.get(store, params)
    chars = len(record["text"] if params.section is None else record["body"])
    trace.note(store, params.session, "opened", chars, [record["id"]])
    is_current = params.seq is None and params.as_of is None
    if is_current and (notice := store.attached(Checker).notice(record["id"], params.session)):
        record["warnings"].append(notice)
    return record


def _commit(context: Context, store: Store, params: protocol.Commit) -> Future[results.Committed]:
    """Queue a commit. What its writer should also see is found afterwards, outside the queue."""
    committed, services = writes.commit(store, params), context.services
    may_add = any(map(_may_add, params.changes))
    if not (may_add or params.session) or len(params.changes) > _MAX_CHANGES_REVIEWED:
        return committed

    def add_reminders(result: results.Committed) -> None:
        if any(isinstance(change, protocol.Add) for change in params.changes):
            result["similar"] = []
        if not result["changed"]:
            return
        history, seq = store.history(), result["seq"]
        docs = [doc for each in result["records"] if (doc := store.doc(each["id"])) and doc.role == "record"]
        texts = {doc.id: own_writes.texts(history, doc.id, seq) for doc in docs}
        added = [doc for doc in docs if not texts[doc.id][0]]
        if 0 < len(added) <= _MAX_ADDS_COMPARED:
            found = [services.engine.neighbours(store, doc.id) for doc in added]
            result["similar"] = list({each["id"]: each for notes, _ in found for each in notes}.values())
            if any(timed_out for _, timed_out in found):
                result["similar_timed_out"] = True
        if session := params.session:
            file_tools.after_commit(store, services.seen_files, session, seq)
            rewritten = docs if layout.INDEX_ID not in history.files_changed(seq) else []
            lines = [
                line for doc in rewritten for line in reminders.own_entry(store, session, doc, *texts[doc.id])
            ]
            if lines := lines + [line for doc in docs for line in reminders.to_add_cues(store, session, doc)]:
                result["reminders"] = lines

    return _then(services, committed, add_reminders)


def _may_add(change: protocol.Change) -> bool:
    is_new_file = isinstance(change, protocol.Put) and not change.if_rev
    return (
        is_new_file
        or isinstance(change, protocol.Add)
        or (isinstance(change, protocol.Edit) and change.create)
    )


def _purge(context: Context, store: Store, params: protocol.Purge) -> Future[results.Purged]:
    def erase_traces(result: results.Purged) -> None:
        result["warnings"] = [*_erase_traces(), *result["warnings"]]

    return _then(context.services, rewinds.purge(store, params), erase_traces)


async def _purge_all(context: Context, params: protocol.PurgeAll) -> results.Purged:
    if not params.is_owners:
        raise Denied("only the owner erases a store's history", "Ask the user to run it in a terminal.")
    if not params.yes:
        raise Invalid("erasing a store's history cannot be undone", "Pass --yes to erase it.")
    registry = context.registry
    known = (await registry.choose(params)).store
    is_in_use = await in_own_thread(
        lambda: known_stores.has_index(known.path) and not listing.is_excluded(known.path, registry.config)
    )
    if is_in_use:
        result = await asyncio.wrap_future(rewinds.purge_all(await context.store(params), params))
    else:
        versions = await in_own_thread(lambda: remains.count_versions(known.path))
        await registry.erase(known)
        result = {"id": known.name, "versions": versions, "warnings": []}
    result["warnings"] += await in_own_thread(_erase_traces)
    return result


def _erase_traces() -> list[str]:
    return [f"the trace {file} may still hold a search for the text" for file in trace.erase_queries()]


def _then(services: Services, written: Future[T], finish: Callable[[T], None]) -> Future[T]:
    """Return a future of the write's result, which `finish` first adds to, outside the queue."""
    answer = Future[T]()

    def run() -> None:
        result = copy(written.result())  # A retry in the same batch shares the original.
        try:
            finish(result)
        except Exception as error:  # The write succeeded, so the answer must not become an error.
            if not isinstance(error, MemdError):
                services.log.error("internal", exc_info=error)
        answer.set_result(result)

    def when_written(_: object) -> None:
        if error := written.exception():
            answer.set_exception(error)
        else:
            services.readers.submit(run)

    written.add_done_callback(when_written)
    return answer


async def _get_and_note(context: Context, params: protocol.Get) -> results.Record:
    """Return a record, and note that a session which gets all of it has seen it."""
    store = await context.store(params)
    retracting = await oversight.retracting_stores(context.registry, params, store)

    def get() -> results.Record:
        seq, record = store.seq, _get(store, params)
        record["warnings"] += corrections.for_text(
            retracting, f"{record['text']}\n{record['hook']}", record["id"]
        )
        is_whole = params.section is None and params.seq is None and params.as_of is None
        if params.session and is_whole and len(record["text"]) <= _SHOWN_WHOLE_CHARS:
            file, text = store.folder.absolute(record["path"]), record["text"]
            context.services.seen_files.show_to_session(params.session, file, text, sanitize(text), seq)
        return record

    return await asyncio.to_thread(get)


def _gets_much(store: Store, params: protocol.Get) -> bool:
    return params.seq is not None or params.as_of is not None or is_large(store.doc(params.id))


def _reads_much(store: Store, params: protocol.Read) -> bool:
    return is_large(store.look_up(lambda catalog: catalog.at(params.path)))


HANDLERS: dict[str, Handler] = {
    "get": Ordered(naming_other_scopes(_get_and_note), _gets_much),
    "read": short_read(reads.read, _reads_much),
    "list": short_read(reads.listing),
    "history": short_read(reads.history),
    "sessions": short_read(reads.sessions),
    "diff": short_read(reads.diff, lambda *_: True),
    "commit": Queued(_commit),
    "lease": queued(writes.lease),
    "undo": queued(rewinds.undo),
    "restore": queued(rewinds.restore),
    "purge": Queued(_purge),
    "purge_all": Ordered(_purge_all),
}
