import pytest

from memd.phrases import count, first_few


@pytest.mark.parametrize(
    ("number", "noun", "expected"),
    [
        (0, "file", "0 files"),
        (1, "entry", "1 entry"),
        (2000, "long entry", "2,000 long entries"),
        (2, "day", "2 days"),
    ],
)
def test_a_count_agrees_with_its_noun(number, noun, expected):
    assert count(number, noun) == expected


def test_a_list_is_cut_only_past_its_limit():
    assert first_few([], 2) == ""
    assert first_few(["a", "b"], 2, hint="which --json lists") == "a, b"
    assert first_few(["a", "b", "c"], 2, hint="which --json lists") == "a, b and 1 more, which --json lists"
    assert first_few(["a"], 2, total=1500) == "a and 1,499 more"
