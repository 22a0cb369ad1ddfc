"""The context that memd adds to a session at its start."""

import json
from collections.abc import Sequence
from functools import cache
from importlib import resources

from memd import results
from memd.hooks import file_tools, loss_notices
from memd.hooks.events import Event
from memd.hooks.seen_files import SeenFiles
from memd.session import brief, trace
from memd.session.scopes import Scope
from memd.store import Store
from memd.store.index import excerpt, page_of
from memd.store.model import layout
from memd.store.model.document import Doc

_FILES_COMPARED = 2000
"""A store of up to this many files is compared with the disk at a session's start, to find a fresh loss."""


def session_start(
    scopes: Sequence[Scope],
    home: Scope | None,
    handoff: results.HandoffPage | None,
    limit: int,
    seen_files: SeenFiles,
    event: Event,
    notices: Sequence[str] = (),
    private: Store | None = None,
) -> str:
    """Return the context for a new session: the brief, and the index if the agent does not load it itself.

    `home` is the scope whose index the session works with. `limit` is the most characters for the brief.
    `private` is the store that is `event.private_store`.
    """
    is_sub_agent = event.kind == "sub_agent_start"
    limit, max_bytes = min(limit, event.client.max_brief_chars), event.client.max_context_bytes
    index = _index_of(home) if home else None
    loaded = {home.name} if home and index else set()
    if is_sub_agent and event.session:
        inherits = event.client.loads_index and event.agent_type not in event.client.sub_agents_without_index
        seen_files.start_sub_agent(event.caller_id, event.session, inherits=inherits)
        loaded |= {scope.name for scope in scopes if scope.kind == "project"}

    urgent: list[str] = []
    if not is_sub_agent:
        seen_files.prune()
        stores = [*(scope.store for scope in scopes), *filter(None, [private])]
        for store in stores:
            store.refresh(_FILES_COMPARED)
        urgent = [*filter(None, map(loss_notices.untold, stores)), *notices]
    if private and event.kind != "prompt" and (own_index := private.doc(layout.INDEX_ID)):
        file_tools.index_loaded(private, seen_files, event, own_index)

    brief_text, given = brief.compose(
        scopes,
        handoff,
        limit,
        loaded=loaded,
        with_notices=not is_sub_agent,
        loads_index=event.client.loads_index,
        urgent=urgent,
    )
    advice, index_text = event.client.saving_advice, ""
    if home and index and not event.client.loads_index:
        room = (max_bytes or event.client.max_brief_chars) - sum(
            len(text.encode()) + 2 for text in (brief_text, advice) if text
        )
        index_text = _index_as_context(home, index, room)
    is_start = event.kind != "prompt"
    if scopes and not is_sub_agent and event.source not in ("compact", "resume") and is_start:
        trace.note(scopes[0].store, event.session, "tools", _tools_chars(event.client.defers_tools))
    if home and index:
        has_index = bool(index_text) or (event.client.loads_index and is_start)  # Later, it may have changed.
        chars = file_tools.index_loaded(home.store, seen_files, event, index, index_text) if has_index else 0
        trace.note(
            home.store,
            event.session,
            "injected" if index_text else "loaded",
            len(index_text) or chars,
            [index.id],
        )
    if brief_text and scopes:
        records = [(scope.name, doc.id) for scope, doc in given]
        trace.note_given((home or scopes[0]).store, event.session, len(brief_text), records)
    text = "\n\n".join(filter(None, (index_text, brief_text, advice)))
    return text.encode()[:max_bytes].decode(errors="ignore") if max_bytes else text


def _index_of(scope: Scope) -> Doc | None:
    scope.store.refresh_paths([layout.INDEX])
    return None if scope.store.offline else scope.store.doc(layout.INDEX_ID)


def _index_as_context(scope: Scope, index: Doc, room: int) -> str:
    """Return the index, in at most `room` bytes, for an agent that does not load it."""
    if not page_of(index).text.strip():
        return ""
    head = (
        f"This is the index of your memory for this project, {scope.store.folder.absolute(index.path)}. "
        "Open a note with the memd tool `show` (its id is the file's name without .md), and save one "
        "with `add` or `edit`.\n\n"
    )
    tail = "\n[The index goes on. The memd tool `search` finds any note.]"
    found = excerpt(scope.store.snapshot().draft(), room - len(head.encode()) - len(tail))
    return head + found.text + ("" if found.is_whole else tail)


# Read now, since an upgrade may replace the file under a running daemon.
_HANDSHAKE = resources.files("memd").joinpath("mcp/handshake.json").read_bytes()


@cache
def _tools_chars(is_deferred: bool) -> int:
    """Return the size of what the MCP server adds to each session: its instructions and its tools."""
    recorded = json.loads(_HANDSHAKE)
    answers = recorded[0]["results"]
    instructions, tools = answers["initialize"]["instructions"], answers["tools/list"]["tools"]
    listed = (tool["name"] if is_deferred and "_meta" not in tool else tool for tool in tools)
    return len(instructions) + len(json.dumps(list(listed), separators=(",", ":")))
