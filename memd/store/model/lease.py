"""A lease: one holder's exclusive right to write a file, until it expires."""

from msgspec import Struct, field

from memd import limits, results, times
from memd.errors import Busy
from memd.store.model.commit import Author


class ToolLease(Struct, frozen=True):
    """What a lease also holds when an agent hook took it, for the agent's own Write or Edit."""

    caller_id: str
    """The session, or one of its sub-agents."""
    author: Author


class Lease(Struct, frozen=True):
    """It is stored in the journal under these field names."""

    id: str
    path: str
    token: str
    holder: str
    session: str | None
    expires: float
    tool: ToolLease | None = field(default=None, name="turn")
    """Set for a tool lease, which has no token, and blocks the commits of all but `session`."""
    seconds: float = limits.LEASE_SECONDS
    """How long it was granted for."""

    def to_json(self) -> results.Lease:
        """Return what anyone may know of the lease, which leaves out its token."""
        return {"id": self.id, "holder": self.holder, "expires": times.iso(self.expires)}

    def refusal(self) -> Busy:
        """Return the error for a write that this lease blocks."""
        if self.tool:
            return Busy(f"{self.path} is being written by {self.holder}", "Try again.", **self.to_json())
        return Busy(
            f"{self.id} is leased to {self.holder} until {times.iso(self.expires)}",
            "Try again later. If the lease is yours, pass its token with --lease.",
            **self.to_json(),
        )


class LeaseCredentials(Struct, frozen=True):
    """What a request presents to prove that it holds a lease."""

    token: str | None = None
    session: str | None = None
    caller_id: str | None = None
    """Only an agent hook sets this."""
    is_shell: bool = False
    """The hook is for a shell command, which may run memctl, so its lease lets the session's commits pass."""

    def holds(self, lease: Lease) -> bool:
        if lease.tool and self.caller_id:
            return self.caller_id == lease.tool.caller_id
        is_own_session = self.session is not None and self.session == lease.session
        return is_own_session or (not lease.tool and self.token == lease.token)
