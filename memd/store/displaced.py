"""The files that a swap moved aside. A writer that had one open goes on writing into it, however late."""

import math
import os

from memd.store import folder, identity, layout, past
from memd.store.closer import Closer
from memd.store.doc import describe, digest
from memd.store.folder import Unreadable
from memd.store.journal import Author, Commit, Swap, Version
from memd.store.scan import OUTSIDE
from memd.store.store import Store

_BLIND_WAIT_SECONDS = 600
"""How long a displaced file is kept where the system does not tell who has it open."""
_RESCUED_BYTES = 64 * 2**20


def at_least(store: Store, count: int, *, since: float) -> bool:
    """Whether so many files were displaced from then on, and are still there."""
    return len(store.displaced) >= count and store.displaced[-count][1] >= since


def reap(store: Store, *, since: float = -math.inf) -> None:
    """Delete the finished swaps' temporaries that no one writes to any more.

    `since` leaves the older ones alone: where each waits for minutes, there can be thousands.
    """
    if not store.ownership.held:
        return  # They come back with the root.
    now, closer = store.clock.monotonic(), Closer()
    done: set[str] = set()
    try:
        for swap, finished in [item for item in store.displaced if item[1] >= since]:
            if _dispose(store, swap, closer, blindly=now - finished >= _BLIND_WAIT_SECONDS):
                done.add(swap.temporary)
                store.journal.forget_swap(swap)
    finally:
        store.displaced = [item for item in store.displaced if item[0].temporary not in done]
        closer.flush()


def _dispose(store: Store, swap: Swap, closer: Closer, *, blindly: bool) -> bool:
    """Delete its temporary, after saving any bytes that the journal lacks. False if it has to stay."""
    descriptor, deleted = None, False
    try:
        if (descriptor := store.folder.open_temporary(swap.temporary)) is not None:
            writer = folder.has_writer(descriptor)
            if writer or (writer is None and not blindly):
                return False
            data = folder.bytes_of(descriptor, os.fstat(descriptor), swap.path, _RESCUED_BYTES)
            if not _is_kept(store, swap, digest(data)):
                _rescue(store, swap.path, data)
        store.disk.unlink(store.folder.absolute(swap.temporary))
        deleted = True
    except (Unreadable, OSError):
        pass
    finally:
        if descriptor is not None:
            (closer.add if deleted else os.close)(descriptor)
    return deleted


def _is_kept(store: Store, swap: Swap, hash: str) -> bool:
    current = store.catalog.at(swap.path)
    if hash in (swap.old, swap.new, current and current.hash):
        return True
    # A temporary that cannot be deleted is looked at again and again, and must be rescued only once.
    lost = store.journal.notes("clobbered").get(swap.path, {"seqs": []})
    saved = "SELECT 1 FROM versions WHERE seq = ? AND hash = ?"
    return any(store.journal.query(saved, seq, hash) for seq in lost["seqs"])


def _rescue(store: Store, path: str, data: bytes) -> None:
    """Two commits: the lost bytes, then the file as it is. So they are in history, and the last is true."""
    current = store.catalog.at(path)
    lost = describe(current.id if current else layout.id_of(path), path, data, store.clock.now())
    if current:
        kept = past.recorded_bytes(store.journal, current.id, store.seq)
        assert kept is not None
        back = describe(current.id, path, kept, current.touched)
    else:
        [lost] = identity.assign_ids([lost], lambda id: store.catalog.doc(id) is not None)
        kept = back = None
    id, seq = lost.id, store.seq + 1
    first = Author(OUTSIDE, "outside", "a write that lost a race, and is not in the file")
    second = Author("memd", "outside", "the file as it stayed")
    store.record(
        [
            Commit(seq, store.next_time(), first, [id], [Version(id, current, lost, kept)]),
            Commit(seq + 1, store.next_time(), second, [id], [Version(id, lost, back, data)]),
        ]
    )
    report_clobbered(store, id, path, seq)


def report_clobbered(store: Store, id: str, path: str, seq: int) -> None:
    """Tell that the version of commit `seq` lost a race, and is only in history."""
    earlier = store.journal.notes("clobbered").get(path, {"seqs": []})["seqs"]
    store.journal.note("clobbered", {path: {"id": id, "seqs": sorted({*earlier, seq})}})
    store.log.warning("clobbered", id=id, seq=seq, actor=OUTSIDE)
