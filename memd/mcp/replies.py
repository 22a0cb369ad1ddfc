"""What a model reads: the daemon's answers cut to a bounded size, and its errors in the tools' terms."""

import json
import re
from collections.abc import Container, Sequence
from typing import Any

from memd.errors import MemdError

Json = dict[str, Any]

PAGE_CHARS = 8_000
PAGE_ITEMS = 100
TEXT_CHARS = 30_000
"""More than a full index, so that MEMORY is read in one call."""
_FEW = 10
_LINE_CHARS = 500

_PARTIAL = "No rev is given for a part, since a body made from it would lose the rest: use append or replace."
# Where the daemon's own hint would send a model the wrong way.
_RECOVERY = {
    "conflict": "Read the record again with `show`, then redo your change.",
    "exists": (
        "Read that record with `show`. If its fact has changed, `add` yours under a new id, with supersedes; "
        "else change it with `edit`. Another fact needs an id and a subject of its own."
    ),
    "busy": "Nothing was changed. Wait a few seconds, then make the same call again.",
    "outcome_unknown": "Do not repeat the call yet: first see with `history` or `show` whether it landed.",
    "secret": "Save where the secret is kept, not its value. If it is harmless, pass allow_secret: true.",
    "over_budget": "Put the text in a record of its own, with `add`.",
    "unavailable": "Try once more. Meanwhile the memory's Markdown files can be read as they are.",
    "internal": "Tell the user. Before you repeat a write, see with `history` whether it landed.",
}
_FOR_THE_USER = frozenset({"unavailable", "internal"})
_REDO = (
    "`text` is the file now, header included. Redo your change on it, and send it with this rev as if_rev. "
    "Or use append or replace, which need no rev."
)
_REDO_HANDOFF = "Call `handoff` alone to read it, then send your change again, with its rev as if_rev."
_COMMAND = re.compile(r"`memctl (\w+)[^`]*`")


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def some(name: str, items: Sequence[Any]) -> Json:
    """The first few of a side list, and its length if there are more."""
    return {name: items[:_FEW], **({f"{name}_total": len(items)} if len(items) > _FEW else {})}


def page(name: str, items: Sequence[Any], offset: int, narrow: str = "") -> Json:
    """As many items from `offset` as fit, and always one. `narrow` names the arguments that filter them."""
    shown: list[Json] = []
    room = PAGE_CHARS
    for item in map(_clipped, items[offset : offset + PAGE_ITEMS]):
        room -= len(compact(item)) + 1
        if shown and room < 0:
            break
        shown.append(item)
    end = offset + len(shown)
    if end >= len(items):
        return {name: shown}
    more = f"Call again with offset={end}" + (f", or narrow with {narrow}." if narrow else ".")
    return {name: shown, "more": more}


def _clipped(item: Json) -> Json:
    # A fix is a command, and half of one may do something else.
    return {
        key: f"{value[:_LINE_CHARS]}…"
        if isinstance(value, str) and len(value) > _LINE_CHARS and key != "fix"
        else value
        for key, value in item.items()
    }


def filled(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", [])}


def found(result: Json) -> Json:
    """The order of the hits says what their scores would."""
    hits = [filled({**hit, "score": None}) for hit in result["hits"]]
    return {**filled(result), "hits": hits}


def summary(record: Json) -> Json:
    """Without the fields that say nothing. A rev is for one who has read the record, so `show` gives it."""
    usual: Json = {"path": f"{record['id']}.md", "type": None, "indexed": True, "warnings": []}
    return {key: value for key, value in record.items() if key != "rev" and usual.get(key, ...) != value}


def record(shown: Json, offset: int) -> Json:
    body, end = shown["body"], offset + TEXT_CHARS
    reply = {key: value for key, value in shown.items() if key != "text"}
    reply["provenance"] = filled(shown["provenance"])
    if offset == 0 and len(body) <= end:
        return reply
    del reply["rev"]
    onward = f"Call again with offset={end}, or narrow with section." if end < len(body) else "It ends here."
    return {**reply, "body": body[offset:end], "more": f"{onward} {_PARTIAL}"}


def committed(done: Json) -> Json:
    return {**done, **some("overflow", done["overflow"])}


def refusal(error: MemdError, tools: Container[str], called: str = "") -> Json:
    reply = error.to_json()
    reply.pop("key", None)  # No tool takes one.
    hint = _COMMAND.sub(lambda match: f"`{match[1]}`" if match[1] in tools else match[0], error.hint)
    if error.kind in _RECOVERY:
        theirs = f" For the user: {error.hint}" if error.hint and error.kind in _FOR_THE_USER else ""
        hint = _RECOVERY[error.kind] + theirs
    elif "memctl" in hint or "--store" in hint:
        hint += " Commands and flags are for the user's shell."
    if error.kind == "conflict" and called == "handoff":
        return {"kind": error.kind, "message": error.message, "hint": _REDO_HANDOFF}
    if error.kind == "conflict" and (text := reply.get("text")) is not None:
        if len(text) <= TEXT_CHARS:
            hint = _REDO
        else:
            del reply["text"], reply["rev"]
            hint = "The record is too long to send here. Read it with `show`, then use append or replace."
    return {**reply, "hint": hint}
