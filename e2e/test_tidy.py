"""A real agent shortens the index: when `memctl tidy` asks it, and by itself in a session."""

import pytest

from e2e.sessions import Claude, Codex, Copilot, Gemini, OpenCode
from tests.sandbox import wait_for

RULE = "- [Tabs](tabs.md) — indent with tabs\n"
FACTS = [f"- Build {number} ran on agent @pool{number}.\n" for number in range(175)]
SHORT = "# Memory\n\n## Builds\n" + "".join(FACTS[:20])
FILES = {
    "MEMORY.md": SHORT + "".join(FACTS[20:]) + RULE,
    "tabs.md": "---\ntype: feedback\n---\nA body that only the note has.\n",
    "pin.md": "---\npinned: true\n---\nWhat a hook would add.\n",
}
SESSIONS = {
    "claude": Claude,
    "codex": Codex,
    "gemini": Gemini,
    "copilot": Copilot,
    "opencode1": lambda: OpenCode(1),
    "opencode2": lambda: OpenCode(2),
}
# No option takes these away. Codex's sandbox is read-only, and its search finds only a tool to ask the user.
REMAINING_TOOLS = {"codex": {"apply_patch", "tool_search"}, "opencode2": {"skill"}}

pytestmark = pytest.mark.timeout(600)


def tool_names(request):
    tools = [each for tool in request.get("tools") or () for each in tool.get("functionDeclarations", [tool])]
    return {tool.get("name") or tool.get("function", {}).get("name") or tool.get("type") for tool in tools}


def assert_filed(user):
    wait_for(lambda: "(MEMORY-overflow-1.md)" in user.index.read_text())
    page = (user.memory / "MEMORY-overflow-1.md").read_text()
    assert "## Builds\n" + "".join(FACTS[20:]) in page
    assert "lost" not in [each["kind"] for each in user.json("audit", cwd=user.project)["findings"]]


@pytest.mark.parametrize("agent", SESSIONS)
def test_tidy_asks_the_agent_once_with_no_tools_hooks_or_memory(user, agent):
    name = agent.rstrip("12")
    user.remember(FILES)
    user.set_up(name)
    if agent == "codex":
        user.trust_codex_hooks()
    if agent == "opencode1":
        user.prepare_opencode1()

    session = user.tidy(SESSIONS[agent](), name, getattr(user.programs, agent))
    assert session.opening.count(FACTS[7].strip()) == 1, "the index is in the prompt, and is not loaded too"
    assert "What a hook would add" not in session.opening
    assert tool_names(session.request) <= REMAINING_TOOLS.get(agent, set())
    assert session.answer(f"Here it is.\n<index>\n{SHORT}{RULE}</index>") == 0, session.output()
    assert session.model.requests.empty()
    assert user.index.read_text().startswith(SHORT + RULE)
    assert_filed(user)


def test_codex_is_asked_before_memd_is_set_up_for_it(user):
    user.remember(FILES)
    session = user.tidy(Codex(), "codex", user.programs.codex)
    assert session.answer(f"<index>\n{SHORT}{RULE}</index>") == 0, session.output()
    assert_filed(user)


def test_an_apology_changes_nothing(user):
    user.remember(FILES)
    session = user.tidy(Claude(), "claude", user.programs.claude)
    assert session.answer("I am sorry, but I cannot help with that.") != 0
    assert "is no index" in session.output()
    assert user.index.read_text() == FILES["MEMORY.md"]


def test_a_session_that_trims_the_index_has_the_rest_filed(user):
    user.remember(FILES)
    user.set_up("claude")
    claude = user.claude()
    grown = claude.call("Edit", file_path=str(user.index), old_string=RULE, new_string=f"{RULE}- One more.\n")
    assert "do not drop" not in grown.context.lower(), "memd contradicts Claude Code's own advice"

    assert claude.call("Read", file_path=str(user.index)).ok
    trimmed = claude.call("Write", file_path=str(user.index), content=SHORT)
    assert trimmed.ok, trimmed.text
    assert "are now in MEMORY-overflow-1.md" in trimmed.context
    assert "These rules no longer load" in trimmed.context and "indent with tabs" in trimmed.context
    assert_filed(user)

    assert claude.call("Edit", file_path=str(user.index), old_string=FACTS[0], new_string=RULE + FACTS[0]).ok
    claude.finish()
    assert RULE in user.index.read_text() and "(MEMORY-overflow-1.md)" in user.index.read_text()
    assert "duplicate" not in [each["kind"] for each in user.json("audit", cwd=user.project)["findings"]]
