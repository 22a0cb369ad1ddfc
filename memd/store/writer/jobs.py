"""The jobs that wait in a store's queue."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from memd import limits
from memd.errors import Busy, MemdError
from memd.store.draft import Draft
from memd.store.model.commit import Author
from memd.store.model.holds import Hold
from memd.store.model.lease import LeaseCredentials
from memd.store.state import State

MANY_FILES = 100
"""A commit of more files than this may be long."""


class Deferred(Exception):
    """The job cannot run yet. The writer runs later jobs, and retries this one once `blocked()` is false.

    If the job's timeout passes first, it fails with `refusal`.
    """

    def __init__(self, refusal: MemdError, blocked: Callable[[], bool] = lambda: False) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal
        self.blocked = blocked


def being_written(path: str) -> Busy:
    return Busy(f"another program is writing {path}", "Try again when it has finished.", path=path)


def wait_for_lease(state: State, path: str, credentials: LeaseCredentials, id: str | None = None) -> None:
    """Claim `path`. Raises Deferred if someone else holds a lease on it, or on the record `id`."""
    state.leases.claimed.add(path)
    if lease := state.leases.against(path, credentials, id):
        raise Deferred(lease.refusal(), lambda: state.leases.against(path, credentials, id) is not None)


@dataclass(kw_only=True, eq=False)
class Job:
    author: Author | None = None
    """Who asked. A refusal is logged only for a job that has an author."""
    ids: list[str] = field(default_factory=list)
    """The records that the job is about, for the log."""
    timeout: float = limits.WAIT_SECONDS
    """How long the job may stay deferred."""
    may_be_long: bool = False
    """Reads and hooks wait for such a job only briefly."""
    future: Future[Any] = field(default_factory=Future)
    deferred: Deferred | None = None
    deadline: float | None = None
    """Set when the job is first deferred."""


@dataclass(kw_only=True, eq=False)
class CommitJob(Job):
    """A request for one commit."""

    plan: Callable[[Draft], None]
    """Makes the changes on a draft. It may run several times, each time on a fresh draft."""
    author: Author
    credentials: LeaseCredentials = field(default_factory=LeaseCredentials)
    key: str | None = None
    fingerprint: str | None = None
    """A hash of the request, which tells a retry from another request that reuses the key."""
    allow_missing: bool = False
    """Run even if the root or the index is gone, as `restore` must."""
    keeps_ages: bool = False
    """Give each new record's file its `touched` time as its mtime, by which agents tell a note's age."""
    holds: Callable[[Draft, Mapping[str, Hold]], dict[str, Hold | None]] | None = None
    """Returns the holds that change, given the current ones, in place of the rules that go by the author."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields of the result, which `plan` may set."""
    after_commit: Callable[[], None] | None = None
    """Called once the commit has landed, before the answer. A failure of it changes no answer."""
    races: int = 0
    """How often an outside write has beaten this job."""


@dataclass(kw_only=True, eq=False)
class Task(Job):
    """Any other work that must run on the writer thread."""

    run: Callable[[], Any]
    is_for_readers: bool = False
    """Records outside writes, so reads wait for it however long it takes."""
