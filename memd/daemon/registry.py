"""The stores that this daemon serves. Its state belongs to the event loop; what blocks runs in a thread."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from memd.config import claude_code, known_stores, resolve, scopes
from memd.config.known_stores import Known
from memd.config.loader import Config
from memd.config.resolve import Choice
from memd.daemon.threads import in_own_thread
from memd.daemon.watcher import Watcher
from memd.errors import Busy, Internal, Invalid, MemdError, NotFound, Unavailable, from_os
from memd.protocol import InStore
from memd.session.scopes import Scope
from memd.store.files.swap import create_store
from memd.store.model.layout import is_notebook
from memd.store.writer.lifecycle import open_store
from memd.store.writer.loop import Writer

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger


_ADOPTIONS_AT_ONCE = 2
_LONG_RUNS_AT_ONCE = 2
_LET_GO_SECONDS = 0.5
# Other faults cost a whole scan to meet again, so only a request retries those.
_CHEAP_TO_RETRY = ("not_found", "busy", "unavailable")


@dataclass(eq=False)
class StoreSlot:
    """A store that memd knows of, open or not."""

    known: Known
    writer: Writer | None = None
    error: MemdError | None = None
    """Why the last attempt to open it failed."""
    opening: asyncio.Task[None] | None = None
    records_dir: str | None = None
    """The folder of its topic files, from when it starts to open until it is closed."""
    listeners: set[asyncio.Event] = field(default_factory=set)
    """Set after each commit, and when the store closes."""

    long_runs: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_LONG_RUNS_AT_ONCE))
    """Held by each audit, repair or report. More at once would only slow the store's edits."""

    @property
    def managed(self) -> bool:
        return self.known.origin == "config" or (self.writer is not None and self.writer.store.managed)

    def open_writer(self) -> Writer:
        if self.writer is None:
            raise self.error or stopping()
        return self.writer

    def wake(self) -> None:
        for listener in self.listeners:
            listener.set()


def stopping() -> Unavailable:
    return Unavailable("memd is stopping", "Try again in a moment.")


def _holds(records_dir: str, path: str) -> bool:
    """A store skips hidden folders, so another store may live in one."""
    prefix = f"{records_dir.rstrip('/')}/"
    return f"{path}/".startswith(prefix) and "/." not in path[len(prefix) - 1 :]


class Registry:
    def __init__(self, config: Config, log: "FilteringBoundLogger") -> None:
        self.config = config
        self.slots: dict[str, StoreSlot] = {}
        self.generation = 0
        """Grows whenever a choice of store could come out otherwise."""
        self.on_open: list[Callable[[StoreSlot], None]] = []
        self.on_close: list[Callable[[StoreSlot], None]] = []
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._watcher = Watcher(log, poll=os.environ.get("MEMD_POLL") == "1")
        self._open: dict[str, StoreSlot] = {}
        self._unproven: set[str] = set()
        self._projects: dict[str, str | None] = {}
        self._adoptions = asyncio.Semaphore(_ADOPTIONS_AT_ONCE)
        self._waiting: dict[StoreSlot, asyncio.Task[None]] = {}
        self._closed = False
        remembered = known_stores.load_known_stores(
            lambda aside: log.warning("store_list_damaged", set_aside=aside)
        )
        self._forgotten = set(remembered.forgotten)
        for known in known_stores.known_stores(config, remembered):
            self.slots[known.path] = StoreSlot(known)

    def lookup(self, store: str) -> StoreSlot | None:
        """The open store with exactly this name or path."""
        return self._open.get(store)

    def known(self) -> list[Known]:
        return [slot.known for slot in self.slots.values()]

    def is_forgotten(self, path: str) -> bool:
        return path in self._forgotten

    async def choose(self, where: InStore) -> Choice:
        try:
            return await self._choose(where)
        except NotFound:
            await self._discover()  # It may have been written since the last look.
        return await self._choose(where)

    async def scopes(self, where: InStore) -> list[Scope]:
        """The stores that a session sees, or the one that it names. Looking makes none."""
        if where.scope is None and where.store and (slot := self.lookup(where.store)):
            return [Scope("project", slot.open_writer())]
        named = await self.choose(where) if where.store is not None or where.scope is not None else None
        known, found = self.known(), []
        for kind, choice in await in_own_thread(lambda: scopes.scopes(where, self.config, known)):
            if named and choice.path != named.path:
                continue
            try:
                slot = self.lookup(choice.path) or await self.open(
                    Choice(choice.store, choice.why), cwd=where.cwd
                )
                found.append(Scope(kind, slot.open_writer()))
            except MemdError as error:
                # One store that is unmade or away must not keep a session from its others.
                if named and not (isinstance(error, NotFound) and choice.made_by != "init"):
                    raise
        return found

    async def _choose(self, where: InStore) -> Choice:
        known = self.known()
        return await in_own_thread(lambda: scopes.choose(where, self.config, known))

    async def open(self, choice: Choice, *, make: bool = False, cwd: str | None = None) -> StoreSlot:
        """The chosen store, open. `make` makes it if it has neither an index nor a history."""
        make = make or choice.made_by == "use"
        slot = self.slots.get(choice.path)
        if slot is None or slot.writer is None:
            if not make and not await in_own_thread(lambda: known_stores.exists(choice.path)):
                raise await in_own_thread(lambda: resolve.missing(choice, cwd))
            if make and slot and slot.opening:  # That attempt may not be allowed to make it.
                await asyncio.wait([slot.opening])
            if choice.path not in self.slots:
                self._unproven.add(choice.path)
            slot = self._slot(choice.store)
            if slot.writer is None:
                await asyncio.wait([self._start_opening(slot, make)])
        if slot.writer is None:
            raise (slot.error or stopping()).with_traceback(None)
        return slot

    def _slot(self, known: Known) -> StoreSlot:
        if known.path not in self.slots:
            name = known_stores.free_name(known.name, (slot.known.name for slot in self.slots.values()))
            self.slots[known.path] = StoreSlot(Known(name, known.path, known.origin))
        return self.slots[known.path]

    def _start_opening(self, slot: StoreSlot, make: bool) -> asyncio.Task[None]:
        if slot.opening is None:
            slot.opening = asyncio.create_task(self._try_to_open(slot, make))
        return slot.opening

    async def _try_to_open(self, slot: StoreSlot, make: bool) -> None:
        known = slot.known
        try:
            if self._closed:
                raise stopping()
            slot.records_dir = self._unshared(slot, await in_own_thread(lambda: _records_dir(known, make)))
            try:
                slot.writer = await in_own_thread(lambda: self._open_store(slot, make))
            except Busy:
                if not await self._let_go_of_moved():
                    raise
                slot.writer = await in_own_thread(lambda: self._open_store(slot, make))
        except Exception as error:
            self._failed(slot, error)
        else:
            slot.error = None
            slot.records_dir = _topics(known, slot.writer.store.notebook)  # Its history has the last word.
            self._open[known.name] = self._open[known.path] = slot
            self._unproven.discard(known.path)
            self._forgotten.discard(known.path)
            self.generation += 1
            for listener in self.on_open:
                listener(slot)
        finally:
            slot.opening = None

    async def _let_go_of_moved(self) -> bool:
        """A store that was just renamed is still locked by its own writer, until that looks at its root."""
        writers = [slot.writer for slot in self.slots.values() if slot.writer]
        moved = await in_own_thread(lambda: [w for w in writers if not os.path.isdir(w.store.root)])
        for writer in moved:
            writer.hint(None)
        await asyncio.sleep(_LET_GO_SECONDS if moved else 0)
        return bool(moved)

    def _failed(self, slot: StoreSlot, cause: Exception) -> None:
        known, slot.records_dir = slot.known, None
        if isinstance(cause, MemdError):
            error = cause
        elif isinstance(cause, OSError):
            error = from_os(f"open {known.path}", cause)
        else:
            self._log.error("internal", store=known.name, exc_info=cause)
            error = Internal(f"memd failed to open {known.path}", "`memctl log` has the details.")
        unmade = known.origin == "user" and error.kind == "not_found"
        if not unmade and (slot.error is None or slot.error.kind != error.kind):
            self._log.warning("store_unavailable", store=known.name, path=known.path, kind=error.kind)
        slot.error = error
        if known.path in self._unproven:  # A mistyped path is not worth remembering.
            self._unproven.remove(known.path)
            del self.slots[known.path]

    def _unshared(self, slot: StoreSlot, records_dir: str) -> str:
        for other in self.slots.values():
            if other.records_dir and (
                _holds(other.records_dir, slot.known.path) or _holds(records_dir, other.known.path)
            ):
                raise Invalid(
                    f"{slot.known.path} overlaps the store {other.known.name} ({other.known.path})",
                    f"Stores do not nest. Use that one, or run `memctl stores --forget {other.known.name}`.",
                )
        return records_dir

    def _open_store(self, slot: StoreSlot, make: bool) -> Writer:
        known = slot.known
        root, home = os.path.realpath(known.path), known_stores.state_dir_of(known.path)
        settings = self.config.settings_for(known.name)
        log = self._log.bind(store=known.name)
        try:
            if not known_stores.exists(known.path):
                raise resolve.missing(Choice(known, ""))
            store = open_store(root, home, name=known.name, settings=settings, log=log)
        except NotFound:
            if not make:
                raise
            self.make(known)
            store = open_store(root, home, name=known.name, settings=settings, log=log)
        store.on_commit.append(lambda: self._committed(slot))
        writer = Writer(store)
        writer.start()
        self._watcher.add(writer)
        if known.origin in ("client", "claude"):
            try:
                known_stores.remember(known)
            except (OSError, ValueError) as error:  # It is served all the same, until the next restart.
                log.warning("store_not_remembered", error=type(error).__name__)
        log.info("store_opened", path=known.path, origin=known.origin, seq=store.seq)
        return writer

    def make(self, known: Known) -> bool:
        """Blocks. Returns whether it had to be made. Even a read-only store needs an index to pull into."""
        return create_store(os.path.realpath(known.path))

    def _committed(self, slot: StoreSlot) -> None:
        if slot.listeners:
            with contextlib.suppress(RuntimeError):  # The loop has ended.
                self._loop.call_soon_threadsafe(slot.wake)

    async def refresh(self) -> list[asyncio.Task[None]]:
        """Look for new stores, and start to open all that are not open. Returns those attempts."""
        await self._discover()
        for slot in self.slots.values():
            retry = slot.error is None or slot.error.kind in _CHEAP_TO_RETRY
            if slot.writer is None and retry and slot not in self._waiting:
                self._waiting[slot] = asyncio.create_task(self._open_unasked(slot))
        return list(self._waiting.values())

    async def _open_unasked(self, slot: StoreSlot) -> None:
        """In turn, so that a store that a client is waiting for has the processor."""
        try:
            async with self._adoptions:
                if slot.writer is None and self.slots.get(slot.known.path) is slot:
                    await asyncio.wait([self._start_opening(slot, make=False)])
        finally:
            del self._waiting[slot]

    async def _discover(self) -> None:
        if self.config.discover:
            known = self.known()
            for found in await in_own_thread(lambda: self._new_memories(known)):
                if found.path not in self._forgotten:
                    self._slot(found)

    def _new_memories(self, known: list[Known]) -> list[Known]:
        homes = dict.fromkeys(
            [claude_code.config_dir(), claude_code.config_dir(os.environ.get("CLAUDE_CONFIG_DIR"))]
        )
        memories = [memory for home in homes for memory in claude_code.discover(home, self._projects)]
        found = [Known(memory.label, os.path.realpath(memory.path), "claude") for memory in memories]
        return [store for store in found if not known_stores.find(known, store.path)]

    async def forget(self, store: str) -> None:
        """Stop serving a store. Its files and its history stay."""
        slot = self.slots.get((await self.choose(InStore(store=store))).path)
        if slot is None:
            raise NotFound(f"memd does not know the store {store}", "`memctl stores` lists those it knows.")
        known = slot.known
        if known.origin == "config":
            hint = f"Take [stores.{known.name}] out of it, then run `memctl stop`."
            raise Invalid(f"the store {known.name} is named in the config", hint)
        if known.origin == "user":
            raise Invalid(
                "the personal store cannot be forgotten", "[stores.user] in the config can move it."
            )
        while slot.opening:
            await asyncio.wait([slot.opening])
        # Whoever names it meanwhile waits for this task, so the store is never open twice.
        slot.opening = closing = asyncio.create_task(self._drop(slot))
        await asyncio.shield(closing)

    async def _drop(self, slot: StoreSlot) -> None:
        path = slot.known.path
        try:
            try:
                await in_own_thread(lambda: known_stores.forget(path))
            except OSError as error:
                raise from_os("save the list of stores", error) from None
            self._forgotten.add(path)
            slot.error = Unavailable(f"the store {slot.known.name} was forgotten", "Name it again to use it.")
            await self._close(slot)
            self.slots.pop(path, None)
            self._log.info("store_forgotten", store=slot.known.name)
        finally:
            slot.opening = None

    async def _close(self, slot: StoreSlot) -> None:
        writer, slot.writer = slot.writer, None
        self._open.pop(slot.known.name, None)
        self._open.pop(slot.known.path, None)
        self.generation += 1
        slot.wake()
        for listener in self.on_close:
            listener(slot)
        if writer is not None:
            try:
                await in_own_thread(writer.stop)
                await in_own_thread(lambda: self._watcher.remove(writer))
            except Exception as error:
                self._log.error("internal", store=slot.known.name, exc_info=error)
        slot.records_dir = None

    async def close(self) -> None:
        """Drain every queue. An adoption that is under way is left, and starts again next time."""
        self._closed = True
        for slot in self.slots.values():
            if slot.opening:
                slot.opening.cancel()
        await asyncio.gather(*(self._close(slot) for slot in self.slots.values()))
        await in_own_thread(self._watcher.stop)


def _records_dir(known: Known, make: bool) -> str:
    if not make and not known_stores.exists(known.path):
        raise resolve.missing(Choice(known, ""))
    try:
        known.path.encode()
    except UnicodeEncodeError:
        raise Invalid(f"the path {known.path!r} is not UTF-8", "Rename the folder.") from None
    return _topics(known, is_notebook(known.path))


def _topics(known: Known, notebook: bool) -> str:
    return os.path.join(known.path, "memory") if notebook else known.path
