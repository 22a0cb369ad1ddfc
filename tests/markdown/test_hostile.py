"""Reading never raises, and long runs of one mark, on which a parser could backtrack, are read."""

import pytest

from memd.markdown.budget import measure
from memd.markdown.header import read_header
from memd.markdown.page import Page
from memd.markdown.pointers import FileSet
from memd.markdown.relink import remove_pointers

FILES = FileSet(["a.md", "b.md"])


@pytest.mark.parametrize(
    "unit", [*"[( a`\\\"'*|-", "[a](", "[[a", "<!--", "x <!--\n", "a.m", "` ``", "[a](<", "{a: "]
)
@pytest.mark.slow(keep=6)
def test_a_huge_repetitive_text_is_read(unit):
    junk = unit * (200_000 // len(unit))
    text = f"---\ntype: user\nk: {junk.replace(chr(10), ' ')}x\n---\n- [A](a.md) — x\n- {junk}x [B](b.md)\n"
    assert read_header(text).get("type") == "user"
    assert Page.parse("MEMORY.md", text, "\n").entries(FILES)[0].hook == "x"
    assert measure(text).chars > len(junk)


@pytest.mark.parametrize("joint", [" · ", "\n- "])
def test_thousands_of_entries_for_one_file_go_in_one_pass(joint):
    page = Page.parse("MEMORY.md", "- " + f"[A](a.md){joint}" * 10_000 + "[B](b.md)\n", "\n")
    assert remove_pointers(page, ["a.md"], FILES).text == "- [B](b.md)\n"
