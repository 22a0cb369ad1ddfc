"""A rule arrives when it applies, and every agent has the rules."""

import json
import signal

import pytest

from memd.agents import cues as matching
from memd.markdown.text import decode
from memd.store.checks import contents
from memd.store.model import cues
from memd.store.model.document import describe
from tests.boundaries.home import Home
from tests.hooks.replay import Session, event, put
from tests.rig import git_in

FILES = {
    "MEMORY.md": "- [Stash](stash.md) — never use git stash in a worktree\n",
    "stash.md": "It is shared.\n",
    "push.md": '---\ndescription: Never force-push\nwhen: ["git push --force", "db/migrate/**"]\n---\n'
    "Ask first.\n",
}


@pytest.fixture
def home():
    with Home() as home:
        home.start()
        home.shop = home.project("shop", memory=FILES)
        home.root = home.memory_of(home.shop)
        yield home


def hook(home, name, session="s", client="claude", **fields):
    """What the real `memctl hook` says to the model."""
    sent = json.dumps(event(name, session, home.shop, **fields))
    output = json.loads((home.memctl("hook", "--client", client, input=sent).stdout or "{}").splitlines()[-1])
    own = output.get("hookSpecificOutput", output)
    return own.get("permissionDecisionReason") or own.get("additionalContext") or own.get("reason") or ""


def shell(home, name, command, **fields):
    return hook(home, name, tool_name="Bash", tool_input={"command": command}, **fields)


def file_tool(home, name, tool, path, **fields):
    return hook(home, name, tool_name=tool, tool_input={"file_path": str(home.shop / path)}, **fields)


def note(text, name="note"):
    return describe(name, f"{name}.md", text.encode(), 0)


@pytest.mark.parametrize(
    ("when", "command", "matches"),
    [
        ("git push --force", "cd a && X=1 sudo git -C b push origin main --force 2>&1", True),
        ("git push --force", "git push --force-with-lease; git push", False),
        ("git push --force", "echo 'git push --force'; cat <<E\ngit push --force\nE", False),
        ("git push --force", "bash -c 'git push --force'", True),
        ("rm -rf", "/bin/rm -f -r x", True),
        ("npm run build", "npm build", True),
        ("scripts/deploy.sh", "bash ./scripts/deploy.sh prod", True),
        ("pytest -x", "uv run python -m pytest -xq", True),
        ("a (b|c)+", "a b", False),
        ("git push --force", "timeout -s KILL 1.5m git push --force", True),
        ("git push --force", "sudo -u me git push --force", True),
        ("git push --force", "if true; then sudo bash -c 'git push --force'; fi", True),
        ("git push --force", "sudo echo git push --force", False),
        ("kubectl delete", "kubectl -n prod delete pod x", True),
        ("kubectl delete", "kubectl -n prod get delete", False),
        ("kubectl delete", "kubectl --context=prod get delete", False),
        ("docker compose down -v", "docker compose -f x.yml down -v", True),
        ("rm -rf", "ls | xargs rm -rf", True),
        ("rm -rf", "ls | xargs -I {} rm -rf {}", True),
        ("ssh prod", "ssh -i k prod", True),
        ("ssh prod", "ssh -v prod", True),
        ("ssh prod", "ssh -i k test prod", False),
        ("npm run build", "npm --prefix web run build", True),
        ("manage.py", "python -m black manage.py", False),
        ("git reset --hard*", "git reset --hard HEAD", True),
        ("git reset --hard*", "git reset --soft HEAD", False),
        ("git rebase *", "git rebase", True),
        ("npm publish:*", "npm publish", True),
        ("rails db:*", "rails db:drop", True),
        ("aws s3 rm s3://prod/*", "aws s3 rm s3://prod/a/b", True),
        ("aws s3 rm s3://prod/*", "aws s3 rm s3://test/a", False),
        ("python -m pytest", ".venv/bin/python3 -m pytest -q", True),
        ("python -m pytest", "python -m mypy", False),
        ("sudo rm", "sudo -u me rm x", True),
        ("sudo rm -rf", "rm -rf x", False),
        ("git -c core.hooksPath=x commit", "git commit", False),
        (
            "RAILS_ENV=production rails db:migrate",
            "env RAILS_ENV=production bundle exec rails db:migrate",
            True,
        ),
        ("RAILS_ENV=production rails db:migrate", "RAILS_ENV=test rails db:migrate", False),
        ("RAILS_ENV=production rails db:migrate", "rails db:migrate", False),
    ],
)
def test_a_command_matches_by_its_words_and_flags(when, command, matches):
    found = [cue for cue in cues.of_value(when) if cue.kind == "command"]
    assert matches == any(
        matching.matches_command(*cue[:2], each) for cue in found for each in matching.commands_in(command)
    )


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("db/migrate/**", "db/migrate/2026/a.sql", True),
        ("db/migrate/", "db/migrate/a.sql", True),
        ("db/migrate/**", "old/db/migrate/a.sql", False),
        ("*.sql", "db/a.sql", True),
        ("src/*", "src/a/b", False),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", True),
        ("./.env", ".env", True),
        ("./.env", "x/.env", False),
        ("./build/", "x/build/a", False),
        ("/config/prod.yml", "config/prod.yml", True),
        ("/config/prod.yml", "x/config/prod.yml", False),
        ("docs/My Notes.md", "docs/My Notes.md", True),
        ("My Notes.md", "docs/My Notes.md", True),
        ("app/(shop)/**", "app/(shop)/page.tsx", True),
        ("**/justfile", "justfile", True),
        ("*a" * 100 + "b", "a" * 250, False),
    ],
)
def test_a_path_matches_by_its_stars(glob, path, matches):
    found = [cue.text for cue in cues.of_value(glob) if cue.kind == "path"]
    assert found and any(matching.matches_path(each, path) for each in found) == matches


@pytest.mark.parametrize(
    ("when", "advice"),
    [
        ('["Bash(git rebase:*)"]', "inside the brackets"),
        ("git stash, git clean", "each item by itself"),
        ('["src/**/*.{ts,tsx}"]', "each item by itself"),
        ("[*.lock, helm upgrade]", "Quote each item"),
        ("\n  - *.lock\n  - helm upgrade", "Quote each item"),
        ("\n  - command: git stash", "Quote each item"),
        ("|\n  git stash\n  git clean", "Give a list"),
        ("justfile", "`**/justfile`"),
        ("git log | head -5", "the one command"),
        ("git add -A && git commit", "the one command"),
        ("./a.sh > out.txt", "the one command"),
        ("log?.txt", "only `*` and `**`"),
        ("../api/**", "top folder"),
        ("rm:*", "too broad"),
        ("git * *", "too broad"),
        ("'* --force'", "too broad"),
        ("CI=1", "too broad"),
    ],
)
def test_what_cannot_be_matched_as_written_does_not_fire_and_its_writer_is_told(when, advice):
    text = f"---\nwhen: {when}\n---\n"
    assert cues.stated(note(text)) == []
    assert advice in contents.broad_cues(contents.File(note(text), decode(text.encode())), None)


@pytest.mark.parametrize(
    ("text", "name", "derived"),
    [
        ("---\ndescription: no git stash; run cache:reset\n---\n", "n", ["git\tstash", "cache:reset"]),
        ("---\ndescription: see `git status`, `make` and `a/b.md`\n---\n", "n", []),
        ("Run `npm run lint -- <file> --fix`.\n\nThen `make all`.", "feedback_n", ["npm\tlint\t--fix"]),
        ("Intro.\n\nNever `git rebase main`.", "feedback_rebase", ["git\trebase\tmain"]),
        ("Run `make all`.", "project_n", []),
        ("---\ndescription: ran `make all`\n---\n", "session-2026-01-02", []),
    ],
)
def test_cues_are_derived_from_a_notes_words(text, name, derived):
    doc = note(text, name)
    assert [cue.text for cue in cues.derived(doc, None, doc.body_in(text))] == derived


def test_a_stated_command_is_stopped_once_a_session_and_again_after_compaction(home):
    hook(home, "SessionStart")
    assert "Never force-push. Ask first. (note push)" in shell(home, "PreToolUse", "git push -v --force")
    assert not shell(home, "PreToolUse", "git push -v --force") and not shell(
        home, "PreToolUse", "git push --force"
    )
    assert shell(home, "PreToolUse", "git push --force", session="other")
    hook(home, "SessionStart", source="compact")
    assert shell(home, "PreToolUse", "git push --force")
    assert home.client(home.root).trace()["cues"] == [
        {"id": "push", "stops": 3, "reminders": 0, "sent_again": 1}
    ]


def test_a_file_gets_the_sentence_when_it_is_read_or_else_stops_its_first_write(home):
    hook(home, "SessionStart")
    assert "Ask first" in file_tool(home, "PostToolUse", "Read", "db/migrate/1.sql")
    assert not file_tool(home, "PreToolUse", "Edit", "db/migrate/1.sql")
    assert not file_tool(home, "PreToolUse", "Write", "old/db/migrate/1.sql", session="other")
    assert [
        bool(file_tool(home, "PreToolUse", "Write", "db/migrate/2.sql", session="other")) for _ in "12"
    ] == [True, False]
    patch = {"command": "*** Begin Patch\n*** Add File: db/migrate/3.sql\n+x\n*** End Patch"}
    assert "Ask first" in hook(
        home, "PreToolUse", "third", "codex", tool_name="apply_patch", tool_input=patch
    )


def test_a_derived_cue_never_stops_and_reminds_once(home):
    hook(home, "SessionStart")
    assert not shell(home, "PreToolUse", "git stash pop")
    assert ["(note stash)" in shell(home, "PostToolUse", "git stash pop") for _ in "12"] == [True, False]
    assert "stash reminds" in home.memctl("brief", "--command", "git stash", cwd=home.shop).stdout


def test_what_matches_no_cue_does_not_reach_the_daemon(home):
    hook(home, "SessionStart")
    home.freeze()
    for name in ("PreToolUse", "PostToolUse"):
        shell(home, name, "git push && make; timeout 9 sudo -u me git -C a push")
        file_tool(home, name, "Write" if name == "PreToolUse" else "Read", "src/a.py")
    home.daemon.send_signal(signal.SIGCONT)
    assert "hook_fault" not in [line["event"] for line in home.log()]


def test_a_cue_holds_at_once_only_in_its_scopes_and_only_once_accepted(home):
    home.agent_adds(home.shop, "make", set={"when": ["make clean"]})
    home.agent_adds(home.shop, "all", "user", set={"when": ["make all"]})
    assert shell(home, "PreToolUse", "make clean") and not shell(home, "PreToolUse", "make all")
    home.json("accept", "all", cwd=home.shop)
    home.shop = home.project("blog")
    assert not shell(home, "PreToolUse", "make clean", session="b")
    assert "scope user" in shell(home, "PreToolUse", "make all", session="b")


def test_a_broad_cue_is_a_finding_and_does_not_fire(home):
    assert "too broad" in home.agent_adds(home.shop, "wide", set={"when": ["git", "**"]})["warnings"][0]
    assert home.client(home.root).audit()["findings"][-1]["kind"] == "broad_cue"
    assert not shell(home, "PreToolUse", "git log") and not file_tool(home, "PreToolUse", "Write", "a.py")


def test_a_when_may_be_set_as_the_text_of_a_list_and_passes_to_a_successor(home):
    listed = '["git reset --hard", "x/**"]'

    def add(id, *options):
        home.json("add", id, "--title", id, "--hook", id, *options, cwd=home.shop)
        path = home.root / f"{id}.md"
        return note(path.read_text()).header.values

    first = add("a", "--set", f"when={listed}", "--set", f"other={listed}")
    assert (first["when"], first["other"]) == (json.loads(listed), listed)
    assert add("b", "--supersedes", "a")["when"] == json.loads(listed)
    assert "(note b)" in shell(home, "PreToolUse", "git reset --hard")
    assert add("c", "--supersedes", "b", "--set", "when=git gc")["when"] == "git gc"
    home.client(home.root).edit("c", set={"when": '["git am"]'})
    assert shell(home, "PreToolUse", "git am") and not shell(home, "PreToolUse", "git reset --hard")


def test_a_retracted_sentence_comes_with_its_correction(home):
    for phrase, correction in (("Never force-push", "Force is fine."), ("in a worktree", "It is safe now.")):
        home.json("retract", phrase, "--correction", correction, "--apply", cwd=home.shop)
    hook(home, "SessionStart")
    assert "Force is fine." in shell(home, "PreToolUse", "git push --force")
    assert "Force is fine." in file_tool(home, "PostToolUse", "Read", "db/migrate/1.sql")
    assert "It is safe now." in shell(home, "PostToolUse", "git stash")
    shown = home.memctl("brief", "--command", "git push --force", cwd=home.shop).stdout
    assert "Force is fine." in shown and "It is safe now." not in shown


@pytest.mark.parametrize(
    ("client", "before", "tool", "loss"),
    [
        ("gemini", "BeforeTool", "run_shell_command", "PreCompress"),
        ("copilot", "PreToolUse", "Bash", "PreCompact"),
    ],
)
def test_a_when_starts_afresh_after_an_event_of_compaction(home, client, before, tool, loss):
    def is_stopped():
        return bool(
            hook(home, before, client=client, tool_name=tool, tool_input={"command": "git push --force"})
        )

    hook(home, "SessionStart", client=client)
    assert [is_stopped(), is_stopped()] == [True, False]
    hook(home, loss, client=client, trigger="manual")
    assert [is_stopped(), is_stopped()] == [True, False]


def test_the_owner_sees_a_when_before_accepting_it(home):
    home.agent_adds(home.shop, "all", "user", type="reference", set={"when": ["make all", "*.mk"]})
    [waiting] = home.json("accept", cwd=home.shop)["waiting"]
    assert (waiting["kind"], waiting["when"]) == ("rule", ["make all", "*.mk"])
    assert "when: make all\nwhen: *.mk\n" in home.memctl("accept", cwd=home.shop).stdout


def test_a_path_applies_in_every_worktree_of_the_repository_and_in_no_other(home):
    hook(home, "SessionStart")
    git_in(home.shop, "worktree", "add", "../second")
    home.project("blog")
    assert not file_tool(home, "PreToolUse", "Write", "../blog/db/migrate/1.sql")
    assert file_tool(home, "PreToolUse", "Write", "../second/db/migrate/1.sql")


def test_only_an_agent_that_loads_the_index_itself_is_told_what_that_cuts(home):
    lines = "".join(f"- fact {number}\n" for number in range(210))
    put(home.root / "MEMORY.md", f"{lines}- [Tabs](feedback_tabs.md) — use tabs\n")
    put(home.root / "feedback_tabs.md", "Tabs.\n")
    home.client(home.root).list()
    assert "did not load" in hook(home, "SessionStart")
    for client in ("codex", "gemini"):
        given = hook(home, "SessionStart", client, client)
        assert "- [Tabs]" in given and "The index goes on" in given
        assert "over its budget" in given and "did not load" not in given


def test_the_config_turns_cues_off(home):
    hook(home, "SessionStart")
    home.stop()
    home.write_config("recall.cues = false")
    home.start()
    assert not shell(home, "PreToolUse", "git push --force") and not shell(home, "PostToolUse", "git stash")


def test_the_writer_of_a_rule_is_told_of_when_once(home):
    session = Session(home, "s", home.shop)
    told = [session.write(home.root / f"feedback_{name}.md", f"{name}\n") or "" for name in "xy"]
    assert ["`when:" in each for each in told] == [True, False]


def test_an_agent_with_little_room_gets_the_rules_and_all_of_its_room(home):
    lines = "".join(f"- fact {number} {'x' * 70}\n" for number in range(150))
    put(
        home.root / "MEMORY.md",
        f"# Memory\n\n## Facts\n{lines}\n## Rules\n- [Tabs](feedback_tabs.md) — use tabs\n",
    )
    put(home.root / "feedback_tabs.md", "Tabs.\n")
    home.client(home.root).list()
    given = hook(home, "SessionStart", client="codex")
    assert 9400 < len(given.encode()) <= 9500 and "## Rules\n- [Tabs]" in given and "fact 0 " in given
    assert "Codex" not in home.json("audit", cwd=home.shop)["verdict"]
    home.json("setup", "codex", "--yes", "--no-service")
    assert "Codex has room for only 11" in home.json("audit", cwd=home.shop)["verdict"]


@pytest.mark.parametrize(
    ("client", "prompt", "loss", "fields"),
    [
        ("gemini", "BeforeAgent", "SessionStart", {"source": "clear"}),
        ("gemini", "BeforeAgent", "PreCompress", {"trigger": "manual"}),
        ("copilot", "UserPromptSubmit", "PreCompact", {}),
    ],
)
@pytest.mark.slow(keep=1)
def test_the_index_comes_again_with_the_prompt_after_it_was_lost(home, client, prompt, loss, fields):
    assert "git stash" in hook(home, "SessionStart", client=client) and not hook(home, prompt, client=client)
    hook(home, loss, client=client, **fields)
    assert ["git stash" in hook(home, prompt, client=client) for _ in "12"] == [True, False]


def test_the_index_comes_with_the_first_prompt_after_a_slow_start(home):
    home.freeze()
    assert not hook(home, "SessionStart", client="codex")
    home.daemon.send_signal(signal.SIGCONT)
    assert ["git stash" in hook(home, "UserPromptSubmit", client="codex") for _ in "12"] == [True, False]


def test_a_rule_that_moves_to_a_team_is_still_given(home):
    home.json("add", "tabs", "--title", "Tabs", "--hook", "use tabs", "--type", "feedback", cwd=home.shop)
    home.json("move", "tabs", "--to", "team", cwd=home.shop)
    assert "use tabs" in hook(home, "SessionStart")


def test_the_trace_counts_the_tools_and_instructions(home):
    for client in ("claude", "codex"):
        hook(home, "SessionStart", client, client)
    chars = {each["session"]: each["chars"]["tools"] for each in home.client(home.root).trace()["sessions"]}
    assert 1000 < chars["claude"] < 2000 < 8000 < chars["codex"]
