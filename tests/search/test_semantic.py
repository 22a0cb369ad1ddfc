import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from memd.embedding import embedder, extra
from memd.search import engine, ranking, semantic
from memd.search.index import Index
from tests.embedding import tiny_model
from tests.sandbox import is_running, wait_for
from tests.search.searcher import Searcher, note

FILLER = "some plain filler words\n" * 30
NOTES = {
    "garage.md": note("car repair", "car tyres", type="project"),
    "clinic.md": note("doctor visit", "doctor hours", type="user"),
    "diary.md": note("long", FILLER + "cat cat\n" * 60 + FILLER),
}


@pytest.fixture
def rig(make_rig):
    return make_rig(NOTES)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    tiny_model.install(monkeypatch, tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def find(rig, folder):
    with Searcher(rig, model=str(folder)) as searcher:
        yield searcher


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def test_meaning_finds_what_words_do_not_and_follows_commits(rig, find, folder, monkeypatch):
    found = find.search("automobile")
    assert (found["mode"], found["pending"], found["warnings"]) == ("hybrid", 0, [])
    assert [(hit["id"], hit["why"]) for hit in found["hits"]] == [("garage", "by meaning")]
    assert find.ids("automobile physician", type="user") == ["clinic"]
    assert find.context("diary", "feline")["passages"][0]["text"].startswith("cat cat")

    before = len(lines(folder / "embedded"))
    rig.edit("diary", append="# Later\nautomobile")
    rig.remove("garage")
    assert find.ids("car") == ["diary"]
    assert len(lines(folder / "embedded")) == before + 2  # The new chunk, and the query.

    monkeypatch.setattr(engine, "_NEIGHBOUR_SECONDS", 30)
    monkeypatch.setattr(engine, "_POINTER_SECONDS", 30)
    rig.add("physician", hook="physician visit", body="physician clinic")
    assert find.neighbours("physician")[0] == "clinic"
    assert find.search("physician")["pending"] == 0
    assert set(find.pointers("physician opening times")) == {"clinic", "physician"}
    assert find.pointers("banana bread recipe") == []
    rig.purge("garage")
    assert find.ids("feline") == ["diary"]


def test_a_watched_store_is_embedded_openings_first_once_a_model_is_there(rig, find, folder):
    (folder / "model.onnx").rename(folder / "away")
    find.engine.watch(rig.store)
    found = find.search("car")
    assert (found["mode"], len(found["hits"])) == ("keyword", 1)
    assert str(folder) in found["warnings"][0]
    (folder / "away").rename(folder / "model.onnx")
    rig.add("zoo", body="walrus")
    wait_for(lambda: len(lines(folder / "embedded")) == 10)
    wait_for(lambda: not semantic.pending(rig.store.attached(Index)))
    assert lines(folder / "embedded")[8].startswith("'cat cat")
    assert find.ids("automobile") == ["garage"]


def test_a_pending_record_still_wins_on_its_words(rig, find, monkeypatch):
    find.search("car")
    monkeypatch.setattr(semantic, "embed_some", lambda *_, **__: False)
    rig.add("insurance", hook="car insurance renewal")
    found = find.search("car insurance renewal")
    assert (found["pending"], [hit["id"] for hit in found["hits"]]) == (1, ["insurance", "garage"])


def test_in_another_script_only_words_make_a_hit():
    assert ranking.Scale(1, [0.2, 0.9], "数据库").score(0, 0.9) is None
    assert ranking.Scale(1, [0.2, 0.9], "database").score(0, 0.9) == 0.6


def test_a_broken_model_falls_back_once_and_a_new_one_is_used(rig, find, folder):
    (folder / "model.onnx").write_text("broken")
    for _ in range(3):
        found = find.search("car")
        assert (found["mode"], found["hits"][0]["id"]) == ("keyword", "garage")
        assert "crashed" in found["warnings"][0]
    assert len(lines(folder / "starts")) == 1
    assert [line["event"] for line in rig.log].count("model_crashed") == 1
    (folder / "model.onnx").write_text("mended at last")
    assert find.ids("automobile") == ["garage"]


def test_a_frozen_worker_is_ended_and_tried_again_later(find, folder, monkeypatch):
    find.search("car")
    pid = int(lines(folder / "starts")[0])
    os.kill(pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(embedder, "_HUNG_SECONDS", 0.1)
        patch.setattr(embedder, "_FIRST_PAUSE_SECONDS", 0.3)
        assert find.search("car")["mode"] == "keyword"
    wait_for(lambda: not is_running(pid))
    wait_for(lambda: find.ids("automobile") == ["garage"])


def test_the_worker_exits_when_idle_and_comes_back(rig, folder):
    with Searcher(rig, model=str(folder), model_idle=0.1) as find:
        for _ in range(2):
            assert find.ids("automobile") == ["garage"]
            wait_for(lambda: not is_running(int(lines(folder / "starts")[-1])))
    assert "model_crashed" not in [line["event"] for line in rig.log]


def test_damaged_vectors_are_made_again(rig, find):
    find.search("car")
    with closing(sqlite3.connect(rig.store.attached(Index).db.path)) as db:
        db.executescript("UPDATE vectors SET data = x'00'; UPDATE moved SET at = at + 1000")
    assert find.ids("automobile") == ["garage"]


def test_no_warning_for_a_user_who_never_asked_for_the_model(rig, monkeypatch):
    monkeypatch.setattr(extra, "is_installed", lambda: False)
    assert Searcher(rig).search("car")["warnings"] == []
    assert "`semantic` extra" in Searcher(rig, model="/nowhere").search("car")["warnings"][0]
    monkeypatch.setattr(extra, "is_installed", lambda: True)
    assert "memctl model fetch" in Searcher(rig).search("car")["warnings"][0]


def test_the_engine_imports_no_heavy_library(box):
    code = "import sys, memd.search.engine; print({'numpy', 'onnxruntime', 'tokenizers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], env=box.env, text=True) == "set()\n"
