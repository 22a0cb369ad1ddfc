"""`move --to`: move one record to another store.

The copy is committed before the original is removed, so a crash in between leaves both. The same move again
then finds the copy, and only removes the original.
"""

from typing import NamedTuple, cast

from msgspec import structs

from memd import phrases, protocol, results
from memd.errors import Conflict, Exists, MemdError
from memd.markdown import entries
from memd.markdown.text import decode, lines_of
from memd.store import Store, metadata, origins, writes
from memd.store.draft import Draft
from memd.store.index import entry_for, fresh_entry, insert_entry, keep_budget, overflow_notice
from memd.store.model import layout
from memd.store.model.document import Doc, describe, says_the_same
from memd.store.plan import changes, lookup, record_checks, text_checks


class _Original(NamedTuple):
    doc: Doc
    """With its bytes."""
    rev: str
    title_and_hook: tuple[str, str] | None
    sub_items: str
    """The lines under its entry."""


def move(source: Store, target: Store, params: protocol.MoveTo) -> results.Moved:
    writes.check_writable(source)
    writes.check_writable(target)
    id, actor = source.id_for(params.id), writes.author_of(params).actor
    intent, rev = ["move_to", id, params.to, params.if_rev], None
    if not (params.key and source.history().has_key(params.key)):
        original = _read(source, id, params)
        rev = original.rev
        target.keep_private(
            source, {original.doc.path: _path_for(original.doc, target.folder.notebook)}
        ).result()
        _carry_origins(source, target, original.doc)
        # It has no key, since it does nothing if the copy is there.
        adding = writes.job_for(
            params, lambda draft: _add(draft, original), None, origins.MOVED + source.info.name
        )
        adding.key, adding.keeps_ages = None, True
        if source.is_held(original.doc) and source.holds[id].from_team and not params.is_owners:
            adding.author = structs.replace(adding.author, from_team=True)
        added = target.commit(adding).result()
        warnings = added["warnings"]
    else:
        warnings = []

    def remove(draft: Draft) -> None:
        changes.apply(draft, [protocol.Remove(id=id, if_rev=rev)], actor)

    removing = writes.job_for(params, remove, intent, f"moved to {target.info.name}")
    removing.details["to"] = target.info.name  # An undo goes by this, to name the copy.
    try:
        removed = source.commit(removing).result()
    except Conflict:
        drop = phrases.command("remove", id, about=id, store=target.info.name)
        raise Conflict(
            f"{id} changed while it was moved, so it is in both stores",
            f"Remove the older copy, then move it again: {drop}",
        ) from None
    except MemdError as error:
        error.hint = f"{id} is copied, but may not be removed here yet. {error.hint}"
        raise
    return cast(
        results.Moved, {**removed, "warnings": warnings + removed["warnings"], "to": target.info.name}
    )


def _carry_origins(source: Store, target: Store, doc: Doc) -> None:
    known, located = source.history().origins(), source.snapshot().catalog.entry(doc)
    listed = lines_of(entries.with_children(located.page, located.entry)) if located else []
    of_pages = known.to_carry(layout.INDEX_ID)
    of_entry = {key: of_pages[key] for key in map(origins.key_of, listed) if key in of_pages}
    target.carry_origins({doc.id: known.to_carry(doc.id), layout.INDEX_ID: of_entry}, source).result()


def is_shared(store: Store) -> bool:
    """Return whether other people may read this store."""
    has_remote = "remote" in store.metadata(metadata.SYNC)
    return store.info.audience == "team" or (has_remote and store.info.audience != "user")


def ask_to_move(source: Store, target: Store, params: protocol.MoveTo) -> results.Moved:
    """Save an agent's move to a shared store, for the owner to accept. The note stays where it is."""
    writes.check_writable(source)
    writes.check_writable(target)
    id, to = source.id_for(params.id), target.info.name
    _read(source, id, params)
    asked = metadata.WaitingMove(by=writes.author_of(params).actor, to=to, path=target.info.root)
    source.save_metadata(metadata.MOVES, {id: asked}).result()
    command = phrases.command("accept", id, about=id, store=source.info.name)
    warning = f"other people read {to}, so {id} moves there only once the user has run `{command}`"
    unchanged: results.Committed = {
        "seq": source.seq,
        "records": [],
        "warnings": [warning],
        "overflow": [],
        "changed": False,
    }
    return {**unchanged, "to": to, "waiting": True}


def _read(source: Store, id: str, params: protocol.MoveTo) -> _Original:
    source.refresh_record(id)
    if source.offline:
        raise source.offline_error()
    draft = source.snapshot().draft()
    doc = record_checks.checked_target(draft, protocol.Move(id=id, path="", if_rev=params.if_rev))
    data, located = draft.read(doc), draft.entry(doc)
    entry = entries.with_children(located.page, located.entry) if located else ""
    # The other store may be one that a team syncs.
    whole = protocol.Edit(id=id, body=decode(data).text + entry, allow_secret=params.allow_secret)
    text_checks.check_secrets(whole, "")
    sub_items = entry.removeprefix(located.entry.text) if located else ""
    return _Original(
        describe(id, doc.path, data, doc.touched), draft.rev(doc), draft.title_and_hook(doc), sub_items
    )


def _path_for(doc: Doc, notebook: bool) -> str:
    return doc.path if layout.belongs(doc.path, notebook) else layout.NOTEBOOK_FOLDER + doc.path


def _add(draft: Draft, original: _Original) -> None:
    new = original.doc
    if not (doc := lookup.find(draft, new.id)):
        doc = draft.write(new.id, _path_for(new, draft.notebook), new.data or b"", touched=new.touched)
        record_checks.check_subject(draft, doc, None)
    elif not says_the_same(doc, new):
        raise Exists(
            f"the other store has a different note {new.id}, so nothing was moved",
            "Add what is missing to that note, and remove this one.",
            id=new.id,
        )
    if not fresh_entry(draft, doc):
        words = original.title_and_hook
        line = entries.entry_line(doc.path, *words) if words else entry_for(draft, doc)
        insert_entry(draft, doc, f"{line.rstrip()}\n{original.sub_items}")
    draft.affected_ids[doc.id] = None
    keep_budget(draft)
    draft.warnings += overflow_notice(draft.overflowed)
