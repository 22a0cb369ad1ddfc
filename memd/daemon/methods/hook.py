"""The `hook` method: find the store that an event is about, and answer in the agent's format."""

import asyncio
import contextlib
import time
from concurrent.futures import Future
from typing import Any

from memd import protocol
from memd.config.known_stores import Known
from memd.config.resolve import Choice
from memd.daemon import store_files
from memd.daemon.context import Context, Peer
from memd.daemon.methods import recall
from memd.daemon.registry import Registry
from memd.daemon.store_files import StoreFile
from memd.daemon.threads import in_own_thread
from memd.errors import Busy, Conflict, Denied, Invalid, MemdError
from memd.hooks import events, file_tools, session_start
from memd.hooks.events import Event
from memd.hooks.seen_files import SeenFiles
from memd.search.engine import Engine
from memd.store import Store
from memd.store.model import layout

_POLL_SECONDS = 0.01
_QUEUE_SECONDS = 0.25
"""How long a hook waits for a long write to end. In the queue it can also have outside writes recorded."""


class Hooks:
    """Handles every hook event. A failure in memd never blocks the agent: it gets an empty answer."""

    def __init__(self, registry: Registry, engine: Engine) -> None:
        self._registry = registry
        self._engine = engine
        all_settings = (
            registry.config.settings,
            *(store.settings for store in registry.config.stores.values()),
        )
        self._recalls_on_prompt = any(settings.recall.on_prompt for settings in all_settings)
        self._seen_files = SeenFiles()
        self._first_writes: dict[StoreFile, tuple[str, float]] = {}
        """The holder and expiry of each tool lease in a folder that has no index yet, and so is no store."""

    async def handle(self, context: Context, params: protocol.Hook) -> protocol.Hooked:
        event = events.parse(params.event, params.client)
        deadline = time.monotonic() + params.patience
        output = None
        if event.kind not in ("after_tool", "tool_failed") and not context.peer.is_listening():
            return {"output": None}  # The hook has timed out, and the agent has gone on without memd.
        if event.kind in ("session_start", "sub_agent_start", "prompt"):
            output = events.context(event, await self._context_for(params, event))
        elif files := await self._store_files(params, event):
            if event.kind == "before_tool" and event.action != "read":
                output = await self._before(event, files, deadline, context.peer)
            elif event.kind in ("after_tool", "tool_failed"):
                warnings = [await self._after(event, target) for target in files]
                output = events.context(event, "\n".join(filter(None, warnings)))
        return {"output": output}

    async def _context_for(self, params: protocol.Hook, event: Event) -> str:
        """Return the text to add to the session at its start, or with a prompt."""
        registry = self._registry
        if event.kind == "prompt" and not self._recalls_on_prompt:
            return ""
        where = await self._where(params, event)  # If the daemon cannot read the project, the hook does.
        try:
            scopes = await registry.scopes(where)
        except MemdError:
            scopes = []
        if event.kind == "prompt":
            return await in_own_thread(lambda: session_start.on_prompt(self._engine, scopes, event))
        is_sub_agent = event.kind == "sub_agent_start"
        kind = "agent" if is_sub_agent and event.client.sub_agents_have_stores else "project"
        home = next((scope for scope in scopes if scope.kind == kind), None)
        handoff = None if is_sub_agent else await recall.current_handoff(registry, where.project)
        limit = recall.brief_limit(registry, scopes)
        return await asyncio.to_thread(
            session_start.session_start, scopes, home, handoff, limit, self._seen_files, event
        )

    async def _where(self, params: protocol.Hook, event: Event) -> protocol.InStore:
        """Return the session's place. Raises Unavailable if the daemon cannot read its project."""
        projects = self._registry.projects
        if event.session and event.project_dir:
            projects.note_start(event.session, event.project_dir)
        where = protocol.InStore(
            store=params.store,
            cwd=event.cwd or event.project_dir or params.cwd,
            project=params.project,
            agent=event.agent_type if event.agent else None,
            claude_config_dir=params.claude_config_dir,
            claude_project_dir_name=params.claude_project_dir_name,
        )
        with contextlib.suppress(Invalid):
            return await projects.locate(where, event.project_dir)
        return where

    async def _open(self, store: Known) -> Store | None:
        if slot := self._registry.lookup(store.path):
            return slot.store
        try:
            return (await self._registry.open(Choice(store, ""))).store
        except MemdError:  # The registry has logged the error. The agent continues as it would without memd.
            return None

    async def _store_files(self, params: protocol.Hook, event: Event) -> list[StoreFile]:
        """Return those of the tool's files that are in a store."""
        registry = self._registry
        found, known = [], registry.known()
        for file in filter(layout.is_markdown, event.paths):
            target = await asyncio.to_thread(store_files.locate, registry, file, known)
            if not target and registry.config.discover:
                project = None
                with contextlib.suppress(MemdError):
                    project = (await self._where(params, event)).project
                new = await asyncio.to_thread(store_files.new_stores, registry, params, project, known, file)
                target = await asyncio.to_thread(store_files.locate, registry, file, new) if new else None
            found += [target] if target else []
        return found

    async def _before(
        self, event: Event, files: list[StoreFile], deadline: float, peer: Peer
    ) -> dict[str, Any] | None:
        """Take a tool lease on each file. Returns the reply that denies the tool, or None to allow it."""
        for target in files:
            try:
                await self._await_first_write(event, target, deadline)
                if store := await self._open(target.store):
                    await self._lease(store, event, target.path, deadline, peer)
                else:
                    settings = self._registry.config.settings_for(target.store.name)
                    file_tools.check_allowed(settings, target.store.name, target.path)
                    await self._await_first_write(event, target, deadline)
                    self._first_writes[target] = event.caller_id, time.monotonic() + file_tools.LEASE_SECONDS
            except Busy as busy:
                return events.denial(
                    event, f"{busy.message}. Wait a moment, read the file again, and try again."
                )
            except (Conflict, Denied) as refusal:
                return events.denial(event, refusal.message)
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

    async def _after(self, event: Event, target: StoreFile) -> str:
        """Record a finished read or write. Returns the warnings for the agent, if any."""
        succeeded = event.kind == "after_tool"
        store = await self._open(target.store)
        if event.action == "read":
            if store and succeeded:
                await asyncio.to_thread(file_tools.after_read, store, self._seen_files, event, target.path)
            return ""
        if self._first_writes.get(target, ("", 0))[0] == event.caller_id:
            self._first_writes[target] = event.caller_id, time.monotonic() + file_tools.AFTER_WRITE_SECONDS
        if not store:
            return ""
        arguments, waiting = (store, self._seen_files, event, target.path), _Waiting(store)
        with contextlib.suppress(MemdError):
            if await waiting.until(recorded := file_tools.after_write(*arguments, waiting)):
                return recorded.result()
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
