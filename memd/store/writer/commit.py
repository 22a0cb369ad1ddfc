"""The commit: plan, stage, journal, swap, check what was displaced, sync, answer.

Before the journal's transaction a failure changes nothing, and is a refusal. After it, the batch either
lands, or is made void and taken back; if neither can be done, the store must recover and the answer is
`outcome_unknown`.
"""

import contextlib
import errno
import sqlite3

from msgspec import structs

from memd import errors
from memd.errors import Busy, MemdError
from memd.store.files.swap import Race, Swap
from memd.store.journal import database
from memd.store.model.document import revise
from memd.store.store import Store
from memd.store.writer import lifecycle, scanner
from memd.store.writer.batch import Batch, Outcome, files_of, outcome_unknown, plan
from memd.store.writer.jobs import CommitJob

_TRIES = 3
# A rename that fails with one of these has changed nothing, and trying again would not help.
_REFUSED = {
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EBUSY,
    errno.ENAMETOOLONG,
}


class _Refused(Exception):
    """The batch cannot be written. The files and the journal are as they were."""

    def __init__(self, error: MemdError) -> None:
        super().__init__(error.message)
        self.error = error


def run(store: Store, requests: list[CommitJob]) -> dict[CommitJob, Outcome]:
    if store.fault:
        return {r: outcome_unknown(r.key) if _may_land(store, r.key) else store.refusal() for r in requests}
    try:
        batch = plan(store, requests)
    except (sqlite3.Error, OSError) as error:
        if not database.is_refusal(error):
            lifecycle.set_fault(store, error)
        return dict.fromkeys(requests, database.failure(error))

    try:
        _land(store, batch)
    except _Refused as refused:
        if len(requests) == 1:
            return {requests[0]: refused.error}
        # One at a time, so that only the culprit is refused.
        return {request: run(store, [request])[request] for request in requests}
    except Race as race:
        return _retry(store, batch, race)
    except Exception as error:
        lifecycle.set_fault(store, error)
        store.unknown_outcome_keys.update(request.key for request in requests if request.key)
        return {request: outcome_unknown(request.key) for request in requests}
    finally:
        store.in_flight = ()
    return batch.outcomes


def _may_land(store: Store, key: str | None) -> bool:
    """Whether an earlier attempt under this key, perhaps before a crash, has landed or still could."""
    try:
        return key is not None and (
            key in store.unknown_outcome_keys or store.journal.receipt(key) is not None
        )
    except sqlite3.Error:
        return True


def _land(store: Store, batch: Batch) -> None:
    if not batch.commits:
        return
    try:
        files = files_of(store, batch)
        store.swapper.stage(files)
    except MemdError as error:
        raise _Refused(error) from None
    except OSError as error:
        raise _Refused(errors.from_os(f"write {error.filename}", error)) from None
    swaps = [file.swap for file in files]

    try:
        store.append(batch.commits, swaps)
    except sqlite3.Error as error:
        if not database.is_refusal(error):
            raise
        store.swapper.discard(swap.temporary for swap in swaps)
        raise _Refused(database.failure(error)) from None
    store.in_flight = {swap.path for swap in swaps}

    for done, swap in enumerate(swaps):
        try:
            store.swapper.swap_in(swap)
        except Race as race:
            _take_back(store, swaps, done + race.swapped, race)
            raise
        except OSError as error:
            if error.errno not in _REFUSED:
                raise
            _take_back(store, swaps, done, None)
            raise _Refused(errors.from_os(f"replace {swap.path}", error)) from None
    store.swapper.sync_folders(swaps)
    store.displaced += [(swap, store.clock.monotonic()) for swap in swaps]
    store.publish(batch.commits)
    if any(commit.author.source == "client" for commit in batch.commits):
        with contextlib.suppress(sqlite3.Error):  # The commit stands, and the next one tries again.
            store.mark_managed()


def _take_back(store: Store, swaps: list[Swap], swapped: int, race: Race | None) -> None:
    """The outside write wins, since its author cannot try again and ours can."""
    winner = None
    if race and race.data is not None and (known := store.catalog.at(race.swap.path)):
        raced = revise(known, known.path, race.data, store.clock.now())
        winner = scanner.outside_commit(store, {known.id: raced})
        swaps = [structs.replace(s, old=raced.hash) if s is race.swap else s for s in swaps]
    store.journal.void(store.seq + 1, swaps, winner)
    store.rolled_back = swaps
    for swap in reversed(swaps[:swapped]):
        store.swapper.swap_back(swap)
    store.swapper.sync_folders(swaps)
    store.publish([winner] if winner else [])


def _retry(store: Store, batch: Batch, race: Race) -> dict[CommitJob, Outcome]:
    store.log.info("race", id=race.swap.id, seq=store.seq)
    for seq in race.swap.seqs:
        batch.owners[seq].races += 1
    busy = Busy(f"{race.swap.path} keeps being written from outside", "Try again when that is done.")
    again = [request for request in batch.outcomes if request.races < _TRIES]
    return dict.fromkeys(batch.outcomes, busy) | run(store, again)
