"""Every kind of small value that the journal keeps beside its commits, in the `notes` table.

A row has a kind, a key and a JSON value. A kind's type describes all of its rows together, as a mapping from
key to value. The kinds' names, the keys and the field names are stored, so none of them may change.
"""

from dataclasses import dataclass
from typing import Generic, Literal, TypedDict, TypeVar

from msgspec import Struct

from memd.projects.sessions import AgentSession
from memd.store.model.holds import Hold
from memd.store.model.lease import Lease

T = TypeVar("T")


@dataclass(frozen=True)
class Kind(Generic[T]):
    name: str
    type: type[T]


class StoreMetadata(TypedDict, total=False):
    token: str
    """Random. It marks the temporaries that this journal's commits make."""
    notebook: bool
    managed: bool
    horizon: int
    """The oldest commit at which the whole store can still be read. Pruning raises it."""
    ages: list[tuple[int, float]]
    """Some commits, oldest first, each with the seconds for which memd has run since."""
    set_aside: str
    """The path of the corrupt journal that this one replaced."""
    lost_at: float
    """When memd found that commits had vanished from the journal while it ran."""
    missing_at: int
    """The latest commit when the store's folder or index was last found to be gone or replaced."""


class Clobbered(TypedDict):
    id: str
    seqs: list[int]
    """The commits whose version of the file lost a race."""


class Overwrite(TypedDict):
    """A write that erased lines which its writer had never seen."""

    seq: int
    base: int
    """The commit whose version of the file the writer went by, or 0 for none."""
    lines: list[int]
    """The numbers of those lines, from 0, in the version before `seq`."""


class Origin(Struct, frozen=True, omit_defaults=True):
    """Who first wrote a line, and when."""

    time: float
    actor: str = ""
    """Empty for a line that is older than history, and whose `time` is therefore the latest it can be."""
    source: str = ""
    agent: str = ""
    """The agent whose session `actor` is, if that session ran on another machine."""
    person: str = ""
    """The git name of whoever pushed it, if it came by sync."""


class NewsMetadata(TypedDict, total=False):
    read: int
    """The last commit of the news that the owner has looked at."""
    announced: int
    """The last commit that was checked for something to tell the owner at once."""


class SweepMetadata(TypedDict, total=False):
    adopted: list[str]
    """The ids that were already orphans at adoption."""
    accepted: dict[str, int]
    """By id, the commit in which a git checkout made the record an orphan."""


class Merging(TypedDict):
    head: str
    key: str
    """The idempotency key of the commit that merges `head`. If the journal has it, the merge happened."""


class LastSync(TypedDict):
    time: str
    problems: list[str]


JoinedBy = Literal["repository", "backup", "owner"]


class SyncMetadata(TypedDict, total=False):
    remote: str
    """Missing for a store that goes to the owner's remote."""
    name: str
    joined_by: JoinedBy
    """What gave the store its name in the owner's remote."""
    is_off: bool
    """The owner has taken the store out of that remote."""
    base: str
    """The latest git commit of the remote that the store has merged."""
    seq: int
    """The store's commit that the last whole sync started from."""
    inode: int
    """The store's folder at that time."""
    merging: Merging
    """Set while a pull is under way."""
    pushing: str
    """The git commit that is being pushed."""
    refused: list[str]
    """The paths that the last pull could not write."""
    stuck: dict[str, str]
    """For those of them that the remote has moved a file to, where the store still has that file."""
    last: LastSync


class WaitingMove(TypedDict):
    by: str
    to: str
    """The name of the shared store."""
    path: str
    """Its folder, which still means the same store if the config gives that name to another."""


class Timing(Struct, frozen=True):
    """One job's schedule and last result, as saved in the journal."""

    every: float
    beat: float
    """`next` without its jitter. Beats are `every` apart, so the jitter never adds up."""
    next: float
    last: float | None = None
    ok: bool | None = None
    result: str | None = None


STORE = Kind("store", StoreMetadata)
LEASES = Kind("lease", dict[str, Lease])
"""By the path that the record had when a lease was last saved."""
MODES = Kind("mode", dict[str, int])
"""By path, the permissions of each file that not everyone could read when it was last seen."""
USAGE = Kind("warmth", dict[str, tuple[float, float]])
"""By id: the record's usage score at its last use, and the time of that use."""
CLOBBERED = Kind("clobbered", dict[str, Clobbered])
"""By path."""
OVERWRITES = Kind("overwrite", dict[str, list[Overwrite]])
"""By id."""
DISMISSED = Kind("dismissed", dict[str, str])
"""By "KIND PATH" of a finding: the file's hash, or other state, for which the dismissal holds."""
TOLD = Kind("told", dict[str, int])
"""By the id of a `lost` finding: its last commit, when an agent was last told of it."""
REVIEW = Kind("review", dict[str, list[str]])
"""By date: the ids that were offered for review on that day."""
SWEEP = Kind("sweep", SweepMetadata)
SYNC = Kind("sync", SyncMetadata)
HOLDS = Kind("hold", dict[str, Hold])
"""By id."""
MOVES = Kind("move", dict[str, WaitingMove])
"""By id: the moves to a shared store that an agent has asked for."""
JOBS = Kind("job", dict[str, Timing])
"""By the job's name."""


ORIGINS = Kind("origin", dict[str, list[tuple[Origin, list[int]]]])
"""By id, or the index's for any page: origins that the versions cannot tell, each with its lines."""
SESSIONS = Kind("session", dict[str, AgentSession])
"""By actor."""
NEWS = Kind("news", NewsMetadata)
