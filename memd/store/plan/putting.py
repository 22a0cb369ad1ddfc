"""Planning a `put`: writing or removing one whole file by its path, and changing nothing else."""

import os

from memd import phrases
from memd.errors import Conflict, Exists, Invalid
from memd.markdown.text import decode
from memd.protocol import Put
from memd.store.draft import Draft
from memd.store.files.folder import Folder, Unreadable
from memd.store.index import Index
from memd.store.model import identity, layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc, describe
from memd.store.plan import record_checks, text_checks


def real_path(folder: Folder, path: str) -> str:
    """Return the path under which the store knows a file: as its folder spells it, through no inner link."""
    path = folder.spelling_of(layout.check_file_path(path))
    try:
        place = folder.place_for(path)
    except Unreadable as refusal:
        raise refusal.error from None
    return path if os.path.isabs(place) else layout.check_file_path(place)


def put(draft: Draft, change: Put) -> str:
    """Plan the change, and return the file's id."""
    path = change.path if draft.has(change.path) else real_path(draft.read_cache.folder, change.path)
    old = _checked_file(draft, path, change.if_rev)
    if change.text is None:
        assert old, "a removal has an if_rev"
        _remove(draft, old)
        return old.id
    text_checks.check_secrets(change, decode(draft.read(old)).text if old else "")
    data = change.text.encode()
    new = draft.write(old.id, path, data) if old else _create(draft, path, data)
    index = draft.settings.index
    if new.role == "index" and not Index.of(draft).loads_whole:
        draft.warnings.append(
            f"{path} is over its budget, and an agent loads only its first {index.max_lines} lines and "
            f"{index.max_chars:,} characters: `{_fix(draft)}` makes room"
        )
    return new.id


def _fix(draft: Draft) -> str:
    return phrases.command("fix", "--apply", store=draft.store_name)


def _checked_file(draft: Draft, path: str, if_rev: str | None) -> Doc | None:
    """Return the file at `path`, if it is as the caller expects. Raises Exists or Conflict."""
    if not (doc := draft.at(path)):
        draft.check_recorded(path)
        if if_rev is not None:
            raise Conflict(f"{path} does not exist any more", "To create it, give no if_rev.", rev=None)
        return None
    draft.read(doc)
    draft.check_entry_pages(doc)
    if if_rev is None:
        hint = "To replace it, read it, and pass its rev as if_rev."
        raise Exists(f"{path} already exists", hint, id=doc.id, rev=draft.rev(doc))
    # An earlier change of this commit may have changed the entry, and the caller cannot know the new rev.
    if if_rev not in (draft.rev(doc), _rev_at(draft.base, path)):
        raise record_checks.conflict(draft, doc, f"{path} has changed since rev {if_rev[:40]}")
    return doc


def _rev_at(view: View, path: str) -> str | None:
    return view.rev(doc) if (doc := view.at(path)) else None


def _remove(draft: Draft, doc: Doc) -> None:
    if doc.role == "index":
        raise Invalid(f"a store needs its {layout.INDEX}", 'To empty it, give "" as the text.')
    if draft.entry(doc):
        draft.warnings.append(f"{doc.path} is removed, but its entry stays: `{_fix(draft)}` drops it")
    draft.remove(doc)


def _create(draft: Draft, path: str, data: bytes) -> Doc:
    """Plan a new file. Unlike a new record's, its name may differ from another's only in case."""
    draft.check_room()
    draft.check_size(path, data)
    unnamed = describe(layout.id_of(path), path, data, draft.now)
    [new] = identity.assign_ids([unnamed], lambda id: draft.doc(id) is not None, draft.last_path)
    draft.put(new, allow_twin=True)
    return new
