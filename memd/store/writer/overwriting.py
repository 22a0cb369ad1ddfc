"""Noting the writes that erased lines which their writers had never seen: the finding `clobbered`."""

from functools import partial

from memd import git
from memd.markdown.text import decode
from memd.store import merge
from memd.store.journal import metadata
from memd.store.journal.metadata import Overwrite
from memd.store.model.commit import Commit
from memd.store.state import State

_VERSIONS_COMPARED = 50
_KEPT_FOR_A_FILE = 20


def check_outside_write(state: State, commit: Commit) -> None:
    """Note each file that this write has put back to an older version, and so taken others' lines from."""
    history = state.history()
    for id, old, new, data in commit.versions:
        if (
            not (old and new and data)
            or new.role not in ("record", "index", "overflow")
            or state.folder.generator
        ):
            continue
        earlier = history.writes_of(id, before=commit.seq, limit=_VERSIONS_COMPARED)
        authors = [(write.seq, write.source not in ("outside", "upkeep", "merge")) for write in earlier]
        if not any(is_by_other for _, is_by_other in authors):
            continue
        text_at = partial(history.kept_text, id)
        found = merge.gone_back(commit.seq, decode(data).text, decode(new.data or b"").text, authors, text_at)
        if found and not git.has_just_written(state.info.root, new.path):
            note(state, id, commit.seq, found)


def note(state: State, id: str, seq: int, overwrite: Overwrite | None) -> None:
    """Save what commit `seq` overwrote in a file, in place of what was known of that commit."""
    known = state.journal.metadata(metadata.OVERWRITES).get(id, [])
    kept = [other for other in known if other["seq"] != seq] + ([overwrite] if overwrite else [])
    if kept != known:
        state.journal.save_metadata(metadata.OVERWRITES, {id: kept[-_KEPT_FOR_A_FILE:] or None})
        if overwrite:
            state.info.log.warning("clobbered", id=id, seq=seq)
