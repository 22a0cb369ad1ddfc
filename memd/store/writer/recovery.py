"""Finishing what a crash or a failing disk interrupted. It may itself be cut short at any point, and rerun.

- A pending swap whose file holds the new bytes is done. One whose file still has the old bytes and mtime is
  rolled forward. Anything else is an outside write, which stays.
- A commit that lost a file in that way goes on to remove no other, which the outside write may point to.
- A void swap is taken back, never forward.
- No temporary is deleted while it may hold bytes that the journal lacks.
"""

import os
from typing import Literal

from memd.store.files.disk import ASIDE
from memd.store.files.folder import FileRead, Unreadable
from memd.store.files.swap import Race, Staged, Swap, parse_temporary
from memd.store.journal import versions
from memd.store.model import layout
from memd.store.model.document import digest
from memd.store.store import Store
from memd.store.writer import backups

_UNREADABLE = "unreadable"


def verdict(swap: Swap, hash: str | None, mtime_ns: int) -> Literal["done", "forward", "clobbered"]:
    if hash == swap.new:
        return "done"
    # Without the mtime, an outside write that put the old bytes back would be overruled.
    return "forward" if (hash, mtime_ns) == (swap.old, swap.old_mtime_ns) else "clobbered"


def was_swapped(swap: Swap, hash: str | None, temporary_hash: str | None) -> bool:
    """Whether a void swap is in place, going by what the file and its temporary hold."""
    if hash != swap.new:
        return False
    return temporary_hash is None if swap.old is None else temporary_hash not in (None, swap.new)


def recover(store: Store) -> None:
    """The catalog must be loaded, and the root locked."""
    journal = store.journal
    void, pending = journal.swaps("void"), journal.swaps("pending")
    for swap in (*void, *pending):
        _finish_exchange(store, swap)
    for swap in reversed(void):
        if was_swapped(swap, _look(store, swap.place)[0], _look(store, swap.temporary)[0]):
            store.swapper.swap_back(swap)
    beaten: set[int] = set()
    for swap in pending:
        spared = swap.new is None and not beaten.isdisjoint(swap.seqs)
        if spared or not _complete(store, swap, pending):
            beaten.update(swap.seqs)
            journal.disown(swap.seqs)
            if swap.new:
                backups.report_clobbered(store, swap.id, swap.path, swap.seqs[-1])
    if void or pending:
        store.swapper.sync_folders((*void, *pending))
        store.record()
        store.log.info("recovered", seq=store.seq, files=len(void) + len(pending))
    store.displaced = [(swap, store.clock.monotonic()) for swap in journal.swaps("settled")]


def _look(store: Store, place: str) -> tuple[str | None, FileRead | None]:
    try:
        reading = store.folder.read(place)
    except Unreadable as unreadable:
        if unreadable.passing:
            raise unreadable.error from None
        return _UNREADABLE, None
    return (digest(reading.data) if reading else None), reading


def _finish_exchange(store: Store, swap: Swap) -> None:
    """Without an atomic swap, a crash can leave the displaced file one rename short of its place."""
    temporary = store.folder.absolute(swap.temporary)
    if not os.path.lexists(temporary + ASIDE):
        return
    if os.path.lexists(temporary):  # Then nothing was replaced, and this is a second name or a copy.
        store.disk.unlink(temporary + ASIDE)
    else:
        store.disk.move(temporary + ASIDE, temporary)


def _complete(store: Store, swap: Swap, batch: list[Swap]) -> bool:
    hash, reading = _look(store, swap.place)
    outcome = verdict(swap, hash, reading.stat.st_mtime_ns if reading else 0)
    if outcome != "forward":
        return outcome == "done"
    # The staged file's name was never synced, so the journal is what can be relied on.
    data = versions.recorded_bytes(store.journal, swap.id, store.seq) if swap.new else None
    store.disk.unlink(store.folder.absolute(swap.temporary))
    store.swapper.stage([Staged(swap, data, reading.stat if reading else _moved_from(store, swap, batch))])
    try:
        store.swapper.swap_in(swap)
    except Race as race:
        return race.swapped  # Then the outside write is in the temporary, which is rescued from there.
    return True


def _moved_from(store: Store, swap: Swap, batch: list[Swap]) -> os.stat_result | None:
    """The file whose mode and owner a moved record keeps, wherever the crash left it."""
    for source in batch:
        if source.id == swap.id and source.new is None:
            reading = _look(store, source.place)[1] or _look(store, source.temporary)[1]
            return reading.stat if reading else None
    return None


def clear_leftovers(store: Store) -> None:
    """After the scan, so that what is rescued here is recorded beside the files as they are."""
    known = {swap.temporary for swap, _ in store.displaced}
    for temporary in store.folder.walk().temporaries:
        parsed = parse_temporary(temporary)
        if not parsed or temporary in known:
            continue
        token, path = parsed
        if token == store.journal.token and not temporary.endswith(ASIDE):
            # Staged for a batch that never reached its commit point, or reaped already.
            store.swapper.discard([temporary])
        else:
            # From a journal that is lost, so it may be the only copy of a displaced write, or still be open.
            hash = _look(store, path)[0]
            swap = Swap(0, layout.id_of(path), path, path, temporary, hash, hash, 0, ())
            store.displaced.append((swap, store.clock.monotonic()))
    backups.reap(store)
