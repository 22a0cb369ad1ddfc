"""`undo`, `restore` and `purge` as jobs for the queue. `revert` and `retention` do their work."""

from concurrent.futures import Future
from typing import Any

from msgspec import structs

from memd import protocol, results
from memd.errors import Invalid, NotFound
from memd.store.journal import commits as history
from memd.store.journal import retention, versions
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan import lookup, revert
from memd.store.plan.draft import Draft
from memd.store.store import Store
from memd.store.writer import lifecycle, scanner
from memd.store.writer.commit import run as run_commit
from memd.store.writer.jobs import Task
from memd.store.writer.loop import Writer
from memd.store.writes import author_of, check_writable, request_for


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
        archive = versions.Archive(store.journal)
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
    scanner.scan_all(store)
    seq = history.resolve_seq(store, params.seq, params.as_of)
    target = versions.Archive(store.journal).at(seq)
    if params.all:
        history.check_whole(store, seq)
    shown: dict[str, Any] = {"applied": params.apply or not params.all, "files": [], "kept": []}

    def with_bytes(doc: Doc | None) -> Doc | None:
        return doc and structs.replace(doc, data=versions.recorded_bytes(store.journal, doc.id, store.seq))

    if not shown["applied"]:
        now = store.draft()
        now.apply_unchecked(
            {doc.id: None for doc in store.catalog.docs() if not store.folder.exists(doc.path)}
        )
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
        lifecycle.revive(store)
    intent = ["restore", params.id, params.prune, params.seq, params.as_of]
    request = request_for(params, plan_restore, intent, f"restore {params.id or 'the store'} to commit {seq}")
    request.revives = True
    outcome = run_commit(store, [request])[request]
    if reviving and not store.fault:
        scanner.scan_all(store)
    return outcome | shown if isinstance(outcome, dict) else outcome


def purge(writer: Writer, params: protocol.Purge) -> Future[results.Purged]:
    check_writable(writer.store)
    lookup.check_id(params.id)
    if not params.yes:
        raise Invalid(f"purging {params.id} cannot be undone", "Say yes (--yes) to erase its past versions.")
    author = author_of(params)

    def run(store: Store) -> results.Purged:
        scanner.scan_all(store)
        purged = retention.purge(store, params.id)
        store.log.info("purge", id=params.id, actor=author.actor, seq=store.seq)
        return purged

    return writer.submit(Task(run=run, author=author, ids=[params.id]))
