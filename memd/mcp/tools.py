"""The tools. To add one, give it a row in TOOLS: its schema and its checks both come from `fields`.

The list is in every session's context, so each word of it has a cost. No tool takes a store: a session
reaches only its own scopes, which the daemon works out from where the server runs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from memd import protocol
from memd.client.api import Client
from memd.errors import Invalid, NotFound
from memd.mcp import replies
from memd.mcp.replies import Json


@dataclass(frozen=True)
class Session:
    client: Client
    name: str

    def call(self, method: str, /, **params: Any) -> Any:
        return self.client.call(method, session=self.name, **params)

    def write(self, method: str, /, **params: Any) -> Json:
        return replies.committed(self.call(method, actor=self.name, **params))


@dataclass(frozen=True)
class Tool:
    description: str
    annotations: Mapping[str, bool]
    run: Callable[..., Json]
    """Takes the session, and the arguments by name."""
    fields: Mapping[str, Any]
    """Each argument's type, as msgspec reads it."""
    required: tuple[str, ...] = ()


def _search(session: Session, **params: Any) -> Json:
    return replies.found(session.call("search", **params))


def _context(session: Session, **params: Any) -> Json:
    context = session.call("context", **params)
    return replies.filled({**context, "passages": [*map(replies.filled, context["passages"])]})


def _handoff(session: Session, **params: Any) -> Json:
    reply: Json = session.call("handoff", actor=session.name, **params)
    if "body" in params and reply["handoff"]:
        del reply["handoff"]["body"]  # The model has just written it.
    return reply


def _list(session: Session, match: str = "", offset: int = 0, **params: Any) -> Json:
    try:
        listing = session.call("list", **params)
    except NotFound as error:
        # A store that was named, and is missing, is still a mistake to report.
        if error.details.get("missing") != "project_store":
            raise
        listing = {"records": [], "problems": []}
    words = match.casefold().split()
    records = [
        replies.summary(record)
        for record in listing["records"]
        if all(word in "{id} {title} {hook}".format_map(record).casefold() for word in words)
    ]
    page = replies.page("records", records, offset, "match or type")
    return {**page, "total": len(records), **replies.some("problems", listing["problems"])}


def _show(session: Session, offset: int = 0, **params: Any) -> Json:
    return replies.record(session.call("get", **params), offset)


def _change(
    op: str, session: Session, reason: str | None = None, scope: str | None = None, **fields: Any
) -> Json:
    return session.write("commit", changes=[{"op": op, **fields}], reason=reason, scope=scope)


def _add(session: Session, keywords: Sequence[str] = (), subject: str = "", **fields: Any) -> Json:
    keys = replies.filled(
        {"keywords": [word for word in keywords if word.strip()], "subject": subject.strip()}
    )
    given = fields.pop("set", {})
    if twice := [key for key in given if key.casefold() in keys]:
        raise Invalid(f"{twice[0]} is given twice, so nothing was done", "Leave it out of set.")
    return _change("add", session, set=given | keys, **fields)


def _history(session: Session, offset: int = 0, **params: Any) -> Json:
    commits = session.call("history", limit=offset + replies.PAGE_ITEMS + 1, **params)["commits"]
    short = [{**commit, **replies.some("ids", commit["ids"])} for commit in commits]
    return replies.page("commits", short, offset, "id, since or by")


def _audit(session: Session, kind: str | None = None, offset: int = 0, **params: Any) -> Json:
    audit = session.call("audit", progress=True, **params)
    kinds = [finding["kind"] for finding in audit["findings"]]
    findings = [finding for finding in audit["findings"] if kind in (None, finding["kind"])]
    return {
        **audit,
        "budget": {**audit["budget"], **replies.some("unloaded", audit["budget"]["unloaded"])},
        "kinds": {each: kinds.count(each) for each in dict.fromkeys(kinds)},
        **replies.page("findings", findings, offset, "kind"),
    }


def _review(session: Session, offset: int = 0, **params: Any) -> Json:
    review = session.call("review", **params)
    return {**review, **replies.page("records", review["records"], offset)}


def _renew(session: Session, **params: Any) -> Json:
    return session.write("renew", **params)


def _about(type: Any, description: str) -> Any:
    return Annotated[type, Meta(description=description)]


_READS = {"readOnlyHint": True, "openWorldHint": False}
_ADDS = {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False}
_OVERWRITES = {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": False}

_Count = Annotated[int, Meta(ge=0)]
_When = _about(str, "ISO date, or a time ago such as 2d")
_ValidAt = _about(str, "Those that were true on this date")
_Keys = dict[str, Any]

TOOLS: dict[str, Tool] = {
    "search": Tool(
        "Find records, also those not in the index. Gives ids and hooks: follow a hit with context or show.",
        _READS,
        _search,
        {
            "query": _about(str, "Plain words"),
            "limit": int,
            "type": str,
            "valid_at": _ValidAt,
            "scope": _about(str, "Only this one"),
        },
        ("query",),
    ),
    "context": Tool(
        "A record's passages that match query, its links, and records written around the same time.",
        _READS,
        _context,
        {"id": str, "query": str, "scope": str},
        ("id",),
    ),
    "list": Tool(
        "List the current records: id, title and hook.",
        _READS,
        _list,
        {
            "match": _about(str, "Words in the id, title or hook"),
            "type": str,
            "all": _about(bool, "Also superseded and expired ones"),
            "valid_at": _ValidAt,
            "offset": _Count,
            "scope": str,
        },
    ),
    "show": Tool(
        "Read a whole record, with its rev and origin. The id MEMORY is the index.",
        _READS,
        _show,
        {
            "id": str,
            "section": _about(str, "Only what is under this heading"),
            "seq": _about(_Count, "As it was after this commit"),
            "as_of": _When,
            "offset": _Count,
            "scope": _about(str, "The hit's"),
        },
        ("id",),
    ),
    "add": Tool(
        "Save a new record, and its line in the index.",
        _ADDS,
        _add,
        {
            "id": _about(str, "Letters, digits, - and _"),
            "title": str,
            "hook": _about(str, "The gist in one short line, which every session sees"),
            "type": _about(str, "user, feedback, project or reference"),
            "body": _about(str, "Markdown, with no header"),
            "keywords": _about(list[str], "Always give: words someone would search for, categories included"),
            "subject": _about(str, "The one thing that this is the current fact about, such as staging port"),
            "set": _about(_Keys, "Header keys, such as source, pinned, expires"),
            "supersedes": _about(str, "Id of the record that this one makes untrue"),
            "allow_secret": bool,
            "reason": str,
            "scope": _about(str, "project (default), user (all projects), agent, or a team's name"),
        },
        ("id", "title", "hook"),
    ),
    "edit": Tool(
        "Change a record. Prefer append and replace: they need no rev, and keep what others wrote.",
        _OVERWRITES,
        partial(_change, "edit"),
        {
            "id": str,
            "append": _about(str, "Added on a line of its own"),
            "replace": _about(protocol.Replacement, "old must occur exactly once"),
            "body": _about(str, "Replaces the whole body. Needs if_rev"),
            "title": str,
            "hook": str,
            "set": _about(_Keys, "Header keys"),
            "unset": list[str],
            "if_rev": _about(str, "The rev that you read"),
            "force": _about(bool, "Replace the body unseen, without if_rev"),
            "create": _about(bool, "Make the record if it is missing"),
            "allow_secret": bool,
            "reason": str,
            "scope": str,
        },
        ("id",),
    ),
    "remove": Tool(
        "Remove a record and its line in the index. It stays in history.",
        _OVERWRITES,
        partial(_change, "remove"),
        {"id": str, "if_rev": str, "reason": str, "scope": str},
        ("id",),
    ),
    "handoff": Tool(
        "Read or replace this branch's page of unfinished work, which the next session starts with.",
        _OVERWRITES,
        _handoff,
        {
            "body": _about(str, "Goal, done, in progress, blocked, decisions, next step"),
            "done": _about(bool, "The work is finished: end the page"),
            "if_rev": str,
            "allow_secret": bool,
        },
    ),
    "history": Tool(
        "Who changed what and why, newest first. Pass a seq to show for the text of that time.",
        _READS,
        _history,
        {"id": str, "since": _When, "by": _about(str, "An actor"), "offset": _Count, "scope": str},
    ),
    "audit": Tool(
        "Check the memory: index size, orphans, dead links, secrets. Each fix is a shell command.",
        _READS,
        _audit,
        {"kind": _about(str, "Only findings of this kind"), "offset": _Count, "scope": str},
    ),
    "review": Tool(
        "List records that are due for a check. Verify each, then renew, edit or remove it.",
        _READS,
        _review,
        {"all": _about(bool, "Also those not yet due"), "offset": _Count, "scope": str},
    ),
    "renew": Tool(
        "Confirm that a record is still true.",
        _ADDS,
        _renew,
        {"id": str, "reason": _about(str, "How you checked"), "if_rev": str, "scope": str},
        ("id", "reason"),
    ),
}


def described() -> list[Json]:
    """The tools as `tools/list` gives them."""
    return [
        {
            "name": name,
            "description": tool.description,
            "inputSchema": {
                "type": "object",
                "properties": {field: _schema(type) for field, type in tool.fields.items()},
                **({"required": list(tool.required)} if tool.required else {}),
                "additionalProperties": False,
            },
            "annotations": tool.annotations,
        }
        for name, tool in TOOLS.items()
    ]


def _schema(type: Any) -> Json:
    schema = msgspec.json.schema(type)
    # Not every client follows a reference.
    if schema.pop("$ref", None):
        (target,) = schema.pop("$defs").values()
        schema |= {key: value for key, value in target.items() if key != "title"}
    return schema


def run(session: Session, name: str, arguments: Json) -> Json:
    if name not in TOOLS:
        raise Invalid(f"there is no tool {name[:100]!r}", f"The tools are: {', '.join(TOOLS)}.")
    return TOOLS[name].run(session, **_checked(name, TOOLS[name], arguments))


def _checked(name: str, tool: Tool, arguments: Json) -> Json:
    """A null counts as left out, as on the socket."""
    takes = f"`{name}` takes: {', '.join(tool.fields)}."
    given = {}
    for field, value in arguments.items():
        if field not in tool.fields:
            guess = "".join(f"Did you mean {near}? " for near in get_close_matches(field, tool.fields, n=1))
            raise Invalid(f"there is no argument {field[:100]!r}, so nothing was done", guess + takes)
        if value is None:
            continue
        try:
            msgspec.convert(value, tool.fields[field])
        except msgspec.ValidationError as error:
            shape = replies.compact(_schema(tool.fields[field]))
            raise Invalid(f"{field}: {error}", f"Send it again, with {field} as {shape}.") from None
        given[field] = value
    if missing := [field for field in tool.required if field not in given]:
        raise Invalid(f"`{name}` needs {' and '.join(missing)}", takes)
    return given
