import pytest

from memd import errors
from memd.store.model.lease import LeaseCredentials


@pytest.fixture
def rig(make_rig):
    return make_rig({"MEMORY.md": "- [A](a.md) — x\n", "a.md": "a\n"})


def test_others_wait_aside_until_the_release(rig):
    token = rig.lease("MEMORY", actor="tidy", ttl="5m")["token"]
    waiting = rig.send({"op": "edit", "id": "a", "hook": "theirs"})
    rig.edit("a", append="the record alone is free")
    rig.commit({"op": "edit", "id": "a", "title": "Mine"}, lease=token)
    assert not waiting.done()
    assert rig.lease("MEMORY", release=token)["released"]
    waiting.result()
    assert rig.text() == "- [Mine](a.md) — theirs\n"


def test_busy_names_the_holder_and_outlasts_a_restart(rig):
    rig.lease("a", actor="tidy", ttl=60)
    rig.restart()
    for attempt in (lambda: rig.remove("a"), lambda: rig.lease("a"), lambda: rig.lease("a", release="wrong")):
        with pytest.raises(errors.Busy, match="tidy") as refusal:
            attempt()
        assert "token" not in refusal.value.details
    rig.clock.advance(60)
    assert rig.status()["leases"] == []
    rig.remove("a")


def test_a_session_holds_and_renews_its_own_lease(rig):
    first = rig.lease("a", session="s1", ttl=5)
    renewed = rig.lease("a", session="s1", ttl=500)
    assert renewed["token"] == first["token"] and renewed["expires"] > first["expires"]
    assert rig.commit({"op": "edit", "id": "a", "append": "x"}, session="s1")["changed"]


@pytest.mark.parametrize("ttl", [0, -1, "2d", "soon"])
def test_every_lease_expires(rig, ttl):
    with pytest.raises(errors.Invalid):
        rig.lease("a", ttl=ttl)


@pytest.mark.parametrize("then", ["same batch", "later", "restart", "outside rename"])
def test_a_lease_follows_its_record_to_another_path(make_rig, then):
    rig = make_rig({"a.md": "text\n"})
    token = rig.lease("a", actor="holder")["token"]
    if then == "outside rename":
        (rig.root / "a.md").rename(rig.root / "b.md")
        rig.ids()
    else:
        moved = rig.send({"op": "move", "id": "a", "path": "b.md"}, lease=token)
        assert then == "same batch" or moved.result()["changed"]
    if then == "restart":
        rig.restart()
    with pytest.raises(errors.Busy, match="leased to holder"):
        rig.edit("a", append="x")
    assert rig.store.leases.against("b.md", LeaseCredentials()) and rig.lease("a", release=token)["released"]
    rig.restart()
    assert rig.edit("a", append="x")["changed"]
