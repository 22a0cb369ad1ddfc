"""Deleting the backups that swaps leave: the replaced files, under their temporary names.

A program that had a file open before the swap goes on writing into the backup, however much later. So a
backup is deleted only once nobody has it open, and bytes that reached it late are first saved to history.
"""

import contextlib
import math
import os
from collections.abc import Callable

from memd.store.files import folder
from memd.store.files.folder import Unreadable
from memd.store.files.swap import Swap
from memd.store.journal import metadata, versions
from memd.store.model import identity, layout
from memd.store.model.commit import Author, Commit, Version
from memd.store.model.document import describe, digest
from memd.store.state import State
from memd.store.writer.commit import Committer
from memd.store.writer.recorder import Recorder
from memd.store.writer.scanner import OUTSIDE

_BLIND_WAIT_SECONDS = 600
"""How long a backup is kept on a system that cannot say whether a file is open."""
_RESCUED_BYTES = 64 * 2**20


def delete_backups(committer: Committer) -> None:
    """Delete every backup that nobody is writing to."""
    delete_backups_since(committer, -math.inf)
    committer.closer.flush()


def delete_backups_since(committer: Committer, since: float) -> None:
    """Look only at the backups made since that time. If each is kept for minutes, there are many."""
    state, recorder = committer.state, committer.recorder
    if not state.root_lock.held:
        return  # The root is missing, and the backups will come back with it.
    now = state.info.clock.monotonic()
    deleted: set[str] = set()
    try:
        for swap, made in [backup for backup in recorder.backups if backup.since >= since]:
            if _delete(committer, swap, assume_closed=now - made >= _BLIND_WAIT_SECONDS):
                deleted.add(swap.temporary)
                state.journal.forget_swap(swap)
    finally:
        recorder.backups = [backup for backup in recorder.backups if backup.swap.temporary not in deleted]


def _delete(committer: Committer, swap: Swap, *, assume_closed: bool) -> bool:
    """Delete one backup, after saving any bytes that the journal lacks. Returns False if it has to stay."""
    state = committer.state
    absolute = state.folder.absolute(swap.temporary)
    try:
        if (descriptor := state.folder.open_temporary(swap.temporary)) is not None:
            close: Callable[[int], None] = os.close
            try:
                is_open = folder.has_writer(descriptor)
                if is_open or (is_open is None and not assume_closed):
                    return False
                data = folder.bytes_of(descriptor, os.fstat(descriptor), swap.path, _RESCUED_BYTES)
                if not _is_in_journal(state, swap, digest(data)):
                    _rescue(committer.recorder, swap.path, data)
                # Unlinking while the file is open leaves the slow part to the closer's thread. Some shared
                # folders refuse to unlink an open file, so there it is unlinked below, after the close.
                with contextlib.suppress(OSError):
                    committer.disk.unlink(absolute)
                    close = committer.closer.add
                    return True
            finally:
                close(descriptor)
        committer.disk.unlink(absolute)
    except (Unreadable, OSError):
        return False
    return True


def _is_in_journal(state: State, swap: Swap, hash: str) -> bool:
    current = state.catalog.at(swap.path)
    if hash in (swap.old, swap.new, current and current.hash):
        return True
    # A backup that cannot be deleted is looked at again and again, and must be rescued only once.
    lost = state.journal.metadata(metadata.CLOBBERED).get(swap.path)
    return lost is not None and any(versions.has_hash(state.journal, seq, hash) for seq in lost["seqs"])


def _rescue(recorder: Recorder, path: str, data: bytes) -> None:
    """Record the lost bytes, then the current ones, so that the newest version matches the disk."""
    state = recorder.state
    current = state.catalog.at(path)
    lost = describe(current.id if current else layout.id_of(path), path, data, state.info.clock.now())
    if current:
        kept_data = versions.recorded_bytes(state.journal, current.id, state.seq)
        assert kept_data is not None
        kept = describe(current.id, path, kept_data, current.touched)
    else:
        [lost] = identity.assign_ids([lost], lambda id: state.catalog.doc(id) is not None)
        kept_data = kept = None
    id, seq = lost.id, state.seq + 1
    first = Author(OUTSIDE, "outside", "a write that lost a race, and is not in the file")
    second = Author("memd", "outside", "the file as it stayed")
    recorder.record(
        [
            Commit(seq, recorder.next_time(), first, [id], [Version(id, current, lost, kept_data)]),
            Commit(seq + 1, recorder.next_time(), second, [id], [Version(id, lost, kept, data)]),
        ]
    )
    report_clobbered(state, id, path, seq)


def report_clobbered(state: State, id: str, path: str, seq: int) -> None:
    """Note, for `status` and `audit`, that commit `seq`'s version lost a race and is only in history."""
    earlier = state.journal.metadata(metadata.CLOBBERED).get(path)
    seqs = sorted({seq, *(earlier["seqs"] if earlier else ())})
    state.journal.save_metadata(metadata.CLOBBERED, {path: metadata.Clobbered(id=id, seqs=seqs)})
    state.info.log.warning("clobbered", id=id, seq=seq, actor=OUTSIDE)
