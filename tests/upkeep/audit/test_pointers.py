"""The audit reads indexes as people write them."""

import pytest

TEAM = "- [A](a.md) — x\n- [B](b.md) — y\n- [C](c.md) — z\n"


def problems(rig):
    return [(f["kind"], f["path"]) for f in rig.audit()["findings"] if f["severity"] != "note"]


@pytest.mark.parametrize(
    "files",
    [
        {"MEMORY.md": "- @./x.md — hook\n", "x.md": "x"},
        {"MEMORY.md": "- `mem/details/x.md` — hook\n", "details/x.md": "x"},
        {"MEMORY.md": "- [[run-tests-first]]\n", "feedback_ci.md": "---\nname: run-tests-first\n---\n"},
        {"MEMORY.md": "- [Team](team/MEMORY.md)\n", "team/MEMORY.md": TEAM}
        | {f"team/{name}.md": name for name in "abc"},
        {
            "MEMORY.md": "- [Hub](hub.md)\n",
            "hub.md": "Prose.\n" * 9 + "\n- [A](a.md) — x\n\nEnd.\n",
            "a.md": "",
        },
        {"MEMORY.md": "- [A](a.md)\n", "a.md": "```\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n```\n"},
        {"MEMORY.md": "- `MEMORY.md` is loaded first\n- `MEMORY.md` must stay short\n"},
    ],
    ids=["import", "project path", "header name", "sub-index", "short list", "fence", "own name"],
)
def test_a_healthy_store_has_no_finding_and_needs_no_repair(make_rig, files):
    rig = make_rig(files)
    assert problems(rig) == []
    assert not any(rig.repair(name)["changed"] for name in ("fix", "sweep", "compact"))


def test_a_notes_own_cross_references_do_not_index_it(make_rig):
    rig = make_rig({"MEMORY.md": "- [A](a.md)\n", "a.md": "Text.\n\n## Related\n- [B](b.md)\n", "b.md": ""})
    assert problems(rig) == [("orphan", "b.md")]


@pytest.mark.parametrize("pointer", ["[[tone]]", "`tone.md`", "tone.md", "@./tone.md", "[Tone](tone.md)"])
def test_an_entry_of_any_form_dangles_once_its_file_is_deleted(make_rig, pointer):
    rig = make_rig({"MEMORY.md": f"- {pointer} — be brief\n", "tone.md": "Brief.\n"})
    (rig.root / "tone.md").unlink()
    assert problems(rig) == [("dangling", "tone.md")]
    rig.repair("fix")
    assert problems(rig) == [] and "be brief" in rig.text()


@pytest.mark.parametrize("copy", ["MEMORY 2.md", "MEMORY (1).md", "a (conflicted copy 2026-01-05).md"])
def test_a_cloud_drives_copy_is_a_conflict_and_is_never_indexed(make_rig, copy):
    rig = make_rig({"MEMORY.md": "- [A](a.md)\n", "a.md": "a", copy: "- [A](a.md) — other\n"})
    assert problems(rig) == [("sync_conflict", copy)]
    assert not rig.repair("fix")["changed"] and not rig.repair("sweep")["changed"]


def test_an_orphan_that_starts_with_a_table_gets_a_hook_from_its_prose(make_rig):
    rig = make_rig({"ports.md": "| Name | Port |\n|---|---|\n| web | 80 |\n\nWhere each service listens.\n"})
    rig.repair("fix")
    assert rig.get("ports")["hook"] == "Where each service listens."
