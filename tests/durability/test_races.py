"""An outside write ends up in the file or, with a warning, in history; and ours is applied exactly once."""

import errno
import itertools
import os
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from memd import system
from memd.store.files import folder
from tests.durability.checks import FILES, answer, assert_at_rest, clobbered, temporaries
from tests.durability.disks import SteppedDisk, fail
from tests.macos.conditions import ON_LINUX_PATH
from tests.rig import Rig

THEIRS = "from outside\n"
OURS = {"op": "edit", "id": "a", "append": "our line", "hook": "our hook"}
OTHER = {"op": "edit", "id": "b", "append": "another line"}
ADD = {"op": "add", "id": "new", "title": "New", "hook": "our hook", "body": "our line"}
each_swap = pytest.mark.parametrize("atomic_swap", [True, False], ids=["atomic", "plain"])
sees_writers = pytest.mark.skipif(not ON_LINUX_PATH, reason="only Linux tells who has a file open")


def in_place(path):
    path.write_text(FILES.get(path.name, "") + THEIRS)


def append(path):
    with path.open("a") as file:
        file.write(THEIRS)


def rename_over(path):
    saved = path.with_name("saved.tmp")
    saved.write_text(FILES.get(path.name, "") + THEIRS)
    saved.replace(path)


def delete(path):
    path.unlink(missing_ok=True)


def delete_and_create(path):
    delete(path)
    in_place(path)


def at_each_step(tmp_path, atomic_swap, change, name, write):
    """For each step from staging to tidying: the store, and our answer, when `write` came just before it."""
    for step in itertools.count():
        with closing(Rig(tmp_path / str(step), FILES, disk=SteppedDisk(atomic_swap))) as rig:
            steps = []

            def before(kind, path, steps=steps, step=step, target=rig.root / name):
                steps.append((kind, path))
                if len(steps) != step + 1:
                    return
                # Without an atomic swap, a name that changes just before our rename goes unseen.
                changes_name = write not in (in_place, append) or not target.exists()
                if changes_name and (kind, path) == ("replace", str(target)):
                    steps.pop()
                else:
                    write(target)

            rig.disk.before = before
            outcome = answer(rig.send(change, key="k"))
            rig.idle(6)
            rig.disk.before = None
            if len(steps) <= step:
                assert step >= 8
                return
            rig.store.path_changed(name)
            rig.idle()
            yield rig, outcome


def our_commits(rig):
    return [rig.diff(commit["seq"]) for commit in rig.history(by="client")]


@each_swap
@pytest.mark.parametrize("write", [in_place, append, rename_over, delete_and_create])
@pytest.mark.parametrize("name", ["a.md", "MEMORY.md"])
@pytest.mark.slow(keep=1)
def test_a_write_at_any_step_of_an_edit_stays_in_the_file(tmp_path, atomic_swap, name, write):
    ours = {"a.md": "our line", "MEMORY.md": "our hook"}
    merged = 0
    for rig, outcome in at_each_step(tmp_path, atomic_swap, OURS, name, write):
        assert rig.text(name).count(THEIRS) == 1
        assert clobbered(rig) == []
        [commit] = our_commits(rig)
        assert commit["seq"] == outcome["seq"]
        landed = rig.get("a", seq=outcome["seq"])
        assert (landed["text"].count("our line"), landed["hook"]) == (1, "our hook")
        # Only a whole file that was written after ours may leave ours out.
        later = write is not append and rig.history(limit=1)[0]["source"] == "outside"
        for path, text in ours.items():
            assert rig.text(path).count(text) == (0 if later and path == name else 1)
        merged += not later
        assert_at_rest(rig)
    assert merged >= 7


@each_swap
@pytest.mark.parametrize(("name", "refusal"), [("a.md", "not_found"), ("MEMORY.md", "unavailable")])
def test_a_file_deleted_at_any_step_stays_deleted(tmp_path, atomic_swap, name, refusal):
    outcomes = set()
    for rig, outcome in at_each_step(tmp_path, atomic_swap, OURS, name, delete):
        assert name not in rig.files()
        outcomes.add(outcome == refusal)
        if outcome == refusal:
            assert rig.files() == {path: text.encode() for path, text in FILES.items() if path != name}
        else:
            assert rig.get("a", seq=outcome["seq"])["text"].count("our line") == 1
        assert len(our_commits(rig)) == (outcome != refusal)
        assert temporaries(rig) == []
    assert outcomes == {True, False}


@each_swap
@pytest.mark.parametrize("write", [in_place, rename_over])
def test_a_file_made_under_the_same_name_at_any_step_of_an_add_stays(tmp_path, atomic_swap, write):
    outcomes = set()
    for rig, outcome in at_each_step(tmp_path, atomic_swap, ADD, "new.md", write):
        assert rig.text("new.md") == THEIRS
        outcomes.add(outcome == "exists")
        assert rig.text().count("our hook") == len(our_commits(rig)) == (outcome != "exists")
        assert_at_rest(rig)
    assert outcomes == {True, False}


@each_swap
@pytest.mark.parametrize("write", [append, rename_over])
@pytest.mark.parametrize(
    "change", [{"op": "remove"}, {"op": "move", "path": "old/a.md"}], ids=["remove", "move"]
)
def test_a_write_at_any_step_of_a_guarded_remove_or_move_stays(
    tmp_path, make_rig, atomic_swap, write, change
):
    change = {**change, "id": "a", "if_rev": make_rig(FILES).get("a")["rev"]}
    outcomes = set()
    for rig, outcome in at_each_step(tmp_path, atomic_swap, change, "a.md", write):
        assert rig.text("a.md").endswith(THEIRS)
        outcomes.add(outcome == "conflict")
        if outcome == "conflict":
            assert {path: rig.text(path) for path in rig.files()} == FILES | {"a.md": FILES["a.md"] + THEIRS}
        assert_at_rest(rig)
    assert outcomes == {True, False}


@pytest.fixture
def stepped(make_rig):
    return make_rig(FILES, disk=SteppedDisk())


def on_swaps(rig, name, *actions):
    """Do the next of `actions` before each swap of `name`, in or back."""
    actions = list(actions)

    def before(kind, path):
        if (kind, path) == ("rename", str(rig.root / name)) and actions:
            actions.pop(0)(rig.root / name)

    rig.disk.before = before


def nothing(path):
    pass


def test_a_write_into_a_batch_that_is_being_taken_back_goes_to_history(stepped):
    on_swaps(stepped, "a.md", append, lambda path: path.write_text("second\n"))
    stepped.commit(OURS)
    assert_at_rest(stepped)
    assert stepped.text("a.md") == FILES["a.md"] + THEIRS + "our line\n"
    assert clobbered(stepped) == ["second\n"]


@pytest.mark.parametrize(("races", "lands"), [(2, True), (3, False)])
def test_three_lost_races_give_busy_to_that_request_alone(stepped, races, lands):
    on_swaps(stepped, "a.md", *[append, nothing] * races)
    futures = [stepped.send(OTHER), stepped.send(OURS, key="k"), stepped.send(ADD | {"hook": "h"})]
    outcomes = [answer(future) for future in futures]
    assert [outcome == "busy" for outcome in outcomes] == [False, not lands, False]
    assert stepped.text("a.md") == FILES["a.md"] + THEIRS * races + "our line\n" * lands
    assert stepped.text("b.md") == "beta\nanother line\n"
    assert (stepped.text().count("our hook"), stepped.text().count("new.md")) == (lands, 1)
    stepped.commit(OURS, key="k")
    assert stepped.text("a.md").count("our line") == 1
    assert [commit["seq"] for commit in stepped.history()] == list(range(stepped.store.seq, 0, -1))
    assert_at_rest(stepped)


def test_a_displaced_file_that_is_deleted_at_once_does_not_apply_the_change_twice(stepped, monkeypatch):
    exchange = stepped.disk.exchange

    def then_git_clean(ours, theirs):
        exchange(ours, theirs)
        os.unlink(ours)

    monkeypatch.setattr(stepped.disk, "exchange", then_git_clean)
    stepped.commit(OURS)
    assert stepped.text("a.md") == FILES["a.md"] + "our line\n"


@pytest.fixture
def old_files(monkeypatch):
    """Every file was last written a minute ago, so a writer that has one open is not waited for."""
    monkeypatch.setattr(folder, "time", SimpleNamespace(time=lambda: time.time() + 60))


@each_swap
@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "restart before settling", "lost journal"])
@pytest.mark.parametrize("change", [OURS, {"op": "remove", "id": "a"}], ids=["edit", "remove"])
def test_a_writer_that_keeps_the_file_open_ends_up_in_history(
    make_rig, old_files, atomic_swap, change, meanwhile
):
    rig = make_rig(FILES, disk=SteppedDisk(atomic_swap))
    with (rig.root / "a.md").open("a") as file:
        rig.commit(change)
        files = rig.files()
        if meanwhile != "restart before settling":
            rig.idle(60)
        if meanwhile != "nothing":
            rig.close()
            if meanwhile == "lost journal":
                (rig.home / "journal.db").unlink()
            rig.open()
        rig.idle(60)
        file.write(THEIRS)
    rig.idle(1800)
    assert clobbered(rig) == [FILES["a.md"] + THEIRS]
    assert "clobbered" in [line["event"] for line in rig.log]
    assert rig.files() == files
    assert_at_rest(rig)


def test_a_displaced_write_outlasts_a_root_that_is_away_for_a_while(stepped, old_files):
    with (stepped.root / "a.md").open("a") as file:
        stepped.commit(OURS)
        stepped.idle()
        away = stepped.root.rename(stepped.root.with_name("away"))
        stepped.idle(6)
        stepped.writer.recorder.append((), ())
        away.rename(stepped.root)
        stepped.idle(6)
        file.write(THEIRS)
    stepped.idle(1800)
    assert clobbered(stepped) == [FILES["a.md"] + THEIRS]


def test_where_writers_cannot_be_seen_a_displaced_file_is_kept_for_ten_minutes(
    stepped, old_files, monkeypatch
):
    monkeypatch.setattr(system, "has_writer", lambda descriptor: None)
    with (stepped.root / "a.md").open("a") as file:
        stepped.commit(OURS)
        stepped.idle(590)
        file.write(THEIRS)
    stepped.idle(600)
    assert clobbered(stepped) == [FILES["a.md"] + THEIRS]
    assert_at_rest(stepped)


def test_a_displaced_write_that_cannot_be_deleted_is_rescued_once(stepped, old_files):
    with (stepped.root / "a.md").open("a") as file:
        stepped.commit(OURS)
        file.write(THEIRS)
    stepped.disk.before = lambda kind, path: kind == "unlink" and fail(kind, path, errno.EROFS)
    stepped.idle(1800)
    seq = stepped.store.seq
    stepped.idle(1800)
    assert stepped.store.seq == seq
    assert clobbered(stepped) == [FILES["a.md"] + THEIRS]


def assert_waits_alone_for_six_seconds(rig):
    started = rig.clock.monotonic()
    waiting, other = rig.send(OURS), rig.send(OTHER)
    rig.writer.step()
    assert other.done() and other.result()["changed"]
    assert not waiting.done()
    assert answer(waiting) == "busy"
    assert 6 <= rig.clock.monotonic() - started < 8
    assert "our" not in rig.text("a.md") + rig.text()


@sees_writers
@pytest.mark.parametrize("name", ["a.md", "MEMORY.md"])
def test_a_file_being_written_holds_up_no_other_request(stepped, monkeypatch, name):
    now = time.time()
    monkeypatch.setattr(folder, "time", SimpleNamespace(time=lambda: now))  # The writer never goes quiet.
    with (stepped.root / name).open("a") as file:
        file.write("half a ")
        file.flush()
        assert_waits_alone_for_six_seconds(stepped)
        waiting = stepped.send(OURS)
        stepped.writer.step()
        file.write("line\n")
    waiting.result()
    assert "half a line\n" in stepped.text(name)
    assert stepped.text("a.md").count("our line") == 1


@pytest.mark.parametrize("id", ["a", "MEMORY"])
def test_a_leased_file_holds_up_no_other_request(stepped, id):
    token = stepped.lease(id, actor="tidy")["token"]
    assert_waits_alone_for_six_seconds(stepped)
    waiting = stepped.send(OURS)
    stepped.writer.step()
    stepped.lease(id, release=token)
    assert waiting.result()["changed"]
