"""Folders that another program generates are searched and given history, but not repaired."""

import pytest

from memd.config.settings import Settings
from memd.hooks import feedback
from memd.session import brief
from memd.session.scopes import Scope
from memd.store.model import layout
from memd.upkeep.audit import offline
from memd.upkeep.audit import run as audit
from memd.upkeep.repair import scheduled_sweep
from memd.upkeep.repair.run import PLANNERS
from tests.rig import DAY

LONG_INDEX = "".join(f"## Task {n}\n- {'keywords ' * 40}[log](gone{n}.md)\n" for n in range(120))
CODEX = {
    "MEMORY.md": LONG_INDEX,
    "memory_summary.md": "v1\n\n## User Profile\n",
    "raw_memories.md": "raw\n",
    "rollout_summaries/one.md": "thread_id: 1\n",
}
NEW_WORKSPACE = {"MEMORY.md": LONG_INDEX, "SOUL.md": "x", "AGENTS.md": "x", "IDENTITY.md": "x"}
GENERATED = {
    "Codex": CODEX,
    "Codex with only a summary": {"MEMORY.md": LONG_INDEX, "memory_summary.md": "v1\r\ntext\r\n"},
    "OpenClaw": {"MEMORY.md": LONG_INDEX, "memory/2026-01-01.md": "a day\n"},
    "OpenClaw with no notes yet": NEW_WORKSPACE,
}


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_folder_has_no_findings_repairs_or_notices(make_rig, name):
    rig = make_rig(GENERATED[name])
    before, reason = rig.files(), f"{name.split()[0]} generates this folder"
    rig.clock.advance(400 * DAY)
    result = rig.audit()
    assert result["findings"] == [] and result["verdict"].startswith(reason)
    assert audit.examine(offline.read(str(rig.root), Settings())) == result
    for repair in PLANNERS:
        done = rig.repair(repair)
        assert not done["changed"] and reason in done["warnings"][0]
    assert reason in scheduled_sweep.sweep_job(rig.store, managed=True)
    assert brief.notices(Scope("project", rig.store), rig.store.snapshot().catalog) == []
    assert rig.files() == before


def test_a_generated_folder_has_history_and_no_budget_but_its_secrets_are_reported(make_rig):
    rig = make_rig(CODEX)
    assert rig.add("note", hook="long " * 60)["overflow"] == []
    rig.edit("MEMORY", append="more prose")
    assert rig.text().startswith(LONG_INDEX) and len(rig.history("MEMORY")) == 3
    old, new = rig.store.history().at(1).doc("MEMORY"), rig.store.doc("MEMORY")
    assert feedback.after_write(rig.store, rig.store.snapshot().draft(), old, new, []) == ""
    rig.edit("memory_summary", append="more")
    assert rig.text("memory_summary.md").startswith("v1\n")
    rig.put("raw_memories.md", "ghp_" + "aB3x" * 9)
    assert [each["kind"] for each in rig.audit()["findings"]] == ["secret"]


def test_a_workspace_that_was_adopted_as_an_ordinary_store_is_recognised(make_rig):
    rig = make_rig({"SOUL.md": "x"})
    for path, text in NEW_WORKSPACE.items():
        rig.put(path, text)
    rig.restart()
    assert rig.audit()["findings"] == [] and "SOUL" in rig.ids()


@pytest.mark.parametrize(
    "files",
    [
        {"memory_summary.md": "v1 of the API is gone\n", "raw_memories.md": "x"},
        {"SOUL.md": "x", "USER.md": "x", "IDENTITY.md": "x"},
        {**NEW_WORKSPACE, "a.md": "x", "MEMORY.md": "[s](SOUL.md) [i](IDENTITY.md) [a](a.md)\n"},
    ],
)
def test_an_ordinary_store_with_such_names_is_not_recognised(make_rig, files):
    assert make_rig(files).store.generator is None


def test_claude_codes_own_folder_is_never_recognised():
    assert layout.generator_of("/home/me/.claude/projects/-app/memory", notebook=True) is None
