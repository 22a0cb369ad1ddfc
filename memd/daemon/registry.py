"""The stores that this daemon serves. Only the event loop uses a `Registry`, and it never blocks."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from memd import paths, phrases, results
from memd.config.loader import Config
from memd.daemon.projects import Projects
from memd.daemon.threads import in_own_thread
from memd.daemon.watcher import Watcher
from memd.errors import Busy, Denied, Invalid, MemdError, NotFound, Unavailable, explain, from_os
from memd.projects import claude_code, known_stores, listing, moved_stores, notices, resolve, scopes
from memd.projects.known_stores import Known
from memd.projects.resolve import Choice
from memd.protocol import Init, InStore
from memd.session import cues
from memd.session.scopes import Scope
from memd.store import Store, StoreInfo, create_store, writes
from memd.store.model.layout import is_notebook
from memd.times import Clock

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger


_ADOPTIONS_AT_ONCE = 2
_ADOPTION_SECONDS = 3.0
"""An adoption counts against that limit only this long, so that a blocked folder holds up no other."""
_LARGE_ANSWERS_AT_ONCE = 2
_LONG_RUNS_AT_ONCE = 2
_NOTICE_SECONDS = 0.75
_UNLOCK_SECONDS = 0.5
"""How long a writer gets to notice that its folder has moved, and to release its lock."""
_LOOK_SECONDS = 2.0
# Discovery retries an open that failed with these errors. Others cost a whole scan, so only a request does.
_CHEAP_TO_RETRY = ("not_found", "busy", "unavailable")


@dataclass(eq=False)
class StoreSlot:
    """The registry's entry for a store, whether or not it is open."""

    known: Known
    store: Store | None = None
    error: MemdError | None = None
    """Why the last attempt to open the store failed."""
    opening: asyncio.Task[None] | None = None
    """The task that is opening or forgetting the store."""
    records_dir: str | None = None
    """The folder of its records, which no other store may overlap. Set while it is opening or open."""
    listeners: set[asyncio.Event] = field(default_factory=set)
    """Set after each commit, and when the store closes."""

    long_runs: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_LONG_RUNS_AT_ONCE))
    """Held by each audit, repair or report. More at once would only slow the store's edits."""
    large_answers: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(_LARGE_ANSWERS_AT_ONCE)
    )
    """Held while a large answer is made and sent."""

    @property
    def managed(self) -> bool:
        return self.known.origin == "config" or (self.store is not None and self.store.managed)

    def open_store(self) -> Store:
        """Return the store, or raise the reason why it is not open."""
        if self.store is None:
            raise self.error or stopping()
        return self.store

    def wake(self) -> None:
        for listener in self.listeners:
            listener.set()


def stopping() -> Unavailable:
    return Unavailable("memd is stopping", "Try again in a moment.")


def _contains(records_dir: str, path: str) -> bool:
    """Return whether `path` is inside `records_dir`. A store skips hidden folders, so those do not count."""
    prefix = f"{records_dir.rstrip('/')}/"
    return f"{path}/".startswith(prefix) and "/." not in path[len(prefix) - 1 :]


class Registry:
    def __init__(self, config: Config, log: "FilteringBoundLogger") -> None:
        self.config = config
        self.slots: dict[str, StoreSlot] = {}
        self.generation = 0
        """Increases whenever a store opens or closes, which invalidates cached choices of store."""
        self.on_open: list[Callable[[StoreSlot], None]] = []
        self.on_close: list[Callable[[StoreSlot], None]] = []
        self.on_missing: Callable[[Choice], Awaitable[bool]] | None = None
        """May make a store that a request asks for, and then returns true."""
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._watcher = Watcher(log, poll=os.environ.get("MEMD_POLL") == "1")
        self._open: dict[str, StoreSlot] = {}
        self._never_opened: set[str] = set()
        """The paths that a client named, and that have not opened yet. They are dropped if that fails."""
        self.projects = Projects(config)
        self._adoptions = asyncio.Semaphore(_ADOPTIONS_AT_ONCE)
        self._waiting: dict[StoreSlot, asyncio.Task[None]] = {}
        self._closed = False
        remembered = known_stores.load_known_stores(
            lambda aside: log.warning("store_list_damaged", set_aside=aside)
        )
        self._forgotten = set(remembered.forgotten)
        for known in listing.list_stores(config):
            self.slots[known.path] = StoreSlot(known)

    def lookup(self, store: str) -> StoreSlot | None:
        """Return the open store with exactly this name or path."""
        return self._open.get(store)

    def known(self) -> list[Known]:
        return [slot.known for slot in self.slots.values()]

    def is_forgotten(self, path: str) -> bool:
        return path in self._forgotten

    async def choose(self, where: InStore) -> Choice:
        """Return the store that a request means, without opening it."""
        where = await self._located(where)
        with contextlib.suppress(NotFound):
            choice = await self._choose(where)
            if where.store is None or choice.path in self.slots:
                return choice
        # The store may have been created since the last discovery, which also gives it its name.
        await self._discover()
        return await self._choose(where)

    async def scopes(self, where: InStore) -> list[Scope]:
        """Open and return the stores that a session sees, or the one that it names. None is created."""
        if where.scope is None and where.store and (slot := self.lookup(where.store)):
            return [Scope("project", slot.open_store())]
        where = await self._located(where)
        named = await self.choose(where) if where.store is not None or where.scope is not None else None
        known, found = self.known(), []
        for kind, choice in await in_own_thread(lambda: scopes.scopes(where, self.config, known)):
            if named and choice.path != named.path:
                continue
            try:
                slot = self.lookup(choice.path) or await self.open(
                    Choice(choice.store, choice.why), cwd=where.cwd
                )
                found.append(Scope(kind, slot.open_store()))
            except MemdError as error:
                # A store that does not exist or cannot be opened must not hide the session's other stores.
                if named and not (isinstance(error, NotFound) and choice.made_by != "init"):
                    raise
        return found

    async def everywhere(self, where: InStore) -> dict[Known, Store | MemdError]:
        """Open every store that `--everywhere` covers. One that cannot be opened has its error."""
        project = (await self._located(where)).project
        stores: dict[Known, Store | MemdError] = {}
        for known in await in_own_thread(lambda: listing.everywhere(self.config, where, project)):
            try:
                stores[known] = (await self.open(Choice(known, ""))).open_store()
            except MemdError as error:
                stores[known] = error
        return stores

    async def notices(self, where: InStore) -> list[results.Notice]:
        """Return what is wrong with the memory of the request's project. It gives up soon."""
        if not notices.concern(where):
            return []
        with contextlib.suppress(MemdError, TimeoutError):
            where, known = await self._located(where), self.known()
            return await asyncio.wait_for(
                in_own_thread(lambda: notices.for_request(where, self.config, known)), _NOTICE_SECONDS
            )
        return []

    async def _located(self, where: InStore) -> InStore:
        return where if where.store is not None else await self.projects.locate(where)

    async def _choose(self, where: InStore) -> Choice:
        known = self.known()
        return await in_own_thread(lambda: scopes.choose(where, self.config, known))

    async def open(self, choice: Choice, *, make: bool = False, cwd: str | None = None) -> StoreSlot:
        """Open the chosen store. With `make`, create it if it has neither an index nor a history."""
        make = make or choice.made_by == "use"
        slot = self.slots.get(choice.path)
        if slot is None or slot.store is None:
            if not make and not await in_own_thread(lambda: known_stores.exists(choice.path)):
                if self.on_missing and await self.on_missing(choice):
                    return self.slots[choice.path]
                raise await in_own_thread(lambda: resolve.missing(choice, cwd))
            if (
                make and slot and slot.opening
            ):  # The attempt under way may not create it, so let it end first.
                await asyncio.wait([slot.opening])
            if choice.path not in self.slots:
                self._never_opened.add(choice.path)
            slot = self._slot(choice.store)
            if slot.store is None:
                await asyncio.wait([self._start_opening(slot, make)])
        if slot.store is None:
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
            await in_own_thread(lambda: self._check_not_excluded(known))
            await self._follow_move(known)
            slot.records_dir = self._check_no_overlap(
                slot, await in_own_thread(lambda: _records_dir(known, make))
            )
            try:
                slot.store = await in_own_thread(lambda: self._open_store(slot, make))
            except Busy:
                if not await self._unlock_moved():
                    raise
                slot.store = await in_own_thread(lambda: self._open_store(slot, make))
        except Exception as error:
            self._failed(slot, error)
        else:
            slot.error = None
            # The layout saved in the journal overrides detection.
            slot.records_dir = _records_dir_of(known, slot.store.folder.notebook)
            self._open[known.name] = self._open[known.path] = slot
            self._never_opened.discard(known.path)
            self._forgotten.discard(known.path)
            self.generation += 1
            for listener in self.on_open:
                listener(slot)
        finally:
            slot.opening = None

    def _check_not_excluded(self, known: Known) -> None:
        if known.origin not in ("config", "user") and listing.is_excluded(known.path, self.config):
            hint = f"The owner can take it out of `exclude` in {paths.config_file()}."
            raise Denied(f"{known.path} belongs to a project that the config excludes", hint)

    async def _follow_move(self, known: Known) -> None:
        """If this is a known store in a new folder, close it in the old one and take its history along."""
        in_config = {each.path for each in self.known() if each.origin in ("config", "user")}
        if not (old := await in_own_thread(lambda: moved_stores.former_path(known.path, in_config))):
            return
        if slot := self.slots.get(old):
            while slot.opening:
                await asyncio.wait([slot.opening])
            self.slots.pop(old, None)
            await self._close(slot)
        await in_own_thread(lambda: moved_stores.take_history(old, known.path))
        self._log.info("store_moved", store=known.name, path=known.path, old_path=old)

    async def _unlock_moved(self) -> bool:
        """Make the writers of renamed stores release their folders' locks. Returns whether there were any."""
        stores = [slot.store for slot in self.slots.values() if slot.store]
        moved = await in_own_thread(lambda: [each for each in stores if not os.path.isdir(each.info.root)])
        for store in moved:
            store.path_changed(None)
        await asyncio.sleep(_UNLOCK_SECONDS if moved else 0)
        return bool(moved)

    def _failed(self, slot: StoreSlot, cause: Exception) -> None:
        known, slot.records_dir = slot.known, None
        error = explain(cause, f"open {known.path}")
        if not isinstance(cause, MemdError | OSError):
            self._log.error("internal", store=known.name, exc_info=cause)
        unused_default = known.origin == "user" and error.kind == "not_found"
        if not (unused_default or self._closed) and (slot.error is None or slot.error.kind != error.kind):
            self._log.warning("store_unavailable", store=known.name, path=known.path, kind=error.kind)
        slot.error = error
        if known.path in self._never_opened:  # A mistyped path is not worth remembering.
            self._never_opened.remove(known.path)
            del self.slots[known.path]

    def _check_no_overlap(self, slot: StoreSlot, records_dir: str) -> str:
        for other in self.slots.values():
            if other.records_dir and (
                _contains(other.records_dir, slot.known.path) or _contains(records_dir, other.known.path)
            ):
                forget = phrases.command("stores", "--forget", other.known.name)
                raise Invalid(
                    f"{slot.known.path} overlaps the store {other.known.name} ({other.known.path})",
                    f"Stores do not nest. Use that one, or run `{forget}`.",
                )
        return records_dir

    def _open_store(self, slot: StoreSlot, make: bool) -> Store:
        """Open the store and start watching it. Blocks."""
        known = slot.known
        root, state_dir = os.path.realpath(known.path), known_stores.state_dir_of(known.path)
        settings = self.config.settings_for(known.name)
        log = self._log.bind(store=known.name)
        projects, audience = self.config.projects_of(known.name), scopes.audience_of(known, self.config)
        info = StoreInfo(root, state_dir, known.name, settings, log, Clock(), projects, audience)
        try:
            if not known_stores.exists(known.path):
                raise resolve.missing(Choice(known, ""))
            store = Store.open(info)
        except NotFound:
            if not make:
                raise
            self.make(known)
            store = Store.open(info)
        store.on_commit(lambda: self._committed(slot))
        self._watcher.add(store)
        cues.watch(store)
        if known.origin == "user":
            with contextlib.suppress(MemdError):  # An earlier release left it to the umask.
                paths.make_private_dir(root)
        try:
            known_stores.remember(known)
        except (OSError, ValueError) as error:  # The store is still served, until the next restart.
            log.warning("store_not_remembered", error=type(error).__name__)
        log.info("store_opened", path=known.path, origin=known.origin, seq=store.seq)
        return store

    def make(self, known: Known) -> bool:
        """Create the store's folder and index, and return whether they were missing. Blocks.

        This is allowed for a read-only store too, since a sync needs an index to pull into.
        """
        return create_store(os.path.realpath(known.path))

    async def remake(self, slot: StoreSlot) -> None:
        """If an open store's index is gone, record what else is, and give it an empty one. History stays."""
        store = slot.open_store()

        def run() -> None:
            if not store.info.settings.read_only and not known_stores.has_index(slot.known.path):
                store.refresh()
                self.make(slot.known)
                writes.manage(store, Init()).result()

        await in_own_thread(run)

    async def erase(self, known: Known) -> None:
        """Close a store, and delete all that the state directory has of it."""
        if slot := self.slots.get(known.path):
            while slot.opening:
                await asyncio.wait([slot.opening])
            slot.error = NotFound(f"the history of {known.name} was erased", "")
            if known.origin not in ("config", "user"):
                del self.slots[known.path]
            await self._close(slot)
        await in_own_thread(lambda: shutil.rmtree(known_stores.state_dir_of(known.path)))
        await in_own_thread(lambda: known_stores.drop(known.path))

    def _committed(self, slot: StoreSlot) -> None:
        if slot.listeners:
            with contextlib.suppress(RuntimeError):  # The loop has ended.
                self._loop.call_soon_threadsafe(slot.wake)

    async def refresh(self) -> list[asyncio.Task[None]]:
        """Look for new stores, and start to open all that are not open. Returns those attempts."""
        await self._discover()
        for slot in self.slots.values():
            retry = slot.error is None or slot.error.kind in _CHEAP_TO_RETRY
            if slot.store is None and retry and slot not in self._waiting and not slot.opening:
                self._waiting[slot] = asyncio.create_task(self._open_in_background(slot))
        return [*self._waiting.values(), *(slot.opening for slot in self.slots.values() if slot.opening)]

    async def refresh_if_changed(self) -> None:
        """Like `refresh`, which uses a dozen threads, after one thread has found that there is a need."""
        if not self.projects.has_trouble:
            closed = [slot for slot in self.slots.values() if slot.store is None]
            is_same = in_own_thread(partial(self._is_unchanged, self.known(), closed))
            is_same.add_done_callback(asyncio.Future.exception)  # Or asyncio logs it as never retrieved.
            await asyncio.wait([is_same], timeout=_LOOK_SECONDS)
            if is_same.done() and not is_same.exception() and is_same.result():
                return
        await self.refresh()

    def _remember_again(self, known: list[Known]) -> None:
        """List the open stores again if the list was emptied. The hook goes by it to guard the shell."""
        saved = known_stores.load_known_stores()
        listed = {*saved.configured, *(store.path for store in saved.stores)}
        for store in known:
            if store.origin != "user" and store.path not in listed and self.lookup(store.path):
                with contextlib.suppress(OSError, ValueError):
                    known_stores.remember(store)

    def _is_unchanged(self, known: list[Known], closed: list[StoreSlot]) -> bool:
        """Return whether there is no new store, and each closed one is still missing. Blocks."""
        self._remember_again(known)
        for home in self._homes():
            if (memories := self.projects.discover_here(home)) is None:
                return False
            if self._unknown(memories, known):
                return False
        is_missing = (isinstance(s.error, NotFound) and not known_stores.exists(s.known.path) for s in closed)
        return all(is_missing)

    def _homes(self) -> list[str]:
        """Return the folders of Claude Code's in which to discover stores."""
        overrides = (None, os.environ.get("CLAUDE_CONFIG_DIR")) if self.config.discover else ()
        return list(dict.fromkeys(map(claude_code.config_dir, overrides)))

    async def _open_in_background(self, slot: StoreSlot) -> None:
        """Open only a few stores at a time, to leave the processor to one that a client is waiting for."""
        try:
            async with self._adoptions:
                if slot.store is None and self.slots.get(slot.known.path) is slot:
                    await asyncio.wait([self._start_opening(slot, make=False)], timeout=_ADOPTION_SECONDS)
        finally:
            del self._waiting[slot]

    async def _discover(self) -> None:
        for home in self._homes():
            memories = await self.projects.discover(home)
            for found in await in_own_thread(partial(self._unknown, memories, self.known())):
                if found.path not in self._forgotten:
                    self._slot(found)

    def _unknown(self, memories: list[claude_code.Memory], known: list[Known]) -> list[Known]:
        """Return the stores among these that are new, and are to be served. Blocks."""
        found = [each for each in listing.as_stores(memories) if not known_stores.find(known, each.path)]
        paths = {each.path for each in found}
        return (
            [each for each in listing.list_stores(self.config, found) if each.path in paths] if found else []
        )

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
        # A request for this store waits for this task, so the store is never open twice.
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
        store, slot.store = slot.store, None
        self._open.pop(slot.known.name, None)
        self._open.pop(slot.known.path, None)
        self.generation += 1
        slot.wake()
        for listener in self.on_close:
            listener(slot)
        if store is not None:
            try:
                await in_own_thread(store.close)
                await in_own_thread(lambda: self._watcher.remove(store))
            except Exception as error:
                self._log.error("internal", store=slot.known.name, exc_info=error)
        slot.records_dir = None

    async def close(self) -> None:
        """Close every store, after its queued jobs. An unfinished adoption is repeated at the next start."""
        self._closed = True
        for slot in self.slots.values():
            if slot.opening:
                slot.opening.cancel()
        await asyncio.gather(*(self._close(slot) for slot in self.slots.values()))
        await in_own_thread(self._watcher.stop)


def _records_dir(known: Known, make: bool) -> str:
    """Return the folder of a store's records, after checking that the store can be opened."""
    if not make and not known_stores.exists(known.path):
        raise resolve.missing(Choice(known, ""))
    try:
        known.path.encode()
    except UnicodeEncodeError:
        raise Invalid(f"the path {known.path!r} is not UTF-8", "Rename the folder.") from None
    return _records_dir_of(known, is_notebook(known.path))


def _records_dir_of(known: Known, notebook: bool) -> str:
    return os.path.join(known.path, "memory") if notebook else known.path
