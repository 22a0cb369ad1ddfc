import pytest

from memd.markdown import clauses


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        ("It works. It is NOT committed.", ["It works."]),
        ("Use A; not B", ["Use A;"]),
        ("Fast, but wrong", []),
        ("Postgres vs. Redis, e.g. Go, approx. 5 of v1.2", []),
        ("Ask (first. Always) and wait. Then go", ["Ask (first. Always) and wait."]),
        ("Run `a; b. C` now", []),
        ("**Do it. Now.** Next", ["**Do it. Now.**"]),
        ("See [this. That](a.md) &amp; more", []),
        ("完成了。还没有提交", ["完成了。"]),
    ],
)
def test_a_line_is_cut_only_after_a_sentence_and_outside_markup(text, starts):
    assert [text[:end] for end in clauses.ends(text)] == starts
