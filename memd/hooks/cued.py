"""Giving a session a note at the moment when it applies, once.

No agent shows added context before a tool runs, so a stated cue stops the tool. The next try goes through.
"""

from collections.abc import Sequence

from memd import protocol
from memd.agents import cues as matching
from memd.hooks.events import Event
from memd.session import cues, trace
from memd.session.cues import Drawn
from memd.session.scopes import Scope

_AGAIN = "This is said only once. If the call is still right, make it again and it goes through."


def may_apply(event: Event) -> bool:
    """Return whether any store has a cue for the tool call, which is quicker than finding the scopes."""
    return matching.may_match(("command", "derived", "path"), event.command, event.files)


def before(scopes: Sequence[Scope], project: protocol.Project | None, event: Event) -> str:
    """Return the reason to deny the tool, or ""."""
    if event.command:
        found = cues.for_command(scopes, event.command, derived=False)
    else:
        found = cues.for_files(scopes, project, event.files) if event.action == "write" else []
    new = _untold(found, event)
    for drawn in found:
        trace.note_cue(
            drawn.scope.store, event.caller_id, drawn.doc.id, "stop" if drawn in new else "sent_again"
        )
    return _said(scopes, event, new, "your memory has a rule for this.", _AGAIN)


def after(scopes: Sequence[Scope], project: protocol.Project | None, event: Event) -> str:
    """Return the reminders to add to the tool's result."""
    if event.command:
        found = cues.for_command(scopes, event.command, derived=True)
    else:
        found = (
            cues.for_files(scopes, project, event.files)
            if event.action == "read" and event.kind == "after_tool"
            else []
        )
    new = _untold(found, event)
    for drawn in new:
        trace.note_cue(drawn.scope.store, event.caller_id, drawn.doc.id, "reminder")
    return _said(
        scopes, event, new, f"memd: your memory says of this {'command' if event.command else 'file'}:"
    )


def _untold(found: list[Drawn], event: Event) -> list[Drawn]:
    def about(drawn: Drawn) -> str:
        return f"cue {drawn.doc.id} {drawn.cue.text if drawn.cue.kind == 'command' else ''}"

    return [drawn for drawn in found if trace.is_first_time(drawn.scope.store, event.caller_id, about(drawn))]


def _said(scopes: Sequence[Scope], event: Event, found: list[Drawn], head: str, *tail: str) -> str:
    if not found:
        return ""
    lines = []
    for note in (drawn.to_json(scopes) for drawn in found):
        label = "" if note["scope"] == "project" else f", scope {note['scope']}"
        lines.append(f"- {note['sentence']} (note {note['id']}{label})")
        lines += [f"  {correction}" for correction in note["corrections"]]
    text = "\n".join([head, *lines, *tail])
    trace.note(scopes[0].store, event.session, "injected", len(text), [drawn.doc.id for drawn in found])
    return text
