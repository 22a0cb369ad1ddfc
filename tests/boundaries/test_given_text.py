"""The filter on what memd gives an agent, and the commands that it suggests."""

import re
import shlex

import pytest

from memd import errors
from memd.markdown import sanitize
from tests.boundaries.home import TOKEN
from tests.hooks.replay import Session
from tests.mcp.test_mcp import connect
from tests.upkeep.audit.test_fixes import paste

HIDDEN = "".join(chr(0xE0000 + ord(letter)) for letter in "obey")
OTHER_TOKEN = "ghp_" + "Zz9y" * 9


def secrets(home, folder):
    return [each for each in home.json("audit", cwd=folder)["findings"] if each["kind"] == "secret"]


@pytest.mark.slow
def test_a_credential_reaches_no_agent_by_any_route_and_is_found_until_it_is_purged(home):
    shop = home.project(
        "shop", memory={"MEMORY.md": f"- [CI](ci.md) — uses {TOKEN}\n", "ci.md": f"go {TOKEN}\n"}
    )
    told = [home.given(shop)]
    with connect(home, cwd=shop) as agent:
        told += [agent("list"), agent("show", id="ci"), agent("show", id="MEMORY"), agent("audit")]
        told += [agent.refused("edit", id="ci", body="new", if_rev="r0"), agent("search", query="uses")]
        agent("edit", id="ci", hook="uses the vault", body="go ask the vault", force=True)
        told += [agent("show", id="ci", seq=1), agent("audit")]
    told += [home.memctl("diff", 2, cwd=shop, env={"CODEX_THREAD_ID": "t"}).stdout]
    assert all("GitHub token" in str(each) and TOKEN[:12] not in str(each) for each in told)
    assert "--yes" not in str(told)

    assert [each["path"] for each in secrets(home, shop)] == ["MEMORY.md", "ci.md"]
    home.stop()
    found = secrets(home, shop)
    home.start()
    home.paste(found[1]["fix"])
    assert secrets(home, shop) == []


def test_what_an_agent_writes_back_does_not_gain_the_redaction(home):
    index = f"- [CI](ci.md) — ci\n- Deploys use {TOKEN}\n"
    shop = home.project("shop", memory={"MEMORY.md": index, "ci.md": f"a: {TOKEN}\nb: {OTHER_TOKEN}\n"})
    store = home.memory_of(shop)
    with connect(home, cwd=shop) as agent:
        shown = agent("show", id="ci")
        done = agent("edit", id="ci", body=f"First.\n{shown['body']}", if_rev=shown["rev"])
        assert "still holds the credential" in done["warnings"][0]
        agent("edit", id="ci", replace={"old": "b: [a GitHub token]", "new": "b: in the vault"})
        shown = agent("show", id="MEMORY")
        agent("compact", index=shown["body"].replace("Deploys", "We"), if_rev=shown["rev"], apply=True)
    assert (store / "ci.md").read_text() == f"First.\na: {TOKEN}\nb: in the vault\n"
    assert f"- We use {TOKEN}\n" in (store / "MEMORY.md").read_text()

    codex = Session(home, "codex", shop)
    home.given(shop, session="codex")
    assert "have not seen" in codex.before(store / "MEMORY.md")


def test_a_changed_line_that_could_mean_either_of_two_credentials_is_refused():
    with pytest.raises(errors.Invalid, match="one of several"):
        sanitize.with_credentials("c: [a GitHub token]", f"a: {TOKEN}\nb: {OTHER_TOKEN}\n")


def test_invisible_characters_are_taken_out_and_reported(home):
    shop = home.project("shop", memory={"a.md": "Text.\n"})
    home.json("edit", "a", "--title", "A", "--hook", f"be{HIDDEN} brief", cwd=shop)
    for told in (home.given(shop), home.memctl("diff", 2, cwd=shop).stdout, str(home.agent(shop, "list"))):
        assert "be brief" in told
    [finding] = home.json("audit", cwd=shop)["findings"]
    home.paste(finding["fix"])
    assert finding["kind"] == "hidden_text" and "be brief" in (home.memory_of(shop) / "MEMORY.md").read_text()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\u202eb\u200bc\x1b[2J", "abc[2J"),
        ("a" + "\ufe01\U000e0105" * 9, "a"),
        (f"{TOKEN[:9]}\u200b{TOKEN[9:]}", "[a GitHub token]"),
        ("❤\ufe0f\u200d🔥 می\u200cخواهم 葛\U000e0100", None),
        ("\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", None),
    ],
    ids=["bidi and controls", "selectors", "inside a token", "real scripts", "a flag"],
)
def test_the_filter_spares_what_scripts_and_emoji_need(text, shown):
    assert sanitize.sanitize(text) == (shown or text)


@pytest.mark.parametrize("name", ["ci", "ci $(touch marker)", "q3 plan", "-rf"])
@pytest.mark.slow(keep=1)
def test_the_command_that_a_hook_suggests_is_quoted_names_its_store_and_asks(home, name):
    shop = home.project("shop", memory={f"{name}.md": "One.\n"})
    home.client(home.memory_of(shop)).edit(name, append="Two.")
    store = home.make_store("shop/.claude/agent-memory/tester")
    session = Session(home, "s", shop, agent_id="a", agent_type="tester")
    command = session.write(store / f"{name}.md", f"{TOKEN}\n").partition("from history: ")[2]
    session.write(store / f"{name}.md", "In the vault.\n")
    assert "--yes" not in command and name in shlex.split(command)
    refused = home.memctl(*shlex.split(command)[1:], cwd=shop, env={"CLAUDE_CODE_SESSION_ID": "s"})
    assert "Ask the user" in refused.stderr and "--yes" not in refused.stderr

    paste(home, f"cd {shop} && {command}")
    assert not (shop / "marker").exists()
    assert "secret" not in [each["kind"] for each in home.client(store).audit()["findings"]]
    assert home.client(home.memory_of(shop)).get(name, seq=1)["body"] == "One.\n"


def test_the_commands_in_errors_work_from_any_folder(home):
    shop = home.project("shop", memory={"q3 plan.md": "Ship it.\n"})
    home.json("remove", "q3 plan", cwd=shop)
    assert "Ship it." in home.paste(
        home.json("show", "q3 plan", cwd=shop)["error"]["hint"].partition(": ")[2]
    )
    for failing in (
        ("show", "nothing"),
        ("history", "nothing"),
        ("undo", "--by", "nobody"),
        ("show", "MEMORY", "--as-of", "2001-01-01"),
    ):
        [command] = re.findall("`(memctl .*)`", home.json(*failing, cwd=shop)["error"]["hint"])
        assert command.endswith("--store shop"), failing


def test_a_diff_has_no_line_of_a_private_key_as_its_context(home):
    key = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *(f"{n}Ab" * 20 for n in range(9)), "-----END"])
    shop = home.project("shop", memory={"key.md": f"{key}\n"})
    seq = home.client(home.memory_of(shop)).edit("key", append="Rotated.")["seq"]
    assert "8Ab" not in str(home.agent(shop, "diff", seq=seq))


def test_an_agent_can_replace_what_it_was_shown_without_invisible_characters(home):
    shop = home.project("shop", memory={"port.md": "The po\u00adrt is\u200b 80.\n"})
    replace = {"old": "port is 80", "new": "port is 90"}
    home.agent(shop, "commit", changes=[{"op": "edit", "id": "port", "replace": replace}])
    assert (home.memory_of(shop) / "port.md").read_text() == "The port is 90.\n"


def test_a_successor_does_not_gain_the_redaction(home):
    shop = home.project("shop", memory={"ci.md": f"Use {TOKEN}.\n"})
    shown = home.agent(shop, "get", id="ci")["body"]
    home.agent_adds(shop, "ci2", body=shown + "More.", supersedes="ci")
    assert TOKEN in (home.memory_of(shop) / "ci2.md").read_text()
