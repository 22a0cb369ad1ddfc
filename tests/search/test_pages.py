"""Searching the text of the index, the overflow pages and the guides."""

import pytest

from memd.search import engine
from tests.search.searcher import Searcher, note

INDEX = """# Project memory

The staging walrus listens on port 9090.

## Feedback
- [Deploy](deploy.md) — use the blue
  script
  - but not on a narwhal day
- [Gone](gone.md) — the octopus has the keys
Tools: [Lint](lint.md) · [Deploy again](deploy.md#undo) — roll back with the heron

## References
- [Style](style.md) — tabs

## Freeze until the pelican ships
"""


@pytest.fixture
def rig(make_rig):
    files = {
        "MEMORY.md": INDEX + "\n" * 300 + "The last fact is a zebra.\n",
        "MEMORY-overflow-1.md": f"# More\n\n- [Old](old.md) — {'word ' * 400} ibis\n\nAsk the llama.\n",
        "README.md": "Mind the gecko.\n",
        **{f"{id}.md": note("plain", "text", type="project") for id in ("deploy", "lint", "old", "style")},
    }
    return make_rig(files)


def test_all_text_is_found_and_an_entry_leads_to_its_note(rig):
    find = Searcher(rig)
    for word in ("walrus", "narwhal", "octopus", "heron", "pelican", "zebra"):
        [hit] = find.search(word)["hits"]
        assert hit["id"] == "MEMORY" and word in hit["snippet"]
    expected = {"llama": "MEMORY-overflow-1", "gecko": "README", "blue script": "deploy", "ibis": "old"}
    for query, id in expected.items():
        assert find.ids(query) == [id] and rig.get(id)
    assert find.ids("deploy")[0] == "deploy"
    assert find.ids("references") == find.ids("walrus", type="project") == []
    assert find.ids("walrus", type="") == ["MEMORY"]
    [passage] = find.context("MEMORY-overflow-1", "llama")["passages"]
    assert passage["text"].endswith("Ask the llama.") and "ibis" not in passage["text"]


def test_it_follows_the_pages_and_their_notes(rig):
    find = Searcher(rig)
    assert find.ids("octopus") == ["MEMORY"]
    rig.put("gone.md", "It is back.\n")
    assert find.ids("octopus") == ["gone"]
    rig.edit("MEMORY", replace={"old": "walrus", "new": "otter"})
    assert (find.ids("walrus"), find.ids("otter")) == ([], ["MEMORY"])
    rig.restart()
    for name in ("MEMORY-overflow-1.md", "deploy.md"):
        (rig.root / name).unlink()
    assert (find.ids("llama"), find.ids("blue")) == ([], ["MEMORY"])


def test_only_records_are_suggested(rig, monkeypatch):
    monkeypatch.setattr(engine, "_NEIGHBOUR_SECONDS", 30)
    find = Searcher(rig)
    rig.add("copy", "Mind", "Mind the gecko", body="Mind the gecko.")
    assert set(find.ids("gecko")) == {"copy", "README"} and "README" not in find.neighbours("copy")
    assert {each["id"] for each in find.context("copy")["around"]} == {"deploy", "lint", "old", "style"}
