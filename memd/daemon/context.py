"""What a method's handler may use: the daemon's services, and the client that sent the request."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from memd import protocol
from memd.daemon import jsonrpc
from memd.daemon.registry import Registry, StoreSlot, stopping
from memd.daemon.scheduler import Scheduler
from memd.daemon.syncer import Syncer
from memd.daemon.threads import in_own_thread
from memd.errors import MemdError, NotFound, Unavailable, explain
from memd.hooks.seen_files import SeenFiles
from memd.logger import Log
from memd.projects import claude_code, known_stores, resolve
from memd.projects.resolve import Choice
from memd.search.engine import Engine
from memd.store import Store, is_corruption
from memd.store.model import layout
from memd.store.plan import request_checks

_CHOICE_SECONDS = 1.0
"""How long a connection reuses its last choice of store, which spares a busy client the disk lookups."""
_ONLY_LOOK = (
    protocol.Get
    | protocol.Read
    | protocol.History
    | protocol.Diff
    | protocol.Context
    | protocol.Review
    | protocol.Trace
    | protocol.Report
)


@dataclass
class Services:
    """The parts of the daemon that all connections share. Use them on the event loop, unless noted."""

    registry: Registry
    engine: Engine
    scheduler: Scheduler
    syncer: Syncer
    log: Log
    socket_path: str
    readers: Executor
    """The thread pool for short blocking work. Any thread may submit to it."""
    seen_files: SeenFiles = field(default_factory=SeenFiles)
    """Any thread may use it."""
    stop_requested: asyncio.Event = field(default_factory=asyncio.Event)
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    _posted: deque[Callable[[], None]] = field(default_factory=deque)
    _woken: bool = False

    @property
    def stopping(self) -> bool:
        return self.stop_requested.is_set()

    def stop(self, cause: str) -> None:
        if not self.stopping:
            self.log.info("stopping", cause=cause)
            self.stop_requested.set()

    def post(self, callback: Callable[[], None]) -> None:
        """Run `callback` on the event loop, from any thread. A whole batch of answers costs one wake-up."""
        self._posted.append(callback)
        if not self._woken:
            self._woken = True
            self._loop.call_soon_threadsafe(self._run_posted)

    def _run_posted(self) -> None:
        self._woken = False
        while self._posted:
            try:
                self._posted.popleft()()
            except Exception as error:
                self.log.error("internal", exc_info=error)

    def error_for(self, cause: Exception) -> MemdError:
        """Return the error to send to a client for any exception. An unexpected one is logged."""
        if not isinstance(cause, MemdError):
            if self.stopping:  # The store was closed in the middle of a read.
                return stopping()
            self.log.error("internal", exc_info=cause)
            if is_corruption(cause):
                return Unavailable(f"the store's journal is damaged: {cause}", "Try again in a moment.")
        return explain(cause, "carry out the request")


class Peer(Protocol):
    """The part of a client's connection that outlasts one answer."""

    def send(self, line: bytes) -> None: ...
    def follow(self, slot: StoreSlot, feed: Coroutine[object, None, None]) -> None: ...
    async def keeps_up(self, seconds: float) -> bool: ...
    def finish(self) -> None: ...
    def is_listening(self) -> bool: ...


class _Chosen(NamedTuple):
    """A connection's last choice of store."""

    key: tuple[object, ...]
    generation: int
    expires: float
    slot: StoreSlot


class Context:
    """Each connection has one, and passes it to every handler."""

    def __init__(self, services: Services, peer: Peer) -> None:
        self.services = services
        self.registry = services.registry
        self.peer = peer
        self._chosen: _Chosen | None = None

    def notify(self, method: str, params: object) -> None:
        """Send the client a JSON-RPC notification."""
        self.peer.send(jsonrpc.notification(method, params))

    async def store(self, where: protocol.InStore) -> Store:
        """Return the store that the request means, and open it if needed."""
        return (await self.slot(where)).open_store()

    async def slot(self, where: protocol.InStore) -> StoreSlot:
        """Like `store`, but return the registry's entry for it."""
        if slot := self.open_slot(where):
            return slot
        choice = await self.registry.choose(where)
        if (
            choice.made_by == "use"
            and where.store is None
            and where.scope is None
            and isinstance(where, _ONLY_LOOK)
        ):
            # The caller is probably in the wrong folder, and has not asked for a personal store.
            await in_own_thread(lambda: _check_exists(choice, where.cwd))
        try:
            slot = await self.registry.open(choice, cwd=where.cwd)
        except NotFound:
            read_only = self.registry.config.settings_for(choice.store.name).read_only
            if choice.made_by != "add" or read_only or not _creates_record(where):
                raise
            slot = await self.registry.open(choice, make=True)
        if _is_agents_own(choice) and _creates_record(where):
            await self.registry.remake(slot)
        expires = time.monotonic() + _CHOICE_SECONDS
        self._chosen = _Chosen(self._choice_key(where), self.registry.generation, expires, slot)
        return slot

    def open_slot(self, where: protocol.InStore) -> StoreSlot | None:
        """Return the request's store if it is open, and finding it needs no I/O."""
        is_named = where.store is not None and where.scope is None and self.registry.lookup(where.store)
        slot = self.last_slot(where)
        if is_named or not (slot and self._chosen):
            return slot
        is_fresh = (
            self._chosen.generation == self.registry.generation and time.monotonic() < self._chosen.expires
        )
        # An `add` may have to make a project's store again.
        return slot if is_fresh and slot.store and not slot.store.missing else None

    def last_slot(self, where: protocol.InStore) -> StoreSlot | None:
        """Return the open store that the request names, or the last one chosen, which may have closed."""
        if where.store is not None and where.scope is None and (slot := self.registry.lookup(where.store)):
            return slot
        return self._chosen.slot if self._chosen and self._chosen.key == self._choice_key(where) else None

    def _choice_key(self, where: protocol.InStore) -> tuple[object, ...]:
        overrides = where.claude_config_dir, where.claude_project_dir_name, where.claude_launch, where.project
        caller = where.session, where.by_agent, isinstance(where, protocol.Audit | protocol.Status)
        return where.store, where.cwd, where.scope, where.agent, overrides, caller


def _check_exists(choice: Choice, cwd: str | None) -> None:
    if not known_stores.exists(choice.path):
        raise resolve.missing(choice, cwd)


def _is_agents_own(choice: Choice) -> bool:
    """Return whether Claude Code or memd makes the store's folder, which is thus on no absent drive."""
    is_usual = choice.made_by == "add" and claude_code.slug_of_memory(choice.path) is not None
    return is_usual or choice.store.origin == "user"


def _creates_record(params: protocol.InStore) -> bool:
    """Return whether the request adds a record, which creates a project's store if it has none.

    An invalid request raises here, so that it leaves no empty store behind.
    """
    if not isinstance(params, protocol.Commit):
        return False
    request_checks.check(params.changes)
    new = [
        change
        for change in params.changes
        if isinstance(change, protocol.Add) or (isinstance(change, protocol.Edit) and change.create)
    ]
    for change in new:
        layout.path_for_new(change.id, notebook=False)
    return bool(new) or any(isinstance(each, protocol.Put) and not each.if_rev for each in params.changes)
