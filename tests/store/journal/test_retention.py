import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd import errors
from memd.config.settings import HistorySettings, Settings
from memd.store import writes
from memd.store.journal import delta
from tests.rig import DAY


def journal_bytes(rig):
    return b"".join(path.read_bytes() for path in rig.home.glob("journal.db*"))


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 600), st.integers(0, 90), st.text("ab"), st.integers(1, 40))))
def test_a_chain_of_deltas_gives_each_version_back(splices):
    versions = [b"ab" * 150]
    for at, cut, text, times in splices:
        versions.append(versions[-1][:at] + text.encode() * times + versions[-1][at + cut :])
    chain = [delta.whole(versions[0])]
    for base, data in itertools.pairwise(versions):
        chain.append(delta.encode(data, base, chain[-1].depth))
        assert delta.decode(chain[-1 - chain[-1].depth :]) == data == delta.decode(chain)


def test_a_small_edit_anywhere_is_stored_at_its_own_size():
    base = random.Random(1).randbytes(3000)
    for at in range(0, 3000, 7):
        for new in (b"", b"new words"):
            data = base[:at] + new + base[at + 5 :]
            stored = delta.encode(data, base, 0)
            assert delta.decode([delta.whole(base), stored]) == data
            assert len(stored.middle) <= len(new)


def test_appends_to_a_large_file_do_not_store_it_whole(make_rig):
    rig = make_rig({"big.md": random.Random(1).randbytes(100_000).hex() + "\n"})
    for number in range(100):
        rig.edit("big", append=f"line {number}")
    rig.state.journal.erase_freed_space()
    assert len(journal_bytes(rig)) < 2 * 200_000
    assert rig.get("big", seq=51)["text"].endswith("line 49\n")


def test_pruning_keeps_recent_history_and_each_files_last_twenty(make_rig):
    rig = make_rig({"busy.md": "", "calm.md": "as adopted"})
    for number in range(30):
        rig.edit("busy", append=str(number))
    rig.clock.advance(89 * DAY)
    assert writes.prune(rig.store).result() == 0
    rig.clock.advance(2 * DAY)
    rig.edit("calm", append="recent")
    assert writes.prune(rig.store).result() == 11
    rig.restart()
    assert rig.get("busy", seq=12)["text"].endswith("9\n10\n")
    assert rig.get("calm", seq=31)["text"] == "as adopted"
    for gone in (
        lambda: rig.get("busy", seq=11),
        lambda: rig.restore(all=True, seq=20),
        lambda: rig.store.history().commits_after(1, 5),
    ):
        with pytest.raises(errors.NotFound, match="pruned"):
            gone()


def test_pruning_keeps_the_journal_within_its_size(make_rig):
    rig = make_rig({"a.md": ""}, settings=Settings(history=HistorySettings(max_mb=0.5)))
    noise = random.Random(1)
    for _ in range(80):
        rig.edit("a", body=noise.randbytes(8000).hex(), force=True)
    writes.prune(rig.store).result()
    assert (rig.home / "journal.db").stat().st_size <= 0.5 * 2**20
    assert rig.get("a", seq=81)["text"] == rig.text("a.md")
    assert rig.get("a", seq=62)


@pytest.mark.parametrize("removed", [False, True])
def test_purge_erases_the_text_from_every_file_of_the_journal(rig, removed):
    rig.add("other")
    rig.commit(
        {"op": "add", "id": "a", "title": "A", "hook": "hunter2 hook", "body": "hunter2"},
        reason="hunter2",
        key="k",
    )
    rig.move("a", "b.md")
    rig.edit("other", hook="unrelated")
    if removed:
        rig.remove("a")
    else:
        rig.edit("a", body="clean", force=True, hook="clean", set={"description": "clean"})
    live = rig.files()
    assert b"hunter2" in journal_bytes(rig)
    assert rig.purge("a")["versions"] == 2
    assert b"hunter2" not in journal_bytes(rig)
    assert rig.files() == live
    assert not list(rig.root.glob(".*"))
    rig.restart()
    assert rig.get("other", seq=5)["hook"] == "unrelated"
    assert len(rig.history()) == 6
    with pytest.raises(errors.NotFound, match="purged"):
        rig.get("a", seq=3)
    rig.restore(all=True, seq=4, apply=True, prune=True)
    assert (rig.root / "b.md").exists() != removed
