"""Telling an agent that memory was lost: the one that did it at once, and otherwise the next session.

Each loss is told once. The journal has how far that has come.
"""

import contextlib

from memd import phrases
from memd.errors import MemdError
from memd.markdown.sanitize import sanitize
from memd.store import Drop, Store, metadata
from memd.store.model import layout
from memd.upkeep import losses

_MISSING = ""
"""The key in `metadata.TOLD` for a store whose index is gone, where nothing is recorded."""
_NAMED = 3
_OTHER_COMMITS = 20
"""How many commits others may have made while a tool's writes were recorded."""


def after_tool(store: Store, session: str, files: int) -> str:
    """Return the warning for a session whose tool has just written so many files, if that lost memory."""
    with contextlib.suppress(MemdError):
        # Each file is at most one commit. Most writes drop nothing, and are spared the whole search.
        if store.missing or store.history().drops().since(0, after=store.seq - files - _OTHER_COMMITS):
            return (line := untold(store, by=session)) and f"memd: {line}"
    return ""


def untold(store: Store, *, by: str | None = None) -> str:
    """Return one line on the losses that no agent has been told of, or "". They then count as told.

    With `by`, only a loss in which that session had a part counts.
    """
    if store.missing and store.folder.exists(layout.INDEX):
        error = store.offline_error()  # Nothing is lost, and each session has to do without the store.
        return "" if by else sanitize(f"{error.message}. Tell the user: {error.hint}")
    with contextlib.suppress(MemdError):
        told = store.metadata(metadata.TOLD)

        def is_untold(drop: Drop) -> bool:
            return by in (None, drop.actor) and drop.seq > told.get(
                layout.INDEX_ID if drop.is_removal else drop.id, 0
            )

        if store.missing:
            line, now_told = _missing(store) if told.get(_MISSING) != store.seq else "", {_MISSING: store.seq}
        else:
            found = losses.of_store(store, is_untold)
            line, now_told = _lost(found, store.info.name), {lost.id: lost.seq for lost in found}
        if line:
            store.save_metadata(metadata.TOLD, now_told)
        return sanitize(line)
    return ""


def _missing(store: Store) -> str:
    if not (records := store.look_up(lambda catalog: len(catalog.records()))):
        return ""
    restore = phrases.command("restore", "--all", "--seq", store.seq, "--apply", store=store.info.name)
    dismiss = phrases.command("dismiss", losses.KIND, layout.INDEX, store=store.info.name)
    return (
        f"memory was lost: the store {store.info.root} had {phrases.count(records, 'note')}, and now "
        f"{store.offline}. The user may have meant that, so ask. To bring it back: `{restore}`. "
        f"If it was meant: `{dismiss}`"
    )


def _lost(found: list[losses.Lost], store: str) -> str:
    if not found:
        return ""
    if len(found) == 1:
        what, fix, dismiss = found[0].message, found[0].fix(store), found[0].dismissal(store)
        return f"memory was lost: {what}. To bring it back: `{fix}`. If it was meant: `{dismiss}`"
    what = phrases.first_few([lost.message for lost in found], _NAMED)
    fix, audit = phrases.command("restore", "--lost", store=store), phrases.command("audit", store=store)
    return f"memory was lost: {what}. To bring it all back: `{fix}`. To go through it: `{audit}`"
