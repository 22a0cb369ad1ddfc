"""Broken citations through a real daemon, for stores outside their repositories."""

import json

import pytest

from tests.hooks.replay import Project
from tests.sandbox import Sandbox, wait_for
from tests.upkeep.citations.repository import Repository, note

NOTES = {
    "MEMORY.md": "- [A](a.md) — first\n- [B](b.md) — second\n",
    "a.md": note("`a/b.py`"),
    "b.md": note("b"),
}


@pytest.fixture(scope="module")
def served():
    with Sandbox() as box:
        box.make_store("named", NOTES)
        box.write_config('[stores.named]\npath = "~/named"\nprojects = ["~/configured"]\n')
        Repository(box.home, ".profile")  # Some people keep their home folder, and so ~/.claude, in git.
        box.start()
        yield box


def break_citation(folder):
    commit = Repository(folder, "a/b.py").rename("a/b.py", "c/b.py")
    return f"cites `a/b.py`, renamed to `c/b.py` in {commit}"


def findings(audit):
    return [(each["path"], each["message"]) for each in audit["findings"] if each["kind"] == "stale_citation"]


def test_each_session_is_told_once_however_it_reads_the_note(served):
    project = Project(served, NOTES)
    line = break_citation(project.cwd)
    assert findings(project.client.audit()) == [("a.md", line)]
    one, two, three, four = (project.session(name) for name in ("one", "two", "three", "four"))

    def show(session, method="get", **params):
        return project.client.call(method, id="a", session=session.name, **params)["warnings"]

    assert one.read(project.root / "b.md") is None
    assert one.read(project.root / "a.md") == f"memd: a.md {line}"
    assert (one.read(project.root / "a.md"), show(one), show(one, "context")) == (None, [], [])
    assert (show(two, seq=1), show(two), two.read(project.root / "a.md")) == ([], [line], None)
    assert show(three, "context") == [line]
    assert four.shell(f"cat {project.root}/a.md") == f"memd: a.md {line}"
    for _ in range(2):  # A person has no session.
        assert line in served.memctl("show", "a", cwd=project.cwd).stderr


def test_a_store_that_the_config_or_a_setting_gives_to_a_project(served):
    line = break_citation(served.home / "configured")
    assert findings(served.client("named").audit()) == [("a.md", line)]

    line, store = break_citation(served.home / "set"), served.make_store("elsewhere", NOTES)
    (served.home / "set/.claude").mkdir()
    (served.home / "set/.claude/settings.local.json").write_text(
        json.dumps({"autoMemoryDirectory": str(store)})
    )
    assert wait_for(lambda: findings(served.client().call("audit", cwd=str(served.home / "set")))) == [
        ("a.md", line)
    ]


def test_an_audit_with_no_daemon_finds_it_and_passes(box):
    project = Project(box, NOTES)
    line = break_citation(project.cwd)
    done = box.memctl("audit", "--json", cwd=project.cwd)
    assert (done.returncode, findings(json.loads(done.stdout)), box.pid()) == (0, [("a.md", line)], None)
