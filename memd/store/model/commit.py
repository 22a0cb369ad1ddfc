"""A commit as it is held in memory: who made it, and the versions that it adds."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from memd.results import Source
from memd.store.model.document import Doc
from memd.store.model.holds import Hold


class Author(Struct, frozen=True):
    """Who made a commit, by what route, and why."""

    actor: str
    source: Source
    reason: str = ""
    by_agent: bool = False
    """Whether an agent wrote it without the owner's yes. The journal keeps only the holds that follow."""
    from_team: bool = False
    """Whether it brings a team's text that the owner has not accepted."""


class Version(NamedTuple):
    """One file's change in a commit. `old` is None for a new file, and `new` for a removed file."""

    id: str
    old: Doc | None
    new: Doc | None
    base: bytes | None = None
    """The bytes of `old`, so that the journal can store the new bytes as a delta."""


def paths_of(versions: Iterable[Version]) -> set[str]:
    """Return the old and new paths of these versions."""
    return {doc.path for version in versions for doc in (version.old, version.new) if doc}


class Commit(Struct, frozen=True):
    seq: int
    time: int
    """Microseconds since the Unix epoch."""
    author: Author
    ids: list[str]
    """The ids that history lists for this commit. `versions` has every changed file, pages included."""
    versions: list[Version]
    key: str | None = None
    """The request's idempotency key."""
    fingerprint: str | None = None
    """A hash of the request, to detect a key that is reused for a different request."""
    result: dict[str, Any] | None = None
    """The reply, which is returned again if the request is repeated with the same key."""
    holds: dict[str, Hold | None] = {}
    """By id, the holds that it changes."""
