import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd.errors import Invalid, Unavailable
from memd.search import engine, keywords
from tests.rig import DAY
from tests.search.searcher import Searcher, note

NOTES = {
    "deploy.md": note("Staging listens on port 9090", "We deploy with the blue script.", type="project"),
    "ui.md": note("We moved from React to Svelte", keywords="frontend, framework", type="reference"),
    "lunch.md": note("Soup on Fridays", "The kitchen is near the staging room."),
}
TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def rig(make_rig):
    return make_rig(NOTES)


@pytest.fixture
def find(rig):
    return Searcher(rig)


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(engine, "_NEIGHBOUR_SECONDS", 30)
    monkeypatch.setattr(engine, "_POINTER_SECONDS", 30)


def test_a_hit_says_which_words_matched_where(find):
    hits = find.search("what is the staging script for deploying?")["hits"]
    assert [(hit["id"], hit["store"], hit["why"]) for hit in hits] == [
        ("deploy", "mem", "deploying in title; staging in hook; script in body"),
        ("lunch", "mem", "staging in body"),
    ]
    assert find.search("frontend")["hits"][0]["why"] == "frontend in keywords"
    assert find.ids("staging") == ["deploy", "lunch"]
    assert find.ids("staging svelte", type="Reference") == ["ui"]


def test_words_that_stand_together_beat_the_same_words_far_apart(make_rig):
    filler = "plain filler words here\n" * 100
    files = {"apart.md": f"walrus\n{filler}tusk\n{filler}", "near.md": f"{filler}walrus tusk\n{filler}"}
    hits = Searcher(make_rig(files)).search("walrus tusk")["hits"]
    assert [hit["id"] for hit in hits] == ["near", "apart"]
    assert hits[1]["score"] < 0.7


def test_any_query_is_plain_text(find):
    for query in ('"svelte', "NOT svelte", "title:svelte*", "NEAR(svelte^)", "x " * 500_000 + "svelte"):
        assert "ui" in find.ids(query)
    for query in ("", " ", "🎉", '"" * -', "\0", "\ud800", "z" * 1_000_000):
        assert find.ids(query) == []
    assert find.ids("from the to") != []

    @settings(derandomize=True, database=None, deadline=None, max_examples=60)
    @given(st.text(max_size=30))
    def finds_it_whatever_is_around(noise):
        assert "ui" in find.ids(f"{noise} svelte {noise}")

    finds_it_whatever_is_around()


def test_every_script_and_encoding(make_rig):
    files = {
        "zh.md": "我们把数据库迁移到了新的服务器",
        "ja.md": "本番環境のﾃﾞﾌﾟﾛｲは金曜日に禁止、好きなのは猫".encode("utf-8-sig"),
        "ko.md": "데이터베이스를 옮겼습니다",
        "hi.md": "यह किताब अच्छी है",
        "fr.md": "Le café\r\nest fermé",
        "bad.md": b"\xe2\x82\xac walrus \xff",
    }
    find = Searcher(make_rig(files))
    asked = {
        "数据库在哪": "zh",
        "デプロイ": "ja",
        "猫": "ja",
        "데이터베이스": "ko",
        "किताब": "hi",
        "CAFE": "fr",
    }
    for query, id in {**asked, "walrus": "bad"}.items():
        assert find.ids(query) == [id]


@pytest.mark.parametrize("small", [True, False])
def test_search_sees_every_commit_and_outside_write(rig, find, monkeypatch, small):
    def put(path, text):
        rig.put(path, text)
        if not small:
            rig.store.path_changed(path)

    assert find.ids("walrus") == []
    if not small:
        monkeypatch.setattr(engine, "_SMALL_STORE", 0)
        monkeypatch.setattr("memd.store.refresh.is_as_recorded", None)
    rig.add("zoo", hook="a walrus")
    assert find.ids("walrus") == ["zoo"]
    put("MEMORY.md", rig.text().replace("a walrus", "a narwhal"))
    assert find.ids("narwhal") == ["zoo"]
    put("lunch.md", "Only pickles")
    assert (find.ids("pickles"), find.ids("soup")) == (["lunch"], [])
    rig.remove("zoo")
    assert find.ids("narwhal walrus") == []


def test_a_warm_search_reads_no_file_and_a_restart_only_the_changed_one(rig, find, monkeypatch):
    monkeypatch.setattr(engine, "_SMALL_STORE", 0)
    find.ids("soup")
    rig.edit("ui", append="soup")
    rig.restart()
    rig.idle()
    read, paths = rig.store.folder.read, []
    monkeypatch.setattr(rig.store.folder, "read", lambda path: paths.append(path) or read(path))
    monkeypatch.setattr(rig.store.folder, "walk", None)
    monkeypatch.setattr(rig.state.catalog, "docs", None)
    monkeypatch.setattr(rig.state.catalog, "copy", None)
    assert find.ids("soup") == find.ids("soup") == ["lunch", "ui"]
    assert paths == ["ui.md"]


def test_common_words_are_scored_for_the_likely_records(make_rig, monkeypatch):
    files = {f"n{n:02}.md": note("something", "build " * (n % 2) + "cache words") for n in range(30)}
    files["n07.md"] = note("the build cache", "build cache")
    find = Searcher(make_rig(files))
    monkeypatch.setattr(keywords, "_COMMON", 5)
    monkeypatch.setattr(keywords, "_CANDIDATES", 5)
    assert find.ids("build cache", limit=1) == ["n07"]
    assert len(find.ids("cache")) == 5


def run_sql(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(sql)


DAMAGE = {
    "garbage": lambda path: path.write_bytes(b"garbage" * 1000),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:9000]),
    "deleted": lambda path: shutil.rmtree(path.parent),
    "newer": lambda path: run_sql(path, "DELETE FROM texts; PRAGMA user_version = 99"),
    "older": lambda path: run_sql(path, "DROP TABLE words; PRAGMA user_version = 2"),
    "table": lambda path: run_sql(path, "DROP TABLE records"),
    "postings": lambda path: run_sql(path, "DELETE FROM texts_data WHERE id > 10"),
}


@pytest.mark.parametrize(
    ("damage", "running"),
    [*((d, False) for d in DAMAGE), *((d, True) for d in ("deleted", "table", "postings"))],
)
def test_a_damaged_index_is_rebuilt(rig, find, damage, running):
    find.ids("soup")
    if not running:
        rig.restart()
    folder = Path(rig.store.info.derived_dir)
    DAMAGE[damage](folder / "search.db")
    assert find.ids("soup") == ["lunch"]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o600}


def test_an_index_of_another_journal_is_brought_up_to_date(rig, find):
    find.ids("soup")
    rig.close()
    for path in rig.home.glob("journal.db*"):
        path.unlink()
    (rig.root / "lunch.md").rename(rig.root / "dinner.md")
    rig.open()
    assert find.ids("soup") == ["dinner"]


def test_purge_leaves_no_word_in_the_index(rig, find):
    rig.add("zoo", body="zzwalrus")
    assert find.ids("zzwalrus") == ["zoo"]
    rig.remove("zoo")
    rig.purge("zoo")
    assert find.ids("zzwalrus soup") == ["lunch"]
    assert not any(b"zzwalrus" in path.read_bytes() for path in Path(rig.store.info.derived_dir).iterdir())


def test_only_the_facts_that_held_then(rig, find):
    rig.add("pg", hook="We use PostgreSQL as the database")
    rig.clock.advance(10 * DAY)
    rig.add("crdb", hook="We moved the database to CockroachDB", supersedes="pg")
    assert find.ids("database") == ["crdb"]
    assert find.ids("database", valid_at="5d") == ["pg"]
    seq = rig.remove("pg")["seq"]
    [hit] = find.search("database", valid_at="5d")["hits"]
    assert (hit["id"], hit["age_days"], rig.get("pg", seq=hit["seq"])["id"]) == ("pg", 10, "pg")
    assert find.ids("database") == find.ids("database", valid_at="now") == ["crdb"]
    rig.undo(seq)
    assert "seq" not in find.search("database", valid_at="5d")["hits"][0]
    with pytest.raises(Invalid):
        find.search("database", valid_at="soon")


def test_a_record_expires_without_a_commit(rig, find):
    rig.add("freeze", set={"expires": "2999-01-01"})
    assert find.ids("freeze") == ["freeze"]
    rig.clock.advance(1000 * 366 * DAY)
    assert find.ids("freeze") == []


def test_warmth_only_breaks_ties(make_rig):
    rig = make_rig({"a1.md": "one walrus", "b1.md": "one walrus", "c1.md": "walrus walrus"})
    for id, other in (("b1", "a1"), ("a1", "b1"), ("b1", "a1")):
        for _ in range(1 + 3 * len(rig.log)):
            rig.get(id)
        rig.log.append({})
        assert Searcher(rig).ids("walrus") == ["c1", id, other]


def test_the_narrower_scope_stands_in_for_what_it_hides(make_rig):
    project = make_rig({"tabs.md": note("Tabs here", subject="Indentation")})
    user = make_rig(
        {"spaces.md": note("Four spaces", subject="indentation"), "tea.md": note("Four teas")}, name="user"
    )
    find = Searcher(project, user)
    hits = find.search("four spaces")["hits"]
    assert [(hit["id"], hit["store"]) for hit in hits] == [("tabs", "mem"), ("tea", "user")]
    assert hits[0]["why"].startswith("hides spaces in user, which matched: ")
    [hit] = find.search("tabs indentation")["hits"]
    assert hit["why"].endswith("; hides spaces in user")


def test_a_tiny_store_competes_with_a_larger_one(make_rig):
    many = {f"n{n}.md": note("other things", "more words") for n in range(20)}
    project = make_rig({**many, "weak.md": note("other things", "one walrus")})
    user = make_rig({"strong.md": note("walrus tusk", "walrus tusk")})
    find = Searcher(project, user)
    assert find.ids("walrus tusk") == ["strong", "weak"]
    shutil.rmtree(user.root)
    user.idle()
    found = find.search("walrus tusk")
    assert len(found["hits"]) == 1 and "offline" in found["warnings"][0]
    with pytest.raises(Unavailable):
        Searcher(user).search("walrus")


def test_a_reply_is_bounded_and_holds_no_secret(make_rig):
    long = {"name": "n " * 3000, "type": "t" * 3000}
    files = {f"n{n}.md": note(f"walrus {'x' * 180} {TOKEN} " + "long " * 3000, **long) for n in range(55)}
    found = Searcher(make_rig(files)).search(f"walrus {TOKEN}", limit=10**9)
    text = json.dumps(found)
    assert len(found["hits"]) == 50
    assert len(text) < 50 * 750 and "ghp_" not in text


def test_neighbours_are_the_nearest_current_notes_however_far(rig, find, monkeypatch):
    monkeypatch.setattr(engine, "_NEIGHBOUR_SECONDS", 30)
    rig.add("again", "Deploys", "Staging listens on port 9091")
    rig.add("other", "Staging", "The staging room has a new carpet")
    assert find.neighbours("again")[0] == "deploy" and "again" in find.neighbours("other")
    assert find.neighbours("nobody") == []
    rig.edit("deploy", set={"expires": "2001-01-01"})
    assert "deploy" not in find.neighbours("again")
    rig.store.drop_derived()
    monkeypatch.setattr(engine, "_SMALL_STORE", 2)
    assert find.engine.neighbours(rig.store, "other") == ([], True)


def test_a_record_with_the_very_same_title_is_a_neighbour_even_with_no_time_to_search(rig, find, monkeypatch):
    monkeypatch.setattr(engine, "_NEIGHBOUR_SECONDS", 0)
    rig.add("one", "The *big* [plan]", "alpha")
    rig.add("longer", "The *big* [plan], part two", "beta")
    rig.add("two", "the  *BIG* [plan]", "gamma")
    rig.add("meals", "Lunch", "delta")
    assert (find.neighbours("two"), find.neighbours("longer"), find.neighbours("meals")) == (
        ["one"],
        [],
        ["lunch"],
    )


def test_pointers_are_silent_off_topic(find):
    prompt = "which port does staging listen on?"
    assert find.pointers(prompt) == ["deploy"]
    assert find.pointers(prompt, given={"deploy"}) == []
    for other in ("staging port", "write a poem about the blue sea and a port in Greece", "thanks, go on"):
        assert find.pointers(other) == []
