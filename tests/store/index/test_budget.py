import re

import pytest

from memd import errors
from memd.config.settings import IndexSettings, Settings
from memd.markdown.budget import Size, measure
from memd.store.index import overflow
from tests.rig import DAY

SMALL = Settings(index=IndexSettings(max_lines=10, max_chars=2000))


def note(day, type="project", more=""):
    return f"---\ntype: {type}\nconfirmed: 2026-01-{day:02}\n{more}---\nbody\n"


def store_of(count, **notes):
    """n1 is the coldest."""
    index = "".join(f"- [N{n}](n{n}.md) — hook {n}\n" for n in range(count, 0, -1))
    files = {f"n{n}.md": notes.get(f"n{n}", note(min(n, 28))) for n in range(1, count + 1)}
    return {"MEMORY.md": index, **files}


def in_index(rig):
    return re.findall(r"\((\w+)\.md\)", rig.text())


@pytest.mark.slow
def test_bloat_150_long_entries_stay_reachable_and_under_the_mark(make_rig):
    rig = make_rig(store_of(158))
    for number in range(150):
        hook = f"{number} ".ljust(190 - len(f"- [Title](new{number}.md) — "), "x")
        rig.add(f"new{number}", "Title", hook)
        size = measure(rig.text())
        assert size.lines <= 160 and size.chars <= 20_000
        assert f"new{number}" in in_index(rig)
    assert [record["indexed"] for record in rig.list()["records"]] == [True] * 308
    assert not {"orphan", "dangling", "duplicate"} & {f["kind"] for f in rig.audit()["findings"]}
    for page in rig.root.glob("MEMORY-overflow-*.md"):
        assert measure(page.read_text()).fits(Size(200, 25_000))


def test_just_enough_of_the_coldest_move_and_keep_their_revs(make_rig):
    rig = make_rig(store_of(8), settings=SMALL)
    revs = {record["id"]: record["rev"] for record in rig.list()["records"]}
    reply = rig.add("new")
    assert reply["overflow"] == ["n1", "n2"] and "n1, n2" in reply["warnings"][0]
    assert rig.text().endswith(f"- [New](new.md) — a hook\n{overflow.LINK}\n")
    assert rig.add("newer")["overflow"] == ["n3"]
    assert revs.items() <= {record["id"]: record["rev"] for record in rig.list()["records"]}.items()
    assert rig.history()[0]["ids"] == ["newer"]


def test_pinned_entries_stay_rules_go_last_and_use_warms(make_rig):
    rig = make_rig(store_of(8, n1=note(1, more="pinned: true\n"), n2=note(2, "feedback")), settings=SMALL)
    rig.get("n3")
    rig.idle(DAY)
    rig.restart()
    assert rig.add("new")["overflow"] == ["n4", "n5"]


@pytest.mark.parametrize("change", [{"hook": "wanted again"}, {"set": {"pinned": True}}])
def test_an_edited_entry_comes_back(make_rig, change):
    rig = make_rig(store_of(8), settings=SMALL)
    rig.add("new")
    assert rig.edit("n1", **change)["overflow"] == ["n3"]
    assert rig.add("newer")["overflow"] == ["n4"]
    assert "n1" in in_index(rig) and "n1.md" not in rig.text("MEMORY-overflow-1.md")


def test_an_emptied_page_goes_with_its_link(make_rig):
    rig = make_rig(store_of(8), settings=SMALL)
    rig.add("new")
    rig.remove("n1")
    rig.remove("n2")
    assert "overflow" not in rig.text() and not list(rig.root.glob("MEMORY-*"))


def test_the_next_commit_puts_a_dropped_link_back(make_rig):
    rig = make_rig(store_of(8), settings=SMALL)
    rig.add("new")
    rig.put("MEMORY.md", rig.text().replace(overflow.LINK, "Prose."))
    assert list(rig.findings("orphan")) == ["MEMORY-overflow-1.md"]
    assert rig.edit("n8", append="x")["overflow"] == []
    assert rig.text().endswith(f"Prose.\n{overflow.LINK}\n")


def test_an_index_past_its_limit_does_not_grow_and_loads_the_new_entry(make_rig):
    rig = make_rig(store_of(20), settings=SMALL)
    assert rig.status()["budget"]["unloaded"] == [f"n{n}" for n in range(10, 0, -1)]
    rig.add("new")
    lines = rig.text().splitlines()
    assert len(lines) == 20
    assert lines[8:10] == ["- [New](new.md) — a hook", overflow.LINK]


def test_beside_prose_a_new_entry_loads_until_the_limit_and_then_overflows(make_rig):
    rig = make_rig({"MEMORY.md": "".join(f"- fact {n}\n" for n in range(170))})
    assert not any(rig.add(f"new{n}")["overflow"] for n in range(30))
    assert (
        len(in_index(rig)) == 30
        and rig.findings("nearly_full")["MEMORY.md"]["fix"] == "memctl tidy --store mem"
    )
    assert len(rig.add("last")["overflow"]) == 2
    assert "last" in in_index(rig) and rig.status()["budget"]["lines"] == 200


def test_prose_never_moves_at_a_commit_and_stops_at_the_limit(make_rig):
    rig = make_rig({"MEMORY.md": "Prose.\n" * 9}, settings=SMALL)
    rig.edit("MEMORY", append="The tenth line.")
    with pytest.raises(errors.OverBudget, match="11 lines"):
        rig.edit("MEMORY", append="The eleventh.")


def test_a_commit_moves_no_rule_for_an_entry_that_is_not_one(make_rig):
    rig = make_rig(store_of(9, **{f"n{n}": note(n, "feedback") for n in range(1, 10)}), settings=SMALL)
    assert rig.add("first", type="project")["overflow"] == []
    assert set(rig.add("second", type="project")["overflow"]) == {"first", "second"}
    assert len(in_index(rig)) == 9


def test_the_overflow_link_loads_in_an_index_past_its_limit(make_rig):
    rig = make_rig({"MEMORY.md": "".join(f"- fact {n}\n" for n in range(245))})
    for id in "abc":
        rig.add(id)
    assert overflow.LINK in rig.text().splitlines()[:200] and rig.text().startswith("- fact 0\n- fact 1\n")


def test_many_pages_each_fit_and_stay_in_reach(make_rig):
    rig = make_rig(settings=SMALL)
    rig.commit(*({"op": "add", "id": f"n{n}", "title": "T", "hook": "h"} for n in range(230)))
    # The first overflow page also lists the others.
    pages = [page for page in rig.root.glob("MEMORY*.md") if page.name != overflow.FIRST_OVERFLOW]
    assert len(pages) > 30 and all(measure(page.read_text()).lines <= 10 for page in pages)
    assert not rig.findings("orphan") and not rig.findings("duplicate")


def test_undo_takes_back_a_commit_that_made_room(make_rig):
    rig = make_rig(store_of(8), settings=SMALL)
    before = rig.files()
    first, second = rig.add("new")["seq"], rig.add("newer")["seq"]
    rig.undo(rig.undo(first)["seq"])
    assert all(record["indexed"] for record in rig.list()["records"]) and len(rig.ids()) == 10
    rig.restore(all=True, seq=second, apply=True)
    rig.undo(second)
    rig.undo(first)
    assert rig.files() == before


def test_a_new_long_line_is_refused_and_an_old_one_blocks_nothing(make_rig):
    rig = make_rig(store_of(2) | {"MEMORY.md": f"- [N1](n1.md) — {'long ' * 60}end\n- [N2](n2.md)\n"})
    fitting = "x" * (200 - len("- [A](a.md) — "))
    for attempt in (
        lambda: rig.add("a", hook=fitting + "x"),
        lambda: rig.edit("n2", hook=fitting),
        lambda: rig.edit("n1", hook="y" * 250),
        lambda: rig.edit("MEMORY", append="z" * 201),
    ):
        with pytest.raises(errors.OverBudget) as refusal:
            attempt()
        assert "body" in refusal.value.hint
    rig.add("a", hook=fitting)
    rig.edit("n1", title="Renamed", append="more")
    rig.edit("MEMORY", replace={"old": "end", "new": "finish"})
    rig.edit("MEMORY", body=rig.text() + "Prose.\n", force=True)
    rig.undo(rig.remove("n1")["seq"])
