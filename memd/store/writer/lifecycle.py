"""Opening a store, reopening it after a failure, following a replaced root, and closing it."""

import os
import sqlite3

from memd import errors, phrases
from memd.errors import NotFound
from memd.store import resting
from memd.store.files.folder import Folder
from memd.store.journal import database, metadata, spare, versions
from memd.store.journal.database import Journal
from memd.store.model import layout
from memd.store.model.catalog import Catalog
from memd.store.writer import recovery
from memd.store.writer.commit import Committer
from memd.store.writer.recorder import Recorder


def open_store(committer: Committer) -> None:
    """Lock the store, load its journal, recover, and record the writes made while it was closed.

    A store that has history opens even if its folder is gone, so that it can be restored.
    """
    state = committer.state
    root = state.info.root
    has_index = os.path.lexists(os.path.join(root, layout.INDEX))
    if not has_index and not os.path.exists(os.path.join(state.info.state_dir, database.FILE_NAME)):
        raise NotFound(
            f"{root} is not a store: it has no {layout.INDEX}",
            f"Make it one: {phrases.command('init', root)}",
        )
    state.root_lock.take()
    try:
        _load(committer.recorder)
    except BaseException:
        state.root_lock.release()
        raise
    try:
        _catch_up(committer)
    except (OSError, sqlite3.Error, errors.IoFailure) as error:
        state.fail(error)
    except BaseException:
        close(committer)
        raise


def close(committer: Committer) -> None:
    committer.closer.flush()
    committer.state.journal.close()
    committer.state.root_lock.release()
    resting.CATALOGS.leave(committer.state)


def reopen(committer: Committer) -> None:
    """Reload a failed store from its journal and its files, since what is in memory may be wrong."""
    state = committer.state
    try:
        if not state.root_lock.is_current():
            state.root_lock.release()
            for listener in state.on_new_root:
                listener()
            state.root_lock.take()
        token, seq, managed = state.journal.token, state.seq, state.managed
        state.journal.close()
        _load(committer.recorder)
        if state.journal.token != token or state.seq < seq:
            _report_lost_history(committer.recorder, managed)
        _catch_up(committer)
    except (OSError, sqlite3.Error, errors.MemdError) as error:
        state.fail(error)
        return
    state.failure = None
    committer.unknown_outcome_keys.clear()
    for listener in state.on_commit:
        listener()


def _report_lost_history(recorder: Recorder, was_managed: bool) -> None:
    state = recorder.state
    state.info.log.error("journal_lost")
    state.journal.save_metadata(metadata.STORE, {"lost_at": state.info.clock.now()})
    if was_managed:
        recorder.mark_managed()
    for listener in state.on_lost_history:
        listener()


def follow_journal(committer: Committer) -> None:
    """If something else has deleted or changed the journal's files, load it again, as at the start."""
    if not committer.state.failure and not committer.state.journal.is_intact():
        reopen(committer)


def follow_root(committer: Committer) -> None:
    """If the store's folder has gone, come back or been replaced, lock and scan what is there now."""
    state = committer.state
    if state.failure or state.root_lock.is_current():
        return
    try:
        state.root_lock.take()
        state.info.log.warning("new_root", present=state.root_lock.held)
        state.signatures.clear()
        for listener in state.on_new_root:
            listener()
        committer.recorder.mark_missing()
        committer.recorder.settle()  # The last swaps were finished, in the folder that was here before.
        if state.root_lock.held:
            recovery.recover(committer)
        committer.scanner.scan_all()
    except (OSError, sqlite3.Error, errors.MemdError) as error:
        state.fail(error)


def prepare_restore(committer: Committer) -> None:
    """Make a missing store ready for `restore`: create its folder, and record what is gone from it."""
    state = committer.state
    try:
        committer.swapper.make_folder(state.info.root, state.mode_for(layout.INDEX))
    except OSError as error:
        raise errors.from_os(f"make {state.info.root}", error) from None
    follow_root(committer)
    if state.failure:
        raise state.offline_error()
    committer.scanner.scan_all(debounce=False)


def _load(recorder: Recorder) -> None:
    """Load the journal. A corrupt one is set aside, and replaced by an empty one."""
    state = recorder.state
    try:
        _load_journal(recorder)
    except sqlite3.Error as error:
        if not database.is_corruption(error):
            raise database.failure(error) from None
        aside = database.set_aside(state.info.state_dir)
        state.info.log.error("journal_corrupt", set_aside=aside)
        _load_journal(recorder)
        state.journal.save_metadata(metadata.STORE, {"set_aside": aside})


def _load_journal(recorder: Recorder) -> None:
    state = recorder.state
    info = state.info
    journal = Journal(info.state_dir)
    try:
        docs, removed = versions.latest(journal)
        catalog = Catalog(docs, os.path.basename(info.root))
        state.note_removed(removed)
        seq, time = journal.last_commit()
        saved = journal.metadata(metadata.STORE)
        if seq == 0:
            # Decided once, at adoption. If it changed later, the files left out would look deleted.
            saved["notebook"] = layout.is_notebook(info.root)
            journal.save_metadata(metadata.STORE, {"notebook": saved["notebook"]})
            spare.restore(journal, state.spare or spare.load(info.state_dir))
        state.spare = spare.save(journal)
        state.leases.load(journal, catalog)
        state.modes = journal.metadata(metadata.MODES)
        state.holds = journal.metadata(metadata.HOLDS)
        state.usage.load(journal)
    except BaseException:
        journal.close()
        raise
    folder = Folder(info.root, notebook=saved["notebook"], follow_symlinks=info.settings.follow_symlinks)
    state.managed = saved.get("managed", False)
    recorder.reset(time)
    state.load(journal, folder, catalog, seq)


def _catch_up(committer: Committer) -> None:
    """Bring a freshly loaded journal and the files into agreement."""
    state = committer.state
    if state.root_lock.held:
        recovery.recover(committer)
    if os.path.lexists(os.path.join(state.info.root, layout.INDEX)):
        committer.scanner.scan_all(debounce=False)
        recovery.clear_leftovers(committer)
    else:
        state.missing = f"{layout.INDEX} is missing" if state.root_lock.held else "its folder is missing"
        committer.recorder.mark_missing()
