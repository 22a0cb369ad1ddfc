"""What the agent still loads after a commit or a repair has made room in the index."""

import os
import time

import pytest

from tests.rig import DAY

RULES = "".join(f"- NEVER touch widget {n}\n" for n in range(12))
BUGS = "".join(f"\n## Fixed bug {n}\n- cause: cache {n}\n- remedy: flush {n}\n" for n in range(50))
RULES_THEN_BUGS = f"# Memory\n\n## Rules\n{RULES}{BUGS}"
TOP = "# Memory\n\n" + "".join(f"- top fact {n}\n" for n in range(25))


def note(type, **header):
    fields = "".join(f"{key}: {value}\n" for key, value in header.items())
    return f"---\ntype: {type}\n{fields}---\ntext\n"


def facts(name, count):
    return "".join(f"- {name} fact {n}\n" for n in range(count))


def loaded(rig):
    return "".join(rig.text().splitlines(keepends=True)[:200])


def new_files(rig, before):
    return {path: data.decode() for path, data in rig.files().items() if path not in before}


@pytest.fixture
def diary(make_rig):
    days = "".join(f"- day {n} was fine\n" for n in range(160))
    index = f"# Memory\n\n- [Tabs](tabs.md) — use tabs\n- [Tests](tests.md) — test first\n{days}"
    return make_rig({"MEMORY.md": index, "tabs.md": note("feedback"), "tests.md": note("feedback")})


def test_a_commit_moves_no_rule_for_an_entry_that_is_not_one(diary):
    assert diary.add("ports", type="project")["overflow"] == ["ports"]
    assert "(tabs.md)" in loaded(diary) and "(tests.md)" in loaded(diary)
    assert "(ports.md)" in diary.text("MEMORY-overflow-1.md")


def test_a_new_rule_uses_the_room_between_the_mark_and_the_limit(diary):
    assert diary.add("brief", type="feedback")["overflow"] == []
    assert all(f"({id}.md)" in loaded(diary) for id in ("tabs", "tests", "brief"))


@pytest.mark.parametrize("name", ["compact", "fix"])
def test_rules_stay_in_place_and_finished_work_leaves_together(make_rig, name):
    rig = make_rig({"MEMORY.md": RULES_THEN_BUGS})
    result = rig.repair(name)
    assert loaded(rig).startswith(f"# Memory\n\n## Rules\n{RULES}")
    [moved] = new_files(rig, {"MEMORY.md"}).values()
    for n in range(50):
        section = f"## Fixed bug {n}\n- cause: cache {n}\n- remedy: flush {n}\n"
        assert (section in moved) != (section in loaded(rig))
    assert result["warnings"] == [] and rig.status()["budget"]["lines"] <= 140


def test_moved_text_keeps_its_age_and_a_rule_stays_a_rule(tmp_path, make_rig):
    index = tmp_path / "rig0" / "mem" / "MEMORY.md"
    index.parent.mkdir(parents=True)
    index.write_text("# Memory\n\n## Rules\n" + "".join(f"- NEVER touch widget {n}\n" for n in range(230)))
    then = time.time() - 300 * DAY
    os.utime(index, (then, then))
    rig = make_rig()
    rig.repair("compact")
    [record] = rig.list()["records"]
    assert record["type"] == "feedback"
    assert rig.state.catalog.doc(record["id"]).touched == pytest.approx(then, abs=DAY)


def test_dated_logs_leave_oldest_first_and_before_other_prose(make_rig):
    logs = "".join(f"\n## {year}-03-01\n{facts(year, 30)}" for year in (2022, 2020, 2023, 2021))
    rig = make_rig({"MEMORY.md": f"{TOP}{logs}\n## Layout\n{facts('layout', 30)}"})
    rig.repair("fix")
    assert [line for line in loaded(rig).splitlines() if line.startswith("## 20")] == [
        "## 2022-03-01",
        "## 2023-03-01",
    ]
    assert facts("layout", 30) in loaded(rig)


def test_other_prose_leaves_from_the_bottom_up_in_any_language(make_rig):
    parts = [f"\n## {name}\n{facts(name, 40)}" for name in ("하나", "둘", "셋", "넷")]
    rig = make_rig({"MEMORY.md": TOP + "".join(parts)})
    rig.repair("fix")
    assert loaded(rig).startswith(TOP + parts[0] + parts[1]) and "넷 fact 39" not in loaded(rig)


def test_a_kept_section_and_a_pinned_entry_outlast_everything(make_rig):
    kept = f"\n## 2020-01-01 log\n<!-- memd:keep -->\n{facts('kept', 20)}"
    rules = "\n## Rules\n" + "".join(f"- NEVER touch widget {n}\n" for n in range(200))
    pinned = "\n## Done\n- [Pin](pin.md) — stays\n"
    rig = make_rig({"MEMORY.md": TOP + rules + kept + pinned, "pin.md": note("project", pinned="true")})
    rig.repair("fix")
    assert kept in rig.text() and facts("kept", 20) in loaded(rig) and "(pin.md)" in loaded(rig)


def test_a_rule_past_the_cut_comes_in(make_rig):
    rig = make_rig({"MEMORY.md": f"{TOP}\n## Layout\n{facts('layout', 200)}\n## Rules\n{RULES}"})
    plan = rig.repair("fix")
    assert f"## Rules\n{RULES}" in loaded(rig)
    assert set(RULES.splitlines()) <= set(plan["starts_loading"])


def test_rules_come_back_from_overflow_when_there_is_room(make_rig):
    listed = "".join(f"- [Rule {n}](rule{n}.md) — obey {n}\n" for n in range(11))
    files = {f"rule{n}.md": note("feedback") for n in range(11)} | {"fact.md": note("project")}
    index = "# Memory\n- [More](MEMORY-overflow-1.md) — the rest\n"
    rig = make_rig({"MEMORY.md": index, "MEMORY-overflow-1.md": f"{listed}- [Fact](fact.md) — x\n", **files})
    rig.repair("compact")
    assert all(line in loaded(rig) for line in listed.splitlines())
    assert "(fact.md)" not in rig.text() and "rule" not in rig.text("MEMORY-overflow-1.md")


def test_orphaned_rules_end_up_loaded(make_rig):
    rig = make_rig({"MEMORY.md": RULES_THEN_BUGS} | {f"rule{n}.md": note("feedback") for n in range(11)})
    rig.repair("sweep")
    assert not rig.findings("orphan") and "(MEMORY-overflow-1.md)" in loaded(rig)
    rig.repair("compact")
    assert all(f"(rule{n}.md)" in loaded(rig) for n in range(11))


def test_the_overflow_link_loads_in_an_index_past_its_limit(make_rig):
    rig = make_rig({"MEMORY.md": TOP + facts("other", 220)})
    for id in ("a", "b", "c"):
        rig.add(id)
    assert "(MEMORY-overflow-1.md)" in loaded(rig) and loaded(rig).startswith(TOP)


def test_a_plan_says_what_stops_and_starts_loading(make_rig):
    rig = make_rig({"MEMORY.md": RULES_THEN_BUGS})
    before = loaded(rig).splitlines()
    plan = rig.repair("fix", apply=False)
    rig.repair("fix")
    after = loaded(rig).splitlines()
    assert {*plan["stops_loading"]} - {""} == {*before} - {*after} != set()
    assert {*plan["starts_loading"]} - {""} == {*after} - {*before} != set()


def test_a_plan_warns_of_each_rule_that_stops_loading(make_rig):
    rig = make_rig({"MEMORY.md": "# Memory\n" + "".join(f"- NEVER touch widget {n}\n" for n in range(230))})
    plan = rig.repair("fix", apply=False)
    lost = [line.removeprefix("- ") for line in plan["stops_loading"]]
    assert lost and all(f"the agent stops loading a rule: {line}" in plan["warnings"] for line in lost)


def test_a_section_that_only_describes_a_note_becomes_its_entry(make_rig):
    topics = "".join(
        f"\n### Topic {n}\n- See [note {n}](n{n}.md). Detail {n} {'goes on ' * 60}\n" for n in range(60)
    )
    notes = {f"n{n}.md": f"Note {n}.\n" for n in range(0, 60, 2)}
    rig = make_rig({"MEMORY.md": f"# Memory\n{topics}", **notes})
    before = rig.files()
    assert len(rig.findings("dangling")) == 30
    rig.repair("compact")
    assert len(rig.findings("dangling")) == 30 and not rig.findings("orphan")
    assert len(new_files(rig, before)) <= 3
    assert "- [Topic 58](n58.md) — " in "".join(rig.text(p) for p in rig.files() if p.startswith("MEMORY"))
    assert f"Detail 58 {'goes on ' * 59}" in rig.text("n58.md")


def test_moved_text_keeps_its_parent_headings_and_its_title_stays_text(make_rig):
    parts = f"\n### Layout\n{facts('layout', 120)}\n### Checks\n{facts('check', 60)}"
    rig = make_rig({"MEMORY.md": f"{TOP}\n## The `load_*_rows` loaders\n{parts}"})
    rig.repair("compact")
    for text in new_files(rig, {"MEMORY.md"}).values():
        assert "## The `load_*_rows` loaders\n" in text
    [record] = rig.list()["records"]
    assert f"### Checks\n{facts('check', 60)}" in rig.text(record["path"])
    assert "load_*_rows" in record["title"]


def test_fix_deletes_no_note_and_sweep_reports_the_links_to_one_that_it_retires(make_rig):
    index = "- [New](new.md) — x\n- [Old](old.md) — y\n"
    files = {"new.md": "Replaces [old](old.md).\n", "old.md": note("project", superseded_by="new.md")}
    rig = make_rig({"MEMORY.md": index, "lost.md": "Lost.\n", **files})
    assert rig.findings("orphan")["lost.md"]["fix"] == "memctl fix --apply"
    rig.repair("fix")
    assert not rig.findings("orphan") and all(rig.text(path) == text for path, text in files.items())
    assert rig.repair("sweep")["warnings"] == ["old.md is removed, but is still linked from new.md"]


@pytest.mark.parametrize("successor", ["none", "n/a", "gone.md"])
def test_a_successor_must_be_a_record(make_rig, successor):
    rig = make_rig({"MEMORY.md": "- [A](a.md) — x\n", "a.md": note("project", superseded_by=successor)})
    assert not rig.repair("sweep")["changed"] and rig.ids() == ["a"]
