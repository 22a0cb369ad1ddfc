"""Edits that were planned by id land on the right entries, after another writer has moved every line."""

import pytest

from memd.errors import Conflict

# Every third entry is trimmed, the first among them, so no other keeps its line.
ALL = range(72)
TRIMMED = ALL[::3]
PLANNED = [n for n in ALL if n not in TRIMMED]


def index(numbers, hook="old hook"):
    return "# Memory\n\n" + "".join(f"- [Note {n}](note-{n}.md) — {hook} {n}\n" for n in numbers)


def trim_through_memd(box, root):
    box.client(root, actor="tidier").commit({"op": "remove", "id": f"note-{n}"} for n in TRIMMED)


def trim_in_place(box, root):
    (root / "MEMORY.md").write_text(index(PLANNED), encoding="utf-8")


def trim_by_rename(box, root):
    (root / ".saving").write_text(index(PLANNED), encoding="utf-8")
    (root / ".saving").replace(root / "MEMORY.md")


def trim_while_memd_is_down(box, root):
    assert box.stop() == 0
    trim_in_place(box, root)
    box.start()


@pytest.fixture
def root(box):
    box.start()
    return box.make_store(files={"MEMORY.md": index(ALL), **{f"note-{n}.md": f"body {n}\n" for n in ALL}})


@pytest.fixture
def plan(box, root):
    revs = {record["id"]: record["rev"] for record in box.client(root).list()["records"]}
    edits = [{"op": "edit", "id": f"note-{n}", "hook": f"new hook {n}"} for n in PLANNED]
    assert len(edits) == 48
    return [edit | {"if_rev": revs[edit["id"]]} for edit in edits]


@pytest.mark.parametrize("trim", [trim_through_memd, trim_in_place, trim_by_rename, trim_while_memd_is_down])
@pytest.mark.parametrize("per_commit", [1, 48])
@pytest.mark.slow(keep=1)
def test_all_48_land_on_the_right_entries(box, root, plan, trim, per_commit):
    client = box.client(root)
    trim(box, root)

    for at in range(0, 48, per_commit):
        assert client.commit(plan[at : at + per_commit])["changed"]

    assert (root / "MEMORY.md").read_text(encoding="utf-8") == index(PLANNED, "new hook")
    assert [(root / f"note-{n}.md").read_text() for n in PLANNED] == [f"body {n}\n" for n in PLANNED]


def test_only_an_edit_whose_own_record_changed_is_refused(box, root, plan):
    client = box.client(root)
    trim_in_place(box, root)
    box.client(root, actor="other").edit("note-10", append="from another client")
    box.client(root, actor="other").edit("note-20", hook="their hook")
    (root / "note-40.md").write_text("from an editor\n")

    refused = {}
    for edit in plan:
        try:
            client.commit([edit])
        except Conflict as conflict:
            refused[edit["id"]] = conflict.details

    assert {id: (now["text"], now["hook"]) for id, now in refused.items()} == {
        "note-10": ("body 10\nfrom another client\n", "old hook 10"),
        "note-20": ("body 20\n", "their hook"),
        "note-40": ("from an editor\n", "old hook 40"),
    }
    expected = index(PLANNED, "new hook").replace("new hook 20", "their hook")
    expected = expected.replace("new hook 10", "old hook 10").replace("new hook 40", "old hook 40")
    assert (root / "MEMORY.md").read_text(encoding="utf-8") == expected

    client.commit(edit | {"if_rev": refused[edit["id"]]["rev"]} for edit in plan if edit["id"] in refused)
    assert (root / "MEMORY.md").read_text(encoding="utf-8") == index(PLANNED, "new hook")


def test_one_stale_edit_refuses_a_commit_of_all_48(box, root, plan):
    trim_through_memd(box, root)
    box.client(root, actor="other").edit("note-70", append="news")

    with pytest.raises(Conflict) as refusal:
        box.client(root).commit(plan)

    assert (refusal.value.details["id"], refusal.value.details["text"]) == ("note-70", "body 70\nnews\n")
    assert (root / "MEMORY.md").read_text(encoding="utf-8") == index(PLANNED)
