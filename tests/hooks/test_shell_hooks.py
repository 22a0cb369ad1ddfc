import json
import socket

import pytest

from tests.hooks.replay import TWO_NOTES, Project, Session, event


@pytest.mark.parametrize(
    "command",
    [
        "rm {}/a.md",
        "sed -i.bak s/a/x/ {}/a.md",
        "echo more >> {}/a.md; false",
        "cd {} && echo new > c.md && mkdir old && mv b.md old/",
        "rm {}/[ab].md",
        "cd {} && for f in ?.md; do echo more >> $f; done",
    ],
)
def test_what_a_command_changes_is_its_sessions_and_can_be_undone(project, command):
    session, before = project.session(), project.texts()
    session.shell(command.format(project.root))
    assert project.texts() != before
    *commits, _ = project.client.history()["commits"]
    assert {(each["actor"], each["source"]) for each in commits} == {(session.name, "agent")}
    project.client.undo(by=session.name)
    assert project.texts() == before


def test_a_redirect_over_what_the_session_has_not_seen_is_denied(project):
    session, note = project.session(), project.root / "a.md"
    assert "a.md has lines that you have not seen" in session.shell(f"echo mine > {note}")
    session.read(note)
    project.client.edit("a", append="theirs")
    assert session.shell(f"cat > {note} <<EOF\nmine\nEOF").startswith("denied: memd: a.md has lines")
    assert note.read_text() == "a\ntheirs\n"
    for command in ("cat {}", "echo more >> {}", "echo mine > {}", "echo again > {}"):
        assert "denied" not in (session.shell(command.format(note)) or "")
    assert note.read_text() == "again\n"


def test_a_command_holds_its_file_against_others_but_not_against_its_own_memctl(project):
    session, other, note = project.session(), project.session("other"), project.root / "a.md"
    tool = {"tool_name": "Bash", "tool_input": {"command": f"sed -i s/a/x/ {note}"}}
    assert not session.send("PreToolUse", **tool)
    assert f"being written by {session.name}" in other.before(note, "Edit", patience=0)
    assert project.client.call(
        "commit", changes=[{"op": "edit", "id": "a", "append": "x"}], session=session.name
    )
    assert other.before(note, "Edit", patience=0)


def test_a_strict_store_denies_only_commands_that_certainly_write(served):
    session = Session(served, "s", served.make_store("strict", {"a.md": "a\n"}))
    assert "only through memd" in session.shell("rm a.md")
    assert session.shell("cat a.md; grep a *.md; cksum a.md; memctl edit a.md --append more") is None
    assert (served.home / "strict/a.md").read_text() == "a\nmore\n"


def test_what_a_session_has_seen_outlasts_the_daemon(box):
    box.start()
    project = Project(box, TWO_NOTES)
    for name in "ab":
        project.session().read(project.root / f"{name}.md")
    box.kill()
    (project.root / "a.md").write_text("changed\n")
    box.start()
    assert "changes that you have not seen" in project.session().before(project.root / "a.md")
    assert "denied" not in project.session().shell(f"echo b too > {project.root}/b.md")


@pytest.mark.parametrize(
    ("command", "connects"),
    [
        ("make test && grep -r memory src > out.md", False),
        ("rm README.md; sed -i s/a/b/ docs/memory/*.md", False),
        ("rm ~/.claude/projects/-x/memory/a.md", True),
        ("echo x > ../configured/a.md", True),
        ("cd ../link && rm a.md", True),
    ],
)
@pytest.mark.slow(keep=1)
def test_only_a_command_that_names_a_store_reaches_the_daemon(box, command, connects):
    box.make_store("configured")
    (box.home / "link").symlink_to(named := box.make_store("named"))
    box.write_config('[stores.mine]\npath = "~/configured"\n')
    box.start()
    assert box.client("mine").list() and box.client(named).list()
    sent = event("PreToolUse", "s", box.home / "work", tool_name="Bash", tool_input={"command": command})
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := str(box.home / "mock.sock"))
        listener.listen()
        listener.setblocking(False)
        done = box.memctl("hook", input=json.dumps(sent), env={"MEMD_SOCKET": address})
        assert (done.returncode, done.stdout) == (0, "")
        try:
            listener.accept()[0].close()
        except BlockingIOError:
            assert not connects
        else:
            assert connects
