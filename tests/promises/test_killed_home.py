"""What a killed daemon of one release left behind means the same to every later one."""

import contextlib
import json
import sqlite3

import pytest

import memd
from tests.promises import killed_home
from tests.promises.fixture import FORMAT
from tests.promises.killed_home import AGENT_SETTINGS, DISCOVERED, EDIT, FILES, FORGOTTEN, KILLED_AT, RECORD
from tests.sandbox import Sandbox, wait_for


@contextlib.contextmanager
def reopened(version, seconds_later):
    with Sandbox() as box:
        box.facts = killed_home.unpack(killed_home.archive_of(version), box)
        killed_home.start(box, KILLED_AT + seconds_later)
        yield box
        bad = ("internal", "fault", "store_unavailable", "store_list_damaged")
        assert [line for line in box.log() if line["event"] in bad] == []
        assert [line["store"] for line in box.log() if line["event"] == "journal_corrupt"] == ["salvaged"]


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def version(request):
    return request.param


@pytest.fixture(scope="module")
def box(version):
    """The tests share a daemon, and none depends on what another changes."""
    with reopened(version, 60) as shared:
        yield shared


def has_all(found, stored):
    """A later release may add fields."""
    return all(old.items() <= new.items() for new, old in zip(found, stored, strict=True))


def test_a_pending_swap_is_rolled_forward(box):
    store = box.client("pending")
    assert store.status()["problems"] == []
    assert (box.home / "pending/a.md").read_text().endswith("first\nour line\n")
    assert (box.home / "pending/MEMORY.md").read_text() == "# Memory\n- [A](a.md) — new hook\n"
    assert store.commit([EDIT], key="cut-short")["seq"] == 2
    assert store.get("a")["body"].count("our line") == 1


def test_a_void_swap_is_rolled_back(box):
    store = box.client("void")
    assert store.status()["problems"] == []
    assert (box.home / "void/a.md").read_text() == "theirs\n"
    assert (box.home / "void/MEMORY.md").read_text() == FILES["MEMORY.md"]
    assert store.commit([EDIT], key="cut-short")["seq"] == 3
    assert store.get("a")["body"] == "theirs\nour line\n"


def test_a_lease_keeps_out_all_but_its_holder(box):
    notes, lease = box.client("notes"), box.facts["lease"]
    shown = {key: lease[key] for key in ("id", "holder", "expires")}
    assert has_all(notes.status()["leases"], [shown])
    with pytest.raises(memd.Busy, match="leased to holder"):
        notes.edit("leased", append="by another")
    notes.edit("leased", append="by token", lease=lease["token"])
    notes.call("commit", changes=[{"op": "edit", "id": "leased", "append": "by session"}], session="tidier")
    assert notes.get("leased")["body"] == "by token\nby session\n"


def test_job_times_are_kept(box):
    jobs = {job["name"]: job for job in box.client("notes").status()["jobs"]}
    assert has_all([jobs[job["name"]] for job in box.facts["jobs"]], box.facts["jobs"])


def test_history_is_kept_and_what_was_pruned_is_known_to_be_gone(box):
    notes, stored = box.client("notes"), box.facts["commits"]
    commits = {commit["seq"]: commit for commit in notes.history()["commits"]}
    assert has_all([commits[commit["seq"]] for commit in stored], stored)
    with pytest.raises(memd.NotFound, match="pruned"):
        notes.watch(after=1)


def test_a_lost_race_is_still_reported(box):
    notes = box.client("notes")
    [problem] = notes.status()["problems"]
    assert problem["path"] == "raced.md"
    assert notes.get("raced", seq=int(problem["message"].split()[-3]))["body"] == "a late write\n"


def test_a_dismissed_finding_stays_dismissed(box):
    orphans = {each["path"] for each in box.client("notes").audit()["findings"] if each["kind"] == "orphan"}
    assert "cold.md" in orphans and "dismissed.md" not in orphans


def test_a_record_that_was_read_still_ranks_above_one_that_was_not(box):
    steps = " ".join(box.client("notes").sweep()["steps"])
    assert steps.index("used.md") < steps.index("cold.md")


def test_handling_the_days_review_brings_no_more(box):
    notes, [id] = box.client("notes"), box.facts["review"]
    notes.renew(id, reason="still true")
    review = notes.review()
    assert review["due"] and review["records"] == []


def test_the_trace_is_kept_and_search_works(box):
    notes = box.client("notes")
    assert has_all(notes.trace("reader")["steps"], box.facts["steps"])
    assert "a" in [hit["id"] for hit in notes.search("about")["hits"]]


def test_the_remote_and_what_was_merged_and_refused_are_remembered(box):
    shared = box.client("shared")
    assert has_all([shared.status()["sync"]], [box.facts["sync"]])
    shared.edit("a", replace=("first", "second"))
    (box.home / "shared/refused.md").unlink()
    done = shared.sync()
    assert (done["ok"], done["pushed"]) == (True, ["a"])
    assert shared.get("refused")["body"] == "from elsewhere\n"


@pytest.mark.parametrize("name", ["pulling", "pushing"])
def test_a_sync_that_was_cut_short_is_not_taken_for_a_conflict(box, name):
    store = box.client(name)
    store.edit("a", replace=("second", "third"))
    done = store.sync()
    assert (done["ok"], done["pulled"], done["pushed"]) == (True, [], ["a"])


def test_a_notebook_keeps_its_layout(box):
    assert [record["path"] for record in box.client("notebook").list()["records"]] == ["memory/2021-01-01.md"]


def test_a_journal_that_was_set_aside_is_still_reported(box):
    [problem] = box.client("salvaged").status()["problems"]
    assert "journal.db.corrupt-" in problem["path"]


def test_known_stores_are_served_and_a_forgotten_one_is_not(box):
    stores = {each["path"]: each for each in box.client().stores()["stores"]}
    assert str(box.home / FORGOTTEN) not in stores
    for path, origin in {"notes": "config", "tracked": "client", DISCOVERED: "claude"}.items():
        store = stores[str(box.home / path)]
        assert (store["origin"], store["state"], store["managed"]) == (origin, "online", True)


def test_the_sweep_leaves_an_orphan_that_it_had_accepted(version):
    with reopened(version, 2 * 3600) as box:

        def swept():
            [sweep] = [job for job in box.client("tracked").status()["jobs"] if job["name"] == "sweep"]
            return sweep["last"] > "2021-03-01T13" and sweep

        assert wait_for(swept, timeout=60)["result"] == "orphans: 1; changed nothing"
        assert (box.home / "tracked/a.md").read_text() == RECORD


def test_removing_the_setup_restores_what_the_receipts_say(version):
    with reopened(version, 60) as box:
        assert box.json("setup", "--remove", "--yes", "--no-service")["applied"]
        assert {path: (box.home / path).read_text() for path in AGENT_SETTINGS} == AGENT_SETTINGS
        # The fixture's setup is 0.1.0's, which also gave Codex this harmless line.
        left = {file.name: file.read_text().split()[0] for file in (box.home / ".codex").iterdir()}
        assert left == {"config.toml": "mcp_optional_startup_grace_ms"}


def stored_names(archive):
    """The names inside the journals' JSON. A renamed one with a default would lose its value in silence."""
    names = set()
    with Sandbox() as box:
        killed_home.unpack(archive, box)
        for journal in box.state.glob("stores/*/journal.db"):
            with contextlib.closing(sqlite3.connect(journal)) as db:
                for *row, text in db.execute(
                    "SELECT * FROM notes UNION SELECT 'swap', state, swap FROM swaps"
                ):
                    fields = value if isinstance(value := json.loads(text), dict) else ()
                    names |= {tuple(row), *((*row, field) for field in fields)}
    return {name for name in names if name[:2] != ("swap", "settled")}  # Those come and go with timing.


@pytest.mark.slow
def test_this_version_stores_everything_under_its_formats_names(tmp_path):
    killed_home.write(tmp_path / "home.tar.gz")
    missing = stored_names(killed_home.archive_of(FORMAT)) - stored_names(tmp_path / "home.tar.gz")
    assert missing == {("sweep", "head")}  # The sweep reads git's reflog instead.
