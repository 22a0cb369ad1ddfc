"""Finding the copies of a record that `purge` does not erase, so that it can name them."""

import glob
import os
import shlex
from collections.abc import Collection, Iterator

from memd import paths, phrases
from memd.config import known_stores
from memd.store.journal import metadata
from memd.store.journal.database import FILE_NAME
from memd.store.journal.peek import hashes_of
from memd.store.model import layout
from memd.store.state import State


def warnings(state: State, id: str, hashes: Collection[str]) -> Iterator[str]:
    """Yield a warning for each copy. `hashes` are those of the versions that the record has had."""
    history = state.history()
    own_paths = history.paths_of(id)
    for path, copy_id in history.ids_by_path().items():
        if path not in own_paths and layout.original_of(path) in own_paths:
            first = "resolve the conflict, then " if state.catalog.has(path) else ""
            if history.last_seen(copy_id):
                command = phrases.command("purge", copy_id, "--yes")
                yield f"the conflict copy {path} has a version too: {first}run `{command}`"
    for file in sorted(glob.glob(f"{glob.escape(state.journal.path)}.corrupt-*[0-9]")):
        yield f"a corrupt journal, set aside, may hold the text: delete it with `rm {shlex.quote(file)}*`"
    yield from other_journals(state, id, hashes)
    if files := sorted(glob.glob(f"{glob.escape(paths.draft_prefix(id))}????????.md")):
        yield f"an editor's draft may hold the text: delete it with `{shlex.join(['rm', *files])}`"
    if state.journal.metadata(metadata.SYNC):
        yield "what was pushed stays in the remote's history, and the next sync fetches that again"


def other_journals(state: State, id: str, hashes: Collection[str]) -> Iterator[str]:
    """Yield a warning for each other journal that has the record, as the one from before a rename does."""
    stores = {
        known_stores.state_dir_of(known.path): known for known in known_stores.load_known_stores().stores
    }
    for journal in glob.glob(f"{glob.escape(os.path.dirname(state.info.state_dir))}/*/{FILE_NAME}"):
        folder = os.path.dirname(journal)
        if folder == state.info.state_dir or not (theirs := hashes_of(folder, id)):
            continue
        known = stores.get(folder)
        is_live = known is not None and known_stores.has_index(known.path)
        if known and is_live and not theirs.isdisjoint(hashes):
            command = phrases.command("purge", id, "--yes", store=known.path)
            yield f"the store {known.name} has this note too: run `{command}`"
        elif not is_live and (known or not theirs.isdisjoint(hashes)):
            forget = f"{phrases.command('stores', '--forget', known.path)}; " if known else ""
            yield (
                f"another journal, perhaps this store's from before a move, has a note {id}: "
                f"delete all of that history with `{forget}rm -r {shlex.quote(folder)}`"
            )
