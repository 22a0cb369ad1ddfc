"""Planning a batch: every request on top of those before it, with no change to the disk or the journal."""

import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from memd.errors import Conflict, Internal, Invalid, MemdError, OutcomeUnknown
from memd.store.files.swap import Staged, Swap, temporary_for
from memd.store.journal.database import Receipt
from memd.store.model.commit import Commit, paths_of
from memd.store.model.document import Doc
from memd.store.plan.draft import Draft, Stale
from memd.store.store import Store
from memd.store.writer import scanner
from memd.store.writer.jobs import CommitJob, Deferred, being_written, wait_for_lease

Outcome = dict[str, Any] | MemdError | Deferred


@dataclass
class Batch:
    draft: Draft
    commits: list[Commit] = field(default_factory=list)
    outcomes: dict[CommitJob, Outcome] = field(default_factory=dict)
    """None of them is true until the batch has landed, since each may rest on those before it."""
    owners: dict[int, CommitJob] = field(default_factory=dict)
    """By seq."""
    receipts: dict[str, Receipt] = field(default_factory=dict)


def plan(store: Store, requests: list[CommitJob]) -> Batch:
    """Outside writes that get in the way are recorded first, which is the only thing that this writes."""
    unsettled: set[str] = set()
    for attempt in range(3):
        batch, stale = _try_plan(store, requests, unsettled)
        if not stale or attempt == 2:
            break
        # A request stops at its first stale file. If there was a second, there may be thousands.
        marks = dict.fromkeys(stale, store.clock.monotonic()) | store.dirty.take(only_due=False)
        unsettled = scanner.scan_all(store) if attempt else scanner.scan(store, marks)
        unsettled |= {
            path for path in stale if (r := batch.draft.read_cache.reading(path)) and r.being_written
        }
    return batch


def _try_plan(store: Store, requests: list[CommitJob], unsettled: Collection[str]) -> tuple[Batch, set[str]]:
    batch, stale = Batch(store.draft()), set()
    batch.draft.being_written = unsettled
    used = store.journal.used_keys([request.key for request in requests if request.key])
    for request in requests:
        outcome: Outcome
        try:
            outcome = _replay(store, batch, request, used) or _add(store, batch, request)
        except Stale as file:
            outcome = Deferred(being_written(file.path))
            if file.path not in unsettled:
                stale.add(file.path)
        except (MemdError, Deferred) as refusal:
            # Its traceback leads back to the batch, whose files would stay in memory until a full collection.
            outcome = refusal.with_traceback(None)
        except (sqlite3.Error, OSError):
            raise
        except Exception as fault:
            store.log.error("internal", exc_info=fault)
            outcome = Internal(f"memd failed on this request: {type(fault).__name__}", "Nothing was changed.")
        batch.outcomes[request] = outcome
    return batch, stale


def _replay(store: Store, batch: Batch, request: CommitJob, used: set[str]) -> dict[str, Any] | None:
    if request.key is None:
        return None
    receipt = store.journal.receipt(request.key) if request.key in used else batch.receipts.get(request.key)
    if not receipt:
        return None
    if receipt.fingerprint != request.fingerprint:
        raise Invalid(
            f"the key {request.key} was used for another request, commit {receipt.seq}",
            "Give each new request a new key.",
        )
    if receipt.result is None:
        raise Conflict(
            f"commit {receipt.seq} was interrupted, and an outside write took its place",
            f"See it with `memctl diff {receipt.seq}`, read the record again, and redo the change.",
            seq=receipt.seq,
        )
    return receipt.result


def outcome_unknown(key: str | None) -> OutcomeUnknown:
    return OutcomeUnknown(
        "the disk failed in the middle of the commit, which may or may not have landed",
        "Send it again with the same key once the store has recovered, or look at `memctl history`.",
        key=key,
    )


def _add(store: Store, batch: Batch, request: CommitJob) -> dict[str, Any]:
    if store.vanished and not request.revives:
        raise store.refusal()
    draft = batch.draft.child()
    request.plan(draft)
    versions = draft.versions()
    for path in paths_of(versions):
        wait_for_lease(store, path, request.claim)

    seq = store.seq + len(batch.commits) + bool(versions)
    records = [{"id": id, "rev": (doc := draft.doc(id)) and draft.rev(doc)} for id in draft.affected_ids]
    result = {"seq": seq, "records": records, "warnings": draft.warnings, "changed": bool(versions)}
    result["overflow"] = list(draft.overflowed)
    if versions:
        ids, key = draft.changed_ids(), request.key
        batch.commits.append(
            Commit(seq, store.next_time(), request.author, ids, versions, key, request.fingerprint, result)
        )
        batch.owners[seq] = request
        if key and request.fingerprint:
            batch.receipts[key] = Receipt(seq, request.fingerprint, result)
        batch.draft.apply_unchecked({version.id: version.new for version in versions})
    return result


def files_of(store: Store, batch: Batch) -> list[Staged]:
    """What has to happen on disk, in an order that never shows a reader a pointer to nothing."""
    seqs: dict[str, list[int]] = {}
    by_hand: set[str] = set()
    for commit in batch.commits:
        for version in commit.versions:
            seqs.setdefault(version.id, []).append(commit.seq)
            if commit.author.source != "upkeep":
                by_hand.add(version.id)

    differences = batch.draft.differences()
    before = {old.path: old for _, old, _ in differences if old}
    after = {new.path: new for _, _, new in differences if new}
    files: list[Staged] = []
    for path in sorted(before.keys() | after.keys(), key=lambda path: (_turn(after.get(path)), path)):
        old, new = before.get(path), after.get(path)
        doc = new or old
        if not doc or (old and new and old.hash == new.hash):
            continue
        read_cache, earlier = batch.draft.read_cache, store.catalog.doc(doc.id)
        reading = read_cache.reading(path) if old else None
        # A symlink is written through, but it is the link that is removed.
        place = reading.place if reading and new else store.folder.place_for(path)
        swap = Swap(
            order=len(files),
            id=doc.id,
            path=path,
            place=place,
            temporary=temporary_for(place, store.journal.token, through_link=place != path),
            old=old.hash if old else None,
            new=new.hash if new else None,
            old_mtime_ns=reading.stat.st_mtime_ns if reading else 0,
            seqs=tuple(seqs[doc.id]),
        )
        like = reading or (earlier and read_cache.reading(earlier.path))
        untouched = earlier is not None and not doc.page and earlier.touched == doc.touched
        housekeeping = untouched and (
            doc.id not in by_hand or (earlier is not None and earlier.hash == doc.hash)
        )
        files.append(Staged(swap, new.data if new else None, like.stat if like else None, housekeeping))
    if len({file.swap.place for file in files}) < len(files):
        raise Invalid("two of these records are one file, through a symlink", "Change only one of them.")
    return files


def _turn(new: Doc | None) -> int:
    return 3 if new is None else {"overflow": 1, "index": 2}.get(new.role, 0)
