import random

from memd.config.settings import HistorySettings, Settings
from memd.store.journal import retention

ONCE = {"op": "edit", "id": "a", "append": "once"}


def filled(make_rig, max_mb):
    rig = make_rig({"a.md": ""}, settings=Settings(history=HistorySettings(max_mb=max_mb)))
    noise = random.Random(1)
    for _ in range(60):
        rig.edit("a", body=noise.randbytes(8000).hex(), force=True)
    return rig


def test_a_journal_past_its_size_is_pruned_at_once_but_for_commits_that_may_be_retried(make_rig):
    rig = filled(make_rig, 0.5)
    rig.clock.advance(60)
    first = rig.commit(ONCE, key="retried")
    for number in range(25):
        rig.edit("a", append=str(number))
    rig.idle()
    assert (rig.home / "journal.db").stat().st_size <= 0.5 * 2**20
    assert rig.commit(ONCE, key="retried") == first


def test_a_journal_that_cannot_fit_keeps_young_keys_and_is_not_pruned_over_and_over(make_rig, monkeypatch):
    rig = filled(make_rig, 0.01)
    rig.clock.advance(60)
    first = rig.commit(ONCE, key="retried")
    for number in range(25):
        rig.edit("a", append=str(number))
    rig.idle()
    assert rig.commit(ONCE, key="retried") == first
    runs = []
    monkeypatch.setattr(retention, "prune", lambda *args, **_: runs.append(args))
    rig.edit("a", append="more")
    rig.idle()
    assert runs == []
