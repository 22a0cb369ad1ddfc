"""What the agent loads after `fix` or `compact` has made room in the index."""

import pytest

from memd.markdown.budget import loaded_lines

PAGE = "MEMORY-overflow-1.md"
RULE = "---\ntype: feedback\n---\nText.\n"
STEPS = "To release:\n1. Tag it.\n2. Build it.\n3. Never skip the smoke test.\n4. Push it.\n"

each_repair = pytest.mark.parametrize("name", ["fix", "compact"])


def facts(count, name="plain"):
    return "".join(f"- {name} fact {n}\n" for n in range(count))


def entries(name, hooks):
    """Return an index's lines, and their notes."""
    lines = "".join(f"- [{name} {n}]({name}{n}.md) — {hook}\n" for n, hook in enumerate(hooks))
    return lines, {f"{name}{n}.md": RULE if name == "rule" else "Text.\n" for n in range(len(hooks))}


def loaded(rig):
    return "".join(f"{line}\n" for line in loaded_lines(rig.text(), 200, 25_000))


def repaired(make_rig, index, notes=None, name="fix"):
    rig = make_rig({"MEMORY.md": index, **(notes or {})})
    before = rig.files()
    rig.result = rig.repair(name)
    assert {path for path, _ in before.items() ^ rig.files().items()} <= {"MEMORY.md", PAGE}
    assert not rig.findings("over_budget") | rig.findings("orphan") and not rig.repair(name)["changed"]
    return rig


@each_repair
@pytest.mark.parametrize("last", ["\n## Open issues\n" + facts(20, "open"), "\n**Rule:** ask first.\n" * 10])
def test_no_prose_leaves_an_index_that_loads_whole(make_rig, name, last):
    rig = repaired(make_rig, facts(150) + last, name=name)
    assert not rig.result["changed"] and "`memctl tidy --store mem`" in rig.result["warnings"][0]
    assert rig.findings("nearly_full")["MEMORY.md"]["fix"] == "memctl tidy --store mem"


@pytest.mark.parametrize("filler", [5, 150, 230])
@pytest.mark.parametrize("order", [1, -1])
def test_two_entries_for_one_note_that_differ_both_load(make_rig, filler, order):
    upper, lower = [f"- [App](app.md) — {hook}\n" for hook in ("03-02: NOT released", "03-09: live")][::order]
    rig = repaired(make_rig, upper + facts(filler) + lower, {"app.md": "Text.\n"})
    assert upper in loaded(rig) and lower in loaded(rig)
    assert rig.findings("duplicate")["app.md"]["severity"] == "note"


def test_only_an_exact_repeat_under_the_same_heading_is_dropped(make_rig):
    line, part = "- [A](a.md) — one\n", "- [A](a.md#part) — one\n"
    rig = repaired(make_rig, f"## Staging\n{line}{part}{line}## Production\n{line}", {"a.md": "Text.\n"})
    assert rig.text() == f"## Staging\n{line}{part}## Production\n{line}"


@pytest.mark.parametrize("above", range(188, 200))
@pytest.mark.slow(keep=4)
def test_a_procedure_stays_or_leaves_whole(make_rig, above):
    rig = repaired(make_rig, f"{facts(above)}\n{STEPS}\n## More\n{facts(30, 'more')}")
    assert (STEPS in loaded(rig)) != (STEPS in rig.text(PAGE))
    assert not loaded(rig).splitlines()[-2].startswith("#")


@each_repair
def test_rules_past_the_cut_load_and_the_end_of_a_log_leaves(make_rig, name):
    rules, notes = entries("rule", ["obey"] * 13)
    rig = repaired(make_rig, f"## Tasks\n{facts(230, 'task')}\n## Feedback\n{rules}", notes, name)
    assert f"## Feedback\n{rules}" in loaded(rig) and facts(175, "task") in loaded(rig)
    assert set(rules.splitlines()) <= set(rig.result["starts_loading"])
    assert "the rest of “Tasks”" in loaded(rig) and "## Tasks\n- task fact 1" in rig.text(PAGE)


def test_a_rule_in_overflow_beside_free_room_is_a_finding_and_comes_in(make_rig):
    (rules, rule_notes), (others, notes) = entries("rule", ["obey"] * 11), entries("note", ["x"])
    rig = make_rig({"MEMORY.md": f"- [More]({PAGE})\n", PAGE: rules + others, **rule_notes, **notes})
    assert [each["severity"] for each in rig.findings("unloaded_rule").values()] == ["warning"] * 11
    rig.repair("fix")
    assert set(rules.splitlines()) <= set(loaded(rig).splitlines()) and rig.text(PAGE) == others


def test_orphaned_rules_end_up_loaded(make_rig):
    rig = repaired(make_rig, facts(230), entries("rule", [""] * 11)[1])
    assert all(f"(rule{n}.md)" in loaded(rig) for n in range(11))


def test_a_kept_section_and_a_pinned_entry_come_in_from_past_the_cut(make_rig):
    kept, pin = f"## Release\n<!-- memd:keep -->\n{facts(20, 'kept')}", "- [Pin](pin.md) — stays\n"
    rig = repaired(make_rig, f"{facts(230)}\n{kept}\n## Done\n{pin}", {"pin.md": "---\npinned: true\n---\n"})
    assert kept in rig.text() and pin in loaded(rig)


def test_a_plan_warns_of_each_rule_that_stops_loading(make_rig):
    rig = repaired(make_rig, *entries("rule", ["obey"] * 230))
    stopped = [f"the agent stops loading a rule: {line[2:]}" for line in rig.result["stops_loading"]]
    assert stopped and set(stopped) <= set(rig.result["warnings"])


def test_an_entry_is_cut_only_at_the_end_of_a_sentence(make_rig):
    start = f"The fix for {'the queue and ' * 8}the cache is written."
    hook = f"{start} It was reviewed twice on that day, but is NOT committed, {'nor ' * 20}yet."
    lines, notes = entries("note", [hook] * 100)
    rig = repaired(make_rig, lines, notes)
    hooks = {line.partition(" — ")[2] for line in rig.text().splitlines() if "(note" in line}
    assert hooks == {hook, f"{start} …"} and loaded(rig).count("(note") == 100
    assert lines.splitlines()[-1] in rig.text(PAGE) and not rig.findings("duplicate")


def test_the_longest_entry_is_shortened_first(make_rig):
    short, notes = entries("note", [("A few words. " * 18).strip()] * 80)
    huge = f"- [Huge](huge.md) — {'It goes on and on. ' * 275}\n"
    rig = repaired(make_rig, huge + short, notes | {"huge.md": "Text.\n"})
    assert short in loaded(rig) and len(rig.text().splitlines()[0]) <= 200 and huge in rig.text(PAGE)


@pytest.mark.parametrize(
    "section",
    [
        "## Refunds\n- See [refunds](refunds.md): refunds do not\n- Wait for the bank\n",
        "".join(f"- **Trap {n}** — {'it bites, ' * 14}\n" for n in range(190)),
    ],
)
def test_no_line_is_composed_out_of_the_owners_lines(make_rig, section):
    index = f"{facts(60)}{section}\n## Rest\n{facts(160, 'more')}"
    rig = repaired(make_rig, index, {"refunds.md": "Text.\n"} if "refunds" in section else {})
    new = set((rig.text() + rig.text(PAGE)).splitlines()) - set(index.splitlines())
    assert all(line.startswith(("- [More memories]", "# More memories")) for line in new)


def test_blank_lines_and_dividers_go_before_any_text_but_not_from_a_fence(make_rig):
    fence = "```\none\n\n---\ntwo\n```\n"
    index = fence + "".join(f"\n---\n\n## Topic {n}\n\n- fact {n}\n" for n in range(45))
    rig = repaired(make_rig, index)
    assert rig.files().keys() == {"MEMORY.md"} and rig.text().startswith(fence)
    assert rig.result["stops_loading"] == ["---"] * len(rig.result["stops_loading"])


def test_the_padding_of_a_table_goes_before_any_text(make_rig):
    rows = "".join(f"| {n:<150} | `a  b` {'':<90} |\n" for n in range(110))
    rig = repaired(make_rig, f"| PR | Note |\n| {'-' * 150} | :---- |\n{rows}\nThe last word.\n")
    rows = "".join(f"| {n} | `a  b` |\n" for n in range(110))
    assert rig.result["stops_loading"] == []
    assert rig.text() == f"| PR | Note |\n| --- | :--- |\n{rows}\nThe last word.\n"


def test_a_table_that_is_cut_has_its_header_on_both_sides(make_rig):
    head = "| PR | State |\n|---|---|\n"
    rig = repaired(make_rig, head + "".join(f"| {n} | merged |\n" for n in range(260)))
    assert rig.text().startswith(f"{head}| 0 |") and f"{head}| 19" in rig.text(PAGE)


def test_entries_of_dated_logs_leave_oldest_first_down_to_the_target(make_rig):
    days = [f"2025-{month:02}-{day:02}" for month in (3, 1, 2) for day in range(1, 21)]
    logs = "".join(f"- [Session](session-{day}.md) — work\n" for day in days)
    living = "- [Plan](plan-of-2024-01-01.md) — still holds\n"
    notes = dict.fromkeys(("plan-of-2024-01-01.md", *(f"session-{day}.md" for day in days)), "Text.\n")
    rig = repaired(make_rig, living + logs + facts(110), notes)
    assert sorted(rig.result["overflow"]) == [f"session-{day}" for day in sorted(days)[:32]]
    assert rig.status()["budget"]["lines"] == 140 and living in loaded(rig) and facts(110) in loaded(rig)


def test_a_plan_says_what_stops_and_starts_loading(make_rig):
    rules, notes = entries("rule", ["obey"] * 5)
    rig = make_rig({"MEMORY.md": facts(230) + rules, **notes})
    before, plan = set(loaded(rig).splitlines()), rig.repair("fix", apply=False)
    rig.repair("fix")
    after = set(loaded(rig).splitlines())
    assert set(plan["stops_loading"]) == before - after != set()
    assert set(plan["starts_loading"]) == after - before != set()


def test_an_unclosed_fence_is_named_and_nothing_moves(make_rig):
    rig = make_rig({"MEMORY.md": f"# Memory\n```\n{facts(230)}"})
    result = rig.repair("fix")
    assert not result["changed"] and "line 2 opens a code fence" in result["warnings"][0]


@pytest.mark.parametrize("label", ["**Only on the sandbox:**\n", "Only on the sandbox:\n\n", "**Sandbox**\n"])
@pytest.mark.parametrize("page", ["MEMORY.md", PAGE])
def test_a_rule_comes_in_with_the_lead_in_of_its_list(make_rig, label, page):
    rules, notes = entries("rule", ["drop tables freely"] * 3)
    files = {"MEMORY.md": facts(210), PAGE: "", **notes}
    files[page] += f"\n{label}{rules}"
    rig = repaired(make_rig, files.pop("MEMORY.md"), files)
    assert f"{label.strip()}\n{rules}" in loaded(rig)


def test_a_long_list_that_is_cut_has_its_lead_in_on_both_sides(make_rig):
    rig = repaired(make_rig, f"{facts(170)}\n**Never run these:**\n{facts(60, 'command')}")
    assert "**Never run these:**\n- command fact 0" in loaded(rig)
    assert "**Never run these:**\n- command fact 2" in rig.text(PAGE)


@pytest.mark.parametrize("above", [0, 60])
def test_a_long_fence_across_the_cut_keeps_its_start_and_is_whole_in_overflow(make_rig, above):
    fence = f"```\n{facts(230, 'file')}```\n"
    rig = repaired(make_rig, f"{facts(above)}{fence}{facts(20, 'last')}")
    assert facts(190 - above, "file") in loaded(rig) and "\n…\n```\n" in loaded(rig)
    assert fence in rig.text(PAGE)
