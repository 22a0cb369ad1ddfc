"""The base class of an agent's declaration, and functions that read the fields of a hook event."""

import os

TYPE_CHECKING = False

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Literal

    EventKind = Literal[
        "session_start",
        "sub_agent_start",
        "prompt",
        "before_tool",
        "asking",
        "after_tool",
        "tool_failed",
        "no_tool",
        "compaction",
    ]
    """`asking`: the user is being asked about a tool. `no_tool`: none of the session's tools is under way."""
    Action = Literal["read", "write"]

PATH_CHARS = 4096
CONTENT_CHARS = 2**20
"""The most of a read tool's result that the hook passes on to the daemon."""


class Agent:
    """What memd knows about one agent.

    A subclass must set every attribute that has no value here. The defaults of `events` and of the two reply
    methods are the hook format that Claude Code and Codex share.
    """

    name: str
    """The name of the agent's program, and its name in `memctl setup` and `memctl hook --client`."""
    title: str
    """The name to use in messages."""

    # Sessions

    session_variable: str | None = None
    """The environment variable that holds the session's id in commands that the agent runs."""
    shell_variable: str | None = None
    """An environment variable that is set in those commands, if they may lack the session's id."""
    mcp_call_key: str | None = None
    """The key in an MCP request's `_meta` that holds the hook's `tool_use_id`."""
    asked_tools: "Mapping[str, str]" = {}
    """By `tool_name`, the MCP tools of memd's about which a hook can ask the user.

    This needs `mcp_call_key`, and an agent that never runs the tool after such a question without a yes.
    """
    mcp_session_key: str | None = None
    """The key in an MCP request's `_meta` that holds the session's id."""
    mcp_tool_prefixes: tuple[str, ...] = ()
    """How the names of memd's MCP tools start, if only a hook can tell which session calls one."""
    mcp_own_arguments: tuple[str, ...] = ()
    """The arguments that the agent adds to every tool for its own use, and still sends to the server."""
    project_variable: str | None = None
    """The environment variable that holds the folder in which the agent was started."""

    resume_command: tuple[str, ...]
    """The command that resumes a session, without the session's id, which goes last."""

    def transcript_of(self, event: dict[str, object]) -> str | None:
        return text_field(event, "transcript_path", PATH_CHARS)

    # Context at the start of a session

    instruction_files: tuple[str, ...]
    """Globs for the files of a project that the agent loads as instructions."""
    loads_index: bool
    """Whether the agent loads MEMORY.md by itself. If not, memd adds the index to the session's context."""
    sub_agents_have_stores: bool
    """Whether a sub-agent can load a store of its own. If not, memd gives it the project's index."""
    sub_agents_without_index: tuple[str, ...] = ()
    """The types of sub-agent that are not given the index which their parent has loaded."""
    hides_comments: bool = False
    """Whether it loads an index without the header and the HTML comments."""
    max_brief_chars: int = 10_000
    """The longest brief that memd gives the agent."""
    max_context_bytes: int | None = None
    """The agent's limit on all the context from one hook, if it counts in bytes."""
    repeats_context: bool = False
    """Whether the agent asks for that context with each request, so that it is never lost."""
    defers_tools: bool = False
    """Whether its model is first given only the names of the MCP tools that are not marked to load always."""
    saving_advice: str = ""
    """What to tell each session, if the agent would not otherwise save to the project's shared memory."""

    # Memory folders

    loads_whole_index: bool = False
    """Whether the agent loads its own store's index however long that is, so that it has no budget."""
    draft_folders: tuple[str, ...] = ()
    """The subfolders of a store of its own whose files must get no entry."""
    private_stores_variable: str | None = None
    """The environment variable that moves its private stores, and that the daemon needs to find them."""

    def writes_notes_in(self, root: str) -> bool:
        """Return whether the path `root` is where the agent keeps an ordinary store, whatever is in it."""
        return False

    def generates(self, names: set[str], read: "Callable[[str], bytes]") -> bool:
        """Return whether the agent generates the folder that has these names, so memd must not repair it.

        `read` returns the start of a file in the folder, or no bytes if there is no such file.
        """
        return False

    def may_hold_notes(self, path: str) -> bool:
        """Return whether `path` is where the agent may make a store that memd does not know yet."""
        return False

    def private_stores(self) -> list[tuple[str, str]]:
        """Return the folder and a name of each store that the agent keeps apart from the shared memory."""
        return []

    def private_store_of(self, path: str) -> tuple[str, str] | None:
        """Return the folder and the name of the private store that `path` is in. Neither need exist."""
        return None

    def private_store_loaded(self, event: dict[str, object]) -> str | None:
        """Return the folder of the private store whose index the event's session loads."""
        return None

    # Hook events

    events: "Mapping[str, EventKind]" = {
        "SessionStart": "session_start",
        "SubagentStart": "sub_agent_start",
        "UserPromptSubmit": "prompt",
        "PreCompact": "compaction",
        "PreToolUse": "before_tool",
        "PostToolUse": "after_tool",
        "PostToolUseFailure": "tool_failed",
    }
    """What each value of `hook_event_name` means. memd ignores other events."""
    tools: "Mapping[str, Action]"
    """The agent's file tools, by `tool_name`."""
    shell_tool: str | None = None
    """The tool that runs the shell command in its input's `command`, if memd hooks it."""
    shell_keys: tuple[str, str] = ("", "run_in_background")
    """The keys in that input for the folder to run in, and for running on after the tool has returned."""
    max_shell_bytes: int = 30_000
    """The agent cuts a longer output of that tool after the hook, so the model has not seen it all."""
    reads_back: bool = False
    """Whether the agent reads a file again after its own write, and takes all of that as known."""
    overwrite_advice: str
    """What to tell the model after denying a write that would erase lines that it has not seen."""

    def recognizes(self, event: dict[str, object]) -> bool:
        """Return whether an event that came without `--client` is visibly from this agent."""
        return False

    def normalized(self, event: dict[str, object]) -> dict[str, object]:
        """Return the event with the keys and names that memd reads. A second call must change nothing."""
        return event

    def drops_context(self, source: str | None) -> bool:
        """Return whether the agent ignores the context for a session start with this `source`."""
        return False

    def launch_settings(self) -> str | None:
        """Return Claude Code's settings as the hook's session was given them on its command line."""
        return None

    def can_ask(self, event: dict[str, object]) -> bool:
        """Return whether a question about one of `asked_tools` would reach the user of the hook's session."""
        return False

    def shell_folder(self, event: dict[str, object]) -> str:
        """Return the folder in which the event's shell command starts."""
        inner = text_field(event.get("tool_input"), self.shell_keys[0], PATH_CHARS)
        return os.path.join(text_field(event, "cwd", PATH_CHARS) or "", inner or "")

    def trimmed_input(self, tool_input: object) -> object:
        """Return a file tool's input, cut down to what the daemon reads.

        Return None if the tool call names no Markdown file: the hook then skips the daemon.
        """
        raise NotImplementedError

    def files(self, tool: str | None, tool_input: object) -> list[tuple[str, bool]]:
        """Return each path that a tool call names, and whether the call replaces that file's whole text."""
        raise NotImplementedError

    def output(self, response: object) -> str | None:
        """Return the text in a tool's response that its model is given."""
        raise NotImplementedError

    def shown(self, tool: str | None, response: object) -> str:
        """Return what a read tool or the shell has shown the model. In doubt, that is nothing."""
        if self.tools.get(tool or "") == "read":
            return (self.output(response) or "")[:CONTENT_CHARS]
        text = (self.output(response) or "") if tool and tool == self.shell_tool else ""
        return text if len(text.encode(errors="replace")) <= self.max_shell_bytes else ""

    def context_reply(self, event_name: str, text: str) -> dict[str, object]:
        """Return the hook output that adds `text` to the model's context."""
        return {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": text}}

    def shows_messages(self) -> bool:
        """Return whether a person may see a `systemMessage` in the hook's session."""
        return True

    def printed(self, output: dict[str, object]) -> list[dict[str, object]]:
        """Return the JSON lines that a hook prints. The output's `systemMessage` is for the user."""
        return [output]

    def question_reply(self, event_name: str, question: str) -> dict[str, object]:
        """Return the hook output that lets a tool call go on only if the user agrees."""
        decision = {"permissionDecision": "ask", "permissionDecisionReason": question}
        return {"hookSpecificOutput": {"hookEventName": event_name, **decision}}

    def denial_reply(self, event_name: str, reason: str) -> dict[str, object]:
        """Return the hook output that stops a tool call."""
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": event_name, **decision}}

    # For `memctl tidy`

    def one_answer(self, program: str, folder: str) -> tuple[list[str], dict[str, str]]:
        """Return the arguments and variables with which `program` answers its standard input, and ends.

        It must run with no tools, hooks or memory, but with the user's own login and provider. `folder` is
        its working directory, which is empty, private and temporary.
        """
        raise NotImplementedError

    # For `memctl doctor`

    session_files: str = ""
    """A glob, in the agent's `folder`, for the JSON files in which it records its sessions."""
    silent_hooks_advice: str
    """What to check if the agent has had a session, and has run no hook."""

    def session_queries(self) -> list[tuple[str, str]]:
        """Return each SQLite file with its sessions, and a query for the Unix time of the latest start."""
        return []

    # What `memctl setup` installs

    hook_args: tuple[str, ...]
    """The arguments of `memctl` in the installed hooks. Setup also recognises its own hooks by them."""
    hooks: "Mapping[str, tuple[str, ...]]" = {}
    """The events to install a hook for, each with the file tools that the hook is limited to, if any.

    An event with file tools gets a second hook for the `shell_tool`.
    """
    hook_timeout: int = 10
    """Ten seconds, in the agent's unit."""
    failed_hook_blocks: bool = False
    """Whether the agent denies a tool when the hook's program is missing."""
    hooks_off: tuple[tuple[str, ...], bool] = (("disableAllHooks",), True)
    """The keys and the value of the setting in `hooks_file` that turns all hooks off."""
    settings_allow_comments: bool = False
    settings_allow_trailing_commas: bool = False
    plugin_template: str = ""
    """The path of a plugin that setup installs as `hooks_file`, in place of hooks and a server's entry."""
    permission_prefixes: tuple[str, str] | None = None
    """How memd's tools are named in `permissions.allow` in `hooks_file`: from setup, and from the plugin."""
    hook_matchers: "Mapping[str, str]" = {}
    """By event, the matcher for a hook that is about no tool."""
    dropped_mcp_options: "Mapping[str, object]" = {}
    """The settings that setup takes out of memd's server entry."""
    mcp_table: str = ""
    """The key under which `mcp_file` lists the MCP servers."""
    mcp_options: "Mapping[str, object]" = {}
    """The settings in memd's server entry, besides `command`, `args` and `env`."""
    hook_features: tuple[str, ...] = ()
    """The keys in `[features]` that can turn hooks off, in order of priority. Only for a TOML `mcp_file`."""
    passes_variable: str | None = None
    """An environment variable that the agent passes to its children, so that setup need not write it down."""
    setup_steps: tuple[str, ...] = ()
    """What the user must do once setup has changed the hooks, besides restarting the agent."""

    def folder(self) -> str:
        """Return the agent's user-level settings folder."""
        raise NotImplementedError

    def hooks_file(self) -> str:
        """Return the path of the JSON file that holds the agent's hooks."""
        raise NotImplementedError

    def is_set_up(self) -> bool:
        """Return whether the agent's user-level hooks run memd."""
        try:
            with open(self.hooks_file(), "rb") as file:
                return b"memctl" in file.read()
        except OSError:
            return False

    def hooks_switch(self, cwd: str, root: str) -> tuple[str, str] | None:
        """Return the file and the key of a setting that keeps memd's hooks from running in `cwd`, if any.

        `root` is the main checkout of the project there.
        """
        return None

    def enabled_plugin(self) -> str | None:
        """Return the id of memd's plugin, if the user has installed that from inside the agent."""
        return None

    def mcp_file(self) -> str:
        """Return the path of the JSON or TOML file that lists the agent's MCP servers."""
        raise NotImplementedError


def field(fields: object, key: str) -> object:
    """Return `fields[key]`, or None if the key is missing or `fields` is not a dict."""
    return fields.get(key) if isinstance(fields, dict) else None


def text_field(fields: object, key: str, limit: int | None = 200) -> str | None:
    """Return a field cut to `limit` characters, or None unless it is a non-empty string."""
    value = field(fields, key)
    return value[:limit] if isinstance(value, str) and value else None


def is_markdown(path: object) -> bool:
    return str(path).lower().endswith(".md")


def copy_of(folder: str, names: tuple[str, ...], copy: str) -> str:
    """Make the folder `copy`, with those of these files that `folder` has, and return it."""
    import shutil  # Imported late, since no hook needs it.

    os.mkdir(copy)
    for name in names:
        if os.path.isfile(os.path.join(folder, name)):
            shutil.copy(os.path.join(folder, name), copy)
    return copy
