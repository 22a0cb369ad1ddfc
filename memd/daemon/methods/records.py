"""The methods that read and change records, and their history."""

from concurrent.futures import Future

from memd import protocol, results
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Queued, queued, short_read
from memd.errors import MemdError
from memd.session import trace
from memd.store import Store, reads, rewinds, writes

_MAX_ADDS_COMPARED = 3
"""A commit with more adds than this is a bulk import, and gets no `similar`."""


def _get(store: Store, params: protocol.Get) -> results.Record:
    record = reads.get(store, params)
    chars = len(record["text"] if params.section is None else record["body"])
    trace.note(store, params.session, "opened", chars, [record["id"]])
    return record


def _commit(context: Context, store: Store, params: protocol.Commit) -> Future[results.Committed]:
    """Queue a commit. The answer to an add also lists similar records, which are found outside the queue."""
    committed = writes.commit(store, params)
    added = [change.id for change in params.changes if isinstance(change, protocol.Add)]
    if not 0 < len(added) <= _MAX_ADDS_COMPARED:
        return committed
    services, answer = context.services, Future[results.Committed]()

    def answer_with_similar() -> None:
        result, similar = committed.result(), {}
        try:
            for id in added if result["changed"] else ():
                similar.update({each["id"]: each for each in services.engine.neighbours(store, id)})
        except Exception as error:  # The commit succeeded, so the answer must not become an error.
            if not isinstance(error, MemdError):
                services.log.error("internal", exc_info=error)
        answer.set_result({**result, "similar": list(similar.values())})

    def when_committed(_: object) -> None:
        if error := committed.exception():
            answer.set_exception(error)
        else:
            services.readers.submit(answer_with_similar)

    committed.add_done_callback(when_committed)
    return answer


HANDLERS: dict[str, Handler] = {
    "get": short_read(_get),
    "list": short_read(reads.listing),
    "history": short_read(reads.history),
    "diff": short_read(reads.diff),
    "commit": Queued(_commit),
    "lease": queued(writes.lease),
    "undo": queued(rewinds.undo),
    "restore": queued(rewinds.restore),
    "purge": queued(rewinds.purge),
}
