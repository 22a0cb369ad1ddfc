"""The read methods, such as `get`, `list` and `history`. Any thread but the writer may call them.

A read waits for the writer only to have an outside write recorded.
"""

import contextlib
import os
from typing import Any, cast

from msgspec.structs import replace

from memd import phrases, protocol, results, times
from memd.errors import Busy, Invalid, NotFound
from memd.markdown import credentials, record
from memd.markdown.patch import unified_diff
from memd.markdown.sanitize import without_invisible
from memd.markdown.text import as_utf8, decode, printable
from memd.phrases import Hint
from memd.store.index import Index
from memd.store.journal import metadata
from memd.store.journal.versions import Erased
from memd.store.merge import Revert
from memd.store.model import validity
from memd.store.model.catalog import Catalog, View
from memd.store.model.document import Doc
from memd.store.plan import changes, lookup
from memd.store.store import Store

_LOSS_REPORTED_SECONDS = 7 * 86400


def get(store: Store, params: protocol.Get) -> results.Record:
    params = replace(params, id=store.id_for(params.id))
    now = store.info.clock.now()
    if params.seq is not None or params.as_of is not None:
        store.refresh()
        history = store.history()
        view = history.at(history.resolve_seq(params.seq, params.as_of, now, params.id))
        doc = view.doc(params.id)
        if not doc or doc.data is None:
            hint = Hint(f"It did not exist at commit {view.seq}; see ", ["history"], ".")
            raise lookup.not_found(view, params.id, hint)
        summary, data, seq = summarize(view, doc), doc.data, view.seq
    else:
        doc, summary, seq = _current(store, params.id)
        data = store.read(doc, seq)
        store.usage.use([doc], now)
        if store.is_held(doc) and store.info.audience != "project":
            summary["warnings"].append(f"the user has not accepted this note: {store.holds[doc.id].source}")
    text = printable(decode(as_utf8(data)).text)
    body = doc.body_in(text)
    if params.section is not None:
        body = record.section_of(body, params.section)
    return {
        **summary,
        "body": body,
        "text": text,
        "header": doc.header.values,
        "provenance": _provenance(store, doc, seq),
    }


def _current(store: Store, id: str) -> tuple[Doc, results.Summary, int]:
    """Return the record as it is on disk, its summary, and the commit that they belong to."""
    store.refresh_record(id)
    if store.missing:
        raise store.offline_error()

    def find(catalog: Catalog) -> tuple[Doc, results.Summary, int] | None:
        doc = catalog.doc(id)
        return (doc, summarize(catalog, doc), store.seq) if doc else None

    if not (found := store.look_up(find)):
        if problem := store.unreadable.get(f"{id}.md"):
            raise Invalid(problem, "Fix the file; memd reads it as soon as it can.")
        if last := store.history().last_seen(id):
            raise NotFound(
                f"{id} was removed",
                Hint("History has it: ", ["show", id, "--seq", last], about=id),
                seq=last,
                nearest=[],
            )
        raise lookup.not_found(store.snapshot().catalog, id)
    doc, summary, _ = found
    if problem := store.unreadable.get(doc.path):
        summary["warnings"].append(f"{problem}; this is the last version that memd could read")
    return found


def read(store: Store, params: protocol.Read) -> results.File:
    path = params.path if store.has(params.path) else changes.real_path(store.folder, params.path)
    store.refresh_paths([path])
    if store.missing:
        raise store.offline_error()
    if problem := store.unreadable.get(path):
        raise Invalid(problem, "Fix the file; memd reads it as soon as it can.")

    def find(catalog: Catalog) -> tuple[Doc, str, int] | None:
        return (doc, catalog.rev(doc), store.seq) if (doc := catalog.at(path)) else None

    if not (found := store.look_up(find)):
        if store.folder.exists(path):
            raise Busy(f"{path} is still being written", "Try again.", path=path)
        raise NotFound(f"there is no file {path}", Hint(["list"], " shows the store's files."), path=path)
    doc, rev, seq = found
    text = None
    with contextlib.suppress(UnicodeDecodeError):
        text = store.read(doc, seq).decode()
    return {"path": path, "rev": rev, "text": None if text is None or "\0" in text else text}


def _provenance(store: Store, doc: Doc, seq: int) -> results.Provenance:
    history, get = store.history(), doc.header.get
    return {
        "author": get("author") or get("originSessionId") or history.first_actor(doc.id, seq),
        "source": get("source"),
        "changed_by": history.last_actor(doc.id, seq),
        "confirmed": times.iso(doc.touched),
        "store": store.info.name,
        "subject": get("subject"),
        "valid_from": get("valid_from"),
        "valid_until": get("valid_until"),
        "expires": get("expires"),
        "superseded_by": get("superseded_by"),
    }


def summarize(view: View, doc: Doc) -> results.Summary:
    from_entry = view.title_and_hook(doc)
    title, hook = from_entry or doc.default_title_and_hook
    summary: results.Summary = {
        "id": doc.id,
        "rev": view.rev(doc),
        "path": doc.path,
        "title": printable(title),
        "hook": printable(hook),
        "type": doc.type,
        "indexed": from_entry is not None,
        "warnings": [doc.problem] if doc.problem else [],
        "size": doc.size,
        "modified": times.iso(doc.touched),
    }
    if doc.header.flag("pinned"):
        summary["pinned"] = True
    return summary


def listing(store: Store, params: protocol.List) -> results.Listing:
    store.refresh()
    history = store.history()
    now = listed_at = store.info.clock.now()
    view: View
    if params.as_of is not None:
        seq = history.resolve_seq(None, params.as_of, now)
        history.check_complete(seq)
        view, listed_at, problems = history.at(seq), times.parse_when(params.as_of, now), []
    elif store.missing:
        raise store.offline_error()
    else:
        view, problems = store.snapshot().catalog, _unreadable(store)
    docs, retired = [doc for doc in view.docs() if doc.role in ("record", "plain")], []
    if params.valid_at is not None:
        when = times.parse_when(params.valid_at, now)
        docs = [doc for doc in docs if validity.holds_at(view, doc, when)]
        if params.as_of is None:
            retired = [
                fact for fact in history.retired_facts() if validity.holds_at(fact.view, fact.doc, when)
            ]
    elif not params.all:
        docs = [doc for doc in docs if validity.is_current(view, doc, listed_at)]
    records = [summarize(view, doc) for doc in docs]
    for fact in retired:
        records.append(summarize(fact.view, fact.doc))
        records[-1]["warnings"].append(f"only history has it, at commit {fact.view.seq}")
    if params.type:
        records = [each for each in records if (each["type"] or "").casefold() == params.type.casefold()]
    return {"records": sorted(records, key=lambda each: each["id"]), "problems": problems}


def _unreadable(store: Store) -> list[results.Problem]:
    return [{"path": path, "message": message} for path, message in sorted(store.unreadable.items())]


def status(store: Store) -> dict[str, Any]:
    """Return the fields of `results.Status` that describe the store itself."""
    store.refresh()
    snapshot = store.snapshot()
    return {
        "budget": None if store.missing else Index(snapshot.catalog, store.index_settings).usage(),
        "managed": store.managed,
        "offline": store.offline,
        "seq": snapshot.seq,
        "records": len(snapshot.catalog.records()),
        "leases": [lease.to_json() for lease in store.leases.current()],
        "problems": _unreadable(store) + ([] if store.failed else _past_problems(store)),
    }


def _past_problems(store: Store) -> list[results.Problem]:
    """Return the clobbered writes, and the loss of history."""
    problems: list[results.Problem] = []
    for path, lost in sorted(store.metadata(metadata.CLOBBERED).items()):
        command = phrases.command(
            "show", lost["id"], "--seq", lost["seqs"][-1], about=lost["id"], store=store.info.name
        )
        problems.append(
            {"path": path, "message": f"a write to {path} lost a race, and is in history: {command}"}
        )
    return [*problems, *filter(None, [lost_history(store)])]


def lost_history(store: Store) -> results.Problem | None:
    """Report a corrupt journal that was set aside and is still there, or a recent loss of commits."""
    saved = store.metadata(metadata.STORE)
    if (old_journal := saved.get("set_aside")) and os.path.exists(old_journal):
        message = "the journal was corrupt and was set aside, so history starts afresh; no note was lost"
        return {"path": old_journal, "message": message}
    if "lost_at" in saved and store.info.clock.now() - saved["lost_at"] < _LOSS_REPORTED_SECONDS:
        when = times.iso(saved["lost_at"])
        message = f"the journal was deleted or damaged at {when}, so history was lost; the notes are whole"
        return {"path": store.info.state_dir, "message": message}
    return None


def history(store: Store, params: protocol.History) -> results.History:
    if params.id is not None:
        params = replace(params, id=store.id_for(params.id))
    store.refresh()
    past = store.history()
    since = None if params.since is None else times.parse_when(params.since, store.info.clock.now())
    by = params.by and past.actor_for(params.by)
    commits = past.select(id=params.id, by=by, since=since, limit=params.limit)
    if params.id is not None and not commits and not past.select(id=params.id, limit=1):
        raise lookup.not_found(store.snapshot().catalog, params.id)
    return {"commits": commits}


def sessions(store: Store, params: protocol.History) -> results.Sessions:
    """Return what each actor did in the commits that match. The adoption wrote nothing, and is left out."""
    by_actor: dict[str, list[results.Commit]] = {}
    for commit in history(store, replace(params, limit=None))["commits"]:
        if commit["seq"] > 1:
            by_actor.setdefault(commit["actor"], []).append(commit)
    return {"sessions": [*map(activity, by_actor.values())][: params.limit]}


def activity(commits: list[results.Commit]) -> results.Activity:
    """Sum up one actor's commits, given newest first."""
    return {
        "actor": commits[0]["actor"],
        "first": commits[-1]["time"],
        "last": commits[0]["time"],
        "commits": len(commits),
        "ids": list(dict.fromkeys(id for commit in commits for id in commit["ids"])),
    }


def diff(store: Store, params: protocol.Diff) -> results.Diff:
    if (params.seq is None) == (params.by is None) or (params.since is not None and params.by is None):
        raise Invalid(
            "give either a commit (seq), or an actor (by) with an optional time (since)",
            Hint("See ", ["history"], "."),
        )
    if params.seq is None:
        store.refresh()
        commits = store.history().commits_by(params.by or "", params.since)
        net = [file_change(old, new) for old, new in Revert(store.history(), commits).net_changes()]
        seqs, ids = [commit["seq"] for commit in commits], activity(commits)["ids"]
        return {**commits[0], "reason": "", "ids": ids, "seqs": seqs, "files": net}
    past = store.history()
    commit = past.commit(params.seq)
    before, after = past.at(params.seq - 1), past.at(params.seq)
    files: list[results.FileChange] = []
    for id in past.files_changed(params.seq):
        new = after.doc(id)
        try:
            files.append(file_change(before.doc(id), new))
        except Erased as erased:
            note = f"({erased.message})\n"
            files.append({"id": id, "path": new.path if new else "", "change": "changed", "diff": note})
    return cast(results.Diff, {**commit, "files": files})


def file_change(old: Doc | None, new: Doc | None) -> results.FileChange:
    """Describe how one file changed, with a diff. Each doc must carry its bytes, and None means no file."""
    doc = new or old
    assert doc
    texts = [printable(decode(side.data or b"").text) if side else "" for side in (old, new)]
    patch = unified_diff(texts[0], texts[1], old.path if old else None, new.path if new else None)
    patch = credentials.without_key_lines(without_invisible(patch), texts)
    if old and new:
        return {
            "id": doc.id,
            "path": doc.path,
            "change": "changed" if old.path == new.path else "moved",
            "diff": patch,
        }
    return {"id": doc.id, "path": doc.path, "change": "added" if new else "removed", "diff": patch}
