"""The wall clock only labels."""

import time
from datetime import datetime

import pytest

from memd.errors import Busy, NotFound
from memd.store import writes
from memd.upkeep.repair import scheduled_sweep
from tests.rig import DAY

YEAR = 365 * DAY
FILES = {"MEMORY.md": "- [A](a.md) — a\n", "a.md": "", "b.md": "", "c.md": ""}


def append(rig, id, wrong_by=0, **params):
    rig.clock.wrong_by = wrong_by
    result = rig.commit({"op": "edit", "id": id, "append": "more"}, **{"actor": "X", **params})
    rig.clock.wrong_by = 0
    return result["seq"]


@pytest.mark.parametrize("wrong_by", [YEAR, 3600, -YEAR])
@pytest.mark.parametrize("restart", [False, True])
def test_one_wrong_date_does_not_spread_to_later_commits(make_rig, wrong_by, restart):
    rig = make_rig(FILES)
    append(rig, "a", wrong_by)
    if restart:
        rig.restart()
    second = append(rig, "b")
    rig.clock.advance(60)
    append(rig, "c")
    latest = datetime.fromisoformat(rig.history()[0]["time"]).timestamp()
    assert latest == pytest.approx(time.time() + 60, abs=30)
    assert rig.get("c", as_of="30s")["text"] == "" and rig.get("b", as_of="30s")["text"] == "more\n"
    for commit in rig.history():
        assert (rig.get("b", as_of=commit["time"])["text"] == "more\n") == (commit["seq"] >= second)
    rig.undo(by="X", since="30s")
    assert [rig.text(name) for name in ("a.md", "b.md", "c.md")] == ["more\n", "more\n", ""]


def test_a_commit_from_the_future_is_not_recent_but_is_the_present(make_rig):
    rig = make_rig(FILES)
    rig.clock.advance(60)
    append(rig, "a", YEAR)
    with pytest.raises(NotFound):
        rig.undo(by="X", since="5s")
    assert rig.get("a", as_of="now")["text"] == "more\n"


@pytest.mark.parametrize("wrong_by", [YEAR, -YEAR])
def test_a_wrong_date_prunes_no_history(make_rig, wrong_by):
    rig = make_rig(FILES)
    for _ in range(30):
        append(rig, "a")
    append(rig, "a", wrong_by)
    assert writes.prune(rig.store).result() == 0
    rig.clock.wrong_by = wrong_by
    assert writes.prune(rig.store).result() == 0
    rig.clock.wrong_by = 0
    rig.clock.advance(100 * DAY)
    assert writes.prune(rig.store).result() > 0


@pytest.mark.parametrize("restart", [False, True])
def test_a_lease_that_has_ended_does_not_revive(make_rig, restart):
    rig = make_rig(FILES)
    rig.lease("a", ttl=10, actor="holder")
    rig.idle(12)
    rig.clock.wrong_by = -3600
    if restart:
        rig.restart()
    assert rig.status()["leases"] == [] and rig.edit("a", append="x")["changed"]


@pytest.mark.parametrize("wrong_by", [3600, -3600])
def test_a_lease_lasts_its_own_time_whatever_the_date(make_rig, wrong_by):
    rig = make_rig(FILES)
    rig.lease("a", ttl=60, actor="holder")
    rig.clock.wrong_by = wrong_by
    with pytest.raises(Busy):
        rig.edit("a", append="x")
    rig.restart()
    rig.clock.advance(61)
    assert rig.edit("a", append="x")["changed"]


@pytest.mark.parametrize("wrong_by", [YEAR, -YEAR])
def test_the_sweeps_grace_does_not_go_by_the_date(make_rig, wrong_by):
    rig = make_rig(FILES)
    rig.clock.wrong_by = wrong_by
    rig.put("MEMORY.md", "# Memory\n")
    rig.ids()
    rig.clock.wrong_by = 0
    scheduled_sweep.sweep_job(rig.store, True)
    assert "a.md" not in rig.text()
    rig.clock.advance(601)
    scheduled_sweep.sweep_job(rig.store, True)
    assert "(a.md)" in rig.text()


def test_a_start_under_a_wrong_date_prunes_nothing_and_time_that_passed_adds_up(make_rig):
    rig = make_rig(FILES)
    for _ in range(30):
        append(rig, "a")
    rig.clock.wrong_by = YEAR
    rig.restart()
    assert writes.prune(rig.store).result() == 0
    pruned = []
    for _ in range(2):
        rig.clock.advance(0.6 * rig.settings.history.keep)
        pruned.append(writes.prune(rig.store).result() > 0)
        rig.restart()
    assert pruned == [False, True]


@pytest.mark.parametrize("key", ["valid_until", "expires"])
def test_a_note_lasts_to_the_end_of_its_last_day(make_rig, key):
    rig = make_rig(FILES)
    rig.edit("a", set={key: time.strftime("%Y-%m-%d", time.gmtime(time.time() + 60))})
    rig.repair("sweep")
    assert "a" in rig.ids()
    rig.clock.advance(2 * DAY)
    assert "a" not in rig.ids()
