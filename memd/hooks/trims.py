"""Filing what a session's own writes have cut from a full index, as Claude Code tells its model to do.

A trim may take many edits, of which the later ones start under the mark, or delete only a line each. So
a session's recent writes count together.
"""

import time
from dataclasses import dataclass, field

from memd.errors import MemdError
from memd.hooks.events import Event
from memd.limits import TARGET
from memd.markdown.page import Page
from memd.store import CommitJob, Store
from memd.store.draft import Draft
from memd.store.index import Index, Trim, file_trim, is_almost_empty, is_linked, link_where_loaded
from memd.store.model.catalog import View
from memd.store.model.commit import Author
from memd.store.writer.loop import Writer

_PAUSE_SECONDS = 600.0
"""A session that has not cut the index for this long has finished its trim."""
_SMALL_EDITS_LINES = 5
"""Edits that delete a line or two each are a trim once they have taken more lines than this."""
_LINK_TIMEOUT = 120.0


@dataclass
class _Run:
    """One session's recent writes that shortened the index, from when it was past the mark."""

    time: float = 0.0
    unfiled: list[Trim] = field(default_factory=list)


class Trims:
    """The trims that are under way in one store. Only its writer thread uses this."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: dict[str, _Run] = {}

    def close(self) -> None:
        self._runs.clear()

    def after_write(self, writer: Writer, event: Event, old: Page, new: Page) -> str | None:
        """File what the write cut, and return what to tell the session. Return None if it was no trim."""
        store, view = self._store, writer.state.catalog
        if store.info.settings.read_only or not (trims := self._to_file(event.caller_id, view, old, new)):
            return None
        told: list[str] = []

        def file(draft: Draft) -> None:
            told[:] = file_trim(draft, trims)

        author = Author(event.session or "agent", "upkeep", "file what the session cut from the index")
        job = CommitJob(plan=file, author=author)
        if isinstance(outcome := writer.committer.run([job])[job], Exception):
            reason = outcome.message if isinstance(outcome, MemdError) else str(outcome)
            return f"what that write cut from the index is only in its history, since {reason}"
        if not told:
            return None
        if not is_linked(new):
            # This waits for the tool's lease: the agent would not notice a change right after its own write.
            link = Author(author.actor, "upkeep", "link what the session cut from the index")
            store.commit(CommitJob(plan=link_where_loaded, author=link, timeout=_LINK_TIMEOUT))
            told[0] += " memd now adds a line that links that page: keep it."
        return "\n".join(told)

    def _to_file(self, caller_id: str, view: View, old: Page, new: Page) -> list[Trim]:
        """Return the session's writes that are to be filed now, oldest first."""
        now, settings = time.monotonic(), self._store.index_settings
        self._runs = {id: run for id, run in self._runs.items() if now - run.time < _PAUSE_SECONDS}
        trim = Trim(Index(view, settings, old), Index(view, settings, new))
        if not (trim.old.is_past_mark or caller_id in self._runs) or not trim.is_shorter:
            return []
        if is_almost_empty(trim.new):
            return []  # That is a loss, which `restore --lost` undoes.
        run = self._runs.setdefault(caller_id, _Run())
        run.time = now
        if trim.cuts_down:
            # The small edits before it may have deleted lines that were wrong.
            run.unfiled = []
            return [trim]
        if trim.old.fits(TARGET):
            return []
        run.unfiled.append(trim)
        if sum(each.lines_left_out for each in run.unfiled) <= _SMALL_EDITS_LINES:
            return []
        trims, run.unfiled = run.unfiled, []
        return trims
