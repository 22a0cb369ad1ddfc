"""Deleting the backups that swaps leave: the replaced files, under their temporary names.

A program that had a file open before the swap goes on writing into the backup, however much later. So a
backup is deleted only once nobody has it open, and bytes that reached it late are first saved to history.
One that cannot be deleted at once is kept in the backup folder, outside the store.
"""

import contextlib
import math
import os
import time
from collections.abc import Callable

from memd import system
from memd.store.files import folder
from memd.store.files.folder import MAX_DEBOUNCE_SECONDS, Unreadable
from memd.store.files.swap import Swap
from memd.store.journal import metadata, versions
from memd.store.model import identity, layout
from memd.store.model.commit import Author, Commit, Version
from memd.store.model.document import describe, digest
from memd.store.state import State
from memd.store.writer.commit import Committer
from memd.store.writer.recorder import Backup, Recorder
from memd.store.writer.scanner import OUTSIDE

_BLIND_WAIT_SECONDS = 600
"""How long a backup is kept on a system that cannot say whether a file is open."""
_BRIEF_SECONDS = 1.0
_MAX_KEPT_BRIEFLY = 1000
"""A burst of edits would otherwise keep a copy of each version, though few could have been opened."""
_RESCUED_BYTES = 64 * 2**20


def delete_backups(committer: Committer) -> None:
    """Clear the store of backups."""
    delete_backups_since(committer, -math.inf)
    committer.closer.flush()


def delete_backups_since(committer: Committer, since: float) -> None:
    """Look only at the backups made since that time. If they cannot be moved, there may be many."""
    state, recorder = committer.state, committer.recorder
    if not state.root_lock.held:
        return  # The root is missing, and the backups will come back with it.
    gone: set[str] = set()
    try:
        for backup in [backup for backup in recorder.backups if backup.since >= since]:
            if _delete(committer, backup.swap, _has_waited(state, backup)) or _keep(committer, backup):
                gone.add(backup.swap.temporary)
                state.journal.forget_swap(backup.swap)
    finally:
        recorder.backups = [backup for backup in recorder.backups if backup.swap.temporary not in gone]


def _has_waited(state: State, backup: Backup) -> bool:
    return state.info.clock.monotonic() - backup.since >= _BLIND_WAIT_SECONDS


def _keep(committer: Committer, backup: Backup) -> bool:
    """Move a backup to the backup folder. Returns False if it has to stay where it is."""
    recorder = committer.recorder
    swap = committer.backup_folder.take(backup.swap, committer.state.folder.absolute(backup.swap.temporary))
    if not swap:
        return False
    recorder.kept[swap.temporary] = Backup(swap, backup.since)
    if abs(time.time() - swap.old_mtime_ns / 1e9) < _BRIEF_SECONDS:
        recorder.kept_briefly.append(swap.temporary)
    if len(recorder.kept_briefly) > _MAX_KEPT_BRIEFLY and (
        oldest := recorder.kept.get(recorder.kept_briefly.popleft())
    ):
        _delete_kept(committer, oldest.swap, assume_closed=True)
    return True


def find_kept(committer: Committer) -> None:
    """Take over the backups that an earlier run left in the backup folder."""
    state = committer.state
    for swap in committer.backup_folder.contents(state.history().ids_by_path):
        committer.recorder.kept.setdefault(swap.temporary, Backup(swap, state.info.clock.monotonic()))


def check_kept(committer: Committer, delete_now: Callable[[Swap], bool] = lambda _: False) -> None:
    """Save the late writes in the backup folder, and delete the backups that have been kept long enough."""
    state, kept = committer.state, committer.recorder.kept
    if not kept or not state.root_lock.held:
        return
    for file, backup in list(kept.items()):
        swap, is_due = backup.swap, _has_waited(state, backup) or delete_now(backup.swap)
        try:
            status = os.stat(file)
        except OSError:
            del kept[file]
            continue
        signature = status.st_size, status.st_mtime_ns
        if (signature == backup.checked and not is_due) or _delete_kept(
            committer, swap, assume_closed=is_due
        ):
            continue
        if abs(state.info.clock.now() - status.st_mtime) >= MAX_DEBOUNCE_SECONDS and _check_blind(
            committer, swap
        ):
            kept[file] = Backup(swap, backup.since, signature)
    if not kept:
        committer.backup_folder.tidy()
    committer.closer.flush()


def _check_blind(committer: Committer, swap: Swap) -> bool:
    """Save a backup's late write now, if the system will never say that its writer has closed it."""
    with contextlib.suppress(Unreadable, OSError), open(swap.temporary, "rb") as file:
        if system.has_writer(file.fileno()) is None:
            _save_late_write(committer, swap, file.fileno())
            return True
    return False


def _delete_kept(committer: Committer, swap: Swap, *, assume_closed: bool) -> bool:
    return _delete(committer, swap, assume_closed) and bool(committer.recorder.kept.pop(swap.temporary))


def _delete(committer: Committer, swap: Swap, assume_closed: bool) -> bool:
    """Delete one backup, after saving any bytes that the journal lacks. Returns False if it has to stay."""
    state = committer.state
    absolute = state.folder.absolute(swap.temporary)
    try:
        if (descriptor := state.folder.open_temporary(swap.temporary)) is not None:
            close: Callable[[int], None] = os.close
            try:
                is_open = system.has_writer(descriptor)
                if is_open or (is_open is None and not assume_closed):
                    return False
                _save_late_write(committer, swap, descriptor)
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


def _save_late_write(committer: Committer, swap: Swap, descriptor: int) -> None:
    data = folder.bytes_of(descriptor, os.fstat(descriptor), swap.path, _RESCUED_BYTES)
    if not _is_in_journal(committer.state, swap, digest(data)):
        _rescue(committer.recorder, swap.path, data)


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
