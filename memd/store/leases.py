"""The leases on a store's files. Only the writer thread changes them, and any thread may read them."""

import os

from memd.store.journal import metadata
from memd.store.journal.database import Journal
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.model.lease import Lease, LeaseCredentials, ToolLease
from memd.times import Clock


class Leases:
    """Clients' leases are saved in the journal, so that they outlast a restart. Tool leases are not."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._by_path = journal.metadata(metadata.LEASES)
        self._tool_leases: dict[str, Lease] = {}
        self._unfinished: dict[str, ToolLease] = {}
        """By path, the tools that have not reported back, even if their lease expired at a prompt."""

    def current(self) -> list[Lease]:
        """Return the clients' leases that have not expired."""
        now = self._clock.now()
        return [lease for lease in list(self._by_path.values()) if lease.expires > now]

    def against(self, path: str, credentials: LeaseCredentials) -> Lease | None:
        """Return the lease that blocks a write to `path` with these credentials, if there is one."""
        for lease in (self._client_lease(path), self._tool_lease(path)):
            if lease and not credentials.holds(lease):
                return lease
        return None

    def grant(self, id: str, path: str, holder: str, credentials: LeaseCredentials, seconds: float) -> Lease:
        """Grant or renew a client's lease. The caller has checked that nobody else holds the path."""
        held = self._client_lease(path)
        token = held.token if held else "l" + os.urandom(8).hex()
        lease = Lease(id, path, token, holder, credentials.session, self._clock.now() + seconds)
        self._save({path: lease})
        return lease

    def release(self, lease: Lease) -> None:
        self._save({lease.path: None})

    def grant_tool_lease(self, id: str, path: str, tool: ToolLease, seconds: float) -> None:
        live = {other: lease for other, lease in self._tool_leases.items() if self._tool_lease(other)}
        lease = Lease(id, path, "", tool.caller_id, None, self._clock.now() + seconds, tool)
        self._tool_leases = live | {path: lease}
        self._unfinished[path] = tool

    def unfinished_tool(self, path: str, caller_id: str) -> ToolLease | None:
        """Return the lease that this caller took for a write to `path` that is not recorded yet."""
        tool = self._unfinished.get(path)
        return tool if tool and tool.caller_id == caller_id else None

    def finish_tool(self, path: str) -> None:
        """Stop crediting changes of `path` to the tool. Its lease still blocks others until it expires."""
        self._unfinished.pop(path, None)

    def author_of(self, path: str) -> Author | None:
        """Return the agent whose tool is writing `path` now, if one is."""
        lease = self._tool_lease(path) if path in self._unfinished else None
        return lease.tool.author if lease and lease.tool else None

    def _client_lease(self, path: str) -> Lease | None:
        if not self._by_path:
            return None
        # Entries move between the index and its overflow pages, so one lease covers them all.
        lease = self._by_path.get(layout.INDEX if layout.role_of(path) == "overflow" else path)
        return lease if lease and lease.expires > self._clock.now() else None

    def _tool_lease(self, path: str) -> Lease | None:
        lease = self._tool_leases.get(path)
        return lease if lease and lease.expires > self._clock.now() else None

    def _save(self, changes: dict[str, Lease | None]) -> None:
        expired = {path: None for path in self._by_path if not self._client_lease(path)}
        changes = expired | changes
        self._journal.save_metadata(metadata.LEASES, changes)
        self._by_path = {path: lease for path, lease in (self._by_path | changes).items() if lease}
