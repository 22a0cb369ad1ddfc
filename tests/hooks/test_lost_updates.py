"""No lost update, by any route: what a writer never saw is denied to it, put back, or reported."""

import json
import random
import re
import subprocess

import pytest

from tests import prelude
from tests.hooks.replay import INDEX, TWO_NOTES, Project, event, put
from tests.mcp.test_mcp import connect
from tests.rig import git_in
from tests.sandbox import Sandbox, wait_for

# Every lease has expired by the next step, as after a long wait at a prompt.
NO_LEASES = "".join(
    f'patch("memd.hooks.file_tools.{name}", 0)\n'
    for name in ("LEASE_SECONDS", "AFTER_WRITE_SECONDS", "_BEFORE_OWN_CHANGE_SECONDS")
)
NOTE = "one\ntwo\n"


@pytest.fixture(scope="module")
def slow_box():
    with Sandbox() as box:
        box.start(env=prelude.install(box.home, NO_LEASES))
        yield box


@pytest.fixture
def slow(slow_box):
    return Project(slow_box, TWO_NOTES | {"a.md": NOTE})


def clobbered(project):
    return {
        found["path"]: found for found in project.client.audit()["findings"] if found["kind"] == "clobbered"
    }


def paste(project, command):
    subprocess.run(command, shell=True, env=project.box.env, cwd="/", check=True, capture_output=True)


class Command:
    """A shell command that has passed its first hook, and waits at a prompt."""

    def __init__(self, session, command):
        self.session, self.tool = session, {"tool_name": "Bash", "tool_input": {"command": command}}
        self.denial = session.send("PreToolUse", **self.tool).get("permissionDecisionReason")

    def run(self):
        self.output = subprocess.run(["bash", "-c", self.tool["tool_input"]["command"]], capture_output=True)
        return self

    def end(self):
        response = {"stdout": self.output.stdout.decode()}
        return self.session.send("PostToolUse", **self.tool, tool_response=response).get("additionalContext")


@pytest.mark.parametrize("is_recorded_first", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "cat > {} <<EOF\none\nmine\nEOF",
        "printf 'one\\nmine\\n' > {0}.txt; cp {0}.txt {0}",
        "python3 - <<EOF\nopen('{}', 'w').write('one\\nmine\\n')\nEOF",
    ],
    ids=["redirect", "cp", "python"],
)
def test_an_edit_that_lands_while_a_prompt_is_open_is_put_back(slow, command, is_recorded_first):
    session, note = slow.session(), slow.root / "a.md"
    session.read(note)
    waiting = Command(session, command.format(note))
    slow.client.edit("a", replace=("one", "zero\none"))
    waiting.run()
    if is_recorded_first:
        slow.client.list()
    assert "puts them back" in waiting.end() and note.read_text() == "zero\none\nmine\n"
    assert slow.client.history("a")["commits"][1]["actor"] == session.name and not clobbered(slow)


def test_after_claude_codes_own_write_the_lines_come_back_only_once_its_lease_has_ended(project):
    session = project.session()
    session.start()
    session.before(project.index)
    session.send("Interrupt")
    project.client.add("c", title="C", hook="third")
    put(project.index, "mine\n" + INDEX)
    assert "- [C](c.md) — third" in session.after(project.index) and "third" not in project.index.read_text()
    wait_for(lambda: project.index.read_text() == f"mine\n{INDEX}- [C](c.md) — third\n")
    assert "not seen" in session.before(project.index)


@pytest.mark.parametrize(
    ("command", "left"), [("printf 'one\\nmine\\n' > {}", "one\nmine\n"), ("rm {}", None)], ids=["both", "rm"]
)
def test_in_a_conflict_the_writers_result_stays_and_the_lost_text_is_given(slow, command, left):
    session, note = slow.session(), slow.root / "a.md"
    session.read(note)
    waiting = Command(session, command.format(note))
    slow.client.edit("a", replace=("two", "theirs"))
    assert "theirs" in waiting.run().end() and (note.read_text() if note.exists() else None) == left
    finding = clobbered(slow)["a.md"]
    assert "'theirs'" in finding["message"]
    paste(slow, finding["fix"])
    assert "theirs" in note.read_text() and (not left or "mine" in note.read_text()) and not clobbered(slow)


@pytest.mark.parametrize("is_erased_during_the_prompt", [False, True])
def test_lost_lines_come_back_though_history_no_longer_has_what_the_writer_saw(
    slow, is_erased_during_the_prompt
):
    session, note = slow.session(), slow.root / "a.md"
    session.read(note)

    def edit_and_erase():
        slow.client.edit("a", replace=("one", "zero\none"))
        slow.client.call("purge", id="a", yes=True)

    if not is_erased_during_the_prompt:
        edit_and_erase()
    waiting = Command(session, f"python3 - <<EOF\nopen('{note}', 'w').write('one\\ntwo\\nmine\\n')\nEOF")
    if is_erased_during_the_prompt:
        edit_and_erase()
    assert "zero" in waiting.run().end()
    paste(slow, clobbered(slow)["a.md"]["fix"])
    assert note.read_text() == "zero\none\ntwo\nmine\n" and not clobbered(slow)


@pytest.mark.parametrize("command", ["cat {0}; sed -i /two/d {0}", "sed -i s/two/2/ {}"])
def test_what_a_session_saw_or_spelled_out_it_may_remove(slow, command):
    session, note = slow.session(), slow.root / "a.md"
    for part in command.format(note).split("; "):
        assert "erased" not in (session.shell(part) or "")
    assert "two" not in note.read_text() and not clobbered(slow)


def test_a_restart_between_the_hooks_changes_nothing(box):
    box.start()
    project = Project(box, TWO_NOTES)
    project.session().read(project.root / "a.md")
    waiting = Command(project.session(), f"echo mine >> {project.root}/b.md; echo a > {project.root}/a.md")
    box.kill()
    box.start()
    box.client(project.root).edit("a", append="theirs")
    waiting.run().session = project.session()
    assert "puts them back" in waiting.end() and (project.root / "a.md").read_text() == "a\ntheirs\n"


@pytest.mark.parametrize(
    "command",
    ["x=$(cat {})", "cat {} > /dev/null", "head -1 {}", "wc -l {}", "echo more >> {}"],
)
def test_a_command_that_does_not_show_a_file_has_not_seen_it(slow, command):
    session, note = slow.session(), slow.root / "a.md"
    session.shell(command.format(note))
    assert "not seen" in session.before(note) and "not seen" in session.shell(f"cp /dev/null {note}")


@pytest.mark.parametrize(
    "command", ["cat -n {}", "grep -Hn '' {}", "head -1 {0}; tail -1 {0}", "cat {} | sort"]
)
def test_a_command_that_shows_a_file_has_seen_it(slow, command):
    slow.session().shell(command.format(slow.root / "a.md"))
    assert slow.session().before(slow.root / "a.md") is None


@pytest.mark.parametrize("command", ["cat {}", "echo mine >> {}"])
def test_a_line_that_is_added_while_a_command_runs_is_not_seen(slow, command):
    session = slow.session()
    session.start()
    running = Command(session, command.format(slow.index)).run()
    slow.client.add("c", title="C", hook="third")
    running.end()
    assert "not seen" in session.before(slow.index)


def test_a_note_that_memd_itself_showed_is_seen_unless_a_sub_agent_may_have_asked(slow):
    for has_sub_agent in (False, True):
        session = slow.session(str(has_sub_agent))
        if has_sub_agent:
            slow.session("True", agent_id="sub").send("SubagentStart")
        slow.client.call("get", id="a", session=session.name)
        assert bool(session.before(slow.root / "a.md")) == has_sub_agent


def test_a_comment_that_the_agent_does_not_load_is_not_seen(slow_box):
    project = Project(slow_box, TWO_NOTES | {"MEMORY.md": f"<!-- memd:keep -->\n{INDEX}"})
    session = project.session()
    session.start()
    assert "from line 1" in session.before(project.index)
    session.shell(f'perl -e \'open F, ">", "{project.index}"; print F "{INDEX}mine"\'')
    assert project.index.read_text() == f"<!-- memd:keep -->\n{INDEX}mine"


def test_the_end_of_a_long_line_is_not_seen_and_comes_back(slow_box):
    line = "word " * 600
    project = Project(slow_box, TWO_NOTES | {"a.md": f"first\n{line}\n"})
    session, note, shown = project.session(), project.root / "a.md", f"first\n{line[:2000]}... [truncated]\n"
    session.read(note, content=shown)
    assert "from line 2" in session.before(note)
    put(note, f"top\n{shown}")
    session.after(note)
    wait_for(lambda: note.read_text() == f"top\nfirst\n{line}\n")


@pytest.mark.parametrize(
    ("kind", "is_denied"), [("Explore", True), ("Plan", True), ("general-purpose", False)]
)
def test_only_a_sub_agent_that_is_given_the_index_has_seen_it(slow, kind, is_denied):
    slow.session().start()
    sub_agent = slow.session(agent_id="sub", agent_type=kind)
    sub_agent.send("SubagentStart")
    assert bool(sub_agent.before(slow.index)) == is_denied


def test_a_session_with_auto_memory_off_has_not_seen_the_index(slow):
    (slow.cwd / ".claude").mkdir()
    (slow.cwd / ".claude/settings.local.json").write_text('{"autoMemoryEnabled": false}')
    slow.client.list()
    slow.session().start()
    assert "not seen" in slow.session().before(slow.index)


def test_a_session_started_as_a_sub_agent_has_seen_its_index_up_to_the_cut(slow):
    index = "".join(f"- line {number}\n" for number in range(210))
    store = slow.box.make_store(slow.cwd / ".claude/agent-memory/tester", {"MEMORY.md": index})
    session = slow.session(agent_type="tester")
    session.start()
    assert "from line 201" in session.before(store / "MEMORY.md")


def test_codexs_add_file_on_a_name_that_exists_is_denied(slow):
    patch = {"command": f"*** Begin Patch\n*** Add File: {slow.root}/a.md\n+x\n*** End Patch"}
    sent = event("PreToolUse", "codex-1", slow.cwd, tool_name="apply_patch", tool_input=patch)
    assert "not seen" in slow.box.memctl("hook", "--client", "codex", input=json.dumps(sent)).stdout


# Writes with no hook


@pytest.mark.parametrize(
    ("written", "restored"),
    [
        (NOTE, "one\nbetter\nrule\n"),
        (f"top\n{NOTE}", "top\none\nbetter\nrule\n"),
        (f"{NOTE}my own line\n", "one\nbetter\nrule\nmy own line\n"),
    ],
)
def test_an_old_copy_that_is_saved_is_reported_with_the_command_that_merges(slow, written, restored):
    slow.client.edit("a", replace=("two", "better"))
    slow.client.edit("a", append="rule")
    put(slow.root / "a.md", written)
    finding = clobbered(slow)["a.md"]
    assert "'rule'" in finding["message"] and (slow.root / "a.md").read_text() == written
    paste(slow, finding["fix"])
    assert (slow.root / "a.md").read_text() == restored and not clobbered(slow)


@pytest.mark.parametrize(
    "written",
    [
        "one\nthe first rule\nthe second rule\n",
        f"{NOTE}the second rule\n",
        f"{NOTE}the first rule\nthe 2nd rule\n",
    ],
)
def test_an_owner_who_edits_the_current_text_raises_nothing(slow, written):
    slow.client.edit("a", append="the first rule")
    slow.client.edit("a", append="the second rule")
    put(slow.root / "a.md", written)
    assert not clobbered(slow)


def test_an_owner_who_rewords_the_latest_change_raises_nothing(slow):
    slow.client.edit("a", replace=("two", "a line that is much longer than it was"))
    slow.client.add("new", title="New", hook="a hook that is long and full of words")
    put(slow.root / "a.md", "one\nshort\n")
    put(
        slow.index,
        slow.index.read_text().replace(
            "[New](new.md) — a hook that is long and full of words", "[N](new.md)"
        ),
    )
    assert not clobbered(slow)


@pytest.mark.parametrize("undo", [("checkout", "--", "."), ("stash",), ("checkout", "-f", "-b", "other")])
def test_a_git_checkout_raises_nothing_but_an_old_buffer_with_the_same_bytes_does(slow, undo):
    for words in (("init", "-q"), ("add", "."), ("commit", "-m", "first")):
        git_in(slow.root, *words)
    slow.client.edit("a", append="rule")
    git_in(slow.root, *undo)
    assert (slow.root / "a.md").read_text() == NOTE and not clobbered(slow)
    slow.client.edit("a", append="rule")
    put(slow.root / "a.md", NOTE)
    assert clobbered(slow)


def test_a_dismissal_ends_the_finding_and_an_audit_needs_no_daemon(box):
    box.start()
    project = Project(box, TWO_NOTES)
    project.client.edit("a", append="rule")
    put(project.root / "a.md", "a\n")
    found = clobbered(project)
    box.stop()
    assert [finding["message"] for finding in box.json("audit", "--store", project.root)["findings"]] == [
        found["a.md"]["message"]
    ]
    box.start()
    box.json("dismiss", "clobbered", "a.md", "--store", project.root)
    assert box.json("audit", "--store", project.root)["findings"] == []


# Leases


@pytest.mark.parametrize("refusal", ["Interrupt", "PostToolBatch"])
def test_a_lease_lasts_while_a_prompt_is_open_and_ends_with_a_refusal(slow, refusal):
    asking, other = slow.session(), slow.session("other")
    asking.before(slow.index, "Edit")
    asking.send("PermissionRequest", tool_name="Edit", tool_input={"file_path": str(slow.index)})
    assert "try again" in other.before(slow.index, "Edit", patience=0.05)
    asking.send(refusal)
    assert other.before(slow.index, "Edit", patience=0.05) is None


def test_a_denied_command_keeps_no_lease(project):
    assert "denied" in project.session().shell(f"rm {project.root}/a.md; echo x > {project.root}/b.md")
    assert project.session("other").before(project.root / "a.md", "Edit", patience=0.05) is None


@pytest.mark.parametrize("left", ["", "{}", '{"stores": []}'])
def test_the_shell_is_guarded_after_the_list_of_stores_is_emptied(box, left):
    box.start()
    store = box.make_store(files=TWO_NOTES)
    box.client(store).list()
    (box.home / ".local/state/memd/stores.json").write_text(left)
    sent = event(
        "PreToolUse", "s", box.home, tool_name="Bash", tool_input={"command": f"echo > {store}/a.md"}
    )
    assert "not seen" in box.memctl("hook", input=json.dumps(sent)).stdout


# memd's own tools


def test_two_sessions_handoffs_are_both_kept_and_each_ends_its_own(slow):
    def handoff(session, **params):
        return slow.box.client().call("handoff", cwd=str(slow.cwd), session=session, actor=session, **params)

    handoff("first", body="Goal: the cart")
    assert "by first stays" in handoff("second", body="Goal: the search")["warnings"][0]
    assert "the search" in handoff("first", body="Goal: the cart, half done")["handoff"]["body"]
    assert not handoff("third", done=True)["changed"]
    left = handoff("first", done=True)["handoff"]
    assert (left["author"], left["body"]) == ("second", "Goal: the search\n")
    next = slow.session("next")
    assert "the search" in next.start() and handoff(next.name, done=True)["handoff"] is None


def test_an_mcp_write_after_a_clear_is_the_new_sessions(slow):
    tool = {"tool_name": "mcp__memd__remove", "tool_use_id": "call-7", "tool_input": {"id": "b"}}
    slow.box.memctl("hook", input=json.dumps(event("PreToolUse", "after", slow.cwd, **tool)))
    with connect(
        slow.box, cwd=slow.cwd, env={"CLAUDE_CODE_SESSION_ID": "before"}, name="claude-code"
    ) as agent:
        agent.raw("remove", {"id": "b"}, meta={"claudecode/toolUseId": "call-7"})
    assert slow.client.history("b")["commits"][0]["actor"] == "after"


# All routes at once


class Writer:
    """A session that writes a note from its own copy, however old that is."""

    def __init__(self, project, name, draw):
        self.session, self.note, self.draw = project.session(name), project.root / "a.md", draw
        self.copy, self.finish = [], None

    def read(self):
        if self.note.exists():
            limit = self.draw.choice([None, None, 2])
            self.session.read(self.note, limit=limit)
            self.copy = self.note.read_text().splitlines()[:limit]

    def begin(self, line, lines):
        """Pass the first hook. `finish` then writes, and notes the lines that are acknowledged or removed."""
        dropped = self.draw.sample(self.copy, min(len(self.copy), self.draw.choice([0, 0, 1])))
        kept = [*(old for old in self.copy if old not in dropped), line]
        text, note, script = "".join(f"{old}\n" for old in kept), self.note, self.note.with_name("draft.txt")
        route = self.draw.choice(["Write", "Edit", ">", ">>", "cp", "script", "sed", "rm"])
        commands = {
            ">": f"cat > {note} <<EOF\n{text}EOF",
            ">>": f"echo {line} >> {note}",
            "cp": f"printf '{text}' > {script}; cp {script} {note}",
            "script": f"printf '{text}' > {script}; dd if={script} of={note} && perl -e 1 {note}",
            "sed": f"sed -i '$d' {note}",
            "rm": f"rm -f {note}",
        }
        waiting = Command(self.session, commands[route]) if route in commands else None
        if waiting.denial if waiting else self.session.before(note, route):
            return

        def finish():
            before = set(note.read_text().split()) if note.exists() else set()
            if waiting:
                waiting.run()
            else:
                put(note, text if route == "Write" else "".join(f"{x}\n" for x in (*sorted(before), line)))
            after = set(note.read_text().split()) if note.exists() else set()
            lines.acknowledged |= after & {line}
            lines.removed |= (before - after) & self.shown
            self.shown |= after & {line}
            if self.draw.random() < 0.5:
                self.session.client.call("list", store=str(note.parent))
            waiting.end() if waiting else self.session.after(note, route)

        self.finish = finish


def lost_lines(box, seed):
    draw, project = random.Random(seed), Project(box, {"MEMORY.md": "- [A](a.md)\n", "a.md": "L0\n"})
    writers, lines = [Writer(project, name, draw) for name in "xyz"], type("Lines", (), {})()
    lines.acknowledged, lines.removed = {"L0"}, set()
    for writer in writers:
        writer.shown = set()
    for step in range(1, 70):
        writer, line = draw.choice(writers), f"L{step}x"
        if writer.finish:
            writer.finish, finish = None, writer.finish
            finish()
        elif (choice := draw.random()) < 0.4:
            writer.read()
            writer.shown |= set(writer.copy)
        elif choice < 0.8:
            writer.begin(line, lines)
        else:
            project.client.edit("a", append=line, create=True)
            lines.acknowledged.add(line)
        project.client.list()
    if clobbered(project):
        project.client.call("restore_lost")
    note = project.root / "a.md"
    return (
        lines.acknowledged
        - lines.removed
        - set(re.findall(r"L\w+", note.read_text() if note.exists() else ""))
    )


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow(keep=1)
def test_each_line_stays_or_was_removed_by_one_who_saw_it_or_is_in_a_finding(slow_box, seed):
    assert lost_lines(slow_box, seed) == set()


@pytest.mark.slow
def test_that_fails_if_nothing_is_put_back(box):
    without = 'patch("memd.hooks.own_writes.unseen_erased", lambda *_: None)\n'
    box.start(env=prelude.install(box.home, NO_LEASES + without))
    assert any(lost_lines(box, seed) for seed in range(3))


# What a session did itself, and what it did not


@pytest.mark.parametrize("route", ["Write", "shell"])
def test_an_editors_save_under_a_sessions_lease_is_put_back(project, route):
    session, note = project.session(), project.root / "a.md"
    session.read(note)
    text = note.read_text()
    command = Command(session, f"printf '{text}mine\\n' > {note}") if route == "shell" else None
    assert not (command.denial if command else session.before(note))
    put(note, f"{text}the owner's\n")
    wait_for(lambda: project.client.history("a")["commits"][0]["seq"] > 1)
    command.run() if command else put(note, f"{text}mine\n")
    assert "puts them back" in (command.end() if command else session.after(note))
    wait_for(lambda: {"mine", "the owner's"} <= set(note.read_text().splitlines()))


@pytest.mark.parametrize(
    "commands",
    [
        ["cat a.md", "mv a.md c.md", "rm c.md"],
        ["cat a.md >> b.md && rm a.md"],
        ['for f in *.md; do cat "$f"; done', "echo new > a.md"],
        ["grep -rn . .", "echo new > a.md"],
        ["find . -name '*.md' -exec cat {} +", "echo new > a.md"],
        ["cat a.md", "rm a.md; sed -i /a.md/d MEMORY.md"],
    ],
)
def test_ordinary_work_in_the_shell_is_left_alone(project, commands):
    session = project.session()
    for command in commands:
        told = session.shell(f"cd {project.root}; {command}") or ""
        assert "denied" not in told and "that write erased" not in told
    assert not clobbered(project)


def test_a_session_may_remove_what_it_wrote_through_memd(project):
    session = project.session()
    session.start()
    project.box.client(project.root).call(
        "commit", session=session.name, changes=[{"op": "add", "id": "c", "title": "C", "hook": "its own"}]
    )
    assert "that write erased" not in (session.shell(f"rm {project.root}/c.md") or "")
    assert session.before(project.index) is None


def test_ending_a_handoff_twice_leaves_the_other_sessions(slow):
    def handoff(session, **params):
        return slow.box.client().call("handoff", cwd=str(slow.cwd), session=session, actor=session, **params)

    handoff("first", body="Goal: the cart")
    handoff("second", body="Goal: the search")
    handoff("first")
    assert [handoff("first", done=True)["changed"] for _ in range(2)] == [True, False]
