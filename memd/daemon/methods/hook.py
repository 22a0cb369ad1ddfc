"""The `hook` method: find the store that an event is about, and answer in the agent's format."""

import asyncio
import contextlib
from collections import OrderedDict
from functools import partial
from typing import Any

from msgspec import structs

from memd import protocol
from memd.agents.base import text_field
from memd.daemon.context import Context, Peer
from memd.daemon.methods import recall
from memd.daemon.methods.tool_hooks import ToolHooks
from memd.daemon.registry import Registry
from memd.daemon.threads import in_own_thread
from memd.errors import Invalid, MemdError, NotFound
from memd.hooks import announcements, cued, events, prompts, questions, session_start
from memd.hooks.events import Event
from memd.hooks.seen_files import SeenFiles
from memd.projects import claude_code, listing, sessions
from memd.projects import scopes as scoping
from memd.search.engine import Engine
from memd.session import brief, cues, trace
from memd.session.scopes import Scope
from memd.store import Store

_MAX_SESSIONS = 500
_DERIVING_SECONDS = 0.2
_CONTEXT_SECONDS = 0.25
"""What a session's start keeps of its time for its answer, after a pull."""


class Hooks:
    """Handles every hook event. A failure in memd never blocks the agent: it gets an empty answer."""

    def __init__(self, registry: Registry, engine: Engine, seen_files: SeenFiles) -> None:
        self._registry = registry
        self._engine = engine
        self._seen_files = seen_files
        self._tools = ToolHooks(registry, engine, self._seen_files, self._where)
        self._scopes: OrderedDict[str, list[str]] = OrderedDict()
        """By session, the names of its stores, as they were at its start or its last prompt."""

    async def handle(self, context: Context, params: protocol.Hook) -> protocol.Hooked:
        event = events.parse(params.event, params.client)
        if event.kind not in ("after_tool", "tool_failed", "no_tool") and not context.peer.is_listening():
            return {"output": None}  # The hook has timed out, and the agent has gone on without memd.
        if event.session and event.kind != "no_tool" and event.session not in self._scopes:
            self._scopes[event.session] = []
            if len(self._scopes) > _MAX_SESSIONS:
                self._scopes.popitem(last=False)
            session = sessions.AgentSession(
                event.client.name, event.project_dir or event.cwd, event.transcript
            )
            await asyncio.to_thread(sessions.note_agent, event.session, session)
        written = list[Store]()
        if event.kind in ("session_start", "sub_agent_start", "prompt"):
            output = events.context(event, await self._context_for(params, event, context))
        elif event.kind == "compaction":
            await self._start_afresh(params, event)
            output = None
        elif event.asked_call and event.kind == "before_tool":
            question = await self._question(await self._where(params, event), *event.asked_call)
            output = events.question(event, question) if question else None
        else:
            output = await self._around_tool(params, event, context.peer, written)
        if event.is_attended and event.kind in ("session_start", "prompt", "after_tool", "no_tool"):
            slots = map(self._registry.lookup, self._scopes.get(event.session or "", ()))
            stores = list(dict.fromkeys([*written, *(slot.store for slot in slots if slot and slot.store)]))
            at_start = event.kind == "session_start"
            failures = await context.services.syncer.announcement() if at_start else ""
            say = partial(announcements.line, stores, at_start=at_start, first=failures)
            if (stores or failures) and (line := await asyncio.to_thread(say)):
                output = {**(output or {}), "systemMessage": line}
        return {"output": output}

    async def _around_tool(
        self, params: protocol.Hook, event: Event, peer: Peer, written: list[Store]
    ) -> dict[str, Any] | None:
        said = ""
        if event.kind in ("before_tool", "after_tool", "tool_failed") and await asyncio.to_thread(
            cued.may_apply, event
        ):
            with contextlib.suppress(MemdError):
                where = await self._where(params, event)
                say = cued.before if event.kind == "before_tool" else cued.after
                said = await asyncio.to_thread(say, await self._scopes_of(where), where.project, event)
        if said and event.kind == "before_tool":
            return events.denial(event, said)
        if event.kind == "before_tool":
            return await self._tools.before(params, event, peer)
        return events.context(
            event, "\n".join(filter(None, (await self._tools.after(params, event, written), said)))
        )

    async def _scopes_of(self, where: protocol.InStore) -> list[Scope]:
        """Return the session's scopes, which are none if memd is off for its project."""
        if not self._is_off(where):
            with contextlib.suppress(MemdError):
                return await self._registry.scopes(where)
        return []

    def _is_off(self, where: protocol.InStore) -> bool:
        return bool(
            where.project and (where.project.is_off or listing.excludes(self._registry.config, where.project))
        )

    async def _start_afresh(self, params: protocol.Hook, event: Event) -> None:
        """Forget what a session has been told, since it has lost its context."""
        scopes, session = await self._scopes_of(await self._where(params, event)), event.caller_id

        def forget() -> None:
            self._seen_files.note_context(session, has_it=False)
            for scope in scopes:
                trace.forget_told(scope.store, session)

        await asyncio.to_thread(forget)

    async def _question(self, where: protocol.InStore, tool: str, arguments: dict[str, Any]) -> str | None:
        """Return what to ask the user before this call of an MCP tool, if anything."""
        registry = self._registry
        scope, to = (text_field(arguments, key) for key in ("scope", "to"))
        with contextlib.suppress(MemdError):  # The tool then reports the error itself.
            target = (await registry.choose(structs.replace(where, scope=to or scope))).store
            audience = scoping.audience_of(target, registry.config)
            is_published = tool == "move" and audience == "team"
            if audience != "project" and (
                is_published or not registry.config.settings_for(target.name).trusted
            ):
                found = await registry.scopes(structs.replace(where, scope=scope or "project"))
                source = found[0].store if found else None
                return await asyncio.to_thread(questions.question, tool, arguments, source, audience)
        return None

    async def _context_for(self, params: protocol.Hook, event: Event, context: Context) -> str:
        """Return the text to add to the session at its start, or with a prompt."""
        where = await self._where(params, event)  # If the daemon cannot read the project, the hook does.
        if self._is_off(where):
            return ""
        if event.kind == "session_start" and event.source != "compact":
            await context.services.syncer.pull_for_session(where, params.patience - _CONTEXT_SECONDS)
        scopes, session, parts = await self._scopes_of(where), event.session, []
        if session in self._scopes and event.kind != "sub_agent_start":
            self._scopes[session or ""] = [scope.name for scope in scopes]
        if event.source in ("compact", "clear"):
            await self._start_afresh(params, event)
        deriving = asyncio.ensure_future(in_own_thread(lambda: cues.refresh(scopes)))
        # After a slow start, a clear or a compaction, the next prompt brings what the start would have.
        is_due = session and not event.client.repeats_context and not self._seen_files.has_context(session)
        if starts := (event.kind != "prompt" or is_due) and not event.client.drops_context(event.source):
            parts.append(await self._start_context(params, event, where, scopes))
        if event.kind == "prompt":
            parts.append(
                await in_own_thread(
                    lambda: prompts.context(self._engine, scopes, where.project, self._seen_files, event)
                )
            )
        await asyncio.wait([deriving], timeout=_DERIVING_SECONDS)
        if session and starts and event.kind != "sub_agent_start" and context.peer.is_listening():
            await asyncio.to_thread(self._seen_files.note_context, session, has_it=True)
        return "\n\n".join(filter(None, parts))

    async def _start_context(
        self, params: protocol.Hook, event: Event, where: protocol.InStore, scopes: list[Scope]
    ) -> str:
        registry = self._registry
        is_sub_agent = event.kind == "sub_agent_start"
        # `claude --agent NAME` is a main session that loads that sub-agent's store.
        has_own_store = is_sub_agent or any(scope.kind == "agent" for scope in scopes)
        kind = "agent" if has_own_store and event.client.sub_agents_have_stores else "project"
        home = next((scope for scope in scopes if scope.kind == kind), None)
        if home:  # So that the session's first new note is compared with the others in time.
            self._engine.prepare(home.store)
        handoff = None if is_sub_agent else await recall.current_handoff(registry, where.project)
        limit = brief.limit_for(scopes, registry.config.settings)
        notices = [] if is_sub_agent else await recall.project_notices(registry, where)
        arguments = scopes, home, handoff, limit, self._seen_files, event, notices
        private = await self._tools.private_store(params, event)
        text = await asyncio.to_thread(session_start.session_start, *arguments, private)
        if handoff and event.session:
            await asyncio.to_thread(recall.note_handoff_shown, self._seen_files, event.session, handoff, text)
        return text

    async def _where(self, params: protocol.Hook, event: Event) -> protocol.InStore:
        """Return the session's place. Raises Unavailable if the daemon cannot read its project."""
        where = protocol.InStore(
            store=params.store,
            cwd=event.cwd or event.project_dir or params.cwd,
            project=params.project,
            agent=event.agent_type,
            claude_config_dir=params.claude_config_dir,
            claude_project_dir_name=params.claude_project_dir_name,
            claude_launch=params.claude_launch,
            session=event.session,
            by_agent=True,
        )
        started_in = event.project_dir or where.cwd
        starts = event.kind == "session_start" and event.source != "compact"
        with contextlib.suppress(Invalid, NotFound):
            where = await self._registry.projects.locate(where, started_in, starts=starts)
        if not (where.store and started_in):
            return where
        is_repositorys: bool = await in_own_thread(
            lambda: claude_code.repository_at(started_in).sets("MEMD_STORE")
        )
        return structs.replace(where, store=None) if is_repositorys else where
