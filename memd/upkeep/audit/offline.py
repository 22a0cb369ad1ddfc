"""An audit with no daemon, for CI and pre-commit. It writes nothing, and needs no state directory."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path
from typing import Any

from msgspec import json, structs

from memd import limits, protocol, results
from memd.config import known_stores, loader, resolve, scopes
from memd.config.settings import Settings
from memd.errors import Invalid, TooLarge
from memd.store.files import ages
from memd.store.files.folder import Folder, Unreadable
from memd.store.journal import database
from memd.store.model import identity, layout
from memd.store.model.catalog import Catalog
from memd.store.model.document import Doc, describe
from memd.store.plan.draft import Draft, ReadCache
from memd.upkeep.audit.run import examine
from memd.upkeep.snapshot import Progress, UpkeepSnapshot


def audit(params: protocol.Audit, progress: Progress | None = None) -> results.Audit:
    configured = loader.load(None)
    choice = scopes.choose(params, configured)
    if not known_stores.has_index(choice.path):
        raise resolve.missing(choice, params.cwd)
    named = choice.store.origin == "config"
    survey = read(
        choice.path, configured.settings_for(choice.store.name) if named else configured.settings, progress
    )
    survey.named = params.store
    return examine(survey, params.now)


def read(root: str, settings: Settings, progress: Progress | None = None) -> UpkeepSnapshot:
    known, notes = _peek(known_stores.state_dir_of(root))
    notebook = notes.get("store", {}).get("notebook", layout.is_notebook(root))
    folder = Folder(os.path.realpath(root), notebook=notebook, follow_symlinks=settings.follow_symlinks)
    listing, catalog, now = folder.walk(), Catalog(), time.time()
    if len(listing.files) > limits.STORE_FILES * 1.01:
        raise TooLarge(
            f"{root} has more than {limits.STORE_FILES:,} Markdown files", "Name the memory folder."
        )
    survey = UpkeepSnapshot(
        Draft(catalog, ReadCache(folder), settings, now), unreadable=listing.problems, progress=progress
    )
    survey.clobbered, survey.dismissed = notes.get("clobbered", {}), notes.get("dismissed", {})

    new: list[Doc] = []
    for path in survey.counting("listing", list(listing.files)):
        try:
            reading = folder.read(path)
        except Unreadable as unreadable:
            survey.unreadable[path] = unreadable.error.message
            continue
        if reading:
            doc = describe(layout.id_of(path), path, reading.data, reading.stat.st_mtime)
            if path in known:
                id, hash, touched = known[path]
                catalog.update(
                    {id: structs.replace(doc, id=id, touched=touched if hash == doc.hash else doc.touched)}
                )
            else:
                new.append(doc)
    named = identity.assign_ids(new, lambda id: catalog.doc(id) is not None)
    catalog.update({doc.id: doc for doc in ages.at_adoption(folder.root, named, now)})
    if not catalog.has(layout.INDEX):
        raise Invalid(
            survey.unreadable.get(layout.INDEX, f"{layout.INDEX} is missing"), "Mend it, then try again."
        )
    return survey


def _peek(home: str) -> tuple[dict[str, tuple[str, str, float]], dict[str, dict[str, Any]]]:
    """From the journal, if there is one: each path's id, hash and last touch, and the notes by kind."""
    file = Path(home, database.FILE_NAME).absolute()
    # Even a reader makes a write-ahead log, unless it is told that there can be none.
    uri = f"{file.as_uri()}?{'mode=ro' if os.path.exists(f'{file}-wal') else 'immutable=1'}"
    notes: dict[str, dict[str, Any]] = {}
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(uri, uri=True, timeout=1)) as db,
    ):
        if db.execute("PRAGMA user_version").fetchone()[0] <= database.FORMAT:
            for kind, key, value in db.execute("SELECT kind, key, value FROM notes"):
                notes.setdefault(kind, {})[key] = json.decode(value)
            rows = db.execute("SELECT path, id, hash, touched, max(seq) FROM versions GROUP BY id")
            return {path: (id, hash, touched) for path, id, hash, touched, _ in rows if hash}, notes
    return {}, {}
