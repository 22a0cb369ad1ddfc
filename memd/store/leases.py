"""The leases on a store's files. They run on the monotonic clock; `Lease.expires` is only a label.

Only the writer thread changes clients' leases. Any thread may read leases, and take or change tool leases.
"""

import os
import threading
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from memd.store.journal import metadata
from memd.store.journal.database import Journal
from memd.store.model import layout
from memd.store.model.catalog import Catalog
from memd.store.model.commit import Author, Version
from memd.store.model.document import Doc
from memd.store.model.lease import Lease, LeaseCredentials, ToolLease
from memd.times import Clock


class _Held(NamedTuple):
    lease: Lease
    deadline: float


class Leases:
    """Clients' leases are saved in the journal, so that they outlast a restart. Tool leases are not."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_id: dict[str, _Held] = {}
        """Clients' leases. The dict is replaced, and never changed, so that any thread may read it."""
        self._lock = threading.Lock()
        self._tool_leases: dict[str, _Held] = {}
        """By folded path, since on some file systems two spellings are one file."""
        self._unfinished: dict[str, ToolLease] = {}
        """By path, the tools that have not reported back, even if their lease expired at a prompt."""
        self._unrecorded: dict[str, tuple[str, Author]] = {}
        """By path, the hash and author of a tool's write that finished while the writer was busy."""
        self.claimed: set[str] = set()
        """The paths that the writer is about to change.

        The writer claims a path before it looks for a lease, and a hook takes its lease before it looks
        here. So at least one of them sees the other.
        """

    def load(self, journal: Journal, catalog: Catalog) -> None:
        """Read the saved leases, unless this store is being reopened and has them already."""
        saved, now = journal.metadata(metadata.LEASES), self._clock.now()
        self._journal, self._saved_paths = journal, set(saved)
        for lease in () if self._by_id else saved.values():
            if doc := catalog.doc(lease.id):
                lease = structs.replace(lease, path=doc.path)
            # Across a restart there is only the wall clock, which may have been set back.
            left = min(lease.expires - now, lease.seconds)
            self._by_id = self._by_id | {lease.id: _Held(lease, self._clock.monotonic() + left)}

    def current(self) -> list[Lease]:
        """Return the clients' leases that have not expired."""
        return [held.lease for held in self._by_id.values() if self._live(held)]

    def against(self, path: str, credentials: LeaseCredentials, id: str | None = None) -> Lease | None:
        """Return the lease that blocks these credentials from writing to `path` or to the record `id`."""
        for lease in (*self._client_leases(path, id), self._tool_lease(path)):
            if lease and not credentials.holds(lease):
                return lease
        return None

    # Clients' leases

    def grant(self, id: str, path: str, holder: str, credentials: LeaseCredentials, seconds: float) -> Lease:
        """Grant or renew a client's lease. The caller has checked that nobody else holds the record."""
        held = self._live(self._by_id.get(id))
        token = held.token if held else "l" + os.urandom(8).hex()
        expires = self._clock.now() + seconds
        lease = Lease(id, path, token, holder, credentials.session, expires, seconds=seconds)
        self._save(self._by_id | {id: _Held(lease, self._clock.monotonic() + seconds)})
        return lease

    def release(self, lease: Lease) -> None:
        self._save({id: held for id, held in self._by_id.items() if id != lease.id})

    def follow(self, versions: Iterable[Version]) -> None:
        """Move the leases of the records that these versions move."""
        for id, _, new, _ in versions if self._by_id else ():
            if new and (held := self._by_id.get(id)):
                moved = structs.replace(held.lease, path=new.path)
                self._by_id = self._by_id | {id: _Held(moved, held.deadline)}

    @property
    def has_any(self) -> bool:
        """Whether the journal has a client's lease, which may have expired."""
        return bool(self._by_id)

    def drop_expired(self) -> None:
        """Delete expired leases from the journal, where a restart under an earlier date would revive them."""
        if not all(map(self._live, self._by_id.values())):
            self._save(self._by_id)

    def _client_leases(self, path: str, id: str | None) -> list[Lease]:
        if not self._by_id:
            return []
        # Entries move between the index and its overflow pages, so one lease covers them all.
        path = layout.INDEX if layout.role_of(path) == "overflow" else path
        return [lease for lease in self.current() if lease.path == path or lease.id == id]

    def _save(self, by_id: dict[str, _Held]) -> None:
        live = {id: held for id, held in by_id.items() if self._live(held)}
        by_path = {held.lease.path: held.lease for held in live.values()}
        self._journal.save_metadata(metadata.LEASES, dict.fromkeys(self._saved_paths) | by_path)
        self._by_id, self._saved_paths = live, set(by_path)

    # Tool leases

    def grant_tool_lease(
        self, path: str, tool: ToolLease, credentials: LeaseCredentials, seconds: float
    ) -> Lease | None:
        """Grant, renew or shorten a tool lease. If someone else's lease blocks it, return that one."""
        session = credentials.session if credentials.is_shell else None
        lease = Lease(
            layout.id_of(path), path, "", tool.caller_id, session, self._clock.now() + seconds, tool
        )
        with self._lock:
            if blocking := self.against(path, credentials):
                return blocking
            now = self._clock.monotonic()
            live = {other: held for other, held in self._tool_leases.items() if held.deadline > now}
            self._tool_leases = live | {layout.fold(path): _Held(lease, now + seconds)}
        return None

    def extend_tool_leases(self, caller_id: str, seconds: float) -> None:
        """Make the leases of a caller's unfinished tools last this long from now. With 0 they end."""
        with self._lock:
            deadline = self._clock.monotonic() + seconds
            for path, tool in list(self._unfinished.items()):
                held = self._tool_leases.get(layout.fold(path))
                if tool.caller_id == caller_id and held and held.lease.holder == caller_id:
                    self._tool_leases = self._tool_leases | {layout.fold(path): _Held(held.lease, deadline)}
                if tool.caller_id == caller_id and not seconds:
                    self.finish_tool(path)

    def start_tool(self, path: str, tool: ToolLease) -> None:
        """Credit the changes of `path` to the tool, for as long as it has its lease."""
        self._unfinished[path] = tool

    def unfinished_tool(self, path: str, caller_id: str) -> ToolLease | None:
        """Return the lease that this caller took for a write to `path` that is not recorded yet."""
        tool = self._unfinished.get(path)
        return tool if tool and tool.caller_id == caller_id else None

    def finish_tool(self, path: str) -> None:
        """Stop crediting changes of `path` to the tool. Its lease still blocks others until it expires."""
        self._unfinished.pop(path, None)

    def credit(self, path: str, hash: str, author: Author) -> None:
        """Credit this version of `path` to `author`, whenever the writer gets round to recording it."""
        self._unrecorded[path] = hash, author

    def author_of(self, doc: Doc) -> Author | None:
        """Return the agent whose tool wrote this version, or is writing its file now."""
        hash, author = self._unrecorded.pop(doc.path, (None, None))
        if hash == doc.hash:
            return author
        lease = self._tool_lease(doc.path) if doc.path in self._unfinished else None
        return lease.tool.author if lease and lease.tool else None

    def _tool_lease(self, path: str) -> Lease | None:
        return self._live(self._tool_leases.get(layout.fold(path))) if self._tool_leases else None

    def _live(self, held: _Held | None) -> Lease | None:
        return held.lease if held and held.deadline > self._clock.monotonic() else None
