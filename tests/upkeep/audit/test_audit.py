import os
import shlex

import pytest

from memd import errors, protocol
from memd.config.settings import Settings
from memd.store.files import folder
from memd.upkeep.audit import offline
from memd.upkeep.audit import run as audit
from memd.upkeep.audit.checks import CHECKS
from tests.upkeep.citations.repository import Repository

OLD = "confirmed: 2020-01-01\n"
LINK = "- [A](a.md) — hook\n"
KINDS = """over_budget long_line orphan dangling duplicate stale superseded schema unreadable clobbered
secret sync_conflict lost stale_citation nearly_full unloaded_rule hidden_text retracted broad_cue"""


def lose_a_write(rig):
    late = os.open(rig.root / "a.md", os.O_WRONLY | os.O_APPEND)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder, "MAX_DEBOUNCE_SECONDS", 0)  # As if it had been open for a while.
        rig.edit("a", append="ours")
    os.write(late, b"late")
    os.close(late)
    rig.idle()


def delete_a_cited_file(rig):
    repository = Repository(rig.root.parent, "cart.py")
    rig.edit("a", append="See cart.py.")
    repository.delete("cart.py", age=-1)


def leave_a_rule_in_overflow(rig):
    rig.put("b.md", "---\ntype: feedback\n---\n")
    rig.put("MEMORY-overflow-1.md", "- [B](b.md) — a rule\n")
    rig.put("MEMORY.md", rig.text() + "- [More](MEMORY-overflow-1.md)\n")


def appending(path, text):
    return lambda rig: rig.put(path, rig.text(path) + text)


def in_header(text):
    return lambda rig: rig.put("a.md", rig.text("a.md").replace("metadata:", f"{text}metadata:"))


# By kind: what rots a sound store, and the path and severity of the one finding that it must give.
KNOWN_BAD = {
    "over_budget": (appending("MEMORY.md", "line\n" * 199), "MEMORY.md", "error"),
    "long_line": (
        lambda rig: rig.put("MEMORY.md", "- filler\n" * 30 + f"- [A](a.md) — {'word ' * 50}\n"),
        "MEMORY.md",
        "note",
    ),
    "orphan": (lambda rig: rig.put("MEMORY.md", "<!-- [A](a.md) -->\n"), "a.md", "warning"),
    "dangling": (appending("MEMORY.md", "- [B](b.md)\n"), "b.md", "warning"),
    "duplicate": (appending("MEMORY.md", "- [A](a.md) — a hook\n"), "a.md", "warning"),
    "nearly_full": (appending("MEMORY.md", "line\n" * 170), "MEMORY.md", "note"),
    "unloaded_rule": (leave_a_rule_in_overflow, "b.md", "warning"),
    "stale": (lambda rig: rig.clock.advance(41 * 86400), "a.md", "note"),
    "stale_citation": (delete_a_cited_file, "a.md", "note"),
    "superseded": (lambda rig: (rig.add("b"), in_header("superseded_by: b\n")(rig)), "a.md", "note"),
    "schema": (lambda rig: rig.put("a.md", "---\nexpires: soon\n---\n"), "a.md", "warning"),
    "unreadable": (lambda rig: (rig.root / "b.md").symlink_to("/"), "b.md/", "error"),
    "clobbered": (lose_a_write, "a.md", "warning"),
    "lost": (lambda rig: (rig.edit("a", append="line\n" * 40), rig.put("a.md", "line\n")), "a.md", "error"),
    "secret": (appending("a.md", "ghp_" + "aB3x" * 9), "a.md", "error"),
    "retracted": (
        lambda rig: (rig.edit("a", append="moon"), rig.add("r", hook="no", set={"retracts": "moon"})),
        "a.md",
        "warning",
    ),
    "broad_cue": (lambda rig: rig.edit("a", set={"when": ["git"]}), "a.md", "warning"),
    "hidden_text": (appending("a.md", "ok\U000e0068\U000e0069\n"), "a.md", "warning"),
    "sync_conflict": (appending("a.md", "<<<<<<< HEAD\nx\n=======\ny\n>>>>>>> main\n"), "a.md", "warning"),
}


def test_every_kind_has_a_check_and_a_known_bad_store():
    assert set(KINDS.split()) == CHECKS.keys() == KNOWN_BAD.keys()


@pytest.mark.parametrize("kind", KNOWN_BAD)
def test_a_known_bad_store_gives_its_finding_until_it_is_dismissed(rig, kind):
    rig.add("a")
    rig.idle()
    assert rig.audit()["findings"] == []
    rot, path, severity = KNOWN_BAD[kind]
    rot(rig)
    before = rig.files()
    [finding] = rig.audit(store="my store")["findings"]
    assert (finding["kind"], finding["path"], finding["severity"]) == (kind, path, severity)
    is_by_hand = kind in ("retracted", "broad_cue")
    assert finding["fix"].endswith("/a.md" if is_by_hand else "--store 'my store'") and shlex.split(
        finding["fix"]
    )
    rig.call(audit.dismiss, protocol.Dismiss, kind=kind, path=path)
    assert rig.audit()["findings"] == [] and rig.files() == before


def test_a_dismissal_ends_when_the_file_changes(make_rig):
    rig = make_rig({"a.md": "x"})
    for kind, path, error in (("orphan", "b.md", errors.NotFound), ("orphans", "a.md", errors.Invalid)):
        with pytest.raises(error):
            rig.call(audit.dismiss, protocol.Dismiss, kind=kind, path=path)
    rig.call(audit.dismiss, protocol.Dismiss, kind="orphan", path="a.md")
    assert rig.repair("sweep")["steps"] == []
    rig.put("a.md", "y")
    assert rig.findings("orphan")


def test_schema_drift_an_old_record_of_each_shape_is_stale(make_rig):
    rig = make_rig(
        {
            "none.md": "text\n",
            "flat.md": f"---\ntype: project\ndescription: a: b\n{OLD}---\n",
            "nested.md": f"---\nmetadata: \n  type: project\n  {OLD}---\n",
            "unknown.md": f"---\nmeta:\n  type: project\n{OLD}---\n",
            "huge.md": "x" * (4 * 2**20 + 1),
        }
    )
    result = rig.audit()
    assert (result["files"], result["shapes"]) == (5, {"none": 1, "flat": 1, "nested": 1, "unknown": 2})
    assert rig.findings("stale").keys() == {"flat.md", "nested.md", "unknown.md"}
    assert "none.md" in rig.findings("stale", now="2099-01-01")
    unknown = rig.findings("schema")["unknown.md"]
    assert unknown["severity"] == "warning" and "broken header" in unknown["message"]
    snapshot = offline.read(str(rig.root), Settings())
    snapshot.store_argument = rig.name
    alone = audit.examine(snapshot)
    assert alone == result


def test_a_header_that_only_lacks_memds_keys_is_healthy(make_rig):
    result = make_rig({"MEMORY.md": LINK, "a.md": "---\nname: A\ntype: user\n---\ntext\n"}).audit()
    assert result["findings"] == []
    assert result["verdict"] == "The agent loads the whole index.\nNothing needs fixing."


def test_the_verdict_says_what_the_agent_misses(make_rig):
    rig = make_rig({"MEMORY.md": "- line\n" * 210 + LINK, "a.md": "x", "b.md": "x"})
    assert rig.audit()["verdict"].splitlines() == [
        "The agent loads only 200 of the index's 211 lines, and misses 1 entry.",
        "To fix: an index that is too long, 1 file that no agent will find.",
    ]


def test_examples_and_project_paths_are_no_dead_links(make_rig):
    index = "`[x](x.md)`\n```\n- [y](y.md)\n```\n"
    index += "- [s](src/s.md), [w](https://example.com/w.md), [u](../u.md), see z.md\n"
    assert make_rig({"MEMORY.md": index}).audit()["findings"] == []
