import pytest

from memd import protocol
from memd.transfer.move import move
from tests.hooks.replay import Project, Session

RULE = "---\nname: brief\ndescription: no summaries\ntype: feedback\n---\nEnd with the result.\n"
FILES = {
    "MEMORY.md": "- [Be brief](brief.md) — no closing summaries\n  - not even a short one\n",
    "brief.md": RULE,
}


@pytest.fixture
def project(box):
    box.write_config('[stores.team]\npath = "~/team"\nread_only = true\nshared_with = ["*"]\n')
    box.make_store("team")
    box.start()
    return Project(box, FILES)


def test_a_rule_that_is_moved_to_the_user_reaches_every_session(box, project):
    args = ("move", "brief", "--to", "user", "--key", "once")
    moved = box.json(*args, cwd=project.cwd)
    personal = box.home / ".local/share/memd/user"
    assert (moved["to"], moved["records"]) == ("user", [{"id": "brief", "rev": None}])
    assert {path.name: path.read_text() for path in personal.iterdir()} == FILES
    assert [path.read_text() for path in project.root.iterdir()] == [""]
    assert box.json(*args, cwd=project.cwd)["seq"] == moved["seq"]
    other = Project(box, {})
    for told in (
        other.session().start(),
        Session(box, "nowhere").start(),
        other.session().send("SubagentStart")["additionalContext"],
    ):
        assert "- brief: Be brief — no closing summaries\n  End with the result." in told
    box.json("move", "brief", "--scope", "user", "--to", "project", cwd=other.cwd)
    assert (other.root / "brief.md").read_text() == RULE and other.session().start() is None


def test_a_move_that_is_refused_changes_neither_store(box, project):
    box.json("add", "brief", "--title", "B", "--hook", "another", "--scope", "user")
    (project.root / "key.md").write_text("ghp_" + "aB3x" * 9)
    for id, to, kind in (
        ("brief", "user", "exists"),
        ("brief", "team", "denied"),
        ("brief", "elsewhere", "denied"),
        ("brief", "project", "invalid"),
        ("MEMORY", "user", "invalid"),
        ("nothing", "user", "not_found"),
        ("key", "user", "secret"),
    ):
        assert box.json("move", id, "--to", to, cwd=project.cwd)["error"]["kind"] == kind
    assert project.index.read_text() == FILES["MEMORY.md"]
    assert box.client("user").status()["seq"] == 2


def test_personal_rules_stay_within_the_briefs_limit_and_other_notes_stay_out(box, project):
    box.make_store(".local/share/memd/user", {"MEMORY.md": "## Rules\n- NEVER use emoji.\n"})
    rules = [
        {"op": "add", "id": f"r{n}", "title": "Rule", "hook": "word " * 20, "type": "user"} for n in range(60)
    ]
    box.client("user").commit([{"op": "add", "id": "fact", "title": "Fact", "hook": "a fact"}, *rules])
    told = project.session().start()
    assert 3700 < len(told) <= 4000 and told.endswith(" more.")
    assert "- NEVER use emoji." in told and "a fact" not in told


def test_a_superseded_note_stays_retired_when_its_successor_moves_away(make_rig):
    project, user = make_rig(), make_rig(name="user")
    project.add("old")
    project.add("new", supersedes="old")
    move(project.store, user.store, protocol.MoveTo(id="new", to="user"))
    project.repair("fix")
    assert "old.md" not in project.text() and not project.findings("orphan")
