"""The write methods that work on history: `undo`, `restore` and `purge`."""

import contextlib
import os
import shlex
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, cast

from msgspec import structs

from memd import phrases, protocol, results
from memd.errors import Invalid, NotFound
from memd.phrases import Hint
from memd.projects import known_stores
from memd.store import remains
from memd.store.draft import Draft
from memd.store.files.swap import Swap
from memd.store.journal import retention
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan import revert
from memd.store.reads import file_change
from memd.store.state import State
from memd.store.store import Store
from memd.store.writer import backups, lifecycle
from memd.store.writer.jobs import Deferred, being_written
from memd.store.writer.loop import Writer
from memd.store.writes import author_of, check_writable, job_for


def undo(store: Store, params: protocol.Undo) -> Future[results.Undone]:
    if not params.dry_run:
        check_writable(store)
    if (params.seq is None) == (params.by is None) or (params.by is None and (params.since or params.keep)):
        raise Invalid(
            "give either a commit (seq), or an actor (by) with an optional time (since) and notes to keep",
            Hint("See ", ["history"], "."),
        )
    keep = [store.id_for(name) for name in params.keep]

    def plan(draft: Draft) -> None:
        history, target = store.history(), draft.child() if params.dry_run else draft
        if params.seq is not None:
            commits = [history.commit(params.seq)]
            revert.undo(target, history, commits[0])
        else:
            commits = history.commits_by(params.by or "", params.since)
            revert.undo_all(target, history, commits, keep)
        job.details["undone"] = [commit["seq"] for commit in commits]
        for id, other in history.moved_away(commit["seq"] for commit in commits):
            remove = phrases.command("remove", id, about=id, store=other)
            draft.warnings.append(
                f"the copy of {id} that was moved to {other} stays there: `{remove}` removes it"
            )
        if params.dry_run:
            job.details["files"] = [
                file_change(old and structs.replace(old, data=target.read(old)), new)
                for _, old, new in sorted(target.differences(), key=lambda each: each[0])
            ]

    what = f"commit {params.seq}" if params.by is None else f"the commits by {params.by}"
    job = job_for(params, plan, ["undo", params.seq, params.by, params.since, *keep], f"undo {what}")
    job.may_be_long = True
    job.details["applied"] = not params.dry_run
    if params.dry_run:
        job.key = None
    else:
        store.on_writer(_remove_folders_in_the_way)
        job.after_commit = lambda: _forget_merges(store, job.details["undone"])
    return cast("Future[results.Undone]", store.commit(job))


def _remove_folders_in_the_way(writer: Writer) -> None:
    """Remove each empty folder that is where history has a file, so that the file can come back."""
    state = writer.state
    gone = (
        state.folder.absolute(path) for path in state.history().ids_by_path() if not state.catalog.has(path)
    )
    for folder in filter(os.path.isdir, gone):
        writer.recorder.settle()
        backups.delete_backups(writer.committer)
        for inner, _, _ in os.walk(folder, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(inner)


def _forget_merges(store: Store, seqs: list[int]) -> None:
    """Let the stores that these commits merged in count as stores of their own again."""
    for source in store.history().merged_stores(seqs):
        known_stores.forget_successor(source)


def restore(store: Store, params: protocol.Restore) -> Future[results.Restored]:
    check_writable(store)
    if (params.id is None) != params.all or (params.prune and not params.all):
        raise Invalid("give either an id, or all with an optional prune", "See `memctl restore --help`.")
    if params.id is not None:
        params = structs.replace(params, id=store.id_for(params.id))
    ids = [params.id] if params.id else []
    return store.on_writer(
        lambda writer: _restore(writer, params), author=author_of(params), ids=ids, may_be_long=params.all
    )


def _restore(writer: Writer, params: protocol.Restore) -> Any:
    """Return the job's outcome. This is a task and no plain commit, since it may have to remake the root."""
    state = writer.state
    if params.apply or not params.all:
        _remove_folders_in_the_way(writer)
    # A file that has only just gone is not recorded as removed yet, and would look as if it needed nothing.
    if just_gone := [path for path in writer.scanner.scan_all() if not state.folder.exists(path)]:
        raise Deferred(being_written(min(just_gone)))
    history = state.history()
    seq = history.resolve_seq(params.seq, params.as_of, state.info.clock.now(), params.id)
    target = history.at(seq)
    if params.all:
        history.check_complete(seq)
    details: dict[str, Any] = {"applied": params.apply or not params.all, "files": [], "kept": []}
    in_the_way = [path for path in state.unreadable if params.all and target.has(path)]
    warnings = [_not_restored(state, path) for path in in_the_way]

    def with_bytes(doc: Doc | None) -> Doc | None:
        return doc and structs.replace(doc, data=state.history().bytes_at(doc.id, state.seq))

    if not details["applied"]:
        now = writer.recorder.draft()
        now.apply_unchecked({d.id: None for d in state.catalog.docs() if not state.folder.exists(d.path)})
        plan, details["kept"] = revert.differences(now, target, params.prune)
        details["files"] = [file_change(with_bytes(now.doc(id)), doc) for id, doc in sorted(plan.items())]
        return {
            "seq": state.seq,
            "records": [],
            "warnings": warnings,
            "overflow": [],
            "changed": False,
            **details,
        }

    def plan_restore(draft: Draft) -> None:
        if params.id is not None:
            revert.restore(draft, target, params.id)
        else:
            plan, details["kept"] = revert.differences(draft, target, params.prune)
            revert.restore_all(
                draft, {id: doc for id, doc in plan.items() if not doc or doc.path not in in_the_way}
            )
            draft.warnings += warnings
        details["files"] = [file_change(with_bytes(old), new) for _, old, new in draft.differences()]

    index_missing = not state.folder.exists(layout.INDEX)
    if index_missing:
        lifecycle.prepare_restore(writer.committer)
    intent = ["restore", params.id, params.prune, params.seq, params.as_of]
    job = job_for(params, plan_restore, intent, f"restore {params.id or 'the store'} to commit {seq}")
    job.allow_missing = True
    outcome = writer.committer.run([job])[job]
    if index_missing and not state.failure:
        writer.scanner.scan_all()
    return outcome | details if isinstance(outcome, dict) else outcome


def _not_restored(state: State, path: str) -> str:
    """Return the warning for a file that a restore leaves alone, since history cannot keep what it holds."""
    file = state.folder.absolute(path)
    move = shlex.join(["mv", "-n", file, f"{file}.kept"])
    return f"{state.unreadable[path]}, so it is not restored: keep it with `{move}`, then restore again"


def purge(store: Store, params: protocol.Purge) -> Future[results.Purged]:
    check_writable(store)
    params = structs.replace(params, id=store.id_for(params.id))
    if not params.yes:
        raise Invalid(f"purging {params.id} cannot be undone", "Pass --yes to erase its past versions.")
    author = author_of(params)

    def run(writer: Writer) -> results.Purged:
        purged = _purge(store, writer, params.id, ["--yes"] if params.is_owners else [])
        store.info.log.info("purge", id=params.id, actor=author.actor, seq=store.seq)
        return purged

    return store.on_writer(run, author=author, ids=[params.id], may_be_long=True)


def _purge(store: Store, writer: Writer, id: str, flags: list[str]) -> results.Purged:
    """`flags` go with each further `purge` that the result suggests."""
    state = writer.state
    writer.scanner.scan_all()
    if not (paths := state.history().paths_of(id)):
        elsewhere = " ".join(f"But {warning}." for warning in remains.other_journals(state, id, (), flags))
        raise NotFound(
            f"history has no note {id[:200]!r}", Hint(["history"], f" shows the ids. {elsewhere}".rstrip())
        )

    def holds_text(swap: Swap) -> bool:
        return swap.path in paths or layout.is_reserved(swap.id)

    doc = state.catalog.doc(id)
    warnings = list(remains.warnings(state, id, state.history().hashes_of(id), flags))
    if doc and not state.folder.exists(doc.path):
        # While a store is missing, no scan records its files as removed.
        writer.recorder.record([*filter(None, [writer.scanner.outside_commit({id: None})])])
        doc = None
    if not state.folder.exists(layout.INDEX):
        erase = phrases.command("purge", "--all", *flags, store=store.info.name)
        warnings.append(f"the index is gone, so history keeps its last entries, until `{erase}` erases all")
    erased = _erase(
        store, writer, holds_text, lambda: retention.purge(state.journal, id, state.catalog), warnings
    )
    if doc:
        warnings.append(f"{doc.path} is unchanged, and its current text stays in the journal")
    return {"id": id, "versions": erased, "warnings": warnings}


def purge_all(store: Store, params: protocol.PurgeAll) -> Future[results.Purged]:
    def run(writer: Writer) -> results.Purged:
        state = writer.state
        writer.scanner.scan_all()
        warnings = [*remains.of_store(state), *remains.handoffs(state)]
        erased = _erase(
            store, writer, lambda _: True, lambda: retention.purge_all(state.journal, state.seq), warnings
        )
        store.info.log.info("purge", actor=author_of(params).actor, seq=store.seq)
        return {"id": store.info.name, "versions": erased, "warnings": warnings}

    return store.on_writer(run, author=author_of(params), may_be_long=True)


def _erase(
    store: Store,
    writer: Writer,
    holds_text: Callable[[Swap], bool],
    erase: Callable[[], int],
    warnings: list[str],
) -> int:
    """Call `erase` on the journal, and delete the other copies. Those that stay are added to `warnings`."""
    state = writer.state
    # A backup holds a past version too, and that of a page holds a past entry.
    writer.recorder.settle()
    backups.delete_backups(writer.committer)
    backups.check_kept(writer.committer, holds_text)
    erased = erase()
    store.drop_derived()
    if not state.journal.erase_freed_space():
        warnings.append(
            "another program has the journal open, so its log may still hold the text: purge again"
        )
    for backup in (*writer.recorder.backups, *writer.recorder.kept.values()):
        if holds_text(backup.swap):
            file = state.folder.absolute(backup.swap.temporary)
            warnings.append(f"a hidden copy of an earlier version stays until its writer closes it: {file}")
    return erased
