"""Finishing a commit that a crash or a disk failure interrupted. Recovery can itself be cut short and rerun.

1. A pending swap whose file holds the new bytes is done. One whose file still has the old bytes and the old
   mtime is rolled forward. Any other content is an outside write, which stays. So is the deletion of a new
   file, which shows in that its temporary is gone too.
2. A commit that lost a file to an outside write removes no further file, since that write may point to it.
3. An aborted swap is rolled back, never forward.
4. No temporary is deleted while it may hold bytes that the journal lacks.
"""

import os
from typing import Literal

from memd.store.files.disk import BACKUP_SUFFIX
from memd.store.files.folder import FileRead, Folder, Unreadable
from memd.store.files.swap import Race, Staged, Swap, parse_temporary
from memd.store.journal import versions
from memd.store.journal.database import ABORTED, PENDING, SETTLED
from memd.store.model import layout
from memd.store.model.document import digest
from memd.store.writer import backups
from memd.store.writer.commit import Committer

_UNREADABLE = "unreadable"
"""Stands for the hash of a file that cannot be read, and equals no real hash."""


def verdict(swap: Swap, hash: str | None, mtime_ns: int) -> Literal["done", "forward", "clobbered"]:
    """Apply rule 1 to a pending swap, given the hash and mtime that its file has now."""
    if hash == swap.new:
        return "done"
    # Without the mtime, an outside write that put the old bytes back would be overwritten.
    return "forward" if (hash, mtime_ns) == (swap.old, swap.old_mtime_ns) else "clobbered"


def was_swapped(swap: Swap, hash: str | None, temporary_hash: str | None) -> bool:
    """Return whether an aborted swap is still in effect, given the hashes of its file and its temporary."""
    if hash != swap.new:
        return False
    return temporary_hash is None if swap.old is None else temporary_hash not in (None, swap.new)


def recover(committer: Committer) -> None:
    """Roll each unsettled swap forward or back. The catalog must be loaded, and the root locked."""
    state, recorder = committer.state, committer.recorder
    journal, folder = state.journal, state.folder
    aborted, pending = journal.swaps(ABORTED), journal.swaps(PENDING)
    for swap in (*aborted, *pending):
        _finish_exchange(committer, swap)
    for swap in reversed(aborted):
        if was_swapped(swap, _read(folder, swap.place)[0], _read(folder, swap.temporary)[0]):
            committer.swapper.roll_back(swap)
    lost_seqs: set[int] = set()
    for swap in pending:
        if swap.is_staged and not (folder.exists(swap.place) or folder.exists(swap.temporary)):
            lost_seqs.update(swap.seqs)
            continue
        skip_removal = swap.new is None and not lost_seqs.isdisjoint(swap.seqs)
        if skip_removal or not _roll_forward(committer, swap, pending):
            lost_seqs.update(swap.seqs)
            journal.forget_results(swap.seqs)
            if swap.new:
                backups.report_clobbered(state, swap.id, swap.path, swap.seqs[-1])
    if aborted or pending:
        committer.swapper.sync_folders((*aborted, *pending))
        recorder.append((), ())  # Settles them.
        state.info.log.info("recovered", seq=state.seq, files=len(aborted) + len(pending))
    recorder.backups = []
    recorder.add_backups(journal.swaps(SETTLED))


def _read(folder: Folder, place: str) -> tuple[str | None, FileRead | None]:
    """Return a file's hash and content, or two Nones if it is missing. Raises on a transient error."""
    try:
        file = folder.read(place)
    except Unreadable as unreadable:
        if unreadable.transient:
            raise unreadable.error from None
        return _UNREADABLE, None
    return (digest(file.data) if file else None), file


def _finish_exchange(committer: Committer, swap: Swap) -> None:
    """Complete a non-atomic swap that a crash left with the backup under its intermediate name."""
    temporary = committer.state.folder.absolute(swap.temporary)
    if not os.path.lexists(temporary + BACKUP_SUFFIX):
        return
    if os.path.lexists(temporary):  # Then the file was not replaced yet, and this is only a link or a copy.
        committer.disk.unlink(temporary + BACKUP_SUFFIX)
    else:
        committer.disk.move(temporary + BACKUP_SUFFIX, temporary)


def _roll_forward(committer: Committer, swap: Swap, batch: list[Swap]) -> bool:
    """Make a pending swap if it is still to be made. Returns False if an outside write took its place."""
    state = committer.state
    hash, file = _read(state.folder, swap.place)
    if swap.new is None and state.folder.spelling_of(swap.place) != swap.place:
        return True  # It is gone, and this is the file that the same commit made under another spelling.
    outcome = verdict(swap, hash, file.stat.st_mtime_ns if file else 0)
    if outcome != "forward":
        return outcome == "done"
    if not swap.is_staged:  # Its temporary may have been lost, so the bytes are taken from the journal.
        data = versions.recorded_bytes(state.journal, swap.id, state.seq) if swap.new else None
        committer.disk.unlink(state.folder.absolute(swap.temporary))
        original = file.stat if file else _moved_from(state.folder, swap, batch)
        committer.swapper.stage([Staged(swap, data, original, state.mode_for(swap.path))])
    try:
        committer.swapper.swap_in(swap)
    except Race as race:
        return race.swapped  # If so, the outside write is in the backup, and is rescued from there.
    return True


def _moved_from(folder: Folder, swap: Swap, batch: list[Swap]) -> os.stat_result | None:
    """Return the stat of a moved record's old file, whose mode and owner the new one keeps."""
    for source in batch:
        if source.id == swap.id and source.new is None:
            file = _read(folder, source.place)[1] or _read(folder, source.temporary)[1]
            return file.stat if file else None
    return None


def clear_leftovers(committer: Committer) -> None:
    """Delete the temporaries that the journal has no row for.

    Call this after a scan, so that rescued bytes are recorded on top of the files as they are.
    """
    state, recorder = committer.state, committer.recorder
    known = {backup.swap.temporary for backup in recorder.backups}
    for temporary in state.folder.walk().temporaries:
        parsed = parse_temporary(temporary)
        if not parsed or temporary in known:
            continue
        token, path = parsed
        if token == state.journal.token and not temporary.endswith(BACKUP_SUFFIX):
            # Staged for a batch that never reached its commit point, or a backup that was already checked.
            committer.swapper.discard([temporary])
        else:
            # Its journal is lost, so it may hold the only copy of a write, or still be open.
            hash = _read(state.folder, path)[0]
            recorder.add_backups([Swap(0, layout.id_of(path), path, path, temporary, hash, hash, 0, ())])
    backups.delete_backups(committer)
    backups.find_kept(committer)
