"""Reading records, from any thread. A read waits for the writer only to have an outside write recorded."""

import contextlib
import os
from typing import Any

from memd import protocol, results, times
from memd.errors import Invalid, NotFound
from memd.markdown import record
from memd.markdown.text import decode, printable
from memd.store import retired
from memd.store.files.folder import Unreadable
from memd.store.journal import commits, versions
from memd.store.model import layout, validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc, digest
from memd.store.plan import budget, lookup
from memd.store.provenance import provenance
from memd.store.refresh import catch_up, is_as_recorded, refresh
from memd.store.store import Store
from memd.store.writer.loop import Writer


def get(writer: Writer, params: protocol.Get) -> results.Record:
    store = writer.store
    lookup.check_id(params.id)
    if params.seq is not None or params.as_of is not None:
        refresh(writer)
        view = versions.Archive(store.journal).at(commits.resolve_seq(store, params.seq, params.as_of))
        doc = view.doc(params.id)
        if not doc or doc.data is None:
            raise lookup.not_found(view, params.id, f"That is at commit {view.seq}; see `memctl history`.")
        summary, data, seq = summarize(view, doc), doc.data, view.seq
    else:
        doc, summary, data = _current(writer, params.id)
        seq = store.seq
        store.warmth.use([doc], store.clock.now())
    text = printable(decode(data).text)
    body = record.body_of(text)
    if params.section is not None:
        body = record.section_of(body, params.section)
    return {
        **summary,
        "body": body,
        "text": text,
        "header": doc.header.values,
        "provenance": provenance(store, doc, seq),
    }


def _current(writer: Writer, id: str) -> tuple[Doc, results.Summary, bytes]:
    store = writer.store
    with store.lock:
        doc = store.catalog.doc(id)
        placed = doc and store.catalog.entry(doc)
        sources = [doc, store.catalog.at(layout.INDEX), placed and placed.page_doc]
    if not doc or store.vanished:
        refresh(writer)
    elif stale := {d.path for d in sources if d and not is_as_recorded(store, d.path, d)}:
        catch_up(writer, stale)
    if store.vanished:
        raise store.refusal()

    with store.lock:
        doc, seq = store.catalog.doc(id), store.seq
        summary = doc and summarize(store.catalog, doc)
    if not doc or not summary:
        if problem := store.unreadable.get(f"{id}.md"):
            raise Invalid(problem, "Mend the file; memd reads it as soon as it can.")
        if last := commits.last_seen(store, id):
            raise NotFound(
                f"{id} was removed", f"History has it: memctl show {id} --seq {last}", seq=last, nearest=[]
            )
        raise lookup.not_found(store.snapshot()[0], id)
    if problem := store.unreadable.get(doc.path):
        summary["warnings"].append(f"{problem}; this is the last version that memd could read")
    return doc, summary, read(store, doc, seq)


def read(store: Store, doc: Doc, seq: int) -> bytes:
    """The bytes of a doc of the catalog at `seq`: from its file, or from the journal if that has moved on."""
    with contextlib.suppress(Unreadable):
        reading = store.folder.read(doc.path)
        if reading and digest(reading.data) == doc.hash:
            return reading.data
    return versions.recorded_bytes(store.journal, doc.id, seq) or b""


def summarize(view: View, doc: Doc) -> results.Summary:
    wording = view.title_and_hook(doc)
    title, hook = wording or doc.default_title_and_hook
    return {
        "id": doc.id,
        "rev": view.rev(doc),
        "path": doc.path,
        "title": printable(title),
        "hook": printable(hook),
        "type": doc.type,
        "indexed": wording is not None,
        "warnings": [doc.problem] if doc.problem else [],
    }


def listing(writer: Writer, params: protocol.List) -> results.Listing:
    store = writer.store
    refresh(writer)
    now = store.clock.now()
    view: View
    if params.as_of is not None:
        seq = commits.resolve_seq(store, None, params.as_of)
        commits.check_whole(store, seq)
        view, now = versions.Archive(store.journal).at(seq), times.parse_when(params.as_of, now)
        problems = []
    elif store.vanished:
        raise store.refusal()
    else:
        view, problems = store.snapshot()[0], _unreadable(store)

    docs, earlier = view.records(), []
    if params.valid_at is not None:
        when = times.parse_when(params.valid_at, store.clock.now())
        docs = [doc for doc in docs if validity.holds_at(doc, when)]
        gone = retired.facts(store) if params.as_of is None else []
        earlier = [fact for fact in gone if validity.holds_at(fact.doc, when)]
    elif not params.all:
        docs = [doc for doc in docs if validity.is_current(doc, now)]
    records = [summarize(view, doc) for doc in docs]
    for fact in earlier:
        records.append(summarize(fact.view, fact.doc))
        records[-1]["warnings"].append(f"only history has it, at commit {fact.view.seq}")
    if params.type is not None:
        records = [each for each in records if (each["type"] or "").casefold() == params.type.casefold()]
    return {"records": sorted(records, key=lambda each: each["id"]), "problems": problems}


def _unreadable(store: Store) -> list[results.Problem]:
    return [{"path": path, "message": message} for path, message in sorted(store.unreadable.items())]


def status(writer: Writer) -> dict[str, Any]:
    store = writer.store
    refresh(writer)
    catalog, seq = store.snapshot()
    return {
        "budget": None if store.vanished else budget.usage(catalog, store.settings.index),
        "managed": store.managed,
        "offline": store.offline,
        "seq": seq,
        "records": len(catalog.records()),
        "leases": [lease.shown() for lease in store.leases.current()],
        "problems": _unreadable(store) + ([] if store.fault else _mishaps(store)),
    }


def _mishaps(store: Store) -> list[results.Problem]:
    problems: list[results.Problem] = []
    for path, lost in sorted(store.journal.notes("clobbered").items()):
        command = f"memctl show {lost['id']} --seq {lost['seqs'][-1]}"
        problems.append(
            {"path": path, "message": f"a write to {path} lost a race, and is in history: {command}"}
        )
    if aside := store.journal.notes("store").get("set_aside"):
        message = "the journal was corrupt and was set aside, so history starts afresh; no record was lost"
        problems += [{"path": aside, "message": message}] if os.path.exists(aside) else []
    return problems
