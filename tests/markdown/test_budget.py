import pytest

from memd.markdown.budget import first_unloaded_line, measure


@pytest.mark.parametrize(
    ("text", "lines", "chars"),
    [
        ("\n\n", 0, 0),
        ("\n\na\n\nb\n\n", 3, 4),
        ("é😀\r\nb\r\n", 2, 6),
        ("---\nname: index\n---\n\na\n", 1, 1),
        ("<!-- x -->\na\n<!-- y\nz -->\nb\n", 2, 3),
        ("a <!-- x -->", 1, 12),
        ("<!-- x --> a", 1, 12),
        ("<!-- open\na", 2, 11),
        ("```\n<!-- x -->\n```", 3, 18),
    ],
)
def test_counted_as_the_agent_counts(text, lines, chars):
    assert measure(text) == (lines, chars)
    assert first_unloaded_line(text, lines, chars) is None


@pytest.mark.parametrize(("lines", "chars", "cut"), [(2, 99, 7), (1, 99, 6), (9, 7, 7), (9, 6, 6), (9, 2, 4)])
def test_the_cut_falls_at_a_line_end(lines, chars, cut):
    assert first_unloaded_line("---\nname: i\n---\n\naaa\n<!-- x -->\nb😀\nccc\n", lines, chars) == cut
