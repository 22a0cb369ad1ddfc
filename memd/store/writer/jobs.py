"""What waits in a store's queue."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from memd import limits
from memd.errors import Busy, MemdError
from memd.store.leases import LeaseCredentials
from memd.store.model.commit import Author
from memd.store.plan.draft import Draft
from memd.store.store import Store


class Deferred(Exception):
    """The job has to stand aside, for as long as `blocked` says, and gets `refusal` if that is too long."""

    def __init__(self, refusal: MemdError, blocked: Callable[[], bool] = lambda: False) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal
        self.blocked = blocked


def being_written(path: str) -> Busy:
    return Busy(f"{path} is being written from outside", "Try again when that is done.", path=path)


def wait_for_lease(store: Store, path: str, claim: LeaseCredentials) -> None:
    """Make the job stand aside while another holds the file."""
    if lease := store.leases.against(path, claim):
        raise Deferred(lease.refusal(), lambda: store.leases.against(path, claim) is not None)


@dataclass(kw_only=True, eq=False)
class Job:
    author: Author | None = None
    ids: list[str] = field(default_factory=list)
    """What it is about, for the log."""
    patience: float = limits.WAIT_SECONDS
    future: Future[Any] = field(default_factory=Future)
    wait: Deferred | None = None
    deadline: float | None = None


@dataclass(kw_only=True, eq=False)
class CommitJob(Job):
    """A commit to be. `plan` may be run several times, each on a fresh draft."""

    plan: Callable[[Draft], None]
    author: Author
    claim: LeaseCredentials = field(default_factory=LeaseCredentials)
    key: str | None = None
    fingerprint: str | None = None
    revives: bool = False
    """It is taken even when the root or the index is gone."""
    races: int = 0


@dataclass(kw_only=True, eq=False)
class Task(Job):
    """Any other work that needs the store to itself."""

    run: Callable[[Store], Any]
