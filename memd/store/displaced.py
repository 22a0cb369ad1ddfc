"""The files that a swap moved aside. A writer that had one open goes on writing into it, however late."""

import os

from memd.store import identity, layout, past
from memd.store.doc import describe, digest
from memd.store.folder import Unreadable
from memd.store.journal import Author, Commit, Version
from memd.store.scan import OUTSIDE
from memd.store.store import Store

_BLIND_WAIT_SECONDS = 600
"""How long a displaced file is kept where the system does not tell who has it open."""
_RESCUED_BYTES = 64 * 2**20


def reap(store: Store) -> None:
    """Delete the settled swaps' temporaries that no one writes to any more."""
    now = store.clock.monotonic()
    candidates, store.displaced = store.displaced, []
    for swap, since in candidates:
        writer = store.folder.has_writer(swap.temporary)
        waiting = writer or (writer is None and now - since < _BLIND_WAIT_SECONDS)
        if waiting or not dispose(store, swap.temporary, swap.path, {swap.old, swap.new}):
            store.displaced.append((swap, since))
        else:
            store.journal.forget_swap(swap)


def dispose(store: Store, temporary: str, path: str, known: set[str | None]) -> bool:
    """Delete a temporary, after saving its bytes unless their hash is `known`. False if it has to stay."""
    absolute = store.folder.absolute(temporary)
    try:
        if not os.path.islink(absolute):
            reading = store.folder.read(temporary, _RESCUED_BYTES)
            if reading and digest(reading.data) not in known:
                _rescue(store, path, reading.data)
        store.disk.unlink(absolute)
    except (Unreadable, OSError):
        return False
    return True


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
