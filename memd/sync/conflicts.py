"""Keeps both versions of a merge conflict as files, until `resolve` picks one.

The record gets the remote's text (side A). The local text (side B) is saved next to it as `NAME.conflict-
HASH.md`. That copy syncs like any file, so every machine has both sides. No index points to it, and no
agent loads it.
"""

import os
from concurrent.futures import Future

from msgspec.structs import replace

from memd import protocol, results
from memd.errors import Invalid, NotFound
from memd.markdown.text import decode, with_eol
from memd.phrases import Hint
from memd.store import Store, writes
from memd.store.draft import Draft
from memd.store.index import keep_budget, put_entry
from memd.store.merge import replace_prose, retarget_entry
from memd.store.model import layout
from memd.store.model.document import Doc, digest
from memd.store.plan import changes, lookup, request_checks

_ENTRY_MARK = "\n<!-- memd: on this side, its entry was -->\n"
_LETTERS = "BCDEFGHIJKLMNOPQRSTUVWXYZ"


def keep_copy(draft: Draft, path: str, data: bytes, entry: str | None = None) -> None:
    """Write `data` as a conflict copy of `path`. `entry` is the local entry, if the entries conflict too."""
    if entry:
        data += with_eol(_ENTRY_MARK + entry, decode(data).eol).encode(errors="surrogateescape")
    folder, name = os.path.split(layout.id_of(path))
    copy = os.path.join(
        folder, f"{name.encode()[:220].decode(errors='ignore')}.conflict-{digest(data)[:8]}.md"
    )
    if not draft.has(copy):
        draft.write(layout.id_of(copy), copy, data)


def resolve(store: Store, params: protocol.Resolve) -> Future[results.Committed]:
    """Queue a commit that keeps one side of a conflict, or a new body, and removes the conflict copies."""
    writes.check_writable(store)
    params = replace(params, id=store.id_for(params.id))
    if (params.keep is None) == (params.body is None):
        raise Invalid("give either a side to keep, or a body", Hint(["audit"], " shows the sides."))
    actor = writes.author_of(params).actor

    def plan(draft: Draft) -> None:
        doc = lookup.find(draft, params.id)
        if doc and doc.role == "conflict":
            doc = draft.owner_of(doc)
        if not doc:
            raise lookup.not_found(draft, params.id)
        copies = draft.conflicts().get(doc.id, [])
        if not copies:
            raise NotFound(f"{doc.id} has no conflict", Hint(["audit"], " lists the conflicts."))
        sides = dict(zip(_LETTERS, copies, strict=False))
        if params.body is not None:
            edit = protocol.Edit(id=doc.id, body=params.body, force=True, allow_secret=params.allow_secret)
            request_checks.check([edit])
            changes.apply(draft, [edit], actor)
        elif (keep := (params.keep or "").upper()) in sides:
            _apply_copy(draft, doc, sides[keep])
        elif keep != "A":
            raise Invalid(f"{doc.id} has no side {keep[:10]!r}", f"Its sides are A, {', '.join(sides)}.")
        for copy in copies:
            draft.remove(copy)
        draft.affected_ids[doc.id] = None

    intent = ["resolve", params.id, params.keep, params.body]
    return store.commit(writes.job_for(params, plan, intent, "resolve a conflict"))


def _apply_copy(draft: Draft, doc: Doc, copy: Doc) -> None:
    """Replace `doc` with the text of a conflict copy, and restore any entry that was saved in the copy."""
    saved = draft.text(copy)
    if doc.page:
        replace_prose(draft, doc, saved)
    else:
        text, marked, entry = saved.text.rpartition(with_eol(_ENTRY_MARK, saved.eol))
        doc = draft.write(doc.id, doc.path, saved.encode(text if marked else saved.text))
        if marked:
            put_entry(draft, doc, retarget_entry(with_eol(entry, "\n"), doc.path))
    keep_budget(draft)
