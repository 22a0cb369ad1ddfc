"""What an agent hears of a note that cites a file that is gone."""

from tests.upkeep.citations.repository import Repository, note


def set_up(user):
    commit = Repository(user.project, "a/b.py").rename("a/b.py", "c/b.py")
    user.remember(
        {"MEMORY.md": "- [Cart](cart.md) — where totals are added\n", "cart.md": note("In `a/b.py`.")}
    )
    user.set_up()
    return f"cites `a/b.py`, renamed to `c/b.py` in {commit}"


def test_claude_code_hears_it_once_when_it_reads_the_note(user):
    line, claude = set_up(user), user.claude()
    assert line in claude.call("Read", file_path=str(user.memory / "cart.md")).context
    assert line not in claude.call("mcp__memd__show", id="cart").context


def test_the_review_prompt_leads_to_a_corrected_note(user):
    line, claude = set_up(user), user.claude(prompt="/mcp__memd__review")
    assert "Never renew a note that you have not checked." in claude.opening
    assert line in claude.call("mcp__memd__review").text
    assert line in claude.call("mcp__memd__show", id="cart").text
    assert claude.call("mcp__memd__edit", id="cart", replace={"old": "a/b.py", "new": "c/b.py"}).ok
    assert '"records":[]' in claude.call("mcp__memd__review").text
