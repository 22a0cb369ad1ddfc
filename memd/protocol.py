"""The socket's methods, each declared once in `METHODS`, and the parameters that they take.

A result type is defined beside its parameters, unless `memd` exports it: then it is in `results`, which
needs only the standard library.

Unknown fields are refused, so that a misspelt `if_rev` cannot switch the guard off.
A time (`as_of`, `since`) is an ISO 8601 date or time, or a duration ago such as "2h".
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from msgspec import Meta, Struct

from memd import results
from memd.agents import AGENTS

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Reason = Annotated[str, Meta(max_length=2000)]
Seq = Annotated[int, Meta(ge=0, le=2**62)]
if TYPE_CHECKING:  # A type checker cannot follow a Literal that is built at run time.
    AgentName = str
else:
    AgentName = Literal[tuple(AGENTS)]


class Strict(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Replacement(Strict, frozen=True):
    old: str
    """Must occur exactly once."""
    new: str


class Add(Strict, frozen=True, kw_only=True, tag_field="op", tag="add"):
    id: str
    title: str
    hook: str
    type: str | None = None
    body: str | None = None
    set: dict[str, Any] = {}
    supersedes: str | None = None
    allow_secret: bool = False


class Edit(Strict, frozen=True, kw_only=True, tag_field="op", tag="edit"):
    id: str
    append: str | None = None
    replace: Replacement | None = None
    body: str | None = None
    """Needs `if_rev` or `force`."""
    title: str | None = None
    hook: str | None = None
    set: dict[str, Any] = {}
    unset: list[str] = []
    if_rev: str | None = None
    force: bool = False
    """Allows `body` without `if_rev`. All other checks still apply."""
    create: bool = False
    allow_secret: bool = False


class Remove(Strict, frozen=True, kw_only=True, tag_field="op", tag="remove"):
    id: str
    if_rev: str | None = None


class Move(Strict, frozen=True, kw_only=True, tag_field="op", tag="move"):
    id: str
    path: str
    if_rev: str | None = None


class Put(Strict, frozen=True, kw_only=True, tag_field="op", tag="put"):
    """Writes a whole file exactly as given."""

    path: str
    text: str | None
    """None removes the file."""
    if_rev: str | None = None
    """Without one, the file must not exist."""
    allow_secret: bool = False


Change = Add | Edit | Remove | Move | Put


def target_of(change: Change) -> str:
    """Return the id or the path that a change names."""
    return change.path if isinstance(change, Put) else change.id


class Project(Strict, frozen=True, kw_only=True):
    """What memd reads from a working directory. All paths are absolute, and real."""

    folder: str
    """The working directory."""
    root: str
    """The main checkout, which all of a repository's worktrees share; outside git, the folder itself."""
    checkout: str | None = None
    """The top folder of the current worktree, or None outside git."""
    branch: str | None = None
    memory: str
    """Claude Code's memory directory for it, which need not exist yet."""
    label: str
    """A name for that store."""
    is_off: bool = False
    """Whether Claude Code's auto memory is turned off for it."""
    unaccepted: str | None = None
    """A memory folder outside it that its repository asks for, and that the owner has not accepted."""
    shares_memory_with: tuple[str, ...] = ()
    """The other projects to which Claude Code gives the same memory directory."""
    remote_dir: str | None = None
    """As in `Launch`."""


class Launch(Strict, frozen=True, kw_only=True):
    """How the caller's Claude Code was started, as far as that moves its memory or turns it off."""

    settings: str | None = None
    """The value of `--settings`: JSON, or a file's path."""
    memory_dir: str | None = None
    """CLAUDE_COWORK_MEMORY_PATH_OVERRIDE"""
    remote_dir: str | None = None
    """CLAUDE_CODE_REMOTE_MEMORY_DIR"""
    disable: str | None = None
    """CLAUDE_CODE_DISABLE_AUTO_MEMORY"""


class InStore(Strict, frozen=True, kw_only=True):
    """Selects the store: `store` if given, else the store of a session that works in `cwd`."""

    store: str | None = None
    """A name or an absolute path."""
    cwd: str | None = None
    claude_config_dir: str | None = None
    """The caller's CLAUDE_CONFIG_DIR."""
    claude_project_dir_name: str | None = None
    """The caller's CLAUDE_CODE_PROJECT_DIR_NAME."""
    claude_launch: Launch | None = None
    project: Project | None = None
    """What the caller has read from `cwd`: at its start, or after an error whose `needs` is "project"."""
    scope: str | None = None
    """Another of the stores that this session sees: "user", "agent", or a team store's name."""
    agent: Name | None = None
    """The name of the sub-agent that is calling, whose own store is then among its scopes."""
    session: Name | None = None
    """The caller's agent session, which owns the leases that it takes. Its reads go into its trace."""
    by_agent: bool = False
    """The caller is an agent, though it has no `session` to give."""

    @property
    def is_from_agent(self) -> bool:
        return self.by_agent or self.session is not None


class Write(InStore, frozen=True, kw_only=True):
    key: Name | None = None
    """An idempotency key: a retry with the same key returns the first result."""
    actor: Name | None = None
    reason: Reason | None = None
    lease: Name | None = None
    """The token of a lease that the caller holds."""
    approved: bool = False
    """The agent has asked the user about this very write, who said yes. It then counts as the owner's."""

    @property
    def is_owners(self) -> bool:
        return self.approved or not self.is_from_agent


class Hello(Strict, frozen=True):
    pass


class Stop(Strict, frozen=True):
    pass


class Stopping(TypedDict):
    pid: int


class Status(InStore, frozen=True):
    pass


class Stores(Strict, frozen=True):
    forget: str | None = None


class Init(Write, frozen=True, kw_only=True):
    all_files: bool = False
    """Also adopts the visible files that are not Markdown."""


class Get(InStore, frozen=True, kw_only=True):
    id: str
    section: str | None = None
    seq: Seq | None = None
    as_of: str | None = None


class Read(InStore, frozen=True, kw_only=True):
    path: str


class List(InStore, frozen=True, kw_only=True):
    type: str | None = None
    all: bool = False
    """Adds superseded and expired records."""
    as_of: str | None = None
    valid_at: str | None = None


class Commit(Write, frozen=True, kw_only=True):
    changes: list[Change]


class Lease(Write, frozen=True, kw_only=True):
    id: str
    ttl: float | str | None = None
    """Seconds, or a duration. The holder renews its lease by asking again."""
    release: Name | None = None


class History(InStore, frozen=True, kw_only=True):
    id: str | None = None
    since: str | None = None
    by: str | None = None
    limit: Annotated[int, Meta(ge=1, le=2**62)] | None = None


class Diff(InStore, frozen=True, kw_only=True):
    seq: Seq | None = None
    by: str | None = None
    since: str | None = None


class Undo(Write, frozen=True, kw_only=True):
    seq: Seq | None = None
    by: str | None = None
    since: str | None = None
    keep: list[str] = []
    """With `by`: the records to leave as they are."""
    dry_run: bool = False


class Restore(Write, frozen=True, kw_only=True):
    id: str | None = None
    all: bool = False
    apply: bool = False
    """With `all`: carry the plan out. A single record is always restored at once."""
    prune: bool = False
    seq: Seq | None = None
    as_of: str | None = None


class RestoreLost(Write, frozen=True, kw_only=True):
    id: str | None = None
    """The file of one `lost` finding. If omitted, all that was lost is restored."""
    progress: bool = False


class Purge(Write, frozen=True, kw_only=True):
    id: str
    yes: bool = False


class PurgeAll(Write, frozen=True, kw_only=True):
    yes: bool = False


class Accept(Write, frozen=True, kw_only=True):
    id: str | None = None
    """A note's id, or the absolute path of a memory folder. If omitted, the result only lists what waits."""
    if_rev: str | None = None
    decline: bool = False
    """Drop an agent's request to move the note, which stays where it is."""


class Watch(InStore, frozen=True, kw_only=True):
    after: Seq | None = None
    """The last seq that the caller has seen. If omitted, the watch starts now."""


class Watching(TypedDict):
    """A `commit` notification follows for each commit after `after`: a `Commit`, with `store`."""

    store: str
    after: int
    seq: int


class Audit(InStore, frozen=True, kw_only=True):
    now: str | None = None
    progress: bool = False
    """Asks for `progress` notifications (`step`, `done`, `total`) before the answer."""


class Dismiss(Write, frozen=True, kw_only=True):
    kind: str
    path: str


class Repair(Write, frozen=True, kw_only=True):
    """For `fix`, `sweep` and `migrate`."""

    apply: bool = False
    progress: bool = False


class Compact(Repair, frozen=True, kw_only=True):
    index: str | None = None
    """A proposed text for the index, which memd checks instead of shrinking the index itself."""
    if_rev: str | None = None
    """The rev of the index that the proposal was written from. Required to apply one."""


class Merge(Repair, frozen=True, kw_only=True):
    source: str
    """The name or the absolute path of the store to bring in."""


class MoveTo(Write, frozen=True, kw_only=True):
    id: str
    to: str
    """Another of the scopes of a session in `cwd`."""
    if_rev: str | None = None
    allow_secret: bool = False


class Review(InStore, frozen=True, kw_only=True):
    all: bool = False
    now: str | None = None


class Renew(Write, frozen=True, kw_only=True):
    """Confirms that a record is still true. `reason` is required."""

    id: str
    if_rev: str | None = None


class Hook(InStore, frozen=True, kw_only=True):
    event: dict[str, Any]
    """The JSON that the agent passed to its hook."""
    client: AgentName | None = None
    patience: Annotated[float, Meta(ge=0, le=6)] = 1.5
    """How many seconds to wait for a lease, or at a session's start for a pull."""


class Hooked(TypedDict):
    output: dict[str, Any] | None
    """What the hook prints, if anything."""


class Report(InStore, frozen=True, kw_only=True):
    everywhere: bool = False
    """Report on every store, with an overview."""
    progress: bool = False


class Search(InStore, frozen=True, kw_only=True):
    query: str
    """Plain text. A phrase in double quotes must match exactly."""
    limit: Annotated[int, Meta(ge=1, le=2**62)] = 5
    everywhere: bool = False
    """Search every store, and not only the session's scopes."""
    type: str | None = None
    valid_at: str | None = None


class Context(InStore, frozen=True, kw_only=True):
    id: str
    query: str | None = None


class Brief(InStore, frozen=True, kw_only=True):
    command: Annotated[str, Meta(max_length=100_000)] | None = None
    """Asks for the notes that this shell command calls up, in place of the brief."""


class Handoff(Write, frozen=True, kw_only=True):
    """Reads or writes the handoff of `cwd`'s worktree and branch. `body` or `done` makes it a write."""

    body: str | None = None
    done: bool = False
    if_rev: str | None = None
    allow_secret: bool = False


class Why(InStore, frozen=True, kw_only=True):
    phrase: Annotated[str, Meta(max_length=2000)]


class Retract(Repair, frozen=True, kw_only=True):
    phrase: Annotated[str, Meta(max_length=2000)]
    correction: Annotated[str, Meta(max_length=2000)]
    replace_with: Annotated[str, Meta(max_length=2000)] | None = None


class News(InStore, frozen=True, kw_only=True):
    everywhere: bool = False
    since: str | None = None
    """If omitted, the news starts where the owner last left off."""
    mark_read: bool = False
    """The owner is looking at it, so that the next news starts after it."""


class Trace(InStore, frozen=True, kw_only=True):
    of: Name | None = None
    """The session to show. If omitted, the result is a summary of the store."""


class Sync(Write, frozen=True, kw_only=True):
    remote: str | None = None
    """A git URL or an absolute path. It is remembered, as `name` is."""
    name: str | None = None
    yes: bool = False
    """Lets a pull or a push remove most of the store, and a store that was not named join a remote."""
    off: bool = False
    """Forgets the remote."""
    progress: bool = False


class SyncEverywhere(Write, frozen=True, kw_only=True):
    remote: str | None = None
    """The owner's private remote. It is remembered. Without `yes`, a new one gets only a preview."""
    yes: bool = False
    off: bool = False
    """Forgets the remote."""
    progress: bool = False


class Resolve(Write, frozen=True, kw_only=True):
    id: str
    keep: str | None = None
    """"A" keeps the record as it is, and "B" keeps its conflict copy."""
    body: str | None = None
    allow_secret: bool = False


class Method(Struct, frozen=True):
    """A socket method. Dispatch, the client's retries and the MCP tools' schemas are derived from this."""

    params: type[Strict]
    """A subclass of `InStore` needs a store, and a subclass of `Write` changes it."""
    result: type
    writes_with: tuple[str, ...] = ()
    """If given, the method writes only when one of these parameters is set, and otherwise reads."""
    needs_cwd: bool = False
    """The method depends on the caller's worktree, even when a store is named."""
    acts_with: tuple[str, ...] = ()
    """With one of these parameters, a method that is no `Write` still changes something in the daemon."""

    @property
    def needs_store(self) -> bool:
        return issubclass(self.params, InStore)

    def writes(self, value_of: Callable[[str], object]) -> bool:
        """Return whether a request changes its store. `value_of` returns a parameter's value, or None."""
        switched_on = any(value_of(name) not in (None, False) for name in self.writes_with)
        return issubclass(self.params, Write) and (switched_on or not self.writes_with)

    def has_effect(self, value_of: Callable[[str], object]) -> bool:
        """Return whether a request does more than answer, and so must run even if its caller has gone."""
        return self.writes(value_of) or any(value_of(name) is not None for name in self.acts_with)


METHODS = {
    "hello": Method(Hello, results.Hello),
    "stop": Method(Stop, Stopping),
    "status": Method(Status, results.Status),
    "stores": Method(Stores, results.Stores, acts_with=("forget",)),
    "init": Method(Init, results.Init),
    "hook": Method(Hook, Hooked, acts_with=("event",)),
    "watch": Method(Watch, Watching),
    "get": Method(Get, results.Record),
    "read": Method(Read, results.File),
    "list": Method(List, results.Listing),
    "history": Method(History, results.History),
    "sessions": Method(History, results.Sessions),
    "diff": Method(Diff, results.Diff),
    "commit": Method(Commit, results.Committed),
    "lease": Method(Lease, results.Lease),
    "undo": Method(Undo, results.Undone),
    "restore": Method(Restore, results.Restored),
    "restore_lost": Method(RestoreLost, results.Repaired),
    "purge": Method(Purge, results.Purged),
    "purge_all": Method(PurgeAll, results.Purged),
    "accept": Method(Accept, results.Accepted, writes_with=("id",)),
    "audit": Method(Audit, results.Audit),
    "dismiss": Method(Dismiss, results.Dismissed),
    "sweep": Method(Repair, results.Repaired, writes_with=("apply",)),
    "compact": Method(Compact, results.Repaired, writes_with=("apply",)),
    "fix": Method(Repair, results.Repaired, writes_with=("apply",)),
    "migrate": Method(Repair, results.Repaired, writes_with=("apply",)),
    "merge": Method(Merge, results.Repaired, writes_with=("apply",)),
    "move_to": Method(MoveTo, results.Moved),
    "review": Method(Review, results.Review),
    "renew": Method(Renew, results.Committed),
    "report": Method(Report, results.Report),
    "search": Method(Search, results.Found),
    "context": Method(Context, results.Context),
    "brief": Method(Brief, results.Brief, needs_cwd=True),
    "handoff": Method(Handoff, results.Handoff, writes_with=("body", "done"), needs_cwd=True),
    "sync": Method(Sync, results.Synced),
    "sync_everywhere": Method(SyncEverywhere, results.SyncedEverywhere),
    "resolve": Method(Resolve, results.Committed),
    "news": Method(News, results.News),
    "why": Method(Why, results.Why, needs_cwd=True),
    "retract": Method(Retract, results.Repaired, writes_with=("apply",)),
    "trace": Method(Trace, results.Trace),
}
