"""`compact --index`: an index that an agent wrote."""

import pytest

from memd import errors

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


def test_what_a_proposal_leaves_out_is_filed_and_each_dropped_rule_is_named(rig):
    before = rig.files()
    result = propose(rig, LEAST)
    assert rig.text().startswith(LEAST) and not rig.findings("orphan")
    assert "- [Ports](ports.md) — staging is on 7100\n" in rig.text("MEMORY-overflow-1.md")
    assert any(
        "## Layout\nThe server is in `srv/`.\nNEVER edit `gen/`.\n" in rig.text(p) for p in rig.files()
    )
    named = [each for each in result["warnings"] if each.startswith("the agent stops loading a rule: ")]
    assert len(named) == 2 and "use tabs" in named[0] and "NEVER edit" in named[1]
    rig.undo(result["seq"])
    assert rig.files() == before


def test_the_old_words_of_a_reworded_entry_go_to_its_record(rig):
    proposal = INDEX.replace("staging is on 7100", "where things listen")
    propose(rig, proposal)
    assert rig.text() == proposal and "staging is on 7100" in rig.text("ports.md")


def test_an_entry_that_a_proposal_brings_back_leaves_overflow(rig):
    propose(rig, LEAST)
    propose(rig, rig.text() + "- [Ports](ports.md) — staging is on 7100\n")
    assert "ports.md" not in rig.text("MEMORY-overflow-1.md") and not rig.findings("duplicate")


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
