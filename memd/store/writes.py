"""Turning a client's request into a job. Nothing here blocks: each gives the future of its answer."""

from collections.abc import Callable
from concurrent.futures import Future

from msgspec import json

from memd import errors, limits, protocol, results, times
from memd.errors import Invalid
from memd.store.leases import LeaseCredentials
from memd.store.model.commit import Author
from memd.store.model.document import digest
from memd.store.plan import changes, lookup, request_checks
from memd.store.plan.draft import Draft
from memd.store.store import Store
from memd.store.writer import scanner
from memd.store.writer.jobs import CommitJob, Task, wait_for_lease
from memd.store.writer.loop import Writer

_LEASE_SECONDS = 300.0


def author_of(params: protocol.Write, reason: str = "") -> Author:
    return Author(params.actor or params.session or "client", "client", params.reason or reason)


def request_for(
    params: protocol.Write, plan: Callable[[Draft], None], intent: object, reason: str = ""
) -> CommitJob:
    """`intent` is what a retry under the same key has to repeat."""
    return CommitJob(
        plan=plan,
        author=author_of(params, reason),
        claim=LeaseCredentials(params.lease, params.session),
        key=params.key,
        fingerprint=params.key and digest(json.encode(intent, order="sorted")),
    )


def check_writable(store: Store) -> None:
    if store.settings.read_only:
        raise errors.Denied(f"the store {store.name} is read-only", "Change `read_only` in the config.")


def commit(writer: Writer, params: protocol.Commit) -> Future[results.Committed]:
    check_writable(writer.store)
    request_checks.check(params.changes)
    actor = author_of(params).actor
    request = request_for(params, lambda draft: changes.apply(draft, params.changes, actor), params.changes)
    request.ids = [change.id for change in params.changes]
    return writer.submit(request)


def manage(writer: Writer, params: protocol.Init) -> Future[None]:
    def run(store: Store) -> None:
        scanner.scan_all(store, patient=not store.vanished)
        store.mark_managed()

    return writer.submit(Task(run=run, author=author_of(params)))


def lease(writer: Writer, params: protocol.Lease) -> Future[results.Lease]:
    check_writable(writer.store)
    lookup.check_id(params.id)
    ttl = times.parse_duration(params.ttl) if isinstance(params.ttl, str) else params.ttl
    seconds = _LEASE_SECONDS if ttl is None else ttl
    if not 0 < seconds <= limits.LEASE_SECONDS:
        raise Invalid("a lease lasts more than 0 s and at most a day", "Take a shorter one, and renew it.")
    author, claim = author_of(params), LeaseCredentials(params.lease, params.session)

    def take(store: Store) -> results.Lease:
        if not store.catalog.doc(params.id):
            scanner.scan_all(store)
        if store.vanished:
            raise store.refusal()
        doc = store.catalog.doc(params.id)
        if not doc or doc.role == "overflow":
            raise lookup.not_found(store.catalog, params.id)
        wait_for_lease(store, doc.path, claim)
        granted = store.leases.grant(doc.id, doc.path, author.actor, claim, seconds)
        store.log.info("lease", id=doc.id, actor=author.actor, seq=store.seq)
        return {**granted.shown(), "token": granted.token}

    def release(store: Store) -> results.Lease:
        held = next((held for held in store.leases.current() if held.id == params.id), None)
        if not held:  # It has expired, or this is a retry.
            return {"id": params.id, "holder": "", "expires": times.iso(store.clock.now()), "released": False}
        if held.token != params.release:
            raise held.refusal()
        store.leases.release(held)
        return {**held.shown(), "released": True}

    return writer.submit(
        Task(run=take if params.release is None else release, author=author, ids=[params.id])
    )
