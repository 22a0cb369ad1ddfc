"""The scheduler, in real daemons."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from memd.times import iso
from tests.daemon.wire import start_with
from tests.sandbox import wait_for

TYPED = "---\ntype: project\n---\nswordfish\n"
INDEX = "# Memory\n- [A](a.md) — first swordfish\n- [B](b.md) — second\n"
FILES = {"MEMORY.md": INDEX, "a.md": TYPED, "b.md": TYPED + "b\n"}

MOVABLE_CLOCK = """
import os, time
from datetime import datetime
from pathlib import Path
from memd.times import Clock
patch("memd.daemon.server._CHECK_SECONDS", 0.05)
patch("memd.times.Clock.now", lambda _: time.time() + float(os.readlink(Path.home() / "ahead")))
class MovedDatetime(datetime):
    now = staticmethod(lambda zone: datetime.fromtimestamp(Clock().now(), zone))
patch("apscheduler.schedulers.base.datetime", MovedDatetime)
"""

HELD_PRUNE = """
import time
from pathlib import Path
patch("memd.daemon.scheduler._STARTING_SECONDS", 600)
def held_prune(store):
    (Path.home() / "started" / store.info.name).touch()
    while not (Path.home() / "released" / store.info.name).exists():
        time.sleep(0.01)
    return prune(store)
prune = patch("memd.daemon.scheduler._prune", held_prune)
"""

CALLS = """
import os, sys
def tell(event, args):
    if event in ("socket.connect", "subprocess.Popen"):
        print(args[1] if event == "socket.connect" else os.path.basename(args[0]), flush=True)
sys.addaudithook(tell)
"""

BAD_DISK = """
import errno, threading
patch("memd.daemon.scheduler._STARTING_SECONDS", 0.2)
patch("memd.daemon.scheduler._HUNG_SECONDS", (1.0, 1.0))
def bad_walk(self, *args, **options):
    import traceback
    if any(frame.name == "sweep_job" for frame in traceback.extract_stack()):
        if "/fails" in self.root:
            raise OSError(errno.EIO, "Input/output error")
        if "/hangs" in self.root:
            threading.Event().wait()
    return walk(self, *args, **options)
walk = patch("memd.store.files.folder.Folder.walk", bad_walk)
def bad_job(store):
    return threading.Event().wait() if "/hangs2" in store.info.root else job(store)
job = patch("memd.upkeep.review.job", bad_job)
"""


def configure(box, text, *names):
    tables = "".join(f'[stores.{name}]\npath = "~/{name}"\n' for name in names)
    box.write_config(f"{text}\n{tables}")
    return [box.make_store(name, FILES) for name in names]


def move_clock(box, seconds):
    (box.home / "soon").symlink_to(str(seconds))
    (box.home / "soon").replace(box.home / "ahead")


def jobs(box, store="mem"):
    return {job["name"]: job for job in box.client(store).status()["jobs"]}


def runs(box, job, store="mem"):
    return [
        line
        for line in box.log()
        if (line["event"], line.get("job"), line.get("store")) == ("job", job, store)
    ]


def test_entries_that_an_outside_write_dropped_come_back_unasked(box):
    box.write_config('[sweep]\nevery = "200ms"\ngrace = "1s"\n')
    managed, unmanaged = box.make_store("mem", FILES), box.make_store("other", FILES)
    box.start(env={"TZ": "UTC0"})
    box.client(managed).edit("a", append="more")
    box.client(unmanaged).list()
    for store in (unmanaged, managed):
        (store / "MEMORY.md").write_text("# Memory\n")
    # Wait for history, not for the file: a commit is published only after its files are in place.
    client = box.client(managed)
    wait_for(lambda: client.history()["commits"][0]["source"] == "upkeep")
    assert all(line in (managed / "MEMORY.md").read_text() for line in INDEX.split("\n"))
    seen = len(runs(box, "sweep", "other"))
    wait_for(lambda: len(runs(box, "sweep", "other")) > seen)
    assert (unmanaged / "MEMORY.md").read_text() == "# Memory\n"
    assert runs(box, "sweep")[-1].keys() >= {"store", "job", "actor", "seq", "ok", "next"}
    assert "swordfish" not in str(box.log())


def test_an_idle_daemon_writes_nothing_to_a_store_and_calls_nobody(box):
    [store] = configure(box, 'sweep.every = "200ms"\nreview.every = "200ms"', "mem")

    def state():
        return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in [store, *store.rglob("*")]}

    before = state()
    start_with(box, CALLS)
    wait_for(lambda: len(runs(box, "sweep")) >= 3 and len(runs(box, "review")) >= 3)
    assert all(job["ok"] for job in runs(box, "sweep") + runs(box, "review"))
    assert (state(), box.client("mem").status()["seq"]) == (before, 1)
    assert set(box.output().split()) - {"git"} == {box.socket}  # It looks for a rival at its start.


def test_jobs_survive_restarts_sleep_and_a_clock_set_back(box):
    configure(box, "", "mem")
    move_clock(box, 0)
    start_with(box, MOVABLE_CLOCK)
    planned = jobs(box)
    assert [(name, job["last"]) for name, job in planned.items()] == [
        ("sweep", None),
        ("review", None),
        ("prune", None),
    ]
    box.stop()
    start_with(box, MOVABLE_CLOCK)
    assert jobs(box) == planned

    move_clock(box, 30 * 86400)
    wait_for(lambda: all(runs(box, name) for name in planned))
    done = jobs(box)
    assert all(job["ok"] and job["next"] > job["last"] for job in done.values())
    box.stop()
    start_with(box, MOVABLE_CLOCK)
    assert jobs(box) == done
    assert [len(runs(box, name)) for name in planned] == [1, 1, 1]

    move_clock(box, 0)
    wait_for(lambda: all(job["next"] < job["last"] for job in jobs(box).values()))
    move_clock(box, 200)
    wait_for(lambda: [len(runs(box, name)) for name in planned] == [2, 2, 2])


def test_a_timing_saved_by_version_0_1_0_is_honoured(box):
    configure(box, "", "mem")
    box.start()
    jobs(box)
    box.stop()
    now = time.time()
    ran = {"last": now - 4000, "ok": True, "result": "as saved"}
    rows = {
        "sweep": {"every": 3600.0, "beat": now - 400, "next": now - 300, **ran},
        "review": {"every": 86400.0, "beat": now + 82400, "next": now + 80000, **ran},
    }
    [journal] = box.home.rglob("journal.db")
    with closing(sqlite3.connect(journal)) as db, db:
        for name, row in rows.items():
            db.execute("UPDATE notes SET value = ? WHERE kind = 'job' AND key = ?", (json.dumps(row), name))
    box.start()
    wait_for(lambda: runs(box, "sweep"))
    assert iso(now + 3200 - 360) <= jobs(box)["sweep"]["next"] <= iso(now + 3200 + 360)
    review = jobs(box)["review"]
    assert (review["next"], review["last"], review["result"]) == (
        iso(now + 80000),
        iso(now - 4000),
        "as saved",
    )


def test_only_two_jobs_start_at_once(box):
    names = ["a", "b", "c", "d"]
    configure(box, "", *names)
    started, released = box.home / "started", box.home / "released"
    started.mkdir()
    released.mkdir()
    move_clock(box, 0)
    start_with(box, MOVABLE_CLOCK + HELD_PRUNE)
    assert all(jobs(box, name) for name in names)
    move_clock(box, 200)
    for done in range(len(names)):
        at_once = min(done + 2, len(names))
        wait_for(lambda at_once=at_once: len(list(started.iterdir())) >= at_once)
        assert all(jobs(box, name) for name in names)  # Gives the event loop the chance to start another.
        running = {path.name for path in started.iterdir()}
        assert len(running) == at_once
        (released / min(running - {path.name for path in released.iterdir()})).touch()
    wait_for(lambda: all(runs(box, "prune", name) for name in names))


@pytest.mark.parametrize("period", ["200ms", "0.000001ms"])
def test_a_shortened_period_counts_at_once(box, period):
    configure(box, 'sweep.every = "999999999w"', "mem")
    box.start()
    assert jobs(box)["sweep"]["last"] is None
    box.stop()
    configure(box, f'sweep.every = "{period}"', "mem")
    box.start()
    wait_for(lambda: runs(box, "sweep"))


def test_a_failed_or_hung_job_shows_and_stops_no_other(box):
    configure(box, 'sweep.every = "200ms"\nreview.every = "200ms"', "fails", "hangs", "hangs2", "mem")
    start_with(box, BAD_DISK)
    wait_for(lambda: jobs(box, "hangs")["sweep"]["ok"] is False, timeout=20)
    assert "has been running" in jobs(box, "hangs")["sweep"]["result"]
    wait_for(lambda: jobs(box, "hangs2")["review"]["ok"] is False and runs(box, "sweep", "fails"))
    assert [box.client(name).status()["seq"] for name in ("fails", "hangs", "hangs2")] == [1, 1, 1]
    assert "FAILED" in (shown := box.memctl("status", "--store", "fails").stdout)
    assert "Input/output error" in shown
    others = [("sweep", "mem"), ("sweep", "fails"), ("review", "fails"), ("review", "hangs")]
    seen = {other: len(runs(box, *other)) for other in others}
    wait_for(lambda: all(len(runs(box, *other)) > seen[other] for other in others))
    assert {(run["ok"], run["kind"]) for run in runs(box, "sweep", "fails")} == {(False, "io")}
    assert box.client("hangs").edit("a", append="still served")["changed"]
    box.daemon.terminate()
    assert box.daemon.wait(10) == 0
    hung = [(line["store"], line["job"]) for line in box.log() if line["event"] == "job_hung"]
    assert [hung.count(job) for job in (("hangs", "sweep"), ("hangs2", "review"))] == [1, 1]
    assert not [line for line in box.log() if line["event"] in ("library", "internal")]


def test_a_store_that_is_read_only_offline_or_forgotten_is_not_swept(box):
    box.write_config('sweep.every = "200ms"\n[stores.shelf]\npath = "~/shelf"\nread_only = true\n')
    _, gone, dropped, mem = (box.make_store(name, FILES) for name in ("shelf", "gone", "dropped", "mem"))
    box.start()
    assert [len(jobs(box, store)) for store in ("shelf", gone, dropped, mem)] == [1, 3, 3, 3]
    assert "prune" in jobs(box, "shelf")
    (gone / "MEMORY.md").unlink()
    wait_for(lambda: box.client(gone).status()["offline"])
    box.client().stores(forget=dropped)

    def counts_after(more):
        seen = len(runs(box, "sweep"))
        wait_for(lambda: len(runs(box, "sweep")) >= seen + more)
        return [len(runs(box, "sweep", name)) for name in ("shelf", "gone", "dropped")]

    before = counts_after(2)
    assert counts_after(3) == before
    (gone / "MEMORY.md").write_text(INDEX)
    wait_for(lambda: len(runs(box, "sweep", "gone")) > before[1])
