"""`migrate`: give every header an id, a schema and the date when the record was last touched."""

from typing import Any

from memd import phrases, times
from memd.markdown import keys, record
from memd.store.draft import Draft
from memd.store.model import identity
from memd.store.model.document import Doc
from memd.upkeep.snapshot import UpkeepSnapshot


def missing_keys(doc: Doc) -> list[str]:
    """Return the header keys that `migrate` would write."""
    header = doc.header
    has = {
        "id": identity.claimed_id(doc) == doc.id or not identity.can_be_claimed(doc.id),
        "schema": header.get("schema") not in (None, "0"),
        "confirmed": header.get("confirmed") is not None,
    }
    return [key for key, present in has.items() if not present]


def plan(snapshot: UpkeepSnapshot) -> list[str]:
    draft, done = snapshot.draft, 0
    for doc in snapshot.with_progress("migrating", sorted(draft.records(), key=lambda doc: doc.path)):
        if doc.schema > record.SCHEMA:
            draft.warnings.append(f"{doc.path} is left alone: its schema, {doc.schema}, is from a newer memd")
        elif missing_keys(doc):
            with draft.try_step(doc.path) as trial:
                _backfill(trial, doc)
                done += 1
    return [f"fill in the header of {phrases.count(done, 'note')}"] if done else []


def _backfill(draft: Draft, doc: Doc) -> None:
    saved = draft.text(doc)
    known: dict[str, Any] = {"id": doc.id, "schema": record.SCHEMA, "confirmed": times.iso(doc.touched)}
    text, values = saved.text, {key: known[key] for key in missing_keys(doc)}
    stated = doc.header.get("id")
    if "id" in values and stated and "id" not in doc.header.nested:
        text = keys.add_nested_key(text, "id", values.pop("id"), saved.eol)
    elif "id" in values and stated:
        values["former_id"] = stated
    text = record.set_keys(text, values, saved.eol)
    draft.write(doc.id, doc.path, saved.encode(text), touched=doc.touched)
