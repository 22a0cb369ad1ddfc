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
        assert len(found & labelled) >= 0.95 * max(len(found), len(labelled)), kind


@pytest.mark.parametrize("store", shared_stores(), ids=lambda store: store.name)
def test_the_repairs_leave_nothing_to_find_and_lose_no_word(store, tmp_path):
    copy_store(store, tmp_path / "mem")
    rig = Rig(tmp_path)
    original = rig.files()
    ages = {doc.id: doc.touched for doc in rig.state.catalog.records()}
    for name in ("sweep", "compact", "migrate"):
        rig.repair(name)
    result = rig.audit()
    assert not [
        f for f in result["findings"] if f["kind"] in ("orphan", "dangling", "over_budget", "duplicate")
    ]
    assert result["budget"]["lines"] <= 140 and result["budget"]["chars"] <= 17_500
    assert [rig.repair(name)["steps"] for name in ("sweep", "compact", "migrate")] == [[], [], []]

    repaired = rig.files()
    assert words(original["MEMORY.md"]) <= set().union(*map(words, repaired.values()))
    for path in original.keys() - {"MEMORY.md"}:
        assert words(original[path]) <= words(repaired[path]), path
    assert {id: rig.state.catalog.doc(id).touched for id in ages} == ages
    rig.restore(all=True, seq=1, apply=True, prune=True)
    assert rig.files() == original
    rig.close()
