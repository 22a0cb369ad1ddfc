"""The MCP tools. Each is a row of TOOLS, and takes its argument types from its socket method.

The tool list is in every session's context, so descriptions are kept short. No tool takes a store: a session
can use only its own scopes, which the daemon derives from the session's working directory.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import Meta

from memd import protocol
from memd.agents import AGENTS
from memd.client.api import Client
from memd.errors import Invalid, NotFound
from memd.mcp import replies
from memd.mcp.replies import Json
from memd.projects import sessions


@dataclass(frozen=True)
class Session:
    """The agent session that calls a tool."""

    client: Client
    name: str
    key: str | None = None
    """The idempotency key of this tool call, which makes at most one write."""
    project: protocol.Project | None = None
    """As it was when the session started."""
    is_approved: bool = False
    """Whether the user has said yes to this tool call."""

    def call(self, method: str, /, **params: Any) -> Any:
        if issubclass(protocol.METHODS[method].params, protocol.Write):
            params["actor"] = self.name
        if protocol.METHODS[method].writes(params.get):
            params["key"] = self.key
        if self.is_approved:
            params["approved"] = True
        if self.project:
            params["project"] = msgspec.to_builtins(sessions.follow(self.project, self.project.folder))
        return self.client.call(method, session=self.name, **params)


@dataclass(frozen=True)
class Tool:
    description: str
    method: str
    """The socket method that the tool calls."""
    arguments: Mapping[str, Any]
    """A description, which may be empty, for each parameter of the method that the tool offers.

    An argument that the method does not have, or has in another form, is given as a type instead.
    """
    run: Callable[..., Json] | None = None
    """Takes the session and the arguments by name, and returns the reply. The default just calls `method`."""
    change: type[protocol.Change] | None = None
    """For a `commit` of one change, the change's type. Its fields count as parameters too."""
    also_required: tuple[str, ...] = ()
    destructive: bool = True
    """Whether the tool, if it writes, can replace or remove text."""

    @cached_property
    def _parameters(self) -> dict[str, msgspec.structs.FieldInfo]:
        shapes = filter(None, (protocol.METHODS[self.method].params, self.change))
        return {field.name: field for shape in shapes for field in msgspec.structs.fields(shape)}

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Each argument's type, with its description."""
        return {
            name: _with_description(_bare_type(self._parameters[name].type), text)
            if isinstance(text, str)
            else text
            for name, text in self.arguments.items()
        }

    @property
    def required(self) -> tuple[str, ...]:
        needed = [name for name, field in self._parameters.items() if field.required]
        return tuple(name for name in self.arguments if name in (*needed, *self.also_required))

    @property
    def annotations(self) -> dict[str, bool]:
        if issubclass(protocol.METHODS[self.method].params, protocol.Write):
            return {"readOnlyHint": False, "destructiveHint": self.destructive, "openWorldHint": False}
        return {"readOnlyHint": True, "openWorldHint": False}


def _bare_type(type: Any) -> Any:
    """Return a type without its `| None` and its bounds, which would only lengthen the schema."""
    if get_origin(type) in (Union, UnionType):
        return reduce(or_, (_bare_type(each) for each in get_args(type) if each is not NoneType))
    return get_args(type)[0] if get_origin(type) is Annotated else type


def _with_description(type: Any, description: str) -> Any:
    return Annotated[type, Meta(description=description)] if description else type


def _search(session: Session, **params: Any) -> Json:
    if "limit" in params:
        return replies.found(session.call("search", **params))
    return replies.shortened(replies.found(session.call("search", limit=replies.HITS, **params)))


def _context(session: Session, **params: Any) -> Json:
    context = session.call("context", **params)
    return replies.without_empty({**context, "passages": [*map(replies.without_empty, context["passages"])]})


def _handoff(session: Session, **params: Any) -> Json:
    reply: Json = session.call("handoff", **params)
    if "body" in params and reply["handoff"]:
        del reply["handoff"]["body"]  # The model has just written it.
    return reply


def _list(session: Session, match: str = "", offset: int = 0, **params: Any) -> Json:
    try:
        listing = session.call("list", **params)
    except NotFound as error:
        # A project with no store yet has no records. Any other missing store is an error.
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
    return {**page, "total": len(records), **replies.first_few("problems", listing["problems"])}


def _show(session: Session, offset: int = 0, **params: Any) -> Json:
    return replies.record(session.call("get", **params), offset)


def _change(
    op: str, session: Session, reason: str | None = None, scope: str | None = None, **fields: Any
) -> Json:
    return replies.committed(
        session.call("commit", changes=[{"op": op, **fields}], reason=reason, scope=scope)
    )


def _add(session: Session, keywords: Sequence[str] = (), subject: str = "", **fields: Any) -> Json:
    keys = replies.without_empty(
        {"keywords": [word for word in keywords if word.strip()], "subject": subject.strip()}
    )
    given = fields.pop("set", {})
    if repeated := [key for key in given if key.casefold() in keys]:
        raise Invalid(f"{repeated[0]} is given twice, so nothing was done", "Leave it out of set.")
    return _change("add", session, set=given | keys, **fields)


def _history(session: Session, offset: int = 0, **params: Any) -> Json:
    commits = session.call("history", limit=offset + replies.PAGE_ITEMS + 1, **params)["commits"]
    short = [{**commit, **replies.first_few("ids", commit["ids"])} for commit in commits]
    return replies.page("commits", short, offset, "id, since or by")


def _why(session: Session, offset: int = 0, **params: Any) -> Json:
    found = session.call("why", **params)
    lines = [
        replies.without_empty(line | {"origin": replies.without_empty(line["origin"] or {})})
        for line in found["lines"]
    ]
    return replies.without_empty(found) | replies.page("lines", lines, offset, "a longer phrase")


def _audit(session: Session, kind: str | None = None, offset: int | None = None, **params: Any) -> Json:
    audit = session.call("audit", progress=True, **params)
    by_kind: dict[str, list[Json]] = {}
    for finding in audit["findings"]:
        by_kind.setdefault(finding["kind"], []).append(finding)
    if kind is None and offset is None:
        examples = [finding for group in by_kind.values() for finding in group[:_AUDIT_EXAMPLES]]
        listed = replies.page("findings", examples, 0)
        if len(listed["findings"]) < len(audit["findings"]):
            listed["more"] = "These are examples. Call again with kind for all findings of that kind."
    else:
        findings = audit["findings"] if kind is None else by_kind.get(kind, [])
        listed = replies.page("findings", findings, offset or 0, "kind")
    return {
        **audit,
        "budget": {**audit["budget"], **replies.first_few("unloaded", audit["budget"]["unloaded"])},
        "kinds": {each: len(group) for each, group in by_kind.items()},
        **listed,
    }


def _repair(method: str, session: Session, **params: Any) -> Json:
    return replies.repaired(session.call(method, progress=True, **params))


def _review(session: Session, offset: int = 0, **params: Any) -> Json:
    review = session.call("review", **params)
    return {**review, **replies.page("records", review["records"], offset)}


def _renew(session: Session, **params: Any) -> Json:
    return replies.committed(session.call("renew", **params))


_AUDIT_EXAMPLES = 2
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}
"""A client that defers tools still gives its model this one in full."""
_Count = Annotated[int, Meta(ge=0)]
_WHEN = "ISO date, or a time ago such as 2d"
_APPLY = "Else only a plan"
_VALID_AT = "True on this date"

TOOLS: dict[str, Tool] = {
    "search": Tool(
        "Find notes, also those not in the index. Follow a hit with context or show.",
        "search",
        {
            "query": "",
            "limit": "",
            "type": "",
            "valid_at": _VALID_AT,
            "scope": "",
        },
        _search,
    ),
    "context": Tool(
        "A note's passages that match query, and its related notes.",
        "context",
        {"id": "", "query": "", "scope": ""},
        _context,
    ),
    "list": Tool(
        "List the current notes: id, title and hook.",
        "list",
        {
            "match": _with_description(str, "Words in the id, title or hook"),
            "type": "",
            "all": "Also superseded and expired ones",
            "valid_at": _VALID_AT,
            "offset": _Count,
            "scope": "",
        },
        _list,
    ),
    "show": Tool(
        "Read a whole note, with its rev and origin. The id MEMORY is the index.",
        "get",
        {
            "id": "",
            "section": "Only what is under this heading",
            "seq": _with_description(_Count, "As it was after this commit"),
            "as_of": _WHEN,
            "offset": _Count,
            "scope": "The hit's",
        },
        _show,
    ),
    "add": Tool(
        "Save a new note, and its line in the index.",
        "commit",
        {
            "id": "Letters, digits, - and _",
            "title": "",
            "hook": "The gist in one short line, which every session sees",
            "type": "user, feedback, project or reference",
            "body": "Markdown, with no header",
            "keywords": _with_description(
                list[str], "Always give: words someone would search for, categories included"
            ),
            "subject": _with_description(
                str, "The one thing that this is the current fact about, such as staging port"
            ),
            "set": "Header keys, such as pinned, expires, when",
            "supersedes": "Id of the note that this one makes untrue",
            "allow_secret": "",
            "reason": "",
            "scope": "project (default), user (all projects), agent, or a team's name",
        },
        _add,
        change=protocol.Add,
        destructive=False,
    ),
    "edit": Tool(
        "Change a note. Prefer append and replace: they need no rev, and keep what others wrote.",
        "commit",
        {
            "id": "",
            "append": "Added on a line of its own",
            "replace": "old must occur exactly once",
            "body": "Replaces the whole body. Needs if_rev",
            "title": "",
            "hook": "",
            "set": "Header keys",
            "unset": "",
            "if_rev": "",
            "force": "Replace the body unseen, without if_rev",
            "create": "Make the note if it is missing",
            "allow_secret": "",
            "reason": "",
            "scope": "",
        },
        partial(_change, "edit"),
        change=protocol.Edit,
    ),
    "remove": Tool(
        "Remove a note and its line in the index. It stays in history.",
        "commit",
        {"id": "", "if_rev": "", "reason": "", "scope": ""},
        partial(_change, "remove"),
        change=protocol.Remove,
    ),
    "move": Tool(
        "Move a note to another scope. A preference for all projects goes to user.",
        "move_to",
        {"id": "", "to": "", "scope": ""},
        lambda session, **params: replies.committed(session.call("move_to", **params)),
    ),
    "handoff": Tool(
        "Read this branch's page of unfinished work, or replace your part of it.",
        "handoff",
        {
            "body": "Goal, done, in progress, blocked, decisions, next step",
            "done": "The work is finished: end the page",
            "if_rev": "",
            "allow_secret": "",
        },
        _handoff,
    ),
    "history": Tool(
        "Who changed what and why, newest first. show takes a seq.",
        "history",
        {"id": "", "since": _WHEN, "by": "", "offset": _Count, "scope": ""},
        _history,
    ),
    "why": Tool(
        "Every line of memory or of the instruction files with this phrase, and who wrote it when.",
        "why",
        {"phrase": "", "offset": _Count, "scope": ""},
        _why,
    ),
    "retract": Tool(
        "Save a correction of a false claim. Whoever reads or repeats the claim is then told.",
        "retract",
        {
            "phrase": "The claim's own words",
            "correction": "What is true, in a sentence",
            "replace_with": "Also put this in the phrase's place, in every line",
            "apply": _APPLY,
            "scope": "",
        },
        partial(_repair, "retract"),
    ),
    "audit": Tool(
        "Check the memory: index size, orphans, dead links, secrets. Each fix is a shell command.",
        "audit",
        {"kind": _with_description(str, "List all findings of this kind"), "offset": _Count, "scope": ""},
        _audit,
    ),
    "fix": Tool(
        "Fix orphans, dead links and an index that is cut off. Deletes nothing.",
        "fix",
        {"apply": _APPLY, "scope": ""},
        partial(_repair, "fix"),
        destructive=False,
    ),
    "compact": Tool(
        "Propose a shorter index (show MEMORY first). memd checks it, and files all that it leaves out.",
        "compact",
        {"index": "The whole new text", "if_rev": "MEMORY's rev", "apply": _APPLY, "scope": ""},
        partial(_repair, "compact"),
    ),
    "review": Tool(
        "List today's doubtful notes. Verify each, then renew, edit or remove it.",
        "review",
        {"all": "Also those not yet due", "offset": _Count, "scope": ""},
        _review,
    ),
    "renew": Tool(
        "Confirm that a note is still true.",
        "renew",
        {"id": "", "reason": "How you checked", "if_rev": "", "scope": ""},
        _renew,
        also_required=("reason",),
        destructive=False,
    ),
}


def described() -> list[Json]:
    """Return the tool definitions for `tools/list`."""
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
            **({"_meta": _ALWAYS_LOADED} if name == "search" else {}),
        }
        for name, tool in TOOLS.items()
    ]


def _schema(type: Any) -> Json:
    schema = msgspec.json.schema(type)
    # Inline the definition, since not every client resolves `$ref`.
    if schema.pop("$ref", None):
        (target,) = schema.pop("$defs").values()
        schema |= {key: value for key, value in target.items() if key != "title"}
    return schema


def run(session: Session, name: str, arguments: Json) -> Json:
    tool = TOOLS[name]
    arguments = _validate_arguments(name, tool, arguments)
    reply: Json = tool.run(session, **arguments) if tool.run else session.call(tool.method, **arguments)
    return reply


def _validate_arguments(name: str, tool: Tool, arguments: Json) -> Json:
    """Validate a tool's arguments, and return those that are not null, as the socket does."""
    usage = f"`{name}` takes: {', '.join(tool.fields)}."
    given = {}
    for field, value in arguments.items():
        if any(field in agent.mcp_own_arguments for agent in AGENTS.values()):
            continue
        if field not in tool.fields:
            guess = "".join(f"Did you mean {near}? " for near in get_close_matches(field, tool.fields, n=1))
            raise Invalid(f"there is no argument {field[:100]!r}, so nothing was done", guess + usage)
        if value is None:
            continue
        try:
            msgspec.convert(value, tool.fields[field])
        except msgspec.ValidationError as error:
            shape = replies.compact(_schema(tool.fields[field]))
            raise Invalid(f"{field}: {error}", f"Send it again, with {field} as {shape}.") from None
        given[field] = value
    if missing := [field for field in tool.required if field not in given]:
        raise Invalid(f"`{name}` needs {' and '.join(missing)}", usage)
    return given
