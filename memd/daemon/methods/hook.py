"""The `hook` method: find the store that an event is about, and answer in the agent's format."""

import asyncio
import contextlib
from collections import OrderedDict
from typing import Any

from msgspec import structs

from memd import protocol
from memd.agents.base import text_field
from memd.daemon.context import Context
from memd.daemon.methods import recall
from memd.daemon.methods.tool_hooks import ToolHooks
from memd.daemon.registry import Registry
from memd.daemon.threads import in_own_thread
from memd.errors import Invalid, MemdError, NotFound
from memd.hooks import announcements, events, prompts, questions, session_start
from memd.hooks.events import Event
from memd.hooks.seen_files import SeenFiles
from memd.projects import claude_code, listing, sessions
from memd.projects import scopes as scoping
from memd.search.engine import Engine
from memd.session import brief
from memd.store import Store

_MAX_SESSIONS = 500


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
            output = events.context(event, await self._context_for(params, event))
        elif event.asked_call and event.kind == "before_tool":
            question = await self._question(await self._where(params, event), *event.asked_call)
            output = events.question(event, question) if question else None
        else:
            output = await self._tools.handle(params, event, context.peer, written)
        if event.is_attended and event.kind in ("session_start", "prompt", "after_tool", "no_tool"):
            slots = map(self._registry.lookup, self._scopes.get(event.session or "", ()))
            stores = list(dict.fromkeys([*written, *(slot.store for slot in slots if slot and slot.store)]))
            at_start = event.kind == "session_start"
            if stores and (line := await asyncio.to_thread(announcements.line, stores, at_start=at_start)):
                output = {**(output or {}), "systemMessage": line}
        return {"output": output}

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

    async def _context_for(self, params: protocol.Hook, event: Event) -> str:
        """Return the text to add to the session at its start, or with a prompt."""
        registry = self._registry
        where = await self._where(params, event)  # If the daemon cannot read the project, the hook does.
        if where.project and (where.project.is_off or listing.excludes(registry.config, where.project)):
            return ""
        try:
            scopes = await registry.scopes(where)
        except MemdError:
            scopes = []
        if event.session in self._scopes and event.kind != "sub_agent_start":
            self._scopes[event.session or ""] = [scope.name for scope in scopes]
        if event.kind == "prompt":
            return await in_own_thread(
                lambda: prompts.context(self._engine, scopes, where.project, self._seen_files, event)
            )
        is_sub_agent = event.kind == "sub_agent_start"
        # `claude --agent NAME` is a main session that loads that sub-agent's store.
        has_own_store = is_sub_agent or any(scope.kind == "agent" for scope in scopes)
        kind = "agent" if has_own_store and event.client.sub_agents_have_stores else "project"
        home = next((scope for scope in scopes if scope.kind == kind), None)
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
