import re
import subprocess

import pytest

from tests.hooks.replay import Project
from tests.upkeep.test_losses import LONG, NOTES, STORE, remove_notes


@pytest.fixture
def box(running_box):
    return running_box


@pytest.fixture
def project(box):
    project = Project(box, STORE)
    assert project.session("first").start() is None
    return project


def paste(project, told, number=0):
    command = re.findall("`(memctl [^`]*)`", told)[number]
    subprocess.run(command, shell=True, env=project.box.env, cwd="/", check=True, capture_output=True)


def test_the_next_session_is_told_once_in_one_line_whose_command_undoes_the_loss(project):
    remove_notes(project.root, NOTES[:23])
    told = project.session().start()
    assert told.startswith("memd: memory was lost: 23 of the store's 30 notes") and "\n" not in told
    assert project.session("later").start() is None
    paste(project, told)
    assert project.texts() == STORE


def test_the_agent_that_cuts_a_note_is_told_at_once_and_no_other(project):
    session = project.session()
    session.read(project.root / "n0.md")
    told = session.write(project.root / "n0.md", f"{LONG[:60]}\n(the rest is unchanged)\n")
    assert "n0.md was cut from 40 lines" in told
    assert project.session("next").start() is None
    assert [each["kind"] for each in project.client.audit()["findings"]] == ["lost"]
    paste(project, told, 1)
    assert project.client.audit()["findings"] == []


@pytest.mark.parametrize("command", ["rm {}/n*.md", "rm -r {}", "cat {0}/MEMORY.md && rm {0}/MEMORY.md"])
@pytest.mark.slow(keep=1)
def test_the_agent_that_deletes_the_store_in_its_shell_is_told_at_once(project, command):
    told = project.session().shell(command.format(project.root))
    assert project.session("next").start() is None
    paste(project, told)
    assert project.texts() == STORE


def test_several_losses_are_one_line_with_one_command(project):
    for name in ("n0.md", "n1.md"):
        (project.root / name).write_text("")
    project.client.list()
    told = project.session().start()
    assert "n0.md" in told and "n1.md" in told and "\n" not in told
    paste(project, told)
    assert project.texts() == STORE


def test_the_writer_of_a_broken_header_is_told_at_once_and_once(project):
    session, note = project.session(), project.root / "new.md"
    assert "new.md has a broken header" in session.write(note, "---\nname: new\ntype: user\n\nText.\n")
    assert session.write(note, "---\nname: new\ntype: user\n\nMore text.\n") is None
