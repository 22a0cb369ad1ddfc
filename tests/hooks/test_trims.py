"""A session that shortens a full index by itself."""

import re
import subprocess

import pytest

from tests.hooks.replay import Project
from tests.sandbox import wait_for

PAGE = "MEMORY-overflow-1.md"
RULE = "- [Tabs](tabs.md) — use tabs\n"
FACTS = [f"- fact number {n}\n" for n in range(175)]


def index(count, last=""):
    return "# Memory\n\n## Facts\n" + "".join(FACTS[:count]) + last


def start(box, count=175):
    project = Project(box, {"MEMORY.md": index(count, RULE), "tabs.md": "---\ntype: feedback\n---\n"})
    session = project.session()
    session.start()
    return project, session


def kinds(project):
    return {each["kind"] for each in project.client.audit()["findings"]}


def test_a_trim_is_filed_linked_and_no_loss_and_the_session_hears_of_its_rules(served):
    project, session = start(served)
    before = project.texts()
    told = session.write(project.index, index(30))
    assert f"are now in {PAGE}" in told and "no longer load" in told and "use tabs" in told
    assert "restore" not in told
    wait_for(lambda: f"({PAGE})" in project.index.read_text())
    assert project.texts()[PAGE].endswith("## Facts\n" + "".join(FACTS[30:]) + RULE)
    assert kinds(project) == {"unloaded_rule"} and project.session("next").start() is None
    assert project.client.search("fact number 99")["hits"][0]["id"] == "MEMORY-overflow-1"

    project.client.undo(by=session.name)
    assert project.texts() == before


def test_a_trim_in_the_shell_is_filed(served):
    project, session = start(served)
    assert f"are now in {PAGE}" in session.shell(f"sed -i.bak '40,150d' {project.index}")
    assert FACTS[99] in project.texts()[PAGE]


def test_a_trim_through_memd_is_filed(served):
    project, session = start(served)
    edit = ["edit", "MEMORY", "--body", index(30, RULE), "--if-rev", project.client.get("MEMORY")["rev"]]
    done = served.memctl(*edit, cwd=project.cwd, env=session.env)
    assert f"are now in {PAGE}" in done.stderr
    assert FACTS[99] in project.texts()[PAGE] and not kinds(project)


def test_many_small_edits_are_one_trim(served):
    project, session = start(served)
    for line in FACTS[:6]:
        told = session.write(project.index, project.index.read_text().replace(line, ""), tool="Edit")
    assert "the 6 lines" in told and all(line in project.texts()[PAGE] for line in FACTS[:6])


@pytest.mark.parametrize("new", ["- [Tabs](tabs.md) — tabs\n", ""], ids=["reworded", "deleted"])
def test_an_entry_that_is_filed_late_is_no_second_entry_beside_its_successor(served, new):
    project, session = start(served)
    session.write(project.index, index(175, new), tool="Edit")
    project.index.write_text(index(175))
    (project.root / PAGE).write_text("# More memories\n\n- [Tabs](tabs.md) — use spaces\n")
    project.client.list()
    session.read(project.index)
    for line in FACTS[:5]:
        session.write(project.index, project.index.read_text().replace(line, ""), tool="Edit")
    assert re.search(f"````earlier wording.*\n{re.escape(RULE)}````", project.texts()[PAGE])
    assert project.client.get("tabs")["hook"] == "use spaces"


@pytest.mark.parametrize(("count", "left"), [(175, 173), (100, 60)], ids=["two lines", "under the mark"])
def test_a_correction_is_not_filed(served, count, left):
    project, session = start(served, count)
    assert session.write(project.index, index(left, RULE)) is None
    assert PAGE not in project.texts()


def test_a_write_that_leaves_almost_nothing_is_a_loss(served):
    project, session = start(served)
    assert "restore" in session.write(project.index, index(1))
    assert "lost" in kinds(project) and PAGE not in project.texts()


def test_at_the_mark_memd_does_not_contradict_the_advice_to_shorten(served):
    project, session = start(served, 150)
    assert session.write(project.index, index(170, RULE)) == (
        "memd: MEMORY.md is nearly at its budget\n"
        "memd: When you shorten it, memd files what you leave out, so nothing is lost."
    )


def test_a_kept_section_that_a_trim_drops_is_named_reported_and_brought_back(served):
    kept = "## Safety\n<!-- memd:keep -->\n- never push to main\n"
    project = Project(served, {"MEMORY.md": index(175, f"\n{kept}")})
    session = project.session()
    session.read(project.index)
    assert "- never push to main" in session.write(project.index, index(30))
    wait_for(lambda: kinds(project) == {"unloaded_rule"})
    project.client.fix(apply=True)
    assert kept in project.index.read_text() and not kinds(project)


def test_the_refused_undo_of_a_trim_gives_a_command_that_undoes_it(served):
    entries = [f"- [N{n}](n{n}.md) — hook\n" for n in range(170)]
    project = Project(served, {"MEMORY.md": "".join(entries), **{f"n{n}.md": "n\n" for n in range(170)}})
    before, session = project.texts(), project.session()
    session.start()
    session.write(project.index, "".join(entries[:60]))
    wait_for(lambda: f"({PAGE})" in project.index.read_text())
    command = re.search("memctl undo --by.*", served.memctl("undo", 2, cwd=project.cwd).stderr)[0]
    subprocess.run(command, shell=True, env=served.env, cwd=project.cwd, check=True)
    assert project.texts() == before
