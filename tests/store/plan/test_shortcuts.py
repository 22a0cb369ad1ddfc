"""The quick ways through a plain edit give what the long ways give."""

from hypothesis import given, settings
from hypothesis import strategies as st

from memd.markdown.pointers import stem_of
from memd.store.model.document import describe

PIECES = ["---\n", "---\r\n", "---\r", "---", "\n", "\r", "type: user\n", "name: a\n", "# Title\n", "prose\n"]
texts = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.sampled_from(["", *(f"---\ntype: user\n{close}" for close in PIECES[:4])]), texts, texts)
def test_an_earlier_state_of_a_file_does_not_change_how_it_reads(start, before, after):
    earlier, data = describe("a", "a.md", (start + before).encode(), 0), (start + after).encode()
    assert describe("a", "a.md", data, 0, earlier) == describe("a", "a.md", data, 0)


def test_a_draft_finds_after_each_kind_of_change_what_the_catalog_then_finds(make_rig):
    index = "- [A](a.md) — one\n- [B](b.md) — two\n"
    rig = make_rig({"MEMORY.md": index, "a.md": "", "b.md": "", "c.md": ""})
    steps = [
        lambda draft: draft.write("a", "a.md", b"---\ndescription: new\n---\n"),
        lambda draft: draft.write("MEMORY", "MEMORY.md", index.replace("two", "2").encode()),
        lambda draft: draft.write("b", "sub/d.md", b""),
        lambda draft: draft.write("e", "e.md", b""),
        lambda draft: draft.remove(draft.doc("c")),
    ]

    def found(view):
        paths = ["MEMORY.md", "a.md", "b.md", "c.md", "sub/d.md", "e.md"]
        return (
            [(view.at(path), view.has(path), set(view.named(stem_of(path)))) for path in paths],
            [view.pages_naming(stem_of(path)) for path in paths],
            {doc.id: view.rev(doc) for doc in view.docs()},
            view.labelled("description", "new"),
        )

    for first in steps:
        for second in (step for step in steps if step is not first):
            draft, catalog = rig.writer.recorder.draft(), rig.state.catalog.copy()
            for step in (first, second):
                step(draft := draft.child())
                catalog.update(draft.changes)
                assert found(draft) == found(catalog)


def test_bodies_that_lie_alike_in_memory_are_told_apart(rig):
    rig.add("a", "Same", body="OK")
    assert rig.add("b", "Same", body="\u4b4f")["changed"]


def test_every_key_of_a_large_batch_is_looked_up(make_rig):
    rig = make_rig({"a.md": ""})
    for _ in range(2):
        answers = [rig.send({"op": "edit", "id": "a", "append": "x"}, key=f"k{n}") for n in range(200)]
        assert [answer.result()["seq"] for answer in answers] == list(range(2, 202))
