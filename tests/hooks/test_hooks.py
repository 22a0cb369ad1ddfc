import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.hooks.replay import INDEX, Project, Session, event, put
from tests.sandbox import wait_for

LONG = "".join(f"- [N{n}](n{n}.md)\n" for n in range(230))


@pytest.fixture
def box(served):
    return served


def test_a_write_is_recorded_under_its_session_and_an_earlier_one_is_not(project):
    session = project.session()
    assert session.start() is None and not project.client.status()["managed"]
    (project.root / "a.md").write_text("from an editor\n")
    session.read(project.root / "a.md")
    assert "entry of a" in session.write(project.root / "a.md", "from the agent\n")
    told = [(commit["actor"], commit["source"]) for commit in project.client.history("a")["commits"]]
    assert told[:2] == [(session.name, "agent"), ("outside", "outside")]
    assert project.client.status()["managed"]


def test_sessions_that_race_on_the_index_lose_nothing(project):
    def save(number):
        session = project.session(f"racer{number}")
        while session.before(project.index, "Edit"):
            pass
        put(project.index, project.index.read_text() + f"line {number}\n")
        session.after(project.index, "Edit")

    with ThreadPoolExecutor(5) as pool:
        committed = pool.submit(project.client.edit, "MEMORY", append="line 4")
        list(pool.map(save, range(4)))
        committed.result()
    assert sorted(project.index.read_text().removeprefix(INDEX).splitlines()) == [
        f"line {n}" for n in range(5)
    ]


def test_a_lease_keeps_out_other_sessions_sub_agents_and_its_own_commits(project):
    holder = project.session()
    holder.start()
    assert holder.before(project.index) is None
    for other in (project.session("other"), project.session(agent_id="sub")):
        assert "try again" in other.before(project.index, patience=0.05)
        assert other.before(project.root / "a.md", "Edit") is None
        other.after(project.root / "a.md", name="PostToolUseFailure")
    with ThreadPoolExecutor() as pool:
        change = {"op": "edit", "id": "b", "hook": "later"}
        commit = pool.submit(project.client.call, "commit", changes=[change], session=holder.name)
        assert holder.before(project.index) is None
        put(project.index, INDEX + "mine\n")
        holder.after(project.index)
        commit.result()
    assert project.index.read_text() == INDEX.replace("second", "later") + "mine\n"


def test_a_maintainers_lease_lets_only_its_own_session_write(project):
    tidy = project.session("tidy")
    project.client.call("lease", id="MEMORY", session=tidy.name, actor="tidy-up")
    assert "tidy-up" in project.session().before(project.index, patience=0.05)
    tidy.write(project.index, INDEX + "tidied\n", "Edit")


def test_a_write_over_unseen_bytes_is_denied_until_they_are_read(project):
    session = project.session()
    session.start()
    project.client.add("c", title="C", hook="third")
    assert "Read it again" in session.before(project.index)
    session.write(project.index, project.index.read_text() + "an Edit may\n", "Edit")
    assert "Read it again" in session.before(project.index)
    session.read(project.index, content=INDEX)
    assert "Read it again" in session.before(project.index)
    session.read(project.index)
    session.write(project.index, project.index.read_text() + "now a Write may\n")
    session.write(project.index, project.index.read_text() + "and after its own Edit\n", "Edit")
    assert session.before(project.index) is None


def test_an_index_that_was_cut_at_load_must_be_read_to_its_end(box):
    project = Project(box, {"MEMORY.md": LONG} | {f"n{n}.md": "" for n in range(230)})
    session = project.session()
    assert "30 of its entries did not load (n200, " in session.start()
    assert "line 201" in session.before(project.index)
    session.read(project.index, offset=221)
    assert "line 201" in session.before(project.index)
    session.read(project.index, offset=150, limit=71)
    sub_agent = project.session(agent_id="sub")
    sub_agent.send("SubagentStart")
    assert "line 201" in sub_agent.before(project.index)
    sub_agent.read(project.index)
    sub_agent.send("SubagentStart")  # As when it is resumed.
    sub_agent.write(project.index, LONG)
    assert "over its budget" in session.write(project.index, LONG + "more\n")


def test_the_agent_is_told_what_it_broke_but_not_of_half_a_save(project):
    session, token = project.session(), "ghp_" + "aB3x" * 9
    session.start(), session.read(project.root / "a.md")
    assert session.write(project.root / "new.md", "---\ntype: project\n---\n") is None
    assert session.write(project.index, INDEX + "- [Next](next.md)\n") is None
    (project.root / "b.md").unlink()
    told = session.write(project.index, "")
    assert "dropped 1 entry" in told and "- [A](a.md) — first" in told
    told = session.write(project.root / "a.md", token)
    assert "GitHub token" in told and token not in told


def test_the_first_save_of_a_project_is_leased_and_left_alone(project):
    project.index.unlink()
    first, second = project.session("first"), project.session("second")
    assert first.start() is None and first.before(project.index) is None
    assert "try again" in second.before(project.index, patience=0.05)
    assert not project.index.exists()
    put(project.index, INDEX)
    first.after(project.index)
    assert second.before(project.index, "Edit") is None
    assert project.client.status()["managed"]


def test_strict_mode_names_the_tool_to_use(box):
    session = Session(box, "s")
    assert "`add`" in session.before(box.home / "strict/new.md", "Edit")
    assert (
        session.before(box.home / "strict/.hidden/x.md") is session.before(box.home / "elsewhere.md") is None
    )


def test_a_session_hears_nothing_of_a_due_review_and_codex_gets_the_index(box):
    project = Project(
        box, {"MEMORY.md": INDEX + "é" * 6000 + "\n", "a.md": "---\nconfirmed: 2020-01-01\n---\n"}
    )
    assert project.session().start() is None
    event = {"hook_event_name": "SessionStart", "session_id": "c", "cwd": str(project.cwd)}
    done = box.memctl("hook", "--client", "codex", input=json.dumps(event))
    given = json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
    assert INDEX in given and "The index goes on" in given and len(given.encode()) < 10_000


def test_a_patch_by_codex_is_recorded_under_its_session(box, project):
    patch = f"*** Begin Patch\n*** Update File: {project.root}/a.md\n@@\n-a\n+\ud83d\n*** End Patch"
    for name in ("PreToolUse", "PostToolUse"):
        event = {
            "hook_event_name": name,
            "session_id": "cx",
            "tool_name": "apply_patch",
            "tool_input": {"command": patch},
        }
        assert box.memctl("hook", input=json.dumps(event)).stdout == ""
        (project.root / "a.md").write_text("a\npatched\n")
    assert wait_for(lambda: project.client.history("a")["commits"])[0]["actor"] == "cx"


@pytest.mark.parametrize("line", ["*** Add File: {} \t", "  *** Add File: {}", "*** Delete File: {}\r"])
def test_space_around_a_patchs_header_does_not_hide_its_file(box, line):
    patch = f"*** Begin Patch\n{line.format(box.home / 'strict/MEMORY.md')}\n*** End Patch"
    sent = event("PreToolUse", "cx", box.home, tool_name="apply_patch", tool_input={"command": patch})
    assert '"deny"' in box.memctl("hook", "--client", "codex", input=json.dumps(sent)).stdout


def test_a_sub_agent_of_codex_gets_the_index(box, project):
    sent = event("SubagentStart", "cx", project.cwd, agent_id="sub", agent_type="default")
    done = box.memctl("hook", "--client", "codex", input=json.dumps(sent))
    assert INDEX.strip() in json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]


def test_a_session_of_claude_code_keeps_its_project_after_a_cd(box):
    project = Project(box, {"MEMORY.md": LONG} | {f"n{n}.md": "" for n in range(230)})
    (project.cwd / "lib").mkdir()
    sent = json.dumps(event("SessionStart", "moved", project.cwd / "lib", source="compact"))
    env = {"CLAUDE_PROJECT_DIR": str(project.cwd)}
    assert "did not load" in box.memctl("hook", input=sent, env=env).stdout
    # A Codex that was started from Claude Code has the variable too.
    assert box.memctl("hook", "--client", "codex", input=sent.replace("moved", "inner"), env=env).stdout == ""


def test_a_command_in_a_session_keeps_its_store_wherever_it_runs(box):
    app, other = box.home / "app-with-settings", box.home / "another-app"
    for project in (app, other):
        subprocess.run(["git", "init", "-q", project], env=box.env, check=True)
    shared = box.make_store("shared-by-setting")
    box.make_store(
        app, {".claude/settings.json": json.dumps({"autoMemoryDirectory": str(shared)}), "src/a.py": ""}
    )
    Session(box, "moving", app, claude_project_dir=str(app)).start()

    def store_in(folder, session):
        return box.client().call("init", cwd=str(folder), session=session)["store"]

    assert store_in(app / "src", "moving") == str(shared) != store_in(app / "src", "unknown")
    assert store_in(other, "moving") == str(shared)
