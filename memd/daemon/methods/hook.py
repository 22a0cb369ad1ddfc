"""The `hook` method: find the store that an event is about, and answer as the agent expects."""

import asyncio
import os
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from memd import protocol, results
from memd.config import claude_code, known_stores
from memd.config.known_stores import Known
from memd.config.resolve import Choice
from memd.daemon.methods import recall
from memd.daemon.registry import Registry
from memd.daemon.threads import in_own_thread
from memd.errors import Busy, Conflict, Denied, MemdError
from memd.hooks import events, file_tools, session_start
from memd.hooks.events import Event
from memd.hooks.seen_files import SeenFiles
from memd.search.engine import Engine
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.store import Store
from memd.store.writer.jobs import Task
from memd.store.writer.loop import Writer

T = TypeVar("T")

_AGENT_MEMORY = re.compile(r"(.*/agent-memory(?:-local)?/[^/]+)/")
_POLL_SECONDS = 0.01


class Place(NamedTuple):
    """A file of a store, which may not have been made yet."""

    store: Known
    path: str


class Hooks:
    def __init__(self, registry: Registry, engine: Engine) -> None:
        self._registry = registry
        self._engine = engine
        everywhere = (
            registry.config.settings,
            *(store.settings for store in registry.config.stores.values()),
        )
        self._recalls_on_prompt = any(settings.recall.on_prompt for settings in everywhere)
        self._seen_files = SeenFiles()
        self._first_writes: dict[Place, tuple[str, float]] = {}
        """Leases in a memory directory that has no index yet, and so no queue: the holder, and until when."""

    async def handle(self, params: protocol.Hook) -> results.Hooked:
        event = events.parse(params.event, params.client)
        deadline = time.monotonic() + params.patience
        output = None
        if event.kind in ("session_start", "sub_agent_start", "prompt"):
            output = events.context(event, await self._tell(params, event))
        elif places := await asyncio.to_thread(self._places, params, event, self._registry.known()):
            if event.kind == "before_tool" and event.action != "read":
                output = await self._before(event, places, deadline)
            elif event.kind in ("after_tool", "tool_failed"):
                told = [await self._after(event, place) for place in places]
                output = events.context(event, "\n".join(filter(None, told)))
        return {"output": output}

    async def _tell(self, params: protocol.Hook, event: Event) -> str:
        registry = self._registry
        if event.kind == "prompt" and not self._recalls_on_prompt:
            return ""
        where = await asyncio.to_thread(_where, params, event)
        try:
            scopes = await registry.scopes(where)
        except MemdError:
            scopes = []
        if event.kind == "prompt":
            return await in_own_thread(lambda: session_start.on_prompt(self._engine, scopes, event))
        is_sub_agent = event.kind == "sub_agent_start"
        kind = "agent" if is_sub_agent and event.client.sub_agents_have_stores else "project"
        home = next((scope for scope in scopes if scope.kind == kind), None)
        handoff = None if is_sub_agent else await recall.current_handoff(registry, event.cwd or params.cwd)
        limit = recall.brief_limit(registry, scopes)
        return await asyncio.to_thread(
            session_start.session_start, scopes, home, handoff, limit, self._seen_files, event
        )

    async def _open(self, store: Known) -> Writer | None:
        if slot := self._registry.lookup(store.path):
            return slot.writer
        try:
            return (await self._registry.open(Choice(store, ""))).writer
        except MemdError:  # The registry has logged it. The agent goes on as it would without memd.
            return None

    def _places(self, params: protocol.Hook, event: Event, known: list[Known]) -> list[Place]:
        files = (_real(path) for path in event.paths if layout.is_markdown(path))
        places = (self._place(params, event, file, known) for file in files)
        return [place for place in places if place]

    def _place(self, params: protocol.Hook, event: Event, file: str, known: list[Known]) -> Place | None:
        around = [store for store in known if file.startswith(os.path.join(store.path, ""))]
        store = max(around, key=lambda store: len(store.path), default=None)
        if not store or not layout.belongs(os.path.relpath(file, store.path), False):
            store = self._new_store(params, event, file, known)
        if not store:
            return None
        path = os.path.relpath(file, store.path)
        slot = self._registry.lookup(store.path)
        notebook = bool(slot and slot.writer and slot.writer.store.notebook)
        return Place(store, path) if layout.belongs(path, notebook) else None

    def _new_store(self, params: protocol.Hook, event: Event, file: str, known: list[Known]) -> Known | None:
        """The memory directory that the agent is writing to, if discovery has not come to it yet."""
        if not self._registry.config.discover:
            return None
        home = claude_code.config_dir(params.claude_config_dir)
        projects = re.escape(os.path.realpath(os.path.join(home, "projects")))
        usual = re.match(f"({projects}/[^/]+/memory)/", file) or _AGENT_MEMORY.match(file)
        memories = [claude_code.Memory(usual[1], known_stores.label_of(usual[1]))] if usual else []
        if folder := _in_project(event):
            project = claude_code.project_at(folder)
            memories.insert(0, claude_code.memory_for(project, folder, home, params.claude_project_dir_name))
        for memory in memories:
            root = os.path.realpath(memory.path)
            if file.startswith(os.path.join(root, "")) and not self._registry.is_forgotten(root):
                return known_stores.find(known, root) or Known(memory.label, root, "claude")
        return None

    async def _before(self, event: Event, places: list[Place], deadline: float) -> dict[str, Any] | None:
        for place in places:
            try:
                await self._await_first_write(event, place, deadline)
                if writer := await self._open(place.store):
                    await self._in_turn(
                        writer, event, place, file_tools.before_write, deadline - time.monotonic()
                    )
                else:
                    settings = self._registry.config.settings_for(place.store.name)
                    file_tools.check_allowed(settings, place.store.name, place.path)
                    await self._await_first_write(event, place, deadline)
                    self._first_writes[place] = event.caller_id, time.monotonic() + file_tools.LEASE_SECONDS
            except Busy as busy:
                return events.denial(
                    event, f"{busy.message}. Wait a moment, read the file again, and try again."
                )
            except (Conflict, Denied) as refusal:
                return events.denial(event, refusal.message)
            except MemdError:
                continue
        return None

    async def _await_first_write(self, event: Event, place: Place, deadline: float) -> None:
        while True:
            now = time.monotonic()
            self._first_writes = {key: held for key, held in self._first_writes.items() if held[1] > now}
            holder, _ = self._first_writes.get(place, (event.caller_id, now))
            if holder == event.caller_id:
                return
            if now >= deadline:
                raise Busy(f"{place.path} is being written by {holder}")
            await asyncio.sleep(_POLL_SECONDS)

    async def _after(self, event: Event, place: Place) -> str:
        succeeded = event.kind == "after_tool"
        writer = await self._open(place.store)
        if event.action == "read":
            if writer and succeeded:
                await asyncio.to_thread(
                    file_tools.after_read, writer.store, self._seen_files, event, place.path
                )
            return ""
        if self._first_writes.get(place, ("", 0))[0] == event.caller_id:
            self._first_writes[place] = event.caller_id, time.monotonic() + file_tools.AFTERMATH_SECONDS
        try:
            return await self._in_turn(writer, event, place, file_tools.after_write, 0.5) if writer else ""
        except MemdError:
            return ""

    async def _in_turn(
        self,
        writer: Writer,
        event: Event,
        place: Place,
        step: Callable[[Store, SeenFiles, Event, str], T],
        patience: float,
    ) -> T:
        task = Task(
            run=lambda store: step(store, self._seen_files, event, place.path),
            author=Author(event.session or "agent", "agent"),
            ids=[layout.id_of(place.path)],
            patience=patience,
        )
        outcome: T = await asyncio.wrap_future(writer.submit(task))
        return outcome


def _in_project(event: Event) -> str | None:
    """The working directory, since a worktree can have stores of its own, unless it is in another project."""
    here, started = event.cwd, event.project_dir
    if not here or not started or here == started:
        return here or started
    return here if claude_code.project_at(here).root == claude_code.project_at(started).root else started


def _where(params: protocol.Hook, event: Event) -> protocol.InStore:
    return protocol.InStore(
        store=params.store,
        cwd=_in_project(event) or params.cwd,
        agent=event.agent_type if event.agent else None,
        claude_config_dir=params.claude_config_dir,
        claude_project_dir_name=params.claude_project_dir_name,
    )


def _real(path: str) -> str:
    """The file keeps its own name: if it is a symlink, that is the name under which its store knows it."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
