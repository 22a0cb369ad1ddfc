"""Turning a client's request into a job. Nothing here blocks: each gives the future of its answer."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from msgspec import json, structs

from memd import errors, limits, protocol, results, times
from memd.errors import Invalid, NotFound
from memd.store import changes, history, layout, lookup, opening, past, retention, revert, scan
from memd.store.commit import run as run_commit
from memd.store.doc import Doc, digest
from memd.store.draft import Draft
from memd.store.jobs import Request, Task, Wait
from memd.store.journal import Author
from memd.store.leases import Claim
from memd.store.store import Store
from memd.store.writer import Writer

_LEASE_SECONDS = 300.0


def author_of(params: protocol.Write, reason: str = "") -> Author:
    return Author(params.actor or params.session or "client", "client", params.reason or reason)


def request_for(
    params: protocol.Write, plan: Callable[[Draft], None], intent: object, reason: str = ""
) -> Request:
    """`intent` is what a retry under the same key has to repeat."""
    return Request(
        plan=plan,
        author=author_of(params, reason),
        claim=Claim(params.lease, params.session),
        key=params.key,
        fingerprint=params.key and digest(json.encode(intent, order="sorted")),
    )


def check_writable(store: Store) -> None:
    if store.settings.read_only:
        raise errors.Denied(f"the store {store.name} is read-only", "Change `read_only` in the config.")


def commit(writer: Writer, params: protocol.Commit) -> Future[results.Committed]:
    check_writable(writer.store)
    changes.check(params.changes)
    actor = author_of(params).actor
    request = request_for(params, lambda draft: changes.apply(draft, params.changes, actor), params.changes)
    request.ids = [change.id for change in params.changes]
    return writer.submit(request)


def manage(writer: Writer, params: protocol.Init) -> Future[None]:
    def run(store: Store) -> None:
        scan.scan_all(store, patient=not store.vanished)
        store.mark_managed()

    return writer.submit(Task(run=run, author=author_of(params)))


def lease(writer: Writer, params: protocol.Lease) -> Future[results.Lease]:
    check_writable(writer.store)
    lookup.check_id(params.id)
    ttl = times.parse_duration(params.ttl) if isinstance(params.ttl, str) else params.ttl
    seconds = _LEASE_SECONDS if ttl is None else ttl
    if not 0 < seconds <= limits.LEASE_SECONDS:
        raise Invalid("a lease lasts more than 0 s and at most a day", "Take a shorter one, and renew it.")
    author, claim = author_of(params), Claim(params.lease, params.session)

    def take(store: Store) -> results.Lease:
        if not store.catalog.doc(params.id):
            scan.scan_all(store)
        if store.vanished:
            raise store.refusal()
        doc = store.catalog.doc(params.id)
        if not doc or doc.role == "overflow":
            raise lookup.not_found(store.catalog, params.id)
        if other := store.leases.against(doc.path, claim):
            raise Wait(other.refusal(), lambda: store.leases.against(other.path, claim) is not None)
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


def undo(writer: Writer, params: protocol.Undo) -> Future[results.Committed]:
    store = writer.store
    check_writable(store)
    if (params.seq is None) == (params.by is None) or (params.since is not None and params.by is None):
        raise Invalid(
            "give either a commit (seq), or an actor (by) with an optional time (since)",
            "See `memctl history`.",
        )

    def plan(draft: Draft) -> None:
        if params.seq is not None:
            commits = [history.commit_at(store, params.seq)]
        elif not (commits := history.select(store, by=params.by, since=params.since)):
            raise NotFound(f"there is no commit by {params.by} to undo", "`memctl history` shows the actors.")
        archive = past.Archive(store.journal)
        for commit in commits:
            history.check_whole(store, commit["seq"] - 1)
            revert.undo(draft, archive, commit, history.files_changed(store, commit["seq"]))

    what = f"commit {params.seq}" if params.by is None else f"the commits by {params.by}"
    return writer.submit(
        request_for(params, plan, ["undo", params.seq, params.by, params.since], f"undo {what}")
    )


def restore(writer: Writer, params: protocol.Restore) -> Future[results.Restored]:
    check_writable(writer.store)
    if (params.id is None) != params.all or (params.prune and not params.all):
        raise Invalid("give either an id, or all with an optional prune", "See `memctl restore --help`.")
    if params.id is not None:
        lookup.check_id(params.id)
    ids = [params.id] if params.id else []
    return writer.submit(Task(run=lambda store: _restore(store, params), author=author_of(params), ids=ids))


def _restore(store: Store, params: protocol.Restore) -> Any:
    scan.scan_all(store)
    seq = history.resolve_seq(store, params.seq, params.as_of)
    target = past.Archive(store.journal).at(seq)
    if params.all:
        history.check_whole(store, seq)
    shown: dict[str, Any] = {"applied": params.apply or not params.all, "files": [], "kept": []}

    def with_bytes(doc: Doc | None) -> Doc | None:
        return doc and structs.replace(doc, data=past.recorded_bytes(store.journal, doc.id, store.seq))

    if not shown["applied"]:
        now = store.draft()
        now.assume({doc.id: None for doc in store.catalog.docs() if not store.folder.exists(doc.path)})
        plan, shown["kept"] = revert.differences(now, target, params.prune)
        shown["files"] = [
            history.file_change(with_bytes(now.doc(id)), doc) for id, doc in sorted(plan.items())
        ]
        return {"seq": store.seq, "records": [], "warnings": [], "overflow": [], "changed": False, **shown}

    def plan_restore(draft: Draft) -> None:
        if params.id is not None:
            revert.restore(draft, target, params.id)
        else:
            plan, shown["kept"] = revert.differences(draft, target, params.prune)
            revert.restore_all(draft, plan)
        shown["files"] = [history.file_change(with_bytes(old), new) for _, old, new in draft.differences()]

    reviving = not store.folder.exists(layout.INDEX)
    if reviving:
        opening.revive(store)
    intent = ["restore", params.id, params.prune, params.seq, params.as_of]
    request = request_for(params, plan_restore, intent, f"restore {params.id or 'the store'} to commit {seq}")
    request.revives = True
    outcome = run_commit(store, [request])[request]
    if reviving and not store.fault:
        scan.scan_all(store)
    return outcome | shown if isinstance(outcome, dict) else outcome


def purge(writer: Writer, params: protocol.Purge) -> Future[results.Purged]:
    check_writable(writer.store)
    lookup.check_id(params.id)
    if not params.yes:
        raise Invalid(f"purging {params.id} cannot be undone", "Say yes (--yes) to erase its past versions.")
    author = author_of(params)

    def run(store: Store) -> results.Purged:
        scan.scan_all(store)
        purged = retention.purge(store, params.id)
        store.log.info("purge", id=params.id, actor=author.actor, seq=store.seq)
        return purged

    return writer.submit(Task(run=run, author=author, ids=[params.id]))
