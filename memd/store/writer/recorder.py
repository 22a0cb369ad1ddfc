"""Appending commits to the journal, and publishing them to readers."""

import contextlib
import os
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from memd.errors import MemdError
from memd.projects import sessions
from memd.store.draft import Draft, ReadCache
from memd.store.files.swap import Swap
from memd.store.journal import metadata
from memd.store.model.commit import Commit, paths_of
from memd.store.state import State
from memd.store.writer import holding

_IDS_IN_LOG = 20
_ACTORS_REMEMBERED = 100
_SAME_MOMENT = 100_000
"""In microseconds."""


class Backup(NamedTuple):
    """A finished swap whose temporary, which holds the replaced bytes, has not been deleted yet."""

    swap: Swap
    since: float
    checked: tuple[int, int] | None = None
    """Its size and mtime when its bytes were last found to be in the journal."""


class Recorder:
    def __init__(self, state: State) -> None:
        self.state = state
        self.reset(0)

    def reset(self, last_time: int) -> None:
        """Start again from a journal that was just opened, whose last commit was made at `last_time`."""
        self._last_time = last_time
        self._noted_actors: deque[str] = deque(maxlen=_ACTORS_REMEMBERED)
        self.has_pending_swaps = False
        """Whether the journal still lists the last batch's swaps as pending."""
        self.rolled_back: Sequence[Swap] = ()
        """The swaps of an aborted batch. Recovery needs their temporaries until the batch is settled."""
        self.backups: list[Backup] = []
        """The backups that are still in the store."""
        self.kept: dict[str, Backup] = {}
        """By absolute path, those that were moved to the backup folder."""
        self.kept_briefly: deque[str] = deque()
        """Those of `kept` that were the store's file for only a moment, oldest first."""

    def draft(self) -> Draft:
        """Return an empty draft over the live catalog, which re-reads from disk each file that it uses."""
        return self.state.draft(self.state.catalog, ReadCache(self.state.folder))

    def next_time(self) -> int:
        """Return the next commit's time in microseconds.

        It is the clock's, even if that is earlier than the last commit's, whose date may have been wrong. But
        commits of one moment get distinct times, so that a time identifies one state of the store.
        """
        now = int(self.state.info.clock.now() * 1e6)
        self._last_time = self._last_time + 1 if 0 <= self._last_time - now < _SAME_MOMENT else now
        return self._last_time

    def record(self, commits: Sequence[Commit]) -> None:
        """Journal and publish commits that need no change on disk."""
        self.append(commits, ())
        self.publish(commits)

    def settle(self) -> None:
        """Tell the journal that the last batch is finished, unless a later transaction already has."""
        if self.has_pending_swaps:
            self.append((), ())

    def append(self, commits: Sequence[Commit], swaps: Sequence[Swap]) -> None:
        """Journal commits and their pending swaps, and settle all earlier swaps. This is the commit point."""
        self.state.journal.append(commits, swaps)
        self.add_backups(self.rolled_back)
        self.has_pending_swaps, self.rolled_back = bool(swaps), ()

    def add_backups(self, swaps: Iterable[Swap]) -> None:
        self.backups += [Backup(swap, self.state.info.clock.monotonic()) for swap in swaps]

    def publish(self, commits: Sequence[Commit]) -> None:
        """Make journaled commits visible to readers, log them, and notify the listeners."""
        if not commits:
            return
        state = self.state
        versions = [version for commit in commits for version in commit.versions]
        latest = {version.id: version.new for version in versions}
        state.note_removed(old.path for _, old, new, _ in versions if old and not new)
        for commit in commits:  # First, so that no reader finds the new text free.
            state.holds = holding.applied(state.holds, commit.holds)
        state.publish({id: doc and doc.without_data() for id, doc in latest.items()}, commits[-1].seq)
        state.leases.follow(versions)
        for path in paths_of(versions):
            state.signatures.pop(path, None)
        used = [id for commit in commits if _is_use(commit) for id in commit.ids]
        state.usage.use(filter(None, map(state.catalog.doc, used)), commits[-1].time / 1e6)
        for commit in commits:
            author = commit.author
            is_outside = author.source in ("outside", "agent")
            if is_outside:
                state.outside_writes.note(commit.seq)
            self.note_session(author.actor)
            state.info.log.info(
                "outside_write" if is_outside else "commit",
                seq=commit.seq,
                actor=author.actor,
                source=author.source,
                **logged_ids(commit.ids),
            )
        for listener in state.on_commit:
            listener()

    def note_session(self, actor: str) -> None:
        """If the actor is an agent's session, save where to find it, for as long as history names it."""
        if actor not in self._noted_actors:
            self._noted_actors.append(actor)
            if session := sessions.agent_of(actor):
                with contextlib.suppress(MemdError):  # The commit has succeeded even if this fails.
                    self.state.journal.save_metadata(metadata.SESSIONS, {actor: session})

    def note_modes(self, files: Iterable[tuple[str, os.stat_result]]) -> None:
        """Remember which files are private, so that one that is removed does not come back readable."""
        state, changed = self.state, {}
        for path, status in files:
            mode = None if status.st_mode & 0o044 == 0o044 else status.st_mode & 0o777
            if mode != state.modes.get(path):
                changed[path] = mode
        if changed:
            state.journal.save_metadata(metadata.MODES, changed)
            state.modes = {path: mode for path, mode in (state.modes | changed).items() if mode is not None}

    def mark_missing(self) -> None:
        """Note that the folder or the index is gone or replaced, for sync to tell a remade store by."""
        self.state.journal.save_metadata(metadata.STORE, {"missing_at": self.state.seq})

    def mark_managed(self) -> None:
        if not self.state.managed:
            self.state.journal.save_metadata(metadata.STORE, {"managed": True})
            self.state.managed = True


def logged_ids(ids: Sequence[str]) -> dict[str, Any]:
    """Return the log fields for some ids. `id` repeats the first, so that one filter works on every event."""
    shown = [id[:200] for id in ids[:_IDS_IN_LOG]]
    return {"id": shown[0] if shown else None, "ids": shown, "count": len(ids)}


def _is_use(commit: Commit) -> bool:
    """An undo is none: that of a repair would make dozens of unread notes outrank a new one."""
    return commit.author.source in ("client", "agent") and "undone" not in (commit.result or ())
