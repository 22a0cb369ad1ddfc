"""The hooks around an agent's tools: finding their files in the stores, and leasing and recording each."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

from memd import protocol
from memd.daemon import store_files
from memd.daemon.context import Peer
from memd.daemon.methods import oversight
from memd.daemon.registry import Registry
from memd.daemon.store_files import StoreFile
from memd.daemon.threads import in_own_thread
from memd.errors import Busy, Conflict, Denied, MemdError
from memd.hooks import events, feedback, file_tools, loss_notices, shell_files
from memd.hooks.events import Event
from memd.hooks.seen_files import SeenFiles
from memd.projects.known_stores import Known
from memd.projects.resolve import Choice
from memd.search.engine import Engine
from memd.store import Store
from memd.store.model import layout
from memd.upkeep.citations import checker

_POLL_SECONDS = 0.01
_QUEUE_SECONDS = 0.25
"""How long a hook waits for a long write to end. In the queue it can also have outside writes recorded."""
_MAX_RUNNING_COMMANDS = 100
_BUSY_ADVICE = ". Wait a moment, read the file again, and try again."


class _Target(NamedTuple):
    """A file of a store, and the event as it concerns that file."""

    file: StoreFile
    event: Event
    surely_writes: bool = True


class ToolHooks:
    def __init__(
        self,
        registry: Registry,
        engine: Engine,
        seen_files: SeenFiles,
        where: Callable[[protocol.Hook, Event], Awaitable[protocol.InStore]],
    ) -> None:
        """`where` returns the place of an event's session."""
        self._registry, self._engine, self._seen_files, self._where = registry, engine, seen_files, where
        self._first_writes: dict[StoreFile, tuple[str, float]] = {}
        """The holder and expiry of each tool lease in a folder that has no index yet, and so is no store."""
        self._running: OrderedDict[tuple[str, str], list[shell_files.File]] = OrderedDict()
        """By caller and command, its files at its start, since a glob does not match removed ones."""

    async def before(self, params: protocol.Hook, event: Event, peer: Peer) -> dict[str, Any] | None:
        """Lease the files that the tool writes. Returns the reply that denies it, or None."""
        deadline = time.monotonic() + params.patience
        writes = [target for target in await self._targets(params, event) if target.event.action != "read"]
        if denial := await self._before(writes, deadline, peer):
            self._extend_leases(event, 0)
        return denial

    async def after(self, params: protocol.Hook, event: Event, written: list[Store]) -> str:
        """Handle any later event of a tool, and return what to tell the agent.

        The stores that the tool may have written are added to `written`.
        """
        if event.kind in ("asking", "no_tool"):
            self._extend_leases(event, file_tools.PROMPT_SECONDS if event.kind == "asking" else 0)
            return ""
        if event.kind not in ("after_tool", "tool_failed") or event.in_background:
            return ""  # A command in the background keeps its leases until they expire.
        targets = await self._targets(params, event)
        check_until = time.monotonic() + checker.READ_SECONDS
        warnings = [await self._after(params, each.event, each.file, check_until) for each in targets]
        for path in {each.file.store.path for each in targets if each.event.action != "read"}:
            if (slot := self._registry.lookup(path)) and slot.store:
                session = event.session or "agent"
                written.append(slot.store)
                warnings.insert(
                    0, await asyncio.to_thread(loss_notices.after_tool, slot.store, session, len(targets))
                )
        return "\n".join(dict.fromkeys(filter(None, warnings)))

    def _extend_leases(self, event: Event, seconds: float) -> None:
        for slot in self._registry.slots.values():
            if slot.store:
                slot.store.leases.extend_tool_leases(event.caller_id, seconds)

    async def private_store(self, params: protocol.Hook, event: Event) -> Store | None:
        """Return the store whose index the session has loaded by itself, besides the project's."""
        indexes = [f"{event.private_store}/{layout.INDEX}"] if event.private_store else []
        files = await self._store_files(params, event, indexes)
        return await self._open(files[indexes[0]].store) if files else None

    async def _targets(self, params: protocol.Hook, event: Event) -> list[_Target]:
        """Return those of the tool's files that are in a store."""
        if not event.command:
            files = await self._store_files(params, event, list(filter(layout.is_markdown, event.paths)))
            return [_Target(file, event) for file in files.values()]
        key = event.caller_id, event.command
        earlier = self._running.pop(key, [])
        named = await in_own_thread(
            lambda: shell_files.of(event, [] if event.kind == "before_tool" else earlier)
        )
        files = await self._store_files(params, event, [path for path, _ in named])
        if event.kind == "before_tool" and files:
            self._running[key] = named
            if len(self._running) > _MAX_RUNNING_COMMANDS:
                self._running.popitem(last=False)
        written = tuple(path for path, use in named if path in files and use != "read")
        return [
            _Target(files[path], event.for_shell_file(path, use, written), use != "maybe_write")
            for path, use in named
            if path in files
        ]

    async def _open(self, store: Known, *, make: bool = False) -> Store | None:
        if slot := self._registry.lookup(store.path):
            return slot.store
        try:
            return (await self._registry.open(Choice(store, ""), make=make)).store
        except MemdError:  # The registry has logged the error. The agent continues as it would without memd.
            return None

    async def _store_files(
        self, params: protocol.Hook, event: Event, paths: list[str]
    ) -> dict[str, StoreFile]:
        """Return, by absolute path, those of the files that are in a store."""
        registry, known = self._registry, self._registry.known()

        def locate(stores_for: Callable[[str], list[Known]], paths: list[str]) -> dict[str, StoreFile | None]:
            return {path: store_files.locate(registry, path, stores_for(path)) for path in paths}

        found = await asyncio.to_thread(locate, lambda _: known, paths) if paths else {}
        if (unknown := [path for path in found if not found[path]]) and registry.config.discover:
            project = None
            with contextlib.suppress(MemdError):
                project = (await self._where(params, event)).project
            if not (project and project.is_off):
                new_stores = partial(store_files.new_stores, registry, params, project, known)
                found |= await asyncio.to_thread(locate, new_stores, unknown)
        return {path: file for path, file in found.items() if file}

    async def _before(self, targets: list[_Target], deadline: float, peer: Peer) -> dict[str, Any] | None:
        """Take a tool lease on each file. Returns the reply that denies the tool, or None to allow it."""
        for file, event, surely_writes in targets:
            try:
                await self._await_first_write(event, file, deadline)
                # What a store has when it is first opened counts as the owner's, and needs no accepting.
                if store := await self._open(file.store, make=file.store.origin == "user"):
                    await self._lease(store, event, file.path, deadline, peer)
                else:
                    settings = self._registry.config.settings_for(file.store.name)
                    file_tools.check_allowed(settings, file.store.name, file.path)
                    await self._await_first_write(event, file, deadline)
                    self._first_writes[file] = event.caller_id, time.monotonic() + file_tools.LEASE_SECONDS
            except (Busy, Conflict, Denied) as refusal:
                # Two writes at one moment would leave history only the second to put back from.
                if surely_writes or isinstance(refusal, Busy):
                    advice = _BUSY_ADVICE if isinstance(refusal, Busy) else ""
                    return events.denial(event, refusal.message + advice)
            except MemdError:
                continue
        return None

    async def _lease(self, store: Store, event: Event, path: str, deadline: float, peer: Peer) -> None:
        """Take one tool lease: in the store's queue, which is fair, or beside it during a long write."""
        arguments = store, self._seen_files, event, path
        waiting = _Waiting(store)
        timeout = deadline - time.monotonic()
        leased = file_tools.before_write(*arguments, timeout, lambda: waiting() and peer.is_listening())
        if await waiting.until(leased):
            return leased.result()
        while peer.is_listening():
            try:
                return await asyncio.to_thread(file_tools.before_write_beside_writer, *arguments)
            except Busy:
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(_POLL_SECONDS)
        return None

    async def _await_first_write(self, event: Event, target: StoreFile, deadline: float) -> None:
        """Wait until nobody else holds this file in `_first_writes`. Raises Busy at the deadline."""
        while True:
            now = time.monotonic()
            self._first_writes = {key: held for key, held in self._first_writes.items() if held[1] > now}
            holder, _ = self._first_writes.get(target, (event.caller_id, now))
            if holder == event.caller_id:
                return
            if now >= deadline:
                raise Busy(f"{target.path} is being written by {holder}")
            await asyncio.sleep(_POLL_SECONDS)

    async def _after(self, params: protocol.Hook, event: Event, target: StoreFile, deadline: float) -> str:
        """Record a finished read or write. Returns the warnings for the agent, if any.

        A read waits for the check of citations until `deadline`.
        """
        succeeded = event.kind == "after_tool"
        store = await self._open(target.store)
        if event.action == "read":
            reading = partial(
                file_tools.after_read, seen_files=self._seen_files, event=event, path=target.path
            )
            if store and succeeded and await asyncio.to_thread(reading, store):
                with contextlib.suppress(MemdError):
                    where = protocol.InStore(
                        cwd=event.project_dir or event.cwd,
                        session=event.session,
                        claude_config_dir=params.claude_config_dir,
                    )
                    retracting = await oversight.retracting_stores(self._registry, where, store)
                    return await asyncio.to_thread(
                        feedback.after_read, store, retracting, event, target.path, deadline
                    )
            return ""
        if self._first_writes.get(target, ("", 0))[0] == event.caller_id:
            self._first_writes[target] = event.caller_id, time.monotonic() + file_tools.AFTER_WRITE_SECONDS
        if not store:
            file = f"{target.store.path}/{target.path}"
            await asyncio.to_thread(
                file_tools.after_write_unrecorded, self._seen_files, event, target.path, file
            )
            return ""
        arguments, waiting = (store, self._seen_files, event, target.path), _Waiting(store)
        with contextlib.suppress(MemdError):
            if await waiting.until(recorded := file_tools.after_write(*arguments, waiting)):
                told, change = recorded.result()
                reminding = partial(feedback.reminders_after, self._engine, store, event)
                reminded = await asyncio.to_thread(reminding, *change) if change else ""
                return "\n".join(filter(None, (told, reminded)))
            await asyncio.to_thread(file_tools.after_write_beside_writer, *arguments)
        return ""


class _Waiting:
    """Waits for a hook's job in a store's queue. Calling it returns whether the hook is still waiting."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._gave_up = False

    def __call__(self) -> bool:
        return not self._gave_up

    async def until(self, job: Future[Any]) -> bool:
        """Return True once the job is done, or False if it is stuck behind a long write."""
        done = asyncio.wrap_future(job)
        done.add_done_callback(lambda _: done.exception())  # Or asyncio logs a refusal as never retrieved.
        deadline = time.monotonic() + _QUEUE_SECONDS
        while not job.done():
            if self._store.in_long_write and time.monotonic() >= deadline:
                self._gave_up = True
                return False
            await asyncio.wait([done], timeout=_POLL_SECONDS)
        return True
