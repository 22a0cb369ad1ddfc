"""Keeps an accident on one machine, such as a deleted store, from spreading to the others."""

from collections.abc import Collection

from memd.errors import Denied
from memd.phrases import Hint
from memd.store import History, Snapshot
from memd.store.draft import Draft
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.sync.trees import Files

_ALWAYS_ALLOWED = 2
"""This many records may go without `--yes`, or no record could be removed from a tiny store."""


def is_remade(history: History, since: int, base: Files, ours: Files, *, new_folder: bool) -> bool:
    """Return whether the store was deleted and made again after commit `since`, when it had the files `base`.

    What such a store lacks was not removed on purpose. `new_folder` says that its folder is another one.
    """
    wiped = {path for path, removal in history.removals_after(since).items() if removal.source == "outside"}
    records = {path for path in base if layout.role_of(path) == "record"}
    is_any_back = any(ours.get(path) == base[path] for path in records or base)
    return records <= wiped and not is_any_back and (layout.INDEX in wiped or (new_folder and bool(records)))


def check_push(snapshot: Snapshot, since: int, shared: Collection[str], total: int) -> None:
    """Raise Denied if a push would remove most of the remote's `total` records, or empty its index.

    `shared` has the paths that both the store and the remote had at commit `since`.
    """
    history, catalog = snapshot.history(), snapshot.catalog
    lost = {
        path: removal.seq
        for path, removal in history.removals_after(since).items()
        if path in shared and _is_blank(catalog.at(path) or catalog.doc(removal.id))
    }
    records = sum(layout.role_of(path) == "record" for path in lost)
    index = history.at(lost[layout.INDEX] - 1).doc(layout.INDEX_ID) if layout.INDEX in lost else None
    if harm := _harm(records, total, index):
        raise Denied(
            f"the push would {harm} in the remote, so nothing was synced",
            Hint(
                "To get that back here, run ",
                ["restore", "--all", "--seq", min(lost.values()) - 1, "--apply"],
                ". To remove it everywhere, run ",
                ["sync", "--yes"],
                ".",
            ),
        )


def check_pull(draft: Draft) -> None:
    """Raise Denied if the pull planned in `draft` removes most of the records, or empties the index."""
    lost = [old for _, old, new in draft.differences() if old and not _is_blank(old) and _is_blank(new)]
    index = next((doc for doc in lost if doc.role == "index"), None)
    if harm := _harm(sum(doc.role == "record" for doc in lost), len(draft.base.records()), index):
        raise Denied(
            f"the pull would {harm} in this store, so nothing was synced",
            Hint("To go ahead, run ", ["sync", "--yes"], ". History keeps the text."),
        )


def _is_blank(doc: Doc | None) -> bool:
    return doc is None or doc.size == 0


def _harm(records: int, total: int, emptied_index: Doc | None) -> str | None:
    """Describe a loss that needs `--yes`, or return None for a smaller one."""
    if records > _ALWAYS_ALLOWED and 2 * records > total:
        return f"remove {records:,} of the {total:,} notes"
    if emptied_index and emptied_index.page and len(emptied_index.page.lines) > _ALWAYS_ALLOWED:
        return f"empty {layout.INDEX}"
    return None
