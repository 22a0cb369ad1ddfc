"""The reranker in the real worker. The model is a fake, which likes any passage with the word "answer"."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memd.search import engine, reranking
from tests.embedding import tiny_model
from tests.sandbox import wait_for
from tests.search.searcher import Searcher, note

NOTES = {
    "first.md": note("car tyres", "car tyres"),
    "second.md": note("car tyres again", "car tyres, and the answer"),
    "third.md": note("other things", "one car among many other words"),
}
HYBRID, RERANKED = ["first", "second", "third"], ["second", "first", "third"]


@pytest.fixture
def find(make_rig, tmp_path, monkeypatch):
    tiny_model.install(monkeypatch, tmp_path / "model")
    with Searcher(make_rig(NOTES), model=str(tmp_path / "model")) as searcher:
        yield searcher


def outcome(find, query="car tyres", **params):
    found = find.search(query, **params)
    scores = [hit["score"] for hit in found["hits"]]
    assert found["mode"] == "hybrid" and scores == sorted(scores, reverse=True)
    return found["reranked"], [hit["id"] for hit in found["hits"]], found["warnings"]


def test_it_reorders_more_hits_than_were_asked_for_and_says_so(find):
    assert outcome(find) == (False, HYBRID, [])
    tiny_model.install_reranker()
    assert outcome(find) == (True, RERANKED, [])
    assert outcome(find, limit=1) == (True, ["second"], [])
    assert outcome(find, rerank=False) == (False, HYBRID, [])
    assert outcome(find, "car машина шины")[0] is False


def test_a_broken_reranker_leaves_the_hybrid_order_until_it_is_replaced(find, tmp_path):
    tiny_model.install_reranker("broken")
    reranked, ids, [warning] = outcome(find)
    assert (reranked, ids) == (False, HYBRID) and "memctl model fetch" in warning
    tiny_model.install_reranker()
    assert outcome(find) == (True, RERANKED, [])
    assert len((tmp_path / "model/starts").read_text().splitlines()) == 1


def test_past_the_deadline_the_hybrid_order_stands_and_a_hook_does_not_wait(find, monkeypatch):
    folder = tiny_model.install_reranker("stuck")
    monkeypatch.setattr(reranking, "_SECONDS", 0.2)
    monkeypatch.setattr(engine, "_POINTER_SECONDS", 30)
    with ThreadPoolExecutor() as pool:
        late = pool.submit(outcome, find)
        wait_for((folder / "scoring").exists)
        # Only the model knows that an automobile is a car.
        assert "first" in find.pointers("automobile automobiles tyres")
        assert late.result() == (False, HYBRID, ["not reranked: the reranker did not answer in time"])
