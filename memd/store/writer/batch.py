"""Planning a batch: each job on top of those before it. No file is changed here."""

import sqlite3
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from memd.errors import Conflict, Internal, Invalid, MemdError
from memd.phrases import Hint
from memd.store import checks
from memd.store.draft import Draft, Stale
from memd.store.files.swap import Staged, Swap, temporary_for
from memd.store.journal.database import Receipt
from memd.store.model import layout
from memd.store.model.commit import Commit, paths_of
from memd.store.model.document import Doc
from memd.store.model.holds import Hold
from memd.store.state import State
from memd.store.writer import holding
from memd.store.writer.jobs import CommitJob, Deferred, being_written, wait_for_lease
from memd.store.writer.recorder import Recorder
from memd.store.writer.scanner import Scanner

Outcome = dict[str, Any] | MemdError | Deferred
"""A job's result, its error, or the reason to try it again later."""


@dataclass
class Batch:
    draft: Draft
    holds: Mapping[str, Hold]
    """As the commits so far leave them."""
    commits: list[Commit] = field(default_factory=list)
    outcomes: dict[CommitJob, Outcome] = field(default_factory=dict)
    """Provisional until the batch commits, since each may depend on the jobs before it."""
    jobs_by_seq: dict[int, CommitJob] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    """By idempotency key, for a retry that is in the same batch as its first attempt."""


def plan(scanner: Scanner, jobs: list[CommitJob]) -> Batch:
    """Plan the jobs. If one meets an unrecorded outside write, record that write and plan them all again."""
    postponed: set[str] = set()
    for attempt in range(3):
        batch, stale = _try_plan(scanner.recorder, jobs, postponed)
        if not stale or attempt == 2:
            break
        # A job stops at its first stale file. If it then meets a second, there may be thousands.
        postponed = scanner.scan_all() if attempt else scanner.scan_now(stale)
        files = batch.draft.read_cache
        postponed |= {path for path in stale if (file := files.read(path)) and file.may_be_unfinished}
    return batch


def _try_plan(
    recorder: Recorder, jobs: list[CommitJob], postponed: Collection[str]
) -> tuple[Batch, set[str]]:
    """Return the batch, and the paths that turned out to differ from the catalog."""
    state, batch, stale = recorder.state, Batch(recorder.draft(), recorder.state.holds), set()
    batch.draft.being_written = postponed
    used_keys = state.journal.used_keys([job.key for job in jobs if job.key])
    for job in jobs:
        outcome: Outcome
        try:
            outcome = _earlier_result(state, batch, job, used_keys) or _add(recorder, batch, job)
        except Stale as file:
            outcome = Deferred(being_written(file.path))
            if file.path not in postponed:
                stale.add(file.path)
        except (MemdError, Deferred) as refusal:
            # The traceback refers to the batch. That cycle would keep its files in memory until a full GC.
            outcome = refusal.with_traceback(None)
        except (sqlite3.Error, OSError):
            raise
        except Exception as error:
            state.info.log.error("internal", exc_info=error)
            outcome = Internal(f"memd failed on this request: {type(error).__name__}", "Nothing was changed.")
        batch.outcomes[job] = outcome
    return batch, stale


def _earlier_result(state: State, batch: Batch, job: CommitJob, used_keys: set[str]) -> dict[str, Any] | None:
    """Return the first attempt's result if `job` is a retry, or None if its key is new."""
    if job.key is None:
        return None
    receipt = state.journal.receipt(job.key) if job.key in used_keys else batch.receipts.get(job.key)
    if not receipt:
        return None
    if receipt.fingerprint != job.fingerprint:
        raise Invalid(
            f"the key {job.key} was used for another request, commit {receipt.seq}",
            "Give each new request a new key.",
        )
    if receipt.result is None:
        raise Conflict(
            f"commit {receipt.seq} was interrupted, and an outside write took its place",
            Hint("See it with ", ["diff", receipt.seq], ", read the note again, and redo the change."),
            seq=receipt.seq,
        )
    return receipt.result


def _add(recorder: Recorder, batch: Batch, job: CommitJob) -> dict[str, Any]:
    """Plan one job, add its commit to the batch if it changes anything, and return its result."""
    state = recorder.state
    if state.missing and not job.allow_missing:
        raise state.offline_error()
    draft = batch.draft.child()
    job.plan(draft)
    versions = draft.versions()
    for version in versions:
        for path in paths_of([version]):
            wait_for_lease(state, path, job.credentials, version.id)
    if versions and job.author.source == "client":
        draft.warnings += checks.run(draft, state.info.log)
    seq = state.seq + len(batch.commits) + bool(versions)
    records = [{"id": id, "rev": (doc := draft.doc(id)) and draft.rev(doc)} for id in draft.affected_ids]
    result = {"seq": seq, "records": records, "warnings": draft.warnings, "changed": bool(versions)}
    result |= {"overflow": list(draft.overflowed), **job.details}
    if versions:
        ids, key = draft.changed_ids(), job.key
        if job.holds:
            holds = job.holds(draft, batch.holds)
        else:
            holds = holding.changes(state, batch.holds, draft, ids, job.author)
        batch.holds = holding.applied(batch.holds, holds)
        if holds and job.author.by_agent:
            draft.warnings += holding.notices(state.info, batch.holds, draft, ids)
        batch.commits.append(
            Commit(seq, recorder.next_time(), job.author, ids, versions, key, job.fingerprint, result, holds)
        )
        batch.jobs_by_seq[seq] = job
        if key and job.fingerprint:
            batch.receipts[key] = Receipt(seq, job.fingerprint, result)
        batch.draft.apply_unchecked({version.id: version.new for version in versions})
    return result


def files_of(state: State, batch: Batch) -> list[Staged]:
    """Return the file swaps that carry out the batch, in the order in which to make them."""
    seqs: dict[str, list[int]] = {}
    not_by_upkeep: set[str] = set()
    aged: set[str] = set()
    for commit in batch.commits:
        for version in commit.versions:
            seqs.setdefault(version.id, []).append(commit.seq)
            if commit.author.source != "upkeep":
                not_by_upkeep.add(version.id)
            is_new = not version.old and batch.jobs_by_seq[commit.seq].keeps_ages
            if is_new or commit.author.source == "sync":
                aged.add(version.id)
    differences = batch.draft.differences()
    before = {old.path: old for _, old, _ in differences if old}
    after = {new.path: new for _, _, new in differences if new}
    removed = {old.hash: old for path, old in before.items() if path not in after}
    files: list[Staged] = []
    # Where `Foo.md` is the file `foo.md`, the old spelling has to go before the new one can be made.
    respelled = {
        layout.fold(path) for path in after.keys() - before.keys() if batch.draft.read_cache.read(path)
    }

    def order(path: str) -> tuple[int, str]:
        goes_first = respelled and path not in after and layout.fold(path) in respelled
        return -1 if goes_first else _swap_order(after.get(path)), path

    for path in sorted(before.keys() | after.keys(), key=order):
        old, new = before.get(path), after.get(path)
        doc = new or old
        if not doc or (old and new and old.hash == new.hash):
            continue
        read_cache, earlier = batch.draft.read_cache, state.catalog.doc(doc.id)
        on_disk = read_cache.read(path) if old else None
        # An edit goes through a symlink to its target, but a removal deletes the link itself.
        place = on_disk.place if on_disk and new else state.folder.place_for(path)
        swap = Swap(
            order=len(files),
            id=doc.id,
            path=path,
            place=place,
            temporary=temporary_for(place, state.journal.token, through_link=place != path),
            old=old.hash if old else None,
            new=new.hash if new else None,
            old_mtime_ns=on_disk.stat.st_mtime_ns if on_disk else 0,
            seqs=tuple(seqs[doc.id]),
            # A new file has no mtime by which recovery could tell "not made yet" from "made, then deleted".
            is_staged=not old,
        )
        # A moved or renamed file takes its mode and owner from its old path.
        source = earlier or (None if doc.id in aged else removed.get(doc.hash))
        like = on_disk or (source and read_cache.read(source.path))
        # A move, or a repair that leaves the body alone, must not make the record look fresh.
        untouched = earlier is not None and not doc.page and earlier.touched == doc.touched
        housekeeping = untouched and (
            doc.id not in not_by_upkeep or (earlier is not None and earlier.hash == doc.hash)
        )
        touched = doc.touched if doc.id in aged else None
        data, original = new.data if new else None, like.stat if like else None
        mode, original_place = state.mode_for(path), like.place if like else None
        files.append(Staged(swap, data, original, mode, housekeeping, touched, original_place))
    if len({file.swap.place for file in files}) < len(files):
        raise Invalid("two of these notes are one file, through a symlink", "Change only one of them.")
    return files


def _swap_order(new: Doc | None) -> int:
    """Records, then overflow pages, then the index, then removals: no pointer leads to a missing file."""
    return 3 if new is None else {"overflow": 1, "index": 2}.get(new.role, 0)
