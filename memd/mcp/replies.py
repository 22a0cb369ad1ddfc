"""Format the daemon's results for a model: bound their size, and reword errors in terms of tools."""

import json
from collections.abc import Container, Sequence
from typing import Any

from memd.errors import MemdError
from memd.phrases import Hint

Json = dict[str, Any]

PAGE_CHARS = 8_000
PAGE_ITEMS = 100
TEXT_CHARS = 30_000
"""More than a full index, so that MEMORY is read in one call."""
HITS = 10
_HITS_CHARS = 2_500
_MIN_PASSAGE_CHARS = 72
_SHORT_LIST_ITEMS = 10
_LINE_CHARS = 500
_NEIGHBOUR_CHARS = 80
_PLAN_LINE_CHARS = 200

_PARTIAL = "No rev is given for a part, since a body made from it would lose the rest: use append or replace."
# These replace the daemon's hints, which would mislead a model.
_MODEL_HINTS = {
    "conflict": "Read the note again with `show`, then redo your change.",
    "exists": (
        "Read that note with `show`. If its fact has changed, `add` yours under a new id, with supersedes; "
        "else change it with `edit`. Another fact needs an id and a subject of its own."
    ),
    "busy": "Nothing was changed. Wait a few seconds, then make the same call again.",
    "outcome_unknown": "Do not repeat the call yet: check with `history` or `show` whether it was applied.",
    "secret": "Save where the secret is kept, not its value. If it is harmless, pass allow_secret: true.",
    "over_budget": "Put the text in a note of its own, with `add`.",
    "unavailable": "Try once more. Meanwhile the memory's Markdown files can be read as they are.",
    "internal": "Tell the user. Before you repeat a write, see with `history` whether it was applied.",
}
_FOR_THE_USER = frozenset({"unavailable", "internal"})
_REDO = (
    "`text` is the file now, header included. Redo your change on it, and send it with this rev as if_rev. "
    "Or use append or replace, which need no rev."
)
_REDO_HANDOFF = "Call `handoff` alone to read it, then send your change again, with its rev as if_rev."


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def first_few(name: str, items: Sequence[Any]) -> Json:
    """Return the first few items under `name`, and the total count if there are more."""
    return {
        name: items[:_SHORT_LIST_ITEMS],
        **({f"{name}_total": len(items)} if len(items) > _SHORT_LIST_ITEMS else {}),
    }


def page(name: str, items: Sequence[Any], offset: int, narrow: str = "") -> Json:
    """Return as many items from `offset` as fit, and at least one.

    `narrow` names the tool's arguments that filter the items.
    """
    shown: list[Json] = []
    room = PAGE_CHARS
    for item in map(_truncated, items[offset : offset + PAGE_ITEMS]):
        room -= len(compact(item)) + 1
        if shown and room < 0:
            break
        shown.append(item)
    end = offset + len(shown)
    if end >= len(items):
        return {name: shown}
    more = f"Call again with offset={end}" + (f", or narrow with {narrow}." if narrow else ".")
    return {name: shown, "more": more}


def _truncated(item: Json) -> Json:
    # Never truncate a fix: part of a command may do something else.
    return {
        key: f"{value[:_LINE_CHARS]}…"
        if isinstance(value, str) and len(value) > _LINE_CHARS and key != "fix"
        else value
        for key, value in item.items()
    }


def without_empty(fields: Json) -> Json:
    """Return `fields` without the empty values."""
    return {key: value for key, value in fields.items() if value not in (None, "", [])}


def found(result: Json) -> Json:
    """Format a search result. Scores are omitted, since the hits are already in order."""
    hits = [without_empty({**hit, "score": None}) for hit in result["hits"]]
    return {**without_empty(result), "hits": hits}


def shortened(reply: Json) -> Json:
    """Return a search's reply with its hits cut to equal shares of about 2,500 characters."""
    room = _HITS_CHARS - len(compact({**reply, "hits": []}))
    hits: list[Json] = []
    for left in range(len(reply["hits"]), 0, -1):
        hits.append(_shortened_hit(reply["hits"][-left], room // left - 1))
        room -= len(compact(hits[-1])) + 1
    return {**reply, "hits": hits}


def _shortened_hit(hit: Json, room: int) -> Json:
    """Return the hit in about `room` characters, nearly all of them for its passage."""
    short = {
        key: hit[key]
        for key in ("id", "scope", "age_days", "seq", "held")
        if hit.get(key, "project") != "project"
    }
    passage, summary = hit.get("snippet", ""), hit.get("hook") or hit.get("title", "")
    spare = max(_MIN_PASSAGE_CHARS, room - len(compact(short | {"snippet": ""})))
    short["snippet"] = passage if len(passage) <= spare else f"{passage[: spare - 1].rstrip()}…"
    with_hook = short | {"hook": summary}
    return with_hook if summary not in passage and len(compact(with_hook)) <= room else short


def summary(record: Json) -> Json:
    """Format a record for `list`, omitting fields that have their usual value.

    The rev is omitted too, so that a model has to read the record with `show` before it replaces it.
    """
    usual: Json = {"path": f"{record['id']}.md", "type": None, "indexed": True, "warnings": []}
    left_out = ("rev", "size", "modified")
    return {
        key: value for key, value in record.items() if key not in left_out and usual.get(key, ...) != value
    }


def record(shown: Json, offset: int) -> Json:
    """Format a record for `show`, with one page of its body from `offset`."""
    body, end = shown["body"], offset + TEXT_CHARS
    reply = {key: value for key, value in shown.items() if key not in ("text", "size", "modified")}
    reply["provenance"] = without_empty(shown["provenance"])
    if offset == 0 and len(body) <= end:
        return reply
    del reply["rev"]
    next_step = (
        f"Call again with offset={end}, or narrow with section." if end < len(body) else "It ends here."
    )
    return {**reply, "body": body[offset:end], "more": f"{next_step} {_PARTIAL}"}


def committed(done: Json) -> Json:
    similar = [
        {"id": note["id"], "title": note["title"][:40], "hook": note["hook"][:_NEIGHBOUR_CHARS]}
        for note in done.get("similar", ())
    ]
    return {**done, **first_few("overflow", done["overflow"]), **({"similar": similar} if similar else {})}


def repaired(done: Json) -> Json:
    """Format a repair: its first steps and lines, and how many files it changes, without the diffs."""
    reply = {key: done[key] for key in ("applied", "changed", "seq")} | {"files_changed": len(done["files"])}
    for name in ("stops_loading", "starts_loading", "steps", "overflow"):
        reply |= first_few(name, [line[:_PLAN_LINE_CHARS] for line in done[name]])
    return reply | {"warnings": done["warnings"][:PAGE_ITEMS]}  # Each rule that stops loading is named here.


def error_reply(error: MemdError, tools: Container[str], called: str = "") -> Json:
    """Format an error, with a hint that a model can follow. `called` is the tool that failed."""
    reply = error.to_json()
    reply.pop("key", None)  # No tool takes an idempotency key.
    hint = error.hint.for_tools(tools) if isinstance(error.hint, Hint) else error.hint
    # The hint for the budget is about prose in the index. It would mislead for a long hook, or a proposal.
    keeps_hint = error.kind == "over_budget" and (called == "compact" or "max_line_chars" in error.details)
    if error.kind in _MODEL_HINTS and not keeps_hint:
        user_hint = f" For the user: {error.hint}" if error.hint and error.kind in _FOR_THE_USER else ""
        hint = _MODEL_HINTS[error.kind] + user_hint
    elif "memctl" in hint or "--store" in hint:
        hint += " Commands and flags are for the user's shell."
    if error.kind == "conflict" and called == "handoff":
        return {"kind": error.kind, "message": error.message, "hint": _REDO_HANDOFF}
    if error.kind == "conflict" and (text := reply.get("text")) is not None:
        if len(text) <= TEXT_CHARS:
            hint = _REDO
        else:
            del reply["text"], reply["rev"]
            hint = "The note is too long to send here. Read it with `show`, then use append or replace."
    return {**reply, "hint": hint}
