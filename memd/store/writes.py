"""The write methods. Each checks a client's request, queues a job, and returns the job's future at once."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from msgspec import json
from msgspec.structs import replace

from memd import errors, limits, protocol, results, times
from memd.errors import Invalid
from memd.markdown.credentials import redact
from memd.store.draft import Draft
from memd.store.journal import retention
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.model.document import digest
from memd.store.model.lease import LeaseCredentials
from memd.store.plan import changes, lookup, request_checks
from memd.store.store import Store
from memd.store.writer.changed_paths import EVERYTHING
from memd.store.writer.jobs import MANY_FILES, CommitJob, wait_for_lease
from memd.store.writer.loop import Writer

_DEFAULT_LEASE_SECONDS = 300.0


def author_of(params: protocol.Write, reason: str = "") -> Author:
    """Return who makes this request. `reason` is the default for one that gives none."""
    # History is permanent, and is printed, so a credential must not get into it this way either.
    given = params.reason and redact(params.reason)
    return Author(params.actor or params.session or "client", "client", given or reason, not params.is_owners)


def job_for(
    params: protocol.Write, plan: Callable[[Draft], None], intent: object, reason: str = ""
) -> CommitJob:
    """Return the job that commits `plan` for this request.

    `intent` is any JSON value that identifies what was asked. A retry under the same key must repeat it.
    """
    return CommitJob(
        plan=plan,
        author=author_of(params, reason),
        credentials=LeaseCredentials(params.lease, params.session),
        key=params.key,
        fingerprint=params.key and digest(json.encode(intent, order="sorted")),
    )


def check_writable(store: Store) -> None:
    if store.info.settings.read_only:
        raise errors.Denied(f"the store {store.info.name} is read-only", "Change `read_only` in the config.")


def commit(store: Store, params: protocol.Commit) -> Future[results.Committed]:
    check_writable(store)
    by_id = [_with_ids(store, change) for change in params.changes]
    request_checks.check(by_id)
    actor = author_of(params).actor
    plan = partial(changes.apply, changes=by_id, actor=actor, by_agent=params.is_from_agent)
    job = job_for(params, plan, params.changes)
    job.ids = [protocol.target_of(change) for change in by_id]
    job.may_be_long = len(by_id) > MANY_FILES
    return store.commit(job)


def _with_ids(store: Store, change: protocol.Change) -> protocol.Change:
    """Return the change with the id of each existing record that it names by its path or in another form."""
    if isinstance(change, protocol.Put):
        return change
    if isinstance(change, protocol.Move) and "/" in change.path and layout.is_plain_path(change.path):
        folder, _, name = change.path.rpartition("/")
        change = replace(change, path=f"{store.folder.spelling_of(folder)}/{name}")
    if not isinstance(change, protocol.Add):
        is_plain_id = change.id.isascii() and not layout.is_markdown(change.id)
        return change if is_plain_id else replace(change, id=store.id_for(change.id))
    return replace(change, supersedes=store.id_for(change.supersedes)) if change.supersedes else change


def manage(store: Store, params: protocol.Init) -> Future[None]:
    """Record the files as they are, and mark the store as managed."""

    def run(writer: Writer) -> None:
        others = store.folder.plain_files() if params.all_files else []
        writer.scanner.scan_now([EVERYTHING, *others], debounce=not store.missing)
        writer.recorder.mark_managed()

    return store.on_writer(run, author=author_of(params))


def lease(store: Store, params: protocol.Lease) -> Future[results.Lease]:
    """Take or renew a lease, or release it."""
    check_writable(store)
    params = replace(params, id=store.id_for(params.id))
    ttl = times.parse_duration(params.ttl) if isinstance(params.ttl, str) else params.ttl
    seconds = _DEFAULT_LEASE_SECONDS if ttl is None else ttl
    if not 0 < seconds <= limits.LEASE_SECONDS:
        raise Invalid("a lease lasts more than 0 s and at most a day", "Take a shorter one, and renew it.")
    author, credentials = author_of(params), LeaseCredentials(params.lease, params.session)

    def take(writer: Writer) -> results.Lease:
        state = writer.state
        if not state.catalog.doc(params.id):
            writer.scanner.scan_all()
        if state.missing:
            raise state.offline_error()
        doc = state.catalog.doc(params.id)
        if not doc or doc.role == "overflow":
            raise lookup.not_found(state.catalog, params.id)
        wait_for_lease(state, doc.path, credentials)
        granted = state.leases.grant(doc.id, doc.path, author.actor, credentials, seconds)
        store.info.log.info("lease", id=doc.id, actor=author.actor, seq=state.seq)
        return {**granted.to_json(), "token": granted.token}

    def release(writer: Writer) -> results.Lease:
        leases = writer.state.leases
        held = next((held for held in leases.current() if held.id == params.id), None)
        if not held:  # The lease has expired, or this is a retry.
            now = times.iso(store.info.clock.now())
            return {"id": params.id, "holder": "", "expires": now, "released": False}
        if held.token != params.release:
            raise held.refusal()
        leases.release(held)
        return {**held.to_json(), "released": True}

    return store.on_writer(take if params.release is None else release, author=author, ids=[params.id])


def prune(store: Store) -> Future[int]:
    """Drop the history that the settings no longer keep. Yields the number of versions dropped."""

    def run(writer: Writer) -> int:
        state = writer.state
        settings, now = store.info.settings.history, store.info.clock.monotonic()
        seen_old = retention.add_age(state.journal, state.seq, now - state.aged_at, settings.keep)
        state.aged_at = now
        if now - state.opened_at >= settings.keep:
            seen_old = state.seq  # Those of this run go by `cautious_now`.
        return retention.prune(state.journal, settings, state.seq, state.cautious_now(), seen_old)

    return store.on_writer(run, may_be_long=True)
