import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd.errors import NotFound
from memd.search import chunks
from tests.rig import DAY
from tests.search.searcher import Searcher, note

KEY = "-----BEGIN PRIVATE KEY-----\n" + "QUJDREVGR0hJSktM\n" * 200 + "-----END PRIVATE KEY-----\n"


def ids(neighbours):
    return [each["id"] for each in neighbours]


@pytest.mark.parametrize(("eol", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_passages_have_the_files_line_numbers(make_rig, eol, encoding):
    filler = "some plain filler words\n" * 90
    text = note("A guide", f"# Start\n{KEY}{filler}\n## Rollback\nRun the walrus script.\n{filler}")
    find = Searcher(make_rig({"guide.md": text.replace("\n", eol).encode(encoding)}))
    [best] = find.context("guide", "walrus")["passages"]
    assert best["heading"] == "Rollback" and "walrus" in best["text"]
    assert text.split("\n")[best["line"] - 1] == best["text"].split("\n")[0]
    for query in (None, "nothing like it"):
        opening = find.context("guide", query)["passages"]
        assert [(each["line"], each["heading"]) for each in opening][:1] == [(5, "Start")]
        assert len(opening) == 3 and "QUJD" not in json.dumps(opening)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(["a ", "b. ", "\n", "# h\n", " ", "猫", "x"]), st.integers(1, 1500)))
)
def test_chunks_are_small_and_lose_nothing(runs):
    text = "".join(piece * count for piece, count in runs[:5])
    pieces = [chunk.text for chunk in chunks.split(text.splitlines(keepends=True))]
    assert all(0 < len(piece) <= chunks.CHARS for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_links_both_ways(make_rig):
    body = "[a](sub/plain.md) [[Big_Stem]] [[A free name]] [[tests]] [[nowhere]] [[hub]]\n```\n[[code]]\n```"
    files = {
        "hub.md": note("links", body),
        "sub/plain.md": "[up](../hub.md)",
        "big-stem.md": "",
        "named.md": note("x", name="A free name"),
        "feedback_tests.md": "",
        "code.md": "[not this one](elsewhere/hub.md)",
    }
    rig = make_rig(files)
    find = Searcher(rig)
    targets = ["sub/plain", "big-stem", "named", "feedback_tests"]
    assert ids(find.context("hub")["links"]) == targets
    assert ids(find.context("hub")["backlinks"]) == ["sub/plain"]
    assert [ids(find.context(id)["backlinks"]) for id in [*targets, "code"]] == [["hub"]] * 4 + [[]]
    rig.add("newer", supersedes="named")
    assert ids(find.context("named")["links"]) == ["newer"]
    assert ids(find.context("newer")["backlinks"]) == ["named"]


def test_around_is_what_was_written_at_about_the_same_time(rig):
    for id, wait in (("early", 30 * DAY), ("before", 600), ("this", 60), ("after", 30 * DAY), ("late", 0)):
        rig.add(id)
        rig.clock.advance(wait)
    found = Searcher(rig).context("this")
    assert (ids(found["around"]), found["age_days"]) == (["after", "before"], 30)


def test_its_size_is_fixed(make_rig):
    files = {f"n{n}.md": note("x", "[[hub]]", name="long " * 500) for n in range(40)}
    links = " ".join(f"[[n{n}]]" for n in range(40))
    files["hub.md"] = note("d" * 9000, f"# {'h' * 9000}\n{links} {'walrus ' * 20_000}")
    found = Searcher(make_rig(files)).context("hub", "walrus")
    assert [len(found[key]) for key in ("passages", "links", "backlinks", "around")] == [3, 8, 8, 5]
    assert len(json.dumps(found)) < 7000


def test_a_mistyped_id_gets_the_nearest(rig):
    rig.add("deploy")
    with pytest.raises(NotFound) as raised:
        Searcher(rig).context("deplyo")
    assert raised.value.details["nearest"] == ["deploy"]
