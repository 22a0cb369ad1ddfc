"""The hooks of Gemini CLI, OpenCode and Copilot CLI, with events as the real programs send them."""

import json

import pytest

from tests.hooks.replay import INDEX, TWO_NOTES
from tests.mcp.test_mcp import connect
from tests.sandbox import wait_for

WRITES = {
    "gemini": lambda path: ("write_file", {"file_path": path, "content": "x"}),
    "opencode": lambda path: ("write", {"filePath": path, "content": "x"}),
    "copilot": lambda path: ("Edit", f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"),
}
SECOND_LINE = {
    "gemini": lambda path: {
        "tool_name": "read_file",
        "tool_input": {"file_path": path, "start_line": 2},
        "tool_response": {
            "llmContent": "\nIMPORTANT: The file content has been truncated.\nStatus: Showing lines 2-3 of 3 "
            "total lines.\n\n--- FILE CONTENT (truncated) ---\ntwo\n"
        },
    },
    "opencode": lambda path: {
        "tool_name": "read",
        "tool_input": {"path": path, "offset": 2},
        "tool_response": {"text": f"Read file {path}, lines 2-2\n2: two"},
    },
    "copilot": lambda path: {
        "tool_name": "Read",
        "tool_input": {"path": path, "view_range": [2, 2]},
        "tool_result": {"text_result_for_llm": "two"},
    },
}
SHELLS = {"gemini": ("run_shell_command", "dir_path"), "opencode": ("shell", "workdir")}
each_agent = pytest.mark.parametrize("agent", WRITES)


def hook(project, agent, name, **fields):
    """What the hook prints, as text."""
    name = (
        {"PreToolUse": "BeforeTool", "PostToolUse": "AfterTool"}.get(name, name)
        if agent == "gemini"
        else name
    )
    event = {
        "hook_event_name": name,
        "session_id": f"s-{project.cwd.name}",
        "cwd": str(project.cwd),
        **fields,
    }
    done = project.box.memctl("hook", "--client", agent, input=json.dumps(event))
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def write(project, agent, name, path, **fields):
    tool, tool_input = WRITES[agent](str(path))
    return hook(project, agent, name, tool_name=tool, tool_input=tool_input, **fields)


@each_agent
def test_a_session_starts_with_the_shared_index(project, agent):
    said = json.loads(hook(project, agent, "SessionStart"))
    context = said if agent == "copilot" else said["hookSpecificOutput"]
    assert INDEX.strip() in context["additionalContext"]


@each_agent
def test_an_overwrite_needs_every_line_seen_and_is_recorded_under_the_session(project, agent):
    note = project.root / "a.md"
    note.write_text("one\ntwo\n")
    denial = json.loads(write(project, agent, "PreToolUse", note))
    decision = denial["decision"] if agent == "gemini" else denial["hookSpecificOutput"]["permissionDecision"]
    assert decision == "deny"
    hook(project, agent, "PostToolUse", **SECOND_LINE[agent](str(note)))
    assert "from line 1" in write(project, agent, "PreToolUse", note)

    hook(project, agent, "SessionStart")
    assert write(project, agent, "PreToolUse", project.index) == ""
    project.index.write_text("- [A](a.md) — first\n")
    assert "dropped 1 entry" in write(project, agent, "PostToolUse", project.index)
    assert project.client.history(limit=1)["commits"][0]["actor"] == f"s-{project.cwd.name}"


@pytest.mark.parametrize("agent", SHELLS)
def test_a_shell_command_starts_in_the_folder_that_it_names(project, agent):
    tool, key = SHELLS[agent]
    tool_input = {"command": "echo x > a.md", key: str(project.root)}
    assert "not seen" in hook(project, agent, "PreToolUse", tool_name=tool, tool_input=tool_input)


@pytest.mark.parametrize(
    ("agent", "tool", "response"),
    [
        ("copilot", "Bash", lambda text: {"text_result_for_llm": text}),
        ("opencode", "shell", lambda text: {"text": text}),
        ("gemini", "run_shell_command", lambda text: {"llmContent": f"Output: {text}\nExit Code: 0"}),
        ("codex", "Bash", lambda text: text),
    ],
    ids=["copilot", "opencode", "gemini", "codex"],
)
def test_a_cat_counts_as_far_as_its_output_is_shown(project, agent, tool, response):
    def shell(name, command, **fields):
        if agent == "gemini":
            name = {"PreToolUse": "BeforeTool", "PostToolUse": "AfterTool"}[name]
        return hook(
            project, agent, name, tool_name=tool, tool_input={"command": f"{command} {note}"}, **fields
        )

    long = "word " * 9000
    for name, content, output, is_denied in (
        ("a", "x\ny\n", "x\ny\n", False),
        ("b", "v\nw\n", "The command runs in the background.", True),
        ("c", long, long, True),
    ):
        note = project.root / f"{name}.md"
        note.write_text(content)
        shell("PostToolUse", "cat", tool_response=response(output))
        assert ("not seen" in shell("PreToolUse", "echo x >")) == is_denied


def test_gemini_gets_no_at_sign_that_would_attach_a_file(project):
    project.index.write_text("- ssh deploy@prod, 2 @ 5, a\\@b\n")
    said = json.loads(hook(project, "gemini", "SessionStart"))["hookSpecificOutput"]["additionalContext"]
    assert "- ssh deploy\\@prod, 2 @ 5, a\\@b\n" in said


def test_an_agent_in_anothers_shell_writes_under_its_own_session(project, served):
    env = {"CLAUDE_CODE_SESSION_ID": "outer", "COPILOT_AGENT_SESSION_ID": "inner"}
    with connect(served, cwd=project.cwd, env=env, name="copilot-cli") as copilot:
        copilot("edit", id="a", append="more")
    assert project.client.history(limit=1)["commits"][0]["actor"] == "inner"


def test_a_failed_gemini_read_counts_as_nothing_seen(project):
    note = project.root / "a.md"
    failure = {"llmContent": "a\n", "error": {"type": "path_not_in_workspace"}}
    tool_input = {"file_path": str(note)}
    hook(
        project, "gemini", "PostToolUse", tool_name="read_file", tool_input=tool_input, tool_response=failure
    )
    assert "not seen" in write(project, "gemini", "PreToolUse", note)


def test_geminis_own_store_is_found_protected_and_has_no_budget(project, served):
    long = INDEX + "".join(f"- fact {number}\n" for number in range(300))
    files = {**TWO_NOTES, "MEMORY.md": long, "skills/draft/SKILL.md": "Not approved yet.\n"}
    root = served.make_store(".gemini/tmp/shop/memory", files)
    assert str(root) in served.memctl("audit", "--everywhere", "--json").stdout
    [listed] = (each for each in served.json("stores")["stores"] if each["path"] == str(root))
    assert (listed["name"], listed["origin"]) == ("gemini-shop", "agent")
    assert served.json("audit", "--store", "gemini-shop")["verdict"].endswith("Nothing needs fixing.")

    start = {"transcript_path": str(root.parent / "chats/session.jsonl")}
    hook(project, "gemini", "SessionStart", **start)
    assert write(project, "gemini", "PreToolUse", root / "MEMORY.md") == ""
    write(project, "gemini", "PostToolUse", root / "MEMORY.md")
    (root / "MEMORY.md").write_text("")
    assert "memory was lost" in hook(project, "gemini", "SessionStart", **start, session_id="next")


def test_geminis_first_write_makes_its_store_known(project, served):
    index = served.home / ".gemini/tmp/new/memory/MEMORY.md"
    assert write(project, "gemini", "PreToolUse", index) == ""
    assert "try again" in write(project, "gemini", "PreToolUse", index, session_id="other")
    index.parent.mkdir(parents=True)
    index.write_text("- a fact\n")
    write(project, "gemini", "PostToolUse", index)
    assert served.json("show", "MEMORY", "--store", "gemini-new")["text"] == "- a fact\n"


def test_gemini_may_overwrite_a_note_that_it_wrote_before_its_index(project, served):
    root = served.home / ".gemini/tmp/early/memory"
    root.mkdir(parents=True)
    for name in ("first.md", "MEMORY.md", "first.md"):
        assert write(project, "gemini", "PreToolUse", root / name) == ""
        (root / name).write_text("- a fact\n")
        write(project, "gemini", "PostToolUse", root / name)


def test_geminis_store_is_found_in_a_home_of_its_own(box):
    root = box.make_store("other/.gemini/tmp/shop/memory")
    env = {"GEMINI_CLI_HOME": str(box.home / "other"), "MEMD_AUTOSTART": "1"}
    wait_for(lambda: "records" in box.json("list", "--store", "gemini-shop", env=env))
    unseen = box.make_store("third/.gemini/tmp/blog/memory")
    assert box.client(unseen).status()["name"] == "gemini-blog"
    assert box.client("gemini-shop").status()["store"] == str(root)


def test_an_mcp_call_is_recorded_under_the_session_that_its_hook_named(project, served):
    change = {"id": "a", "append": "é", "wait_for_previous": True}
    with (
        connect(served, cwd=project.cwd, name="gemini-cli") as gemini,
        connect(served, cwd=project.cwd) as other,
    ):
        hook(project, "gemini", "PreToolUse", tool_name="mcp_memd_edit", tool_input=change)
        other("edit", **change)
        gemini("edit", id="b", append="another session's")
        gemini("edit", **change)
        gemini("edit", **change)
    actors = [each["actor"] for each in project.client.history(limit=4)["commits"]]
    assert actors[::-1] == ["some-editor", "gemini-cli", f"s-{project.cwd.name}", "gemini-cli"]
