import json
import re

import pytest

from memd.config.settings import Settings
from memd.markdown.text import decode
from memd.upkeep.audit import offline
from memd.upkeep.audit import run as audit
from tests.rig import Rig
from tests.sandbox import SHARED_STORES, copy_store, shared_stores

pytestmark = pytest.mark.skipif(not shared_stores(), reason="the real stores are not beside the checkout")


def words(data):
    """Without the destinations of links, which a repair may change or drop."""
    return set(re.findall(r"[^\W_]+", re.sub(r"\]\([^()]*\)", "]", decode(data).text).casefold()))


@pytest.mark.slow
def test_the_audit_agrees_with_the_labels():
    expected = json.loads((SHARED_STORES / "expected.json").read_text())
    audits = {store.name: audit.examine(offline.read(str(store), Settings())) for store in shared_stores()}
    for name, result in audits.items():
        assert result["files"] == sum(result["shapes"].values()) == expected[name]["files"], name
    for kind in ("orphan", "dangling", "duplicate"):
        found = {
            (name, f["path"])
            for name, result in audits.items()
            for f in result["findings"]
            if f["kind"] == kind
        }
        labelled = {(name, path) for name, labels in expected.items() for path in labels[kind]}
        # The labels know fewer forms of pointer than memd does, so they have more orphans.
        recall = 0.85 if kind == "orphan" else 0.95
        assert len(found & labelled) >= max(0.95 * len(found), recall * len(labelled)), kind


@pytest.mark.parametrize("store", shared_stores(), ids=lambda store: store.name)
@pytest.mark.slow(keep=1)
def test_the_repairs_leave_nothing_to_find_and_lose_no_word(store, tmp_path):
    copy_store(store, tmp_path / "mem")
    rig = Rig(tmp_path)
    original = rig.files()
    ages = {doc.id: doc.touched for doc in rig.state.catalog.records()}
    for names in (["fix"], ["sweep", "compact", "migrate"]):
        for name in names:
            rig.repair(name)
        found = {f["kind"] for f in rig.audit()["findings"] if f["severity"] != "note"}
        assert found.isdisjoint(("orphan", "dangling", "over_budget", "duplicate", "unloaded_rule"))
        assert not any(rig.repair(name, apply=False)["steps"] for name in names)

    repaired = rig.files()
    assert words(original["MEMORY.md"]) <= set().union(*map(words, repaired.values()))
    for path in original.keys() - {"MEMORY.md"}:
        assert words(original[path]) <= words(repaired[path]), path
    assert {id: rig.state.catalog.doc(id).touched for id in ages} == ages
    rig.restore(all=True, seq=1, apply=True, prune=True)
    assert rig.files() == original
    rig.close()
