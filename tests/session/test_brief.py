import pytest

from memd import errors, protocol
from memd.session import handoff
from memd.session.brief import brief
from memd.session.scopes import Scope
from tests.rig import DAY

PINNED = "---\nname: Rule {0}\ndescription: about {0}\npinned: true\n---\n\nThe body of {0}.\n"
HERE = handoff.Place("/work/app", "main")


def write(rig, place=HERE, **params):
    return handoff.write(rig.store, protocol.Handoff(**params), place, lambda text: False).result()


def test_it_is_empty_when_there_is_nothing_to_say(rig):
    rig.add("loaded", set={"pinned": True})
    assert brief([Scope("project", rig.store)], None, 4000) == {"text": "", "ids": []}


def test_it_has_the_pinned_records_that_are_not_loaded(make_rig):
    index = "- [A](a.md)\n" + "prose\n" * 200 + "- [B](b.md) — past the cut\n"
    rig = make_rig({"MEMORY.md": index} | {f"{id}.md": PINNED.format(id) for id in "abc"})
    told = brief([Scope("project", rig.store)], None, 4000)
    assert sorted(told["ids"]) == ["b", "c"]
    assert "- b: B — past the cut\n  The body of b." in told["text"] and "did not load (b)" in told["text"]


@pytest.mark.parametrize("limit", [1, 100, 300, 4000])
def test_it_keeps_to_its_limit(make_rig, limit):
    rig, pages = make_rig({f"n{n}.md": PINNED.format(n) for n in range(300)}), make_rig({"MEMORY.md": ""})
    assert write(pages, body="word " * 1500)["warnings"]
    told = brief([Scope("project", rig.store)], handoff.current(pages.store, HERE), limit)
    assert len(told["text"]) <= limit and all(f"- {id}:" in told["text"] for id in told["ids"])
    if limit == 4000:
        assert "Truncated." in told["text"] and told["text"].endswith(f"and {300 - len(told['ids'])} more.")


def test_a_handoff_is_versioned_guarded_and_in_no_index(make_rig):
    rig = make_rig({"MEMORY.md": ""})
    first = write(rig, body="Goal: one")
    write(rig, handoff.Place("/work/app", "other"), body="Goal: another branch")
    write(rig, body="Goal: two", if_rev=first["records"][0]["rev"])
    for params, error in (
        ({"body": "stale", "if_rev": first["records"][0]["rev"]}, errors.Conflict),
        ({"body": "ghp_" + "aB3x" * 9}, errors.Secret),
        ({"body": "x" * 8001}, errors.TooLarge),
        ({"body": " "}, errors.Invalid),
    ):
        with pytest.raises(error):
            write(rig, **params)
    rig.clock.advance(3 * DAY + 1)
    page = handoff.current(rig.store, HERE)
    assert (page["body"], page["age"]) == ("Goal: two\n", "3 days")
    assert rig.get(HERE.id, seq=first["seq"])["body"] == "Goal: one\n"
    assert not rig.get(HERE.id)["indexed"] and not rig.repair("sweep")["changed"]


def test_a_handoff_ends_when_it_is_done_or_expires(rig):
    write(rig, body="x")
    assert write(rig, done=True)["changed"] and not write(rig, done=True)["changed"]
    assert handoff.current(rig.store, HERE) is None
    write(rig, body="x")
    rig.clock.advance(14 * DAY + 1)
    assert handoff.current(rig.store, HERE) is None
