"""A repair is planned outside the queue, and committed only if what it relied on is unchanged."""

import pytest

from memd.store.draft import Draft
from memd.upkeep.repair import run

FILES = {
    "MEMORY.md": "# Memory\n- [Listed](listed.md) — h\n",
    "listed.md": "text\n",
    "orphan.md": "text\n",
}


def repair_with(rig, monkeypatch, name, meanwhile, times=1):
    """Return, for each plan that was made, whether that was on the writer."""
    plan, places = run._plan, []

    def interrupted(planner, snapshot):
        places.append(isinstance(snapshot.draft.base, Draft))
        planned = plan(planner, snapshot)
        if len(places) <= times and not places[-1]:
            meanwhile(len(places))
        return planned

    monkeypatch.setattr(run, "_plan", interrupted)
    assert rig.repair(name)["changed"]
    return places


def test_an_edit_of_another_records_prose_does_not_cost_a_second_plan(make_rig, monkeypatch):
    rig = make_rig(FILES)
    assert repair_with(rig, monkeypatch, "sweep", lambda _: rig.edit("listed", append="more")) == [False]
    assert "(orphan.md)" in rig.text() and rig.text("listed.md") == "text\nmore\n"


@pytest.mark.parametrize(("times", "places"), [(1, [False, False]), (9, [False, False, True])])
def test_a_plan_that_is_outdated_is_made_again_and_is_never_starved(make_rig, monkeypatch, times, places):
    rig = make_rig(FILES)
    assert repair_with(rig, monkeypatch, "sweep", lambda n: rig.add(f"new{n}"), times) == places
    assert "(orphan.md)" in rig.text() and "(new1.md)" in rig.text()


def test_a_plan_does_not_list_a_record_that_was_removed_meanwhile(make_rig, monkeypatch):
    rig = make_rig(FILES | {"other.md": "text\n"})
    repair_with(rig, monkeypatch, "sweep", lambda _: (rig.root / "orphan.md").unlink() or rig.ids())
    assert "(other.md)" in rig.text() and "orphan" not in rig.text()


def test_migrate_plans_again_only_the_files_that_changed(make_rig, monkeypatch):
    rig = make_rig(FILES)
    assert repair_with(rig, monkeypatch, "migrate", lambda _: rig.edit("listed", append="more")) == [
        False,
        True,
    ]
    assert 'id: "listed"' in rig.text("listed.md") and rig.text("listed.md").endswith("text\nmore\n")
    assert 'id: "orphan"' in rig.text("orphan.md") and len(rig.history()) == 3
