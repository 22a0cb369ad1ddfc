"""Asking the user, before an MCP call, about a write that would otherwise wait for `memctl accept`."""

from typing import Any

from memd.agents.base import field, text_field
from memd.markdown import titles
from memd.markdown.header import RULE_TYPES
from memd.projects.scopes import Kind
from memd.store import Store
from memd.store.model import holds

_QUOTED_CHARS = 300


def question(tool: str, arguments: dict[str, Any], source: Store | None, audience: Kind) -> str | None:
    """Return what to ask, if the call widens a note's audience to `audience`. `source` has the note now."""
    id, type = text_field(arguments, "id") or "", text_field(arguments, "type")
    is_pinned, old_id = bool(field(arguments.get("set"), "pinned")), text_field(arguments, "supersedes") or id
    old = source.current(source.id_for(old_id)) if source else None
    is_given = bool(source and old and source.look_up(lambda view: holds.is_given(view, old.doc, audience)))
    words = [text_field(arguments, key, None) for key in ("title", "hook")]
    quoted = " — ".join(filter(None, words if any(words) else (old and old.title_and_hook) or ()))
    note = f"{id} (“{titles.shorten(titles.plain(quoted), _QUOTED_CHARS)}”)" if quoted else id
    readers = "all your projects" if audience == "user" else "your team"
    if tool == "move" and (is_given or (old and audience == "team")):
        return f"Move {note} to the memory of {readers}?"
    if tool == "add" and (is_pinned or (type or "").casefold() in RULE_TYPES or (is_given and not type)):
        return f"Save {note} as a rule for {readers}?"
    # The user sees only the change, so a yes cannot accept the rest of a note that is held.
    if tool == "edit" and source and old and not source.is_held(old.doc) and (is_given or is_pinned):
        return f"Change {note}, a rule for {readers}?"
    return None
