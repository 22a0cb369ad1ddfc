import tracemalloc

import pytest

from memd.config.settings import Settings, SweepSettings
from memd.upkeep.repair import scheduled_sweep
from tests.rig import git

INDEX = "# Memory\n* **[A](a.md)**: as it was\n- [Gone](gone.md)\n"
TYPED = "---\ntype: project\n---\n"
STORE = {"MEMORY.md": INDEX, "a.md": "a", "adopted.md": TYPED}


def sweep(rig, managed=True, wait=601):
    rig.idle(1)
    rig.ids()
    rig.clock.advance(wait)
    return scheduled_sweep.sweep_job(rig.store, managed)


def orphans(rig):
    return set(rig.findings("orphan"))


def test_orphans_that_an_outside_write_made_come_back_after_the_grace(make_rig):
    rig = make_rig(STORE)
    rig.put("MEMORY.md", "- [Gone](gone.md)\n")
    rig.put("typed.md", TYPED)
    rig.put("scratch.md", "no type, and never an entry")
    sweep(rig, wait=500)
    assert len(orphans(rig)) == 4
    sweep(rig, wait=101)
    assert orphans(rig) == {"adopted.md", "scratch.md"}
    assert "* **[A](a.md)**: as it was\n" in rig.text() and "(gone.md)" in rig.text()
    assert rig.history()[0]["source"] == "upkeep"


def test_an_entry_that_is_dropped_again_goes_to_overflow(make_rig):
    rig = make_rig(STORE)
    for _ in range(2):
        rig.put("MEMORY.md", "# Memory\n")
        sweep(rig)
    assert "a.md" not in rig.text() and "as it was" in rig.text("MEMORY-overflow-1.md")


def test_each_orphan_gets_its_own_last_entry_and_its_own_count_of_drops(make_rig):
    rig = make_rig({"MEMORY.md": "- [A](a.md) first\n- [B](b.md) first\n", "a.md": "a", "b.md": "b"})
    for text in ("- [B](b.md) first\n", "- [A](a.md) second\n- [B](b.md) second\n", ""):
        rig.put("MEMORY.md", text)
        rig.ids()
    sweep(rig)
    assert "- [A](a.md) second\n" in rig.text("MEMORY-overflow-1.md") and "- [B](b.md) second\n" in rig.text()


@pytest.mark.parametrize("between", ["", "- [A](a.md) reworded\n"], ids=["dropped", "reworded"])
@pytest.mark.slow(keep=1)
def test_a_sweep_takes_no_more_memory_when_the_orphan_has_a_longer_history(make_rig, between):
    def peak(rounds):
        rig = make_rig({"MEMORY.md": "", "a.md": "a"}, name=f"mem{rounds}")
        for number in range(rounds):
            prose = "".join(f"Line {line} of version {number}.\n" for line in range(100))
            for entry in ("- [A](a.md) as it was\n", between):
                rig.put("MEMORY.md", entry + prose)
                rig.ids()
        rig.put("MEMORY.md", "")
        rig.idle()
        tracemalloc.start()
        try:
            assert "orphans: 1; repairs: 1" in sweep(rig)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40) < 1.5 * peak(10)


def test_a_pointer_lost_from_prose_counts_too(make_rig):
    rig = make_rig({"MEMORY.md": "Read the notes in [t](t.md) first.\n", "t.md": TYPED})
    rig.put("MEMORY.md", "")
    sweep(rig)
    assert not orphans(rig)


@pytest.mark.parametrize(("managed", "mode"), [(False, "full"), (True, "report")])
def test_it_only_reports(make_rig, managed, mode):
    rig = make_rig(STORE, settings=Settings(sweep=SweepSettings(mode=mode)))
    rig.put("MEMORY.md", "")
    assert "orphans: 2; changed nothing" in sweep(rig, managed)
    assert rig.text() == ""


def test_full_mode_does_all_that_apply_does(make_rig):
    rig = make_rig(STORE, settings=Settings(sweep=SweepSettings(mode="full")))
    sweep(rig)
    assert not orphans(rig) and not rig.findings("dangling")


def test_an_undone_sweep_is_not_done_again(make_rig):
    rig = make_rig(STORE)
    rig.put("MEMORY.md", "")
    sweep(rig)
    rig.undo(rig.store.seq)
    sweep(rig)
    assert rig.text() == ""


def test_it_accepts_a_checkout_waits_for_a_merge_and_sees_through_other_commits(make_rig):
    rig = make_rig(STORE)
    git(rig, "init", "-b", "trimmed")
    rig.put("MEMORY.md", "# Trimmed\n")
    git(rig, "add", ".")
    git(rig, "commit", "-m", "trimmed")
    rig.put("MEMORY.md", INDEX)
    git(rig, "checkout", "-b", "main")
    git(rig, "commit", "-am", "whole")

    git(rig, "checkout", "trimmed")
    sweep(rig)
    sweep(rig)
    assert rig.text() == "# Trimmed\n"

    git(rig, "checkout", "main")
    sweep(rig)
    rig.put("MEMORY.md", "# By accident\n")
    git(rig, "commit", "--allow-empty", "-m", "unrelated")
    rig.put(".git/MERGE_HEAD", "0" * 40)
    assert "merge" in sweep(rig)
    (rig.root / ".git/MERGE_HEAD").unlink()
    sweep(rig)
    assert rig.get("a")["hook"] == "as it was"


@pytest.mark.parametrize("options", [(), ("--include-untracked",)])
def test_a_stash_still_applies_after_a_sweep(make_rig, options):
    rig = make_rig(STORE)
    for command in (("init",), ("add", "-A"), ("commit", "-m", "start")):
        git(rig, *command)
    sweep(rig)
    rig.add("new", type="project")
    git(rig, "stash", *options)
    assert sweep(rig) == "waited for git: a git stash has changes to the store"
    git(rig, "stash", "pop")
    assert rig.text().count("(new.md)") == 1 and "waited" not in sweep(rig)


def test_a_stash_that_no_longer_applies_does_not_hold_up_the_sweep(make_rig):
    rig = make_rig(STORE)
    for command in (("init",), ("add", "-A"), ("commit", "-m", "start")):
        git(rig, *command)
    sweep(rig)
    rig.add("new", type="project")
    git(rig, "stash")
    rig.put("MEMORY.md", "# Memory\n")
    sweep(rig)
    assert "(a.md)" in rig.text()
