"""Parse an agent's hook input into an `Event`, and build the replies. A malformed field counts as missing."""

import os
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from memd import agents
from memd.agents.base import PATH_CHARS, Agent, field, text_field
from memd.markdown.sanitize import sanitize

if TYPE_CHECKING:
    from memd.agents.base import Action, EventKind
    from memd.agents.shell import Use

_SHELL_ADVICE = "Read all of it first (`cat` will do for a short file), or change only a part."


class Event(Struct, frozen=True):
    """One hook event, in the same form for every agent."""

    client: Agent
    """The agent that sent the event."""
    name: str
    """The agent's own name for the event."""
    kind: "EventKind | None"
    """None for an event that memd ignores."""
    session: str | None
    agent: str | None
    """A sub-agent's id. A sub-agent has its own context, so the files it has seen are tracked separately."""
    agent_type: str | None
    cwd: str | None
    project_dir: str | None
    """Where the agent was started, which decides its store. `cwd` changes with each `cd`."""
    source: str | None
    prompt: str | None
    tool: str | None
    action: "Action | None"
    """None unless `tool` is a file tool, or this is a shell command's event for one file."""
    paths: tuple[str, ...]
    """The absolute paths that the tool reads or writes."""
    overwritten: frozenset[str]
    """The base names of the files whose whole text the tool replaces."""
    shown: str
    """The text that the tool gave the model, as far as that is certain."""
    command: str = ""
    """The shell's command. Its files are found later, since that takes the disk."""
    command_folder: str = ""
    command_files: tuple[str, ...] = ()
    """The absolute paths of all the stores' files that the command may write."""
    may_not_write: bool = False
    """The command only names the file, and may have left it alone."""
    in_background: bool = False
    """The command goes on after the tool has returned."""
    files: tuple[str, ...] = ()
    """Like `paths`, with the files that are not Markdown."""
    transcript: str | None = None
    is_attended: bool = True
    """Whether a person may see a line that is meant for the user."""
    private_store: str | None = None
    """The folder of a store whose index the session has loaded by itself, besides the project's."""
    asked_call: tuple[str, dict[str, Any]] | None = None
    """The name and arguments of one of memd's MCP tools, about which the user can be asked."""

    def for_shell_file(self, path: str, use: "Use", command_files: tuple[str, ...]) -> "Event":
        """Return this shell event as that of a file tool that does only this to one file."""
        overwritten = frozenset([os.path.basename(path)] if use == "overwrite" else [])
        # A command that fails may still have written.
        kind = "after_tool" if self.kind == "tool_failed" else self.kind
        return structs.replace(
            self,
            kind=kind,
            action="read" if use == "read" else "write",
            paths=(path,),
            command_files=command_files,
            overwritten=overwritten,
            may_not_write=use != "overwrite",
        )

    def overwrites(self, path: str) -> bool:
        return os.path.basename(path) in self.overwritten

    @property
    def surely_wrote(self) -> bool:
        return self.kind == "after_tool" and not self.may_not_write

    @property
    def names_what_it_replaces(self) -> bool:
        """Whether the tool is one that edits a file by its present text, as Edit and a patch do."""
        return not self.command and not self.overwritten

    @property
    def overwrite_advice(self) -> str:
        """What the model should do instead, if memd denies this tool call for overwriting unseen lines."""
        return _SHELL_ADVICE if self.command else agents.owner_of(self.tool, self.client).overwrite_advice

    @property
    def caller_id(self) -> str:
        """The session or sub-agent, as it is named in leases and in `SeenFiles`."""
        return f"{self.session}/{self.agent}" if self.agent else self.session or "agent"


def parse(raw: dict[str, Any], client: str | None) -> Event:
    """Return the `Event` for a hook's JSON input. If `client` is None, the agent is detected."""
    sender = agents.sender_of(raw, client)
    raw = sender.normalized(raw)
    name, cwd = text_field(raw, "hook_event_name") or "", _folder_field(raw, "cwd")
    tool, tool_input = text_field(raw, "tool_name"), raw.get("tool_input")
    owner = sender if tool == sender.shell_tool else agents.owner_of(tool, sender)
    action = owner.tools.get(tool or "")
    command = text_field(tool_input, "command", None) if tool and tool == sender.shell_tool else None
    is_overwritten = {
        os.path.join(cwd or "", os.path.expanduser(path)): whole
        for path, whole in (owner.files(tool, tool_input) if action else ())
        if "\0" not in path
    }
    others = listed if isinstance(listed := raw.get("files"), list) else []
    return Event(
        client=sender,
        name=name,
        kind=sender.events.get(name),
        session=text_field(raw, "session_id", 100),
        agent=text_field(raw, "agent_id", 90),
        agent_type=text_field(raw, "agent_type"),
        cwd=cwd,
        # `memctl hook` copies the variable into the event, under its name in lower case.
        project_dir=_folder_field(raw, sender.project_variable.lower()) if sender.project_variable else None,
        source=text_field(raw, "source"),
        prompt=text_field(raw, "prompt", 4000),
        tool=tool,
        action=action,
        # Sorted, so that two patches of the same files take their leases in one order and cannot deadlock.
        paths=tuple(sorted(path for path in is_overwritten if os.path.isabs(path))),
        overwritten=frozenset(os.path.basename(path) for path, whole in is_overwritten.items() if whole),
        shown=text_field(raw, "shown", None) or owner.shown(tool, raw.get("tool_response")),
        command=command or "",
        command_folder=sender.shell_folder(raw),
        in_background=field(tool_input, sender.shell_keys[1]) is True,
        files=(
            *is_overwritten,
            *(os.path.join(cwd or "", path) for path in others if isinstance(path, str) and "\0" not in path),
        ),
        transcript=_folder_field(raw, "transcript_path"),
        is_attended=not raw.get("unattended"),
        private_store=sender.private_store_loaded(raw),
        asked_call=(asked, tool_input)
        if (asked := sender.asked_tools.get(tool or "")) and isinstance(tool_input, dict)
        else None,
    )


def _folder_field(fields: object, key: str) -> str | None:
    path = text_field(fields, key, PATH_CHARS)
    return path if path and os.path.isabs(path) and "\0" not in path else None


def context(event: Event, text: str) -> dict[str, Any] | None:
    """Return the reply that adds `text` to the model's context, or None if `text` is empty."""
    return event.client.context_reply(event.name, sanitize(text)) if text else None


def denial(event: Event, reason: str) -> dict[str, Any]:
    """Return the reply that stops the event's tool call."""
    return event.client.denial_reply(event.name, sanitize(f"memd: {reason}"))


def question(event: Event, text: str) -> dict[str, Any]:
    """Return the reply that asks the user about the tool call. If nobody answers, the model gets it."""
    return event.client.question_reply(event.name, sanitize(f"memd: {text} Only the user can agree to this."))
