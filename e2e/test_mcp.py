"""One store for both agents."""

TABS = "- [Tabs](tabs.md) — indent with tabs, never spaces\n"


def test_each_agent_reads_the_note_of_the_other(user):
    user.set_up()
    user.trust_codex_hooks()
    codex, claude = user.codex(), user.claude()
    assert "mcp__memd__search" in [each["name"] for each in claude.request["tools"]]
    # Codex waits only a second for an MCP server, which is less than a cold host takes on a busy machine.
    assert "lasting memory" in codex.opening

    codex.call("mcp__memd__add", id="port", title="Port", hook="which port", body="Staging is on 8443.")
    assert claude.call("mcp__memd__add", id="day", title="Day", hook="which day", body="Ship on Tuesday.").ok
    assert "Staging is on 8443." in claude.call("mcp__memd__show", id="port").text
    assert "Ship on Tuesday." in codex.call("mcp__memd__show", id="day").text
    claude.finish()
    codex.finish()

    assert [commit["actor"] for commit in user.history("port")] == [codex.id]
    assert [commit["actor"] for commit in user.history("day")] == [claude.id]
    for opening in (user.claude().opening, user.codex().opening):
        assert "[Port](port.md) — which port" in opening
        assert "[Day](day.md) — which day" in opening


def test_codex_gets_the_index_once_its_hooks_are_trusted(user):
    user.remember({"MEMORY.md": TABS, "tabs.md": "Tabs.\n"})
    user.set_up()
    assert TABS.strip() not in user.codex().opening
    user.trust_codex_hooks()
    assert TABS.strip() in user.codex().opening
