"""The same bytes get the same warnings by every route."""

import pytest

from memd.store import checks
from tests.hooks.replay import Project
from tests.mcp.test_mcp import connect

NOTE = "---\ntype: project\n---\nIt listens on 8080.\n"
INDEX = "# Memory\n- [A](a.md) — on port 8080\n- [B](b.md) — second\n"
STORE = {"MEMORY.md": INDEX, "a.md": NOTE, "b.md": "b\n"}
# The file, the text to replace, its replacement, and a part of the warning.
WRITES = {
    "an open header": ("a", "project\n---\n", "project\n", "broken header"),
    "a bad date": ("a", "type: project", "expires: 1/2/03", "is ignored"),
    "a dropped entry": ("MEMORY", "- [B](b.md) — second\n", "", "dropped 1 entry"),
    "a stale hook": ("a", "8080", "9090", "still says '8080'"),
    "hidden text": ("a", "listens", "listens\U000e0041\U000e0042", "invisible characters"),
    "conflict markers": ("a", "It", "<<<<<<< HEAD\nx\n=======\nIt", "conflict markers"),
}


@pytest.fixture
def box(running_box, monkeypatch):
    for name, value in running_box.env.items():
        monkeypatch.setenv(name, value)
    return running_box


def by_put(project, id, old, new):
    file = project.client.read(f"{id}.md")
    return project.client.put(file["path"], file["text"].replace(old, new), if_rev=file["rev"])["warnings"]


def by_edit(project, id, old, new):
    return project.client.edit(id, replace=(old, new))["warnings"]


def by_mcp(project, id, old, new):
    with connect(project.box, "--store", project.root, cwd=project.cwd) as agent:
        return agent("edit", id=id, replace={"old": old, "new": new})["warnings"]


def by_adapter(project, id, old, new):
    from memd.integrations.anthropic import MemoryTool

    command = {"command": "str_replace", "path": f"/memories/{id}.md", "old_str": old, "new_str": new}
    return MemoryTool(project.root).call(command).split("\nmemd: ")[1:]


def by_hook(project, id, old, new):
    file = project.root / f"{id}.md"
    told = project.session().write(file, file.read_text().replace(old, new), "Edit")
    return [line for line in f"\n{told}".split("\nmemd: ")[1:] if not line.startswith("check that the entry")]


@pytest.mark.parametrize("case", WRITES)
@pytest.mark.slow(keep=1)
def test_every_route_gives_the_same_warning(box, case):
    *change, part = WRITES[case]
    # `edit` changes a header only by its keys, and so cannot break one.
    routes = [by_put, by_adapter, by_hook] + ([] if "project" in change[1] else [by_edit, by_mcp])
    [warning], *others = (route(Project(box, STORE), *change) for route in routes)
    assert part in warning and others == [[warning]] * len(others)


def test_a_check_that_fails_is_logged_and_fails_no_write(rig, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", (lambda draft: 1 / 0,))
    assert rig.add("a")["changed"] and "internal" in [line["event"] for line in rig.log]
