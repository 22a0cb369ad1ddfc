"""The files that a swap moved aside. A writer that had one open goes on writing into it, however late."""

import contextlib
import math
import os
from collections.abc import Callable

from memd.store.files import folder
from memd.store.files.folder import Unreadable
from memd.store.files.swap import Swap
from memd.store.journal import versions
from memd.store.model import identity, layout
from memd.store.model.commit import Author, Commit, Version
from memd.store.model.document import describe, digest
from memd.store.store import Store
from memd.store.writer.scanner import OUTSIDE

_BLIND_WAIT_SECONDS = 600
"""How long a displaced file is kept where the system does not tell who has it open."""
_RESCUED_BYTES = 64 * 2**20


def reap(store: Store) -> None:
    """Delete the finished swaps' temporaries that no one writes to any more."""
    reap_since(store, -math.inf)
    store.closer.flush()


def reap_since(store: Store, since: float) -> None:
    """Only the latest: where each waits for minutes, there can be thousands."""
    if not store.ownership.held:
        return  # They come back with the root.
    now = store.clock.monotonic()
    done: set[str] = set()
    try:
        for swap, finished in [item for item in store.displaced if item[1] >= since]:
            if _dispose(store, swap, blindly=now - finished >= _BLIND_WAIT_SECONDS):
                done.add(swap.temporary)
                store.journal.forget_swap(swap)
    finally:
        store.displaced = [item for item in store.displaced if item[0].temporary not in done]


def _dispose(store: Store, swap: Swap, *, blindly: bool) -> bool:
    """Delete its temporary, after saving any bytes that the journal lacks. False if it has to stay."""
    absolute = store.folder.absolute(swap.temporary)
    try:
        if (descriptor := store.folder.open_temporary(swap.temporary)) is not None:
            close: Callable[[int], None] = os.close
            try:
                writer = folder.has_writer(descriptor)
                if writer or (writer is None and not blindly):
                    return False
                data = folder.bytes_of(descriptor, os.fstat(descriptor), swap.path, _RESCUED_BYTES)
                if not _is_kept(store, swap, digest(data)):
                    _rescue(store, swap.path, data)
                with contextlib.suppress(OSError):  # Some shared folders delete no file that is open.
                    store.disk.unlink(absolute)
                    close = store.closer.add
                    return True
            finally:
                close(descriptor)
        store.disk.unlink(absolute)
    except (Unreadable, OSError):
        return False
    return True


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
        kept = versions.recorded_bytes(store.journal, current.id, store.seq)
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
