"""`compact --index`: an index that an agent wrote."""

import pytest

from memd import errors, times
from memd.markdown.page import EARLIER
from tests.rig import DAY

PAGE = "MEMORY-overflow-1.md"
KEPT = "## Safety\n<!-- memd:keep -->\n- Ask before a deploy.\n"
PIN = "- [Pin](pin.md) — stays\n"
INDEX = (
    f"# Memory\n\n{KEPT}\n## Notes\n{PIN}- [Tabs](tabs.md) — use tabs\n"
    "- [Ports](ports.md) — staging is on 7100\n\n## Layout\nThe server is in `srv/`.\nNEVER edit `gen/`.\n"
)
LEAST = f"# Memory\n\n{KEPT}\n## Notes\n{PIN}"


@pytest.fixture
def rig(make_rig):
    notes = {
        "pin.md": "---\npinned: true\n---\n",
        "tabs.md": "---\ntype: feedback\n---\n",
        "ports.md": "P.\n",
    }
    return make_rig({"MEMORY.md": INDEX, **notes})


def propose(rig, text, **params):
    return rig.repair("compact", index=text, **{"if_rev": rig.get("MEMORY")["rev"], **params})


def changed(rig, before):
    return {path for path, data in rig.files().items() if before.get(path) != data}


def earlier_text(rig):
    heading, text = rig.text(PAGE).split(EARLIER)[1].split("\n\n", 1)
    assert heading == times.iso(rig.clock.now())[:10]
    return text


def test_what_a_proposal_leaves_out_is_filed_and_each_dropped_rule_is_named(rig):
    before = rig.files()
    result = propose(rig, LEAST)
    assert rig.text().startswith(LEAST) and not rig.findings("orphan")
    assert rig.text().endswith("It has earlier text, which may be out of date\n")
    assert earlier_text(rig) == "## Notes\n" + INDEX.removeprefix(LEAST)
    assert result["warnings"] == ["the agent stops loading a rule: [Tabs](tabs.md) — use tabs"]
    assert not rig.repair("fix")["changed"], "a reader took the rule out on purpose"
    rig.undo(result["seq"])
    assert rig.files() == before


def test_rewording_warns_of_nothing_and_changes_no_note(rig):
    before = rig.files()
    proposal = INDEX.replace("staging is on 7100", "where things listen").replace("use tabs", "tabs only")
    proposal = proposal.replace("NEVER edit `gen/`.", "Leave `gen/` alone.")
    assert propose(rig, proposal)["warnings"] == []
    assert rig.text().startswith(proposal) and changed(rig, before) == {"MEMORY.md", PAGE}
    assert all(old in earlier_text(rig) for old in ("staging is on 7100", "use tabs", "NEVER edit `gen/`."))
    assert rig.get("ports")["hook"] == "where things listen" and rig.audit()["findings"] == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("## Only on the sandbox cluster", "## Tips"),
        ("# Memory of the shop", "# Memory"),
        ("<!-- checked by Ann -->", ""),
        ("| Host | Safe to wipe |", "| Host | Note |"),
    ],
)
def test_a_title_a_heading_a_comment_and_a_tables_header_are_filed_too(make_rig, old, new):
    index = (
        "# Memory of the shop\n\n<!-- checked by Ann -->\n\n"
        "## Only on the sandbox cluster\n- Drop tables.\n\n"
        "| Host | Safe to wipe |\n|---|---|\n| a | yes |\n"
    )
    rig = make_rig({"MEMORY.md": index})
    propose(rig, index.replace(old, new))
    assert old in earlier_text(rig)


def test_unrelated_sections_go_to_one_page_in_their_order_and_never_fall_due(make_rig):
    sections = "".join(f"\n## 2026-02-{25 - n} topic {n}\n- fact {n}\n" for n in range(11))
    rig = make_rig({"MEMORY.md": f"# Memory\n- stays\n{sections}"})
    before = rig.files()
    propose(rig, "# Memory\n- stays\n")
    assert changed(rig, before) == {"MEMORY.md", PAGE} and earlier_text(rig) == sections.lstrip()
    rig.clock.advance(1000 * DAY)
    assert rig.ids(all=True) == [] and rig.audit()["findings"] == []


def test_a_second_proposal_files_below_the_first_and_an_add_files_above_both(rig):
    propose(rig, INDEX.replace("NEVER edit `gen/`.\n", ""))
    propose(rig, LEAST + "".join(f"- fact {n}\n" for n in range(192)) + f"- [More]({PAGE})\n")
    assert rig.add("late")["overflow"] == ["late"]
    page = rig.text(PAGE)
    assert page.index("(late.md)") < page.index(EARLIER) < page.index("NEVER edit") < page.index("use tabs")


def test_a_credential_that_a_proposal_takes_out_is_not_filed(make_rig):
    token = f"ghp_{'a1B2' * 9}"
    rig = make_rig({"MEMORY.md": f"# Memory\n- stays\n- CI uses {token}\n"})
    propose(rig, "# Memory\n- stays\n")
    assert "CI uses" in rig.text(PAGE) and token not in rig.text(PAGE)


def test_an_entry_that_a_proposal_brings_back_leaves_overflow(rig):
    propose(rig, LEAST)
    propose(rig, rig.text() + "- [Ports](ports.md) — staging is on 7100\n")
    assert "ports.md" not in rig.text(PAGE) and not rig.findings("duplicate")


@pytest.mark.parametrize(
    ("text", "error", "says"),
    [
        (LEAST.replace(PIN, ""), errors.Invalid, "the pinned entry of pin"),
        (LEAST.replace("Ask before", "Ask after"), errors.Invalid, "Ask before a deploy"),
        (LEAST.replace("<!-- memd:keep -->\n", ""), errors.Invalid, "the kept text"),
        (LEAST + "- more\n" * 200, errors.OverBudget, "the agent loads only 200"),
        (LEAST + "- more\n" * 193, errors.OverBudget, "with the line that leads to what it leaves out"),
        (LEAST + f"ghp_{'a1B2' * 9}\n", errors.Secret, "token"),
        (" \n", errors.Invalid, "empty"),
    ],
    ids=["pinned", "kept", "marker", "too long", "no room for the link", "secret", "empty"],
)
def test_a_bad_proposal_is_refused_and_changes_nothing(rig, text, error, says):
    before = rig.files()
    with pytest.raises(error, match=says):
        propose(rig, text)
    assert rig.files() == before


def test_a_proposal_needs_the_rev_that_it_was_written_from(rig):
    rev = rig.get("MEMORY")["rev"]
    rig.add("later")
    with pytest.raises(errors.Conflict):
        propose(rig, LEAST, if_rev=rev)
    with pytest.raises(errors.Invalid, match="needs the rev"):
        propose(rig, LEAST, if_rev=None)
    assert "(later.md)" in rig.text()


def test_a_link_to_a_missing_file_gets_a_warning(rig):
    warnings = propose(rig, INDEX + "\n- [Typo](prots.md) — x\n", apply=False)["warnings"]
    assert warnings == ["the new index links to files that are not there: prots.md"]


def test_an_item_is_filed_under_the_lead_in_of_its_list(make_rig):
    index = "## Prod\nNever do any of these:\n- drop tables\n"
    rig = make_rig({"MEMORY.md": f"{index}- force push\n"})
    propose(rig, index)
    assert earlier_text(rig) == "## Prod\nNever do any of these:\n- force push\n"


def test_the_plan_names_a_move_to_another_heading(make_rig):
    rig = make_rig({"MEMORY.md": "## Sandbox\n- small\n- safe to wipe\n## Prod\n- large\n"})
    steps = propose(rig, "## Sandbox\n- small\n## Prod\n- large\n- safe to wipe\n")["steps"]
    assert "move 1 line from “Sandbox” to “Prod”" in steps
