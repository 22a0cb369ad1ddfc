import ast
import re
from pathlib import Path

import msgspec
import pytest

import memd
from memd import agents, protocol
from memd.agents import AGENTS
from memd.agents.base import Agent

SOURCE = Path(memd.__file__).parent

# memd's default store is Claude Code's memory folder, whichever agent is calling.
ALLOWED_FILES = ("projects/claude_code.py", "projects/resolve.py", "projects/trust.py", "system.py")
ALLOWED_CODE = (
    # The module that finds that folder, and the variables and request fields that move it.
    r"\bclaude_code\b",
    r"(?i)\bclaude_(config_dir|launch|(code_)?project_dir_name)\b",
    r"agents\.claude import LAUNCH_VARIABLES",
    # The stored `origin` of a store that was found there.
    r"(\b[oO]rigin\b|\bKnown\().*?'claude'",
    # A file name that is not a record, and a shell example in `--help`.
    r"'claude\.md'",
    r"\$CLAUDE_CODE_SESSION_ID",
)


def lines_that_name_an_agent(source):
    """Comments and docstrings do not count."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    found = []
    for line in ast.unparse(tree).splitlines():
        rest = line
        for pattern in ALLOWED_CODE:
            rest = re.sub(pattern, "", rest)
        if any(name in rest.lower() for name in AGENTS):
            found.append(line.strip())
    return found


def test_no_other_package_names_an_agent():
    sources = {str(path.relative_to(SOURCE)): path.read_text() for path in SOURCE.rglob("*.py")}
    assert set(ALLOWED_FILES) < sources.keys()
    found = {
        name: lines
        for name, source in sources.items()
        if not name.startswith(("agents/", *ALLOWED_FILES)) and (lines := lines_that_name_an_agent(source))
    }
    assert found == {}, "Declare what differs in memd/agents/base.py, and ask the agent."


@pytest.mark.parametrize(
    "code",
    [
        "if event.client.name == 'claude': pass",
        "if event.is_codex: pass",
        "CLIENTS = ('claude', 'codex')",
        "os.environ.get('CODEX_THREAD_ID')",
        "from memd.agents import codex",
    ],
)
def test_the_search_finds_code_but_not_comments(code):
    assert lines_that_name_an_agent(code)
    assert not lines_that_name_an_agent(f'"""{code}"""\n# {code}')


@pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)
def test_a_declaration_is_complete_and_consistent(agent):
    assert [name for name in Agent.__annotations__ if not hasattr(agent, name)] == []
    required = ["trimmed_input", "output", "files", "folder", "hooks_file", "mcp_file", "one_answer"]

    assert [name for name in required if getattr(type(agent), name) is getattr(Agent, name)] == []
    assert agent.hooks.keys() <= agent.events.keys()
    assert {tool for tools in agent.hooks.values() for tool in tools} <= agent.tools.keys()
    assert agent.hook_args == (("hook",) if agent is agents.DEFAULT else ("hook", "--client", agent.name))


@pytest.mark.parametrize(
    ("client", "transcript", "sender"),
    [
        (None, "/t/x.jsonl", "claude"),
        (None, None, "claude"),
        (None, "/t/rollout-1.jsonl", "codex"),
        ("claude", "/t/rollout-1.jsonl", "claude"),
        ("codex", "/t/x.jsonl", "codex"),
    ],
)
def test_the_sender_is_detected_only_when_the_hook_names_none(client, transcript, sender):
    assert agents.sender_of({"transcript_path": transcript}, client).name == sender


def test_the_hook_method_accepts_only_a_registered_agent():
    for client in (None, *AGENTS):
        assert msgspec.convert({"event": {}, "client": client}, protocol.Hook).client == client
    with pytest.raises(msgspec.ValidationError, match="client"):
        msgspec.convert({"event": {}, "client": "nobody"}, protocol.Hook)
