import pytest

from memd import errors

POSTGRES = {"title": "Database", "hook": "we use PostgreSQL", "body": "v16", "set": {"subject": "Main DB"}}


def test_two_current_records_may_not_share_a_subject(rig):
    rig.add("pg", **POSTGRES)
    rig.add("other")
    for attempt in (
        lambda: rig.add("crdb", set={"subject": " main  db"}),
        lambda: rig.edit("other", set={"Subject": "MAIN DB"}),
    ):
        with pytest.raises(errors.Exists) as refusal:
            attempt()
        assert refusal.value.details["id"] == "pg" and "supersede" in refusal.value.hint
    rig.add("crdb", supersedes="pg")
    assert rig.get("crdb")["provenance"]["subject"] == "Main DB"
    with pytest.raises(errors.Exists):
        rig.edit("pg", unset=["superseded_by", "valid_until"])


def test_a_clash_from_outside_blocks_no_edit(make_rig):
    rig = make_rig(dict.fromkeys(("a.md", "b.md"), "---\nsubject: db\n---\n"))
    assert rig.edit("a", append="x", set={"risk": "high"})["changed"]


@pytest.mark.parametrize("id", ["pg", "the-same-lesson"])
def test_an_exact_repeat_changes_nothing(rig, id):
    first = rig.add("pg", **POSTGRES)
    again = rig.add(id, **POSTGRES)
    assert (again["changed"], again["records"], rig.ids()) == (False, first["records"], ["pg"])
    with pytest.raises(errors.Exists):
        rig.add(id, **POSTGRES | {"body": "v17"})


def test_what_was_true_then_outlasts_the_sweep(rig):
    rig.add("pg", **POSTGRES)
    rig.add("crdb", supersedes="pg", set={"valid_from": "2026-03-01"})
    rig.remove(rig.add("a-mistake")["records"][0]["id"])
    for _ in range(2):
        assert (rig.ids(valid_at="2026-01-15"), rig.ids(valid_at="2026-03-02"), rig.ids()) == (
            ["pg"],
            ["crdb"],
            ["crdb"],
        )
        rig.repair("sweep")
    with pytest.raises(errors.NotFound, match="removed") as refusal:
        rig.get("pg")
    assert rig.get("pg", seq=refusal.value.details["seq"])["provenance"]["superseded_by"] == "crdb"


def test_a_date_that_cannot_be_read_is_refused(rig):
    with pytest.raises(errors.Invalid, match="expires"):
        rig.add("a", set={"expires": "soonish"})


def test_provenance(make_rig):
    rig = make_rig({"adopted.md": "---\nconfirmed: 2020-01-02\nsource: a ticket\nexpires: 2099-01-01\n---\n"})
    rig.commit({"op": "edit", "id": "adopted", "set": {"risk": "low"}}, actor="s1")
    rig.repair("migrate")
    told = {key: value for key, value in rig.get("adopted")["provenance"].items() if value}
    assert told == {
        "source": "a ticket",
        "changed_by": "s1",
        "confirmed": "2020-01-02T00:00:00Z",
        "store": "mem",
        "expires": "2099-01-01",
    }


def test_time_cools_a_rule_more_slowly_and_deletes_nothing(rig):
    rig.add("rule", type="feedback")
    rig.add("note", type="project")
    later = rig.clock.now() + 60 * 86400
    rule, note = (rig.store.usage.score(rig.state.catalog.doc(id), later) for id in ("rule", "note"))
    assert rule > 5 * note > 0
