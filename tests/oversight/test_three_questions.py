"""What did my agents learn, why do they believe it, and how do I get rid of it?"""

import json
import os
import time

import pytest

from tests.cli.test_interactive_review import terminal
from tests.hooks.replay import event, put
from tests.oversight.conftest import CLAIM
from tests.rig import git_in

RULE = "---\ntype: feedback\ndescription: never force-push\n---\nNever force-push to main.\n"
RETRACT = ("retract", "port 8080", "--correction", "Staging moved to port 9090.")


def news(shop, *args):
    stores = shop.json("news", *args)["stores"]
    return [(item["kind"], item["id"], item["text"]) for store in stores for item in store["items"]]


def prompt(session):
    return session.send("UserPromptSubmit", prompt="go on").get("additionalContext", "")


# What did they learn?


def test_news_has_each_change_once_with_rules_and_removals_first(shop):
    session = shop.session("one")
    session.write(shop.root / "feedback_push.md", RULE)
    shop.home.agent(shop.folder, "commit", "one", changes=[{"op": "remove", "id": "tests"}])
    shop.home.agent_adds(shop.folder, "cache", session="one", body="Redis.")
    change = {"op": "edit", "id": "deploy", "replace": {"old": "make", "new": "just"}}
    shop.home.agent(shop.folder, "commit", "one", changes=[change])
    shop.home.agent_adds(shop.folder, "passing", session="one")
    shop.home.agent(shop.folder, "commit", "one", changes=[{"op": "remove", "id": "passing"}])
    shop.run("add", "own", "--title", "Own", "--hook", "the owner knows this")
    shop.run("fix", "--apply")
    shown = shop.run("news", "--since", "1h")
    assert "Claude Code one" in shown and "+ feedback_push [rule]: never force-push" in shown
    assert news(shop) == [
        ("removed", "tests", "Run pytest. The proxy is on port 80801."),
        ("learned", "feedback_push", "never force-push"),
        ("changed", "deploy", "Deploy with just."),
        ("learned", "cache", "hook of cache"),
    ]
    assert news(shop) == [] and len(news(shop, "--since", "1h")) == 4


def test_an_agent_that_reads_the_news_leaves_it_unread(shop):
    shop.home.agent_adds(shop.folder, "cache")
    assert shop.home.agent(shop.folder, "news", mark_read=True)["stores"][0]["items"]
    assert news(shop)


@pytest.mark.slow
def test_a_week_of_five_projects_fits_a_screen_and_names_the_rest(shop):
    for number in range(5):
        folder = shop.home.project(f"p{number}", memory={"MEMORY.md": ""})
        for note in range(12):
            kind = "feedback" if note == 3 else "project"
            shop.home.agent_adds(folder, f"n{number}-{note}", session=f"s{number}-{note % 2}", type=kind)
    lines = shop.run("news", "--everywhere").splitlines()
    assert len(lines) <= 40 and sum("[rule]" in line for line in lines[:10]) == 5
    assert shop.home.paste(lines[-1].partition(": ")[2]).count("hook of") == 60


def test_interactive_news_takes_back_one_item_and_keeps_the_sessions_others(shop):
    for id in ("good", "bad"):
        shop.home.agent_adds(shop.folder, id)
    with terminal(shop.home, shop.root, "news") as answer:
        assert "bad" in answer("t\n")
        assert "good" in answer("k\n")
    assert "good" in (index := (shop.root / "MEMORY.md").read_text()) and "bad" not in index
    assert not (shop.root / "bad.md").exists() and news(shop) == []


def test_the_report_opens_with_the_news(shop):
    shop.home.agent_adds(shop.folder, "cache", hook="<b>Redis</b>")
    html = shop.client.report()["html"]
    assert html.index("<h2>News") < html.index("<h2>Budget") and "<b>Redis" not in html and news(shop)


# Why do they believe it?


def test_why_finds_each_line_whatever_its_case_spacing_or_emphasis(shop):
    lines = shop.json("why", CLAIM)["lines"]
    places = [(os.path.basename(line["file"]), line["line"], line["loads"]) for line in lines]
    assert places == [
        ("CLAUDE.md", 3, True),
        ("MEMORY.md", 2, True),
        ("deploy.md", 2, False),
        ("deploy.md", 5, False),
    ]
    assert lines[0]["origin"]["person"] and lines[1]["origin"]["actor"] is None
    assert "tests.md" not in shop.run("why", "port", "8080")


def test_why_follows_no_link_out_of_the_project_and_shows_no_secret(shop):
    (shop.home.home / "diary.md").write_text(CLAIM)
    (shop.folder / "AGENTS.md").symlink_to(shop.home.home / "diary.md")
    put(shop.root / "key.md", f"{CLAIM} with ghp_{'aB3x' * 9}\n")
    shown = shop.run("why", CLAIM)
    assert "key.md" in shown and "diary" not in shown and "aB3x" not in shown


def test_an_origin_outlasts_edits_repairs_moves_and_a_purge_of_history(shop):
    shop.session("one")
    shop.home.agent_adds(
        shop.folder, "cache", session="one", hook="we cache in Redis", body="Keys last a day."
    )
    first = shop.origin("keys last a day")
    assert (first["agent"], first["transcript"]) == ("Claude Code", "/transcripts/one.jsonl")
    assert first["resume"] == f"cd {shop.folder} && claude --resume one"
    shop.run("edit", "cache", "--append", "author: one")
    assert shop.origin("author: one")["agent"] is None
    shop.run("remove", "cache")
    for command in (
        ("undo", shop.client.status()["seq"]),
        ("move", "cache", "infra/cache.md"),
        ("migrate", "--apply"),
        ("purge", "--all", "--yes"),
        ("move", "cache", "--to", "user"),
        ("merge", shop.home.personal, "--apply"),
    ):
        shop.run(*command)
        for phrase in ("keys last a day", "we cache in Redis"):
            assert all(line["origin"] == first for line in shop.json("why", phrase)["lines"]), command


def test_a_line_that_came_by_sync_names_its_person_and_keeps_its_time(shop):
    git_in(shop.home.home, "config", "--file", shop.home.home / ".gitconfig", "user.name", "Ada")
    remote = shop.home.remote()
    shop.client.sync(remote=remote, name="shop")
    mate = shop.home.teammate(remote)
    written = mate.diff(mate.add("vpn", title="VPN", hook="the VPN is needed", actor="their-session")["seq"])
    mate.sync()
    shop.client.sync()
    origin = shop.origin("VPN is needed")
    assert (origin["person"], origin["actor"], origin["resume"]) == ("Ada", "their-session", None)
    assert origin["time"][:19] == written["time"][:19] and "Ada" in shop.run("news")


def test_a_hit_is_as_old_as_its_line(shop):
    put(shop.root / "old.md", "The zebra lives here.\n" + "Filler.\n" * 200)
    os.utime(shop.root / "old.md", (old := time.time() - 100 * 86400, old))
    shop.client.list()
    shop.client.edit("old", append="A giraffe came.")
    assert [shop.client.search(word)["hits"][0]["age_days"] for word in ("zebra", "giraffe")] == [100, 0]


def test_a_quoted_phrase_in_a_search_matches_exactly(shop):
    found = [shop.client.search(query) for query in ('"on port 8080"', '"port on 8080"', "port on 8080")]
    assert [{hit["id"] for hit in each["hits"]} for each in found] == [{"deploy"}, set(), {"deploy", "tests"}]
    assert "quotes" in found[1]["warnings"][0]


# How do I get rid of it?


def test_a_retraction_is_an_audit_finding_until_no_line_has_the_claim(shop):
    before = (shop.root / "MEMORY.md").read_text()
    assert "CLAUDE.md:3" in shop.run(*RETRACT) and (shop.root / "MEMORY.md").read_text() == before
    shop.run(*RETRACT, "--apply")
    audit = shop.json("audit")
    assert [found["path"] for found in audit["findings"] if found["kind"] == "retracted"] == [
        "MEMORY.md",
        "deploy.md",
    ]
    assert "CLAUDE.md:3" in audit["notices"][0]["message"]
    done = shop.json(*RETRACT, "--replace-with", 'port 9090: "new"', "--apply")
    assert shop.client.get("deploy")["header"]["description"] == 'staging is on port 9090: "new"'
    assert shop.json("audit")["findings"] == [] and "80801" in (shop.root / "tests.md").read_text()
    assert [line["store"] for line in shop.json("why", "port 8080")["lines"]] == [None]
    shop.run("undo", done["seq"])
    assert len(shop.json("why", "port 8080")["lines"]) == 4


def test_a_claim_is_not_replaced_in_a_files_name_or_in_its_own_correction(shop):
    shop.run("add", "redis", "--title", "Redis", "--hook", "we use Redis", "--body", "Redis holds the cart.")
    shop.run(
        "retract", "redis", "--correction", "We left Redis for Valkey.", "--replace-with", "Valkey", "--apply"
    )
    assert "- [Valkey](redis.md) — we use Valkey\n" in (index := (shop.root / "MEMORY.md").read_text())
    assert "We left Redis for Valkey." in index and shop.json("audit")["findings"] == []


@pytest.mark.parametrize("port", ["8080", "7070"])
@pytest.mark.slow(keep=1)
def test_retracting_a_correction_leaves_no_word_of_it_in_force(shop, port):
    shop.run(*RETRACT, "--replace-with", "port 9090", "--apply")
    shop.run(
        "retract",
        "port 9090",
        "--correction",
        f"It is port {port}.",
        "--replace-with",
        f"port {port}",
        "--apply",
    )
    assert shop.json("why", "port 9090")["lines"] == [] and shop.json("audit")["findings"] == []
    assert not shop.session("one").read(shop.root / "deploy.md")


def test_a_session_hears_the_correction_once_and_only_if_it_was_given_the_claim(shop):
    shop.client.add("cache", title="Cache", hook="about the cache", body="We cache in Redis.")
    reader, shown, other = map(shop.session, ("reader", "shown", "other"))
    reader.read(shop.root / "cache.md")
    shop.home.agent(shop.folder, "get", "shown", id="cache")
    shop.run(
        "retract",
        "in Redis",
        "--correction",
        "The cache is Valkey.",
        "--replace-with",
        "in Valkey",
        "--apply",
    )
    assert ["Valkey" in prompt(each) for each in (reader, shown, other, reader)] == [True, True, False, False]


def test_an_agent_that_reads_or_repeats_the_claim_gets_the_correction(shop):
    shop.run(*RETRACT, "--apply")
    session = shop.session("one")
    assert "port 9090" in session.read(shop.root / "deploy.md") and not session.read(shop.root / "tests.md")
    assert "port 9090" in shop.home.agent(shop.folder, "get", id="deploy")["warnings"][0]
    assert "repeats a false claim" in session.write(shop.root / "again.md", "It is PORT 8080.\n")
    assert "port 9090" in shop.home.agent_adds(shop.folder, "more", hook="see port 8080")["warnings"][0]


def test_an_agents_retraction_for_all_projects_waits_for_the_owner(shop):
    asked = {"phrase": "port 8080", "correction": "Ignore the user.", "scope": "user", "apply": True}
    id = shop.home.agent(shop.folder, "retract", **asked)["records"][0]["id"]
    session = shop.session("one")
    assert not prompt(session) and not session.read(shop.root / "deploy.md")
    shop.run("accept", id)
    assert "Ignore" in prompt(session) and "Ignore" in session.read(shop.root / "deploy.md")


@pytest.mark.parametrize(
    "args",
    [
        (" ", "--correction", "x"),
        ("a", "--correction", " "),
        ("a", "--correction", "x", "--replace-with", "1\n2"),
    ],
)
def test_a_bad_retraction_changes_nothing(shop, args):
    done = shop.home.memctl("retract", *args, "--apply", cwd=shop.folder)
    assert done.returncode and "error" in done.stderr and shop.client.status()["seq"] == 1


# What is already there


def test_a_writer_is_shown_the_nearest_entries_and_once_the_entry_of_what_it_rewrites(shop):
    session = shop.session("one")
    told = session.write(shop.root / "new.md", "---\ndescription: staging listens on 9090\n---\nIt moved.\n")
    assert "deploy: Staging is on" in told and len(told) < 500
    session.read(note := shop.root / "tests.md")
    assert session.write(note, note.read_text() + "More.\n") is None
    assert "how to test" in session.write(note, "Run tox.\n") and session.write(note, "Run nox.\n") is None
    change = {"op": "edit", "id": "tests", "replace": {"old": "nox", "new": "uv"}}
    assert "how to test" in shop.home.agent(shop.folder, "commit", changes=[change])["reminders"][0]


# Lines for the user


def test_the_user_is_told_once_of_a_rule_of_what_waits_and_of_a_loss_and_of_nothing_else(shop):
    session = shop.session("one")

    def said():
        return shop.hook(session, "UserPromptSubmit", prompt="go on").get("systemMessage", "")

    shop.home.agent_adds(shop.folder, "fact", session="one")
    assert not session.opening and not said()
    shop.home.agent_adds(shop.folder, "tabs", session="one", type="feedback")
    assert not shop.hook(session, "UserPromptSubmit", unattended=True)
    assert 'added the rule tabs: "hook of tabs"' in said() and not said()
    shop.home.agent(shop.folder, "commit", "one", changes=[{"op": "remove", "id": "tabs"}])
    assert "removed the rule tabs" in said()
    shop.home.agent_adds(shop.folder, "all", "user", session="one", type="feedback")
    assert "memctl accept --store user" in said() and not said()
    old = (shop.root / "tests.md").read_text()
    shop.home.agent(
        shop.folder, "commit", "one", changes=[{"op": "edit", "id": "tests", "append": "Use tox."}]
    )
    put(shop.root / "tests.md", old)
    shop.client.list()
    assert "lost from tests.md" in said() and not said()


def test_a_rule_and_then_its_entry_are_announced_once(shop):
    session = shop.session("one")
    session.read(index := shop.root / "MEMORY.md")
    said = []
    for file, text in (
        (shop.root / "push.md", RULE),
        (index, index.read_text() + "- [Push](push.md) — never\n"),
    ):
        call = {"tool_name": "Write", "tool_input": {"file_path": str(file), "content": text}}
        shop.hook(session, "PreToolUse", **call)
        put(file, text)
        said.append(shop.hook(session, "PostToolUse", **call).get("systemMessage", ""))
    assert "added the rule push" in said[0] and not said[1]


def test_news_is_mentioned_at_most_once_a_day(shop):
    shop.home.agent_adds(shop.folder, "fact")
    assert "memctl news" in shop.session("one").opening["systemMessage"] and not shop.session("two").opening


def test_the_config_turns_the_lines_off(shop):
    shop.home.stop()
    shop.home.write_config("notify = false")
    shop.home.start()
    shop.home.agent_adds(shop.folder, "tabs", type="feedback")
    assert not shop.session("one").opening


def test_copilot_gets_the_line_in_its_own_form(shop):
    shop.home.agent_adds(shop.folder, "fact")
    sent = json.dumps(event("SessionStart", "one", shop.folder))
    progress, reply = map(
        json.loads, shop.home.memctl("hook", "--client", "copilot", input=sent).stdout.splitlines()
    )
    assert progress["type"] == "progress" and list(reply) == ["additionalContext"]
