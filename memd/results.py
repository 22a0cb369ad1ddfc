"""The daemon's JSON results. Fields are only ever added. Times are ISO 8601, in UTC."""

from typing import Any, Literal, NotRequired, TypedDict

Source = Literal["client", "agent", "outside", "upkeep", "sync", "merge"]


class Hello(TypedDict):
    version: str
    protocol: int
    pid: int


class Budget(TypedDict):
    """The index as the agent counts it: lines, and UTF-16 code units."""

    lines: int
    chars: int
    max_lines: int
    max_chars: int
    past_mark: bool
    """Past 80% of either limit, where the agent starts to trim the index itself."""
    loaded: int
    """How many of its lines the agent loads."""
    unloaded: list[str]
    """The ids whose entries are past the agent's cut."""
    overflow: int
    """How many records have their entry on an overflow page."""


class Problem(TypedDict):
    path: str
    message: str


class Notice(TypedDict):
    """Something about a project's memory that is not in its store."""

    kind: str
    """Such as "stranded", "shared_folder" or "waiting"."""
    message: str
    fix: str
    """The shell command to go on with."""


class Lease(TypedDict):
    id: str
    holder: str
    expires: str
    token: NotRequired[str]
    """Returned only to the caller that takes the lease."""
    released: NotRequired[bool]


class Job(TypedDict):
    name: str
    next: str
    last: str | None
    ok: bool | None
    result: str | None
    """What the last run did, or why it failed."""


class ScopeOf(TypedDict):
    scope: str
    store: str
    read_only: bool


class SyncState(TypedDict):
    remote: str
    name: str
    last: str | None
    problems: list[str]
    """The problems of the last sync."""


class Status(Hello):
    """The daemon's status. The fields after `budget` are present if a store was chosen and is open."""

    socket: str
    store: str | None
    """The path of the chosen store."""
    why: str
    budget: Budget | None
    notices: NotRequired[list[Notice]]
    name: NotRequired[str]
    managed: NotRequired[bool]
    offline: NotRequired[str | None]
    """Why the store takes no writes, if it takes none."""
    seq: NotRequired[int]
    records: NotRequired[int]
    leases: NotRequired[list[Lease]]
    scopes: NotRequired[list[ScopeOf]]
    jobs: NotRequired[list[Job]]
    sync: NotRequired[SyncState | None]
    not_embedded: NotRequired[int | None]
    """How many notes search cannot find by meaning yet. None if there is no model."""
    problems: NotRequired[list[Problem]]
    """Files that could not be read, writes that lost a race, and a journal that was set aside."""


class KnownStore(TypedDict):
    name: str
    path: str
    origin: Literal["config", "claude", "agent", "client", "user"]
    state: Literal["online", "offline"]
    problem: str | None
    managed: bool
    records: int | None
    stranded: bool
    """The project folder that this store belonged to is gone, and it has not been merged."""
    merged_into: NotRequired[str]
    lost_history: Problem | None


class Stores(TypedDict):
    stores: list[KnownStore]
    unreadable: list[str]
    """The project folders, or their slugs, that the daemon may not read or is kept waiting for."""


class Init(TypedDict):
    store: str
    name: str
    created: bool


class Revision(TypedDict):
    id: str
    rev: str | None
    """None once the record is removed."""


class Summary(TypedDict):
    id: str
    rev: str
    path: str
    title: str
    """The entry's title. Without an entry: the header's `title` or `name`, else the id."""
    hook: str
    """The entry's hook. Without an entry: the header's `description`."""
    type: str | None
    indexed: bool
    """Whether the index or an overflow page has an entry for it."""
    warnings: list[str]
    size: int
    """In bytes."""
    modified: str
    """When the body last changed, or the record was last confirmed."""
    pinned: NotRequired[bool]
    """Present, and true, if the header has `pinned: true`."""


class Provenance(TypedDict):
    author: str | None
    """The header's `author`, else the first writer that history knows."""
    source: str | None
    changed_by: str | None
    confirmed: str
    """When the body last changed, or the record was last confirmed."""
    store: str
    """The name of the record's store."""
    subject: str | None
    valid_from: str | None
    valid_until: str | None
    expires: str | None
    superseded_by: str | None


class Record(Summary):
    body: str
    """What follows the header, with "\\n" line ends; or the section that was asked for."""
    text: str
    """The whole file."""
    header: dict[str, Any]
    """The header's keys, both top-level and nested. Scalar values are strings, as written."""
    provenance: Provenance


class File(TypedDict):
    path: str
    rev: str
    text: str | None
    """The whole file, with its line ends and any BOM. None if it is not UTF-8 text."""


class Listing(TypedDict):
    records: list[Summary]
    problems: list[Problem]
    """The `.md` files that could not be read."""


class Neighbour(TypedDict):
    id: str
    title: str
    hook: str


class Committed(TypedDict):
    seq: int
    records: list[Revision]
    warnings: list[str]
    overflow: list[str]
    """The ids whose entries went to an overflow page, to make room."""
    similar: NotRequired[list[Neighbour]]
    """After a new note: the three nearest records, whether or not they say the same."""
    similar_timed_out: NotRequired[bool]
    """Present, and true, if the search for those was cut short."""
    reminders: NotRequired[list[str]]
    """For an agent's session: what to check after this write. None of it is a fault."""
    changed: bool
    """False if there was nothing to change. Then no commit was made, and `seq` is the latest one."""


class Moved(Committed):
    """The commit that removed the record from its store."""

    to: str
    """The name of the store that has it now, or that is to have it."""
    waiting: NotRequired[bool]
    """Present, and true, if nothing has moved yet, since the owner has to accept that."""


class Commit(TypedDict):
    seq: int
    time: str
    actor: str
    reason: str
    source: Source
    ids: list[str]


class History(TypedDict):
    commits: list[Commit]
    """Newest first."""


class Activity(TypedDict):
    """What one actor, such as an agent's session, did."""

    actor: str
    first: str
    last: str
    commits: int
    ids: list[str]
    """What it changed, latest first."""


class Sessions(TypedDict):
    sessions: list[Activity]
    """The one that wrote last comes first."""


class FileChange(TypedDict):
    id: str
    path: str
    change: Literal["added", "changed", "moved", "removed"]
    diff: str
    """A unified diff."""


class Diff(Commit):
    """One commit. For an actor, its last commit, with the ids and the net change of them all."""

    files: list[FileChange]
    seqs: NotRequired[list[int]]
    """For an actor: its commits, newest first."""


class Undone(Committed):
    applied: bool
    undone: list[int]
    """The commits that it reverses."""
    files: NotRequired[list[FileChange]]
    """The plan of a dry run."""


class Restored(Committed):
    applied: bool
    files: list[FileChange]
    kept: list[str]
    """Newer files, which `prune` would remove."""


class Purged(TypedDict):
    id: str
    versions: int
    warnings: list[str]


class Waiting(TypedDict):
    """Something that waits for the owner to accept it."""

    kind: str
    """"rule", "pin", "move" or "folder"."""
    id: str
    """The note's id, or the folder's path. The next four fields are empty for a folder."""
    store: str
    rev: str
    title: str
    hook: str
    when: NotRequired[list[str]]
    """The commands and paths at which the note would stop a session. A folder has none."""
    why: str


class Accepted(TypedDict):
    accepted: list[Waiting]
    waiting: list[Waiting]
    """What still waits."""


class Progress(TypedDict):
    step: str
    done: int
    total: int
    """0 if the step cannot be counted."""


class Finding(TypedDict):
    kind: str
    severity: Literal["error", "warning", "note"]
    path: str
    message: str
    fix: str
    """The shell command that fixes the problem."""


class Shapes(TypedDict):
    none: int
    flat: int
    nested: int
    unknown: int
    """Includes the files that cannot be read."""


class AgentLoad(TypedDict):
    """What an agent that gets the index from memd has no room for."""

    agent: str
    loaded: int
    lines: int
    """The lines that it is given, of how many. Blank ones do not count."""
    unloaded: list[str]


class Audit(TypedDict):
    verdict: str
    """Two lines of plain words: how much of the index the agent loads, and what is wrong."""
    store: str
    files: int
    """The number of records, which is also the sum of `shapes`."""
    shapes: Shapes
    budget: Budget
    findings: list[Finding]
    """Most severe first, one for each kind and path."""
    dismissed: int
    agents: list[AgentLoad]
    """Each agent that is set up, and that is not given the whole index."""
    notices: NotRequired[list[Notice]]


class Dismissed(TypedDict):
    kind: str
    path: str


class Repaired(Committed):
    applied: bool
    steps: list[str]
    """A description of each step of the repair."""
    files: list[FileChange]
    stops_loading: list[str]
    """The lines of the index that the agent loaded before the repair, and does not load after it."""
    starts_loading: list[str]


class Due(TypedDict):
    id: str
    rev: str
    path: str
    title: str
    hook: str
    type: str | None
    touched: str
    due: str
    """9999-12-31 for a dated log, which never falls due."""
    age_days: int
    author: str | None
    source: str | None
    risk: str | None
    why: list[str]
    """The reasons to check it, the strongest first."""
    excerpt: str
    """The text around its first broken citation, or else its start."""


class Review(TypedDict):
    records: list[Due]
    """The due records offered today, most doubtful first. With `all`: every record, soonest first."""
    due: int
    """How many are due in all."""


class Report(TypedDict):
    html: str


class Hit(TypedDict):
    id: str
    store: str
    """The name of its store."""
    scope: NotRequired[str]
    """The `scope` to pass when opening the record."""
    title: str
    hook: str
    type: str | None
    score: float
    age_days: int
    why: str
    snippet: str
    """The words that match, in their place. For a match by meaning, the start of the nearest passage."""
    seq: NotRequired[int]
    """For a fact that only history has: the commit at which to read it."""
    held: NotRequired[str]
    """Where the record came from, if the owner has not accepted it."""


class Found(TypedDict):
    mode: Literal["hybrid", "keyword"]
    pending: int
    """How many records are not embedded yet."""
    hits: list[Hit]
    warnings: list[str]


class Passage(TypedDict):
    line: int
    heading: str | None
    text: str


class Context(TypedDict):
    id: str
    title: str
    hook: str
    age_days: int
    passages: list[Passage]
    links: list[Neighbour]
    backlinks: list[Neighbour]
    around: list[Neighbour]
    """The records written at about the same time."""
    warnings: list[str]


class Cue(TypedDict):
    """A note that a command calls up."""

    id: str
    scope: str
    stops: bool
    """Whether the command is denied once. Otherwise the sentence comes with its result."""
    sentence: str
    corrections: list[str]
    """One for each retracted claim that the sentence makes."""


class Brief(TypedDict):
    text: str
    ids: list[str]
    cues: NotRequired[list[Cue]]


class HandoffPage(TypedDict):
    id: str
    rev: str
    body: str
    author: str | None
    written: str
    age: str
    """For example, "3 hours"."""
    expires: str


class Handoff(TypedDict):
    worktree: str
    branch: str | None
    handoff: HandoffPage | None
    changed: bool
    warnings: list[str]


class Step(TypedDict):
    time: str
    kind: Literal["tools", "loaded", "injected", "searched", "opened", "written"]
    chars: int
    ids: list[str]
    query: str | None


class Session(TypedDict):
    session: str
    first: str
    last: str
    chars: dict[str, int]
    """The number of characters, by kind of step."""


class CueCount(TypedDict):
    id: str
    stops: int
    reminders: int
    sent_again: int
    """The stops after which the session made such a call again."""


class Trace(TypedDict):
    """How a store is used. If a session is given, `steps` lists its steps and all counts are its own."""

    sessions: list[Session]
    steps: list[Step]
    searches: int
    followed: int
    """The searches after which the session opened one of the hits."""
    found_nothing: list[str]
    never_opened: list[str]
    never_opened_count: int
    cues: list[CueCount]


class Synced(TypedDict):
    remote: str
    name: str
    ok: bool
    """True if there are no problems and no conflicts."""
    seq: int
    pulled: list[str]
    pushed: list[str]
    conflicts: list[str]
    """The ids that wait for `resolve`."""
    problems: list[str]


class SyncedStore(Synced):
    store: str
    path: str
    left_alone: NotRequired[str]
    """Why the store takes no part."""
    needs_owner: NotRequired[bool]
    """Its sync is stopped until the owner decides."""


class SyncedEverywhere(TypedDict):
    remote: str
    applied: bool
    """False for a preview, whose `pushed` and `pulled` are the files that differ."""
    ok: bool
    stores: list[SyncedStore]
    elsewhere: list[str]
    """The names in the remote that no store of this machine has."""


class Origin(TypedDict):
    """Who first wrote a line."""

    time: str
    actor: str | None
    """A session's id, or a writer's name. None if the line is older than history, and so than `time`."""
    agent: str | None
    person: str | None
    """A git name, for a line that came by sync or that is in a file of the project's."""
    transcript: str | None
    resume: str | None
    """The shell command that resumes the session."""


class Line(TypedDict):
    store: str | None
    """None for one of the project's instruction files."""
    id: str | None
    file: str
    line: int
    text: str
    loads: bool
    """Whether a session is given it at its start."""
    origin: Origin | None


class Why(TypedDict):
    lines: list[Line]
    total: int
    """How many lines have the phrase. `lines` stops at 200."""
    retractions: list[str]


class NewsItem(TypedDict):
    """What one writer has done to one note, or to the other text of the index."""

    id: str
    kind: Literal["learned", "changed", "removed"]
    text: str
    was: str
    """For a change, a line that went."""
    more: int
    """How many further lines were added or removed."""
    lines: list[str]
    """The first 100 of all those lines, each after "+ " or "- "."""
    is_rule: bool
    is_waiting: bool
    origin: Origin
    seq: int
    """The first of its commits."""


class StoreNews(TypedDict):
    store: str
    items: list[NewsItem]
    """Rules, removals and what waits come first, and then the newest."""
    since: str | None
    """The time of the first commit that this covers."""


class News(TypedDict):
    stores: list[StoreNews]
    warnings: list[str]
