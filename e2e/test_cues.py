"""Each agent on a terminal, with the permissions that `setup` gives: a `when`, a save, and the cost."""

import json

import pytest

from e2e.model import tool
from e2e.test_more_agents import DIALECTS
from e2e.test_prompts import AGENTS, prepare

RULE = '---\ndescription: Never print the system\nwhen: ["uname -s"]\n---\n'
ADDS = {
    "Codex": lambda **note: tool("mcp__memd__add", **note),
    "Gemini CLI": DIALECTS["gemini"].add,
    "Copilot CLI": DIALECTS["copilot"].add,
    "OpenCode 1": DIALECTS["opencode1"].add,
    "OpenCode 2": DIALECTS["opencode2"].add,
}


@pytest.mark.parametrize("name", AGENTS)
def test_it_is_stopped_once_and_saves_with_no_more_prompts(user, name):
    agent = AGENTS[name]
    root = prepare(user, agent).parent
    user.client(root).put("rule.md", RULE)
    session = agent.start(user)
    assert "Never print the system" in session.run(agent.shell("uname -s")).text
    assert "Linux" in session.run(agent.shell("uname -s")).text
    call = (
        ADDS[name](id="tabs", title="Tabs", hook="use tabs")
        if name in ADDS
        else agent.write(root / "tabs.md", "Tabs.\n")
    )
    if session.send(call):  # Copilot CLI asks about any write, and so does not ask more often.
        assert name == "Copilot CLI", session.output()[-1000:]
        session.agree()
        session.result(call)
        assert session.send(tool("create", path=str(user.project / "notes.md"), file_text="Tabs.\n"))
    assert (root / "tabs.md").exists(), session.result(call)


def test_memd_adds_little_to_the_first_request_of_claude_code(user, report):
    user.remember(
        {
            "MEMORY.md": "".join(f"- [N](n{n}.md) — a note\n" for n in range(20)),
            **{f"n{n}.md": f"{n}\n" for n in range(20)},
        }
    )
    sizes = []
    for _ in ("without", "with"):
        request = user.claude(allowed="Read").request
        sizes.append(len(json.dumps(request, separators=(",", ":"), ensure_ascii=False)))
        user.set_up("claude")
    report(f"memd adds {sizes[1] - sizes[0]:,} characters to Claude Code's first request")
    assert "lasting memory" in json.dumps(request) and sizes[1] - sizes[0] <= 2500
