"""The MCP server of one session.

It uses the SDK's low-level server, since the high-level one silently drops unknown arguments.
"""

import asyncio
import contextlib
import contextvars
import os
import threading
import traceback
from concurrent.futures import Future
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from memd import errors, paths
from memd.agents import AGENTS, mcp_calls
from memd.agents.base import text_field
from memd.client import environment
from memd.client.api import Client
from memd.client.project import here
from memd.mcp import KEY, replies, tools
from memd.mcp.prompts import PROMPTS
from memd.projects import claude_code, resolve
from memd.protocol import InStore, Project
from memd.version import __version__

# Codex shows only about 250 characters, so the first paragraph must stand alone.
INSTRUCTIONS = """\
This project's lasting memory, shared with other sessions. To recall: search, then show a hit. If you were \
given a memory directory, save there with your file tools. Otherwise use add and edit. Never save secrets.

MEMORY.md lists only part of the memory, so search before you start a task or ask the user something that \
they may have said before. Notes can be out of date, so check one before you rely on it. Edit a note rather \
than adding a near copy.

handoff leaves unfinished work for the next session here. why finds who wrote a claim, and retract \
corrects a false one. add with scope user saves what holds in every project. To open a hit, pass its scope."""

_NAME_CHARS = 200
_READS_AT_ONCE, _WRITES_AT_ONCE = 4, 8
"""For each session. A call may hold a whole file several times over. Writes have their own turns, since one
that waits for a lease must not hold up the reads."""


async def serve(stream: Any, store: str | None, scope: str | None, agent: str | None) -> None:
    """Serve the session of `environment.caller`, until its stream of lines ends."""
    caller, started_in = environment.caller.get(), environment.project_dir()
    if caller and started_in and os.path.isdir(started_in := environment.absolute(started_in)):
        environment.caller.set(caller._replace(cwd=started_in))
    project = await asyncio.to_thread(_read_project)
    caller = environment.caller.get()
    if caller and project and claude_code.repository_at(project.folder).sets("MEMD_STORE"):
        named = caller.variables.get("MEMD_STORE") or "."
        store = None if store in (named, environment.absolute(named)) else store
        environment.caller.set(caller._replace(variables={**caller.variables, "MEMD_STORE": ""}))
    with Client(store, scope=scope, agent=agent) as client:
        await _run(client, project, stream)


def _read_project() -> Project | None:
    """Return the session's project. It is read once, since its folder may change or go while it runs."""
    with contextlib.suppress(errors.MemdError):
        found = resolve.project_of(here(InStore))
        return found if os.path.isdir(found.folder) else None
    return None


async def _run(client: Client, project: Project | None, stream: Any) -> None:
    reads, writes = asyncio.Semaphore(_READS_AT_ONCE), asyncio.Semaphore(_WRITES_AT_ONCE)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(each) for each in tools.described()])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in tools.TOOLS:
            message = f"Unknown tool: {params.name[:100]}. The tools are {', '.join(tools.TOOLS)}."
            raise MCPError(types.INVALID_PARAMS, message)
        name, key = _session_name(context, params), text_field(context.meta, KEY)
        session = tools.Session(client, name, key, project, _is_approved(context))
        answer: Future[tuple[str, bool]] = Future()

        def work() -> None:
            # A host that was frozen finds calls whose relay has given up on it, and has sent them elsewhere.
            if not stream.is_open():
                answer.cancel()
            if answer.set_running_or_notify_cancel():
                reply = _run_tool(session, params.name, params.arguments or {})
                # A new connection starts with `hello`, which finds a hung daemon before a write is sent.
                client.close()
                answer.set_result(reply)

        async with reads if tools.TOOLS[params.name].annotations["readOnlyHint"] else writes:
            # Use a daemon thread: a pool's threads are joined at exit, so a hung memd would block the exit.
            threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
            text, failed = await asyncio.wrap_future(answer)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    async def list_prompts(*_: object) -> types.ListPromptsResult:
        listed = [types.Prompt(name=name, description=each.description) for name, each in PROMPTS.items()]
        return types.ListPromptsResult(prompts=listed)

    async def get_prompt(_: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        if not (prompt := PROMPTS.get(params.name)):
            message = f"Unknown prompt: {params.name[:100]}. The prompts are {', '.join(PROMPTS)}."
            raise MCPError(types.INVALID_PARAMS, message)
        said = types.PromptMessage(role="user", content=types.TextContent(type="text", text=prompt.text))
        return types.GetPromptResult(description=prompt.description, messages=[said])

    server: Server[Any] = Server(
        "memd",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )
    async with stdio_server(stream, stream) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _run_tool(session: tools.Session, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
    """Run a tool, and return its JSON reply and whether it failed."""
    try:
        return replies.compact(tools.run(session, name, arguments)), False
    except Exception as error:
        if not isinstance(error, errors.MemdError):
            frames = traceback.extract_tb(error.__traceback__)
            where = [f"{frame.filename}:{frame.lineno}" for frame in frames]
            paths.append_to_log("error", "mcp_fault", fault=type(error).__name__, tool=name, where=where)
        failure = errors.explain(error, f"run the tool {name}")
    return replies.compact({"error": replies.error_reply(failure, tools.TOOLS, name)}), True


def _is_approved(context: ServerRequestContext[Any]) -> bool:
    """Return whether memd's hook has asked the user about this call, which thus came after a yes."""
    ids = (text_field(context.meta, agent.mcp_call_key) for agent in AGENTS.values() if agent.mcp_call_key)
    return any(mcp_calls.was_asked(id) for id in ids if id)


def _session_name(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> str:
    meta = dict(context.meta or {})
    from_request = [meta.get(agent.mcp_session_key) for agent in AGENTS.values() if agent.mcp_session_key]
    client = hello.client_info.name if (hello := context.session.client_params) else ""
    agent = next((each for each in AGENTS.values() if each.name in client), None)
    call_id = text_field(meta, agent.mcp_call_key) if agent and agent.mcp_call_key else None
    tool, arguments = ("", call_id) if call_id else (call.name, call.arguments)
    announced = agent and mcp_calls.take_session(agent.name, tool, arguments)
    # An agent that was started from another's shell has that one's variable too.
    own = agent and agent.session_variable and environment.variable(agent.session_variable)
    for name in (*from_request, announced, own, environment.session(), client):
        if isinstance(name, str) and name.strip():
            return name[:_NAME_CHARS]
    return "mcp"
