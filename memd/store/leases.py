"""Who has a file to themselves, and until when. Every lease expires."""

import os

from msgspec import Struct

from memd import results, times
from memd.errors import Busy
from memd.store.journal.database import Journal
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.times import Clock


class ToolLease(Struct, frozen=True):
    """An agent's own tool is writing the file."""

    writer: str
    """The session, or one of its sub-agents."""
    author: Author
    seq: int
    hash: str | None
    """Of the file before the write."""


class Lease(Struct, frozen=True):
    id: str
    path: str
    token: str
    holder: str
    session: str | None
    expires: float
    turn: ToolLease | None = None
    """For a tool lease. It has no token, and keeps out even its own session's commits."""

    def shown(self) -> results.Lease:
        return {"id": self.id, "holder": self.holder, "expires": times.iso(self.expires)}

    def refusal(self) -> Busy:
        if self.turn:
            return Busy(f"{self.path} is being written by {self.holder}", "Try again.", **self.shown())
        until = times.iso(self.expires)
        return Busy(
            f"{self.id} is leased to {self.holder} until {until}",
            "Try again later. If the lease is yours, pass its token with --lease.",
            **self.shown(),
        )


class LeaseCredentials(Struct, frozen=True):
    """What a request shows to prove that a lease is its own."""

    token: str | None = None
    session: str | None = None
    writer: str | None = None
    """Only a hook gives this."""

    def holds(self, lease: Lease) -> bool:
        if lease.turn:
            return self.writer == lease.turn.writer
        return self.token == lease.token or (self.session is not None and self.session == lease.session)


class Leases:
    """All but tool leases are kept in the journal, so that a restart does not let others into a tidy-up."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._by_path: dict[str, Lease] = journal.notes("lease", Lease)
        self._turns: dict[str, Lease] = {}
        self._open_turns: dict[str, ToolLease] = {}
        """Those whose tool has not been heard from, even if the lease ran out at a permission prompt."""

    def current(self) -> list[Lease]:
        now = self._clock.now()
        return [lease for lease in list(self._by_path.values()) if lease.expires > now]

    def on(self, path: str) -> Lease | None:
        if not self._by_path:
            return None
        # Entries move between the index and its overflow, so one lease covers them all.
        lease = self._by_path.get(layout.INDEX if layout.role_of(path) == "overflow" else path)
        return lease if lease and lease.expires > self._clock.now() else None

    def against(self, path: str, claim: LeaseCredentials) -> Lease | None:
        """The lease that keeps this claim from writing the file."""
        for lease in (self.on(path), self._tool_lease(path)):
            if lease and not claim.holds(lease):
                return lease
        return None

    def _tool_lease(self, path: str) -> Lease | None:
        lease = self._turns.get(path)
        return lease if lease and lease.expires > self._clock.now() else None

    def author_of(self, path: str) -> Author | None:
        """Whose write a change to this file is, if an agent's tool has the file now."""
        lease = self._tool_lease(path) if path in self._open_turns else None
        return lease.turn.author if lease and lease.turn else None

    def grant_tool_lease(self, id: str, path: str, turn: ToolLease, seconds: float) -> None:
        self._turns = {other: lease for other, lease in self._turns.items() if self._tool_lease(other)}
        self._turns[path] = Lease(id, path, "", turn.writer, None, self._clock.now() + seconds, turn)
        self._open_turns[path] = turn

    def open_turn(self, path: str, writer: str) -> ToolLease | None:
        turn = self._open_turns.get(path)
        return turn if turn and turn.writer == writer else None

    def close_turn(self, path: str) -> None:
        """The write is recorded. The lease runs on, to keep others out."""
        self._open_turns.pop(path, None)

    def grant(self, id: str, path: str, holder: str, claim: LeaseCredentials, seconds: float) -> Lease:
        """Give or renew a lease on a path that no one else holds."""
        held = self.on(path)
        token = held.token if held else "l" + os.urandom(8).hex()
        lease = Lease(id, path, token, holder, claim.session, self._clock.now() + seconds)
        self._save({path: lease})
        return lease

    def release(self, lease: Lease) -> None:
        self._save({lease.path: None})

    def _save(self, changes: dict[str, Lease | None]) -> None:
        expired = {path: None for path in self._by_path if not self.on(path)}
        changes = expired | changes
        self._journal.note("lease", changes)
        self._by_path = {path: lease for path, lease in (self._by_path | changes).items() if lease}
