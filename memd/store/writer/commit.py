"""The commit protocol: plan, stage, journal, swap, check the backups, fsync, answer.

The journal's transaction is the commit point. A failure before it changes nothing, and is a refusal. After
it, the batch is either applied, or aborted and rolled back. If neither can be done, the store must recover,
and the answer is `outcome_unknown`.
"""

import contextlib
import errno
import sqlite3

from msgspec import structs

from memd import errors
from memd.errors import Busy, MemdError, OutcomeUnknown
from memd.phrases import Hint
from memd.store.files.backup_folder import BackupFolder
from memd.store.files.closer import Closer
from memd.store.files.disk import Disk
from memd.store.files.swap import Race, Swap, Swapper
from memd.store.journal import database
from memd.store.model.document import revise
from memd.store.writer.batch import Batch, Outcome, files_of, plan
from memd.store.writer.jobs import CommitJob
from memd.store.writer.scanner import Scanner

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
    """The batch cannot be written. The files and the journal are unchanged."""

    def __init__(self, error: MemdError) -> None:
        super().__init__(error.message)
        self.error = error


class Committer:
    """Changes the store's files. `recovery`, `backups` and `lifecycle` reach the disk through it too."""

    def __init__(self, scanner: Scanner, disk: Disk) -> None:
        self.scanner = scanner
        self.recorder = scanner.recorder
        self.state = scanner.state
        self.disk = disk
        self.closer = Closer()
        self.backup_folder = BackupFolder(self.state.info.root, self.state.info.state_dir, disk)
        self.unknown_outcome_keys: set[str] = set()
        """The idempotency keys of the batch that was under way when the store failed."""

    @property
    def swapper(self) -> Swapper:
        return Swapper(self.state.folder, self.disk)

    def run(self, jobs: list[CommitJob]) -> dict[CommitJob, Outcome]:
        """Commit the jobs as one batch, and return each one's outcome."""
        state = self.state
        if state.failure:
            return {
                job: _outcome_unknown(job.key) if self._may_be_applied(job.key) else state.offline_error()
                for job in jobs
            }
        try:
            batch = plan(self.scanner, jobs)
        except (sqlite3.Error, OSError) as error:
            if not database.is_refusal(error):
                state.fail(error)
            return dict.fromkeys(jobs, database.failure(error))
        try:
            self._apply(batch)
        except _Refused as refused:
            if len(jobs) == 1:
                return {jobs[0]: refused.error}
            # Run the jobs one at a time, so that only the one that caused this is refused.
            return {job: self.run([job])[job] for job in jobs}
        except Race as race:
            return self._retry(batch, race)
        except Exception as error:
            state.fail(error)
            self.unknown_outcome_keys.update(job.key for job in jobs if job.key)
            return {job: _outcome_unknown(job.key) for job in jobs}
        finally:
            state.in_flight = ()
        return batch.outcomes

    def _may_be_applied(self, key: str | None) -> bool:
        """Return whether an earlier attempt under this key was applied, or could still be by recovery."""
        try:
            return key is not None and (
                key in self.unknown_outcome_keys or self.state.journal.receipt(key) is not None
            )
        except sqlite3.Error:
            return True

    def _apply(self, batch: Batch) -> None:
        """Write a planned batch to the journal and the files. Raises _Refused or Race if not applied."""
        if not batch.commits:
            return
        recorder, swapper = self.recorder, self.swapper
        try:
            files = files_of(self.state, batch)
            swapper.stage(files)
        except MemdError as error:
            raise _Refused(error) from None
        except OSError as error:
            raise _Refused(errors.from_os(f"write {error.filename}", error)) from None
        swaps = [file.swap for file in files]
        try:
            recorder.note_modes((file.swap.path, file.original) for file in files if file.original)
            recorder.append(batch.commits, swaps)
        except sqlite3.Error as error:
            if not database.is_refusal(error):
                raise
            swapper.discard(swap.temporary for swap in swaps)
            raise _Refused(database.failure(error)) from None
        self.state.in_flight = {swap.path for swap in swaps}
        for done, swap in enumerate(swaps):
            try:
                swapper.swap_in(swap)
            except Race as race:
                self._roll_back(swaps, done + race.swapped, race)
                raise
            except OSError as error:
                if error.errno not in _REFUSED:
                    raise
                self._roll_back(swaps, done, None)
                raise _Refused(errors.from_os(f"replace {swap.path}", error)) from None
        swapper.sync_folders(swaps)
        recorder.add_backups(swaps)
        recorder.publish(batch.commits)
        if any(commit.author.source == "client" for commit in batch.commits):
            with contextlib.suppress(sqlite3.Error):  # The commit stands, and the next one tries again.
                recorder.mark_managed()
        for job in batch.jobs_by_seq.values():
            if job.after_commit:
                with contextlib.suppress(MemdError, OSError, sqlite3.Error):
                    job.after_commit()

    def _roll_back(self, swaps: list[Swap], swapped: int, race: Race | None) -> None:
        """Abort the batch, and undo its first `swapped` swaps.

        In a race the outside write wins, since memd's client can retry and the outside writer cannot.
        """
        state, swapper, winner = self.state, self.swapper, None
        if race and race.data is not None and (known := state.catalog.at(race.swap.path)):
            raced = revise(known, known.path, race.data, state.info.clock.now())
            winner = self.scanner.outside_commit({known.id: raced})
            swaps = [structs.replace(s, old=raced.hash) if s is race.swap else s for s in swaps]
        state.journal.abort(state.seq + 1, swaps, winner)
        self.recorder.rolled_back = swaps
        for swap in reversed(swaps[:swapped]):
            swapper.roll_back(swap)
        swapper.sync_folders(swaps)
        self.recorder.publish([winner] if winner else [])

    def _retry(self, batch: Batch, race: Race) -> dict[CommitJob, Outcome]:
        """Run the jobs of a rolled-back batch again, except those that have lost too many races."""
        self.state.info.log.info("race", id=race.swap.id, seq=self.state.seq)
        for seq in race.swap.seqs:
            batch.jobs_by_seq[seq].races += 1
        busy = Busy(f"another program keeps writing {race.swap.path}", "Try again when it has finished.")
        again = [job for job in batch.outcomes if job.races < _TRIES]
        return dict.fromkeys(batch.outcomes, busy) | self.run(again)


def _outcome_unknown(key: str | None) -> OutcomeUnknown:
    return OutcomeUnknown(
        "the disk failed in the middle of the commit, which may or may not have been applied",
        Hint("Send it again with the same key once the store has recovered, or look at ", ["history"], "."),
        key=key,
    )
