"""Who has a file to themselves, and until when. Every lease expires."""

import os

from msgspec import Struct, convert

from memd import results, times
from memd.clock import Clock
from memd.errors import Busy
from memd.store import layout
from memd.store.journal import Journal


class Lease(Struct, frozen=True):
    id: str
    path: str
    token: str
    holder: str
    session: str | None
    expires: float

    def shown(self) -> results.Lease:
        return {"id": self.id, "holder": self.holder, "expires": times.iso(self.expires)}

    def refusal(self) -> Busy:
        until = times.iso(self.expires)
        return Busy(
            f"{self.id} is leased to {self.holder} until {until}",
            "Try again later. If the lease is yours, pass its token with --lease.",
            **self.shown(),
        )


class Claim(Struct, frozen=True):
    """What a request shows to prove that a lease is its own."""

    token: str | None = None
    session: str | None = None

    def holds(self, lease: Lease) -> bool:
        return self.token == lease.token or (self.session is not None and self.session == lease.session)


class Leases:
    """They are kept in the journal, so that a restart does not let others into a tidy-up."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._by_path = {path: convert(value, Lease) for path, value in journal.notes("lease").items()}

    def current(self) -> list[Lease]:
        now = self._clock.now()
        return [lease for lease in list(self._by_path.values()) if lease.expires > now]

    def on(self, path: str) -> Lease | None:
        if not self._by_path:
            return None
        # Entries move between the index and its overflow, so one lease covers them all.
        lease = self._by_path.get(layout.INDEX if layout.role_of(path) == "overflow" else path)
        return lease if lease and lease.expires > self._clock.now() else None

    def against(self, path: str, claim: Claim) -> Lease | None:
        lease = self.on(path)
        return lease if lease and not claim.holds(lease) else None

    def grant(self, id: str, path: str, holder: str, claim: Claim, seconds: float) -> Lease:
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
