"""Inputs on which `python -m fuzz` once found a fault."""

import pytest

from memd.errors import Invalid
from memd.markdown.entries import drop_entry, edit_entry, insert_entry
from memd.markdown.page import Page
from memd.markdown.pointers import FileSet
from memd.markdown.record import unset_keys
from memd.markdown.text import eol_of

FILES = FileSet(["a.md", "b.md", "c.md"])


def page_of(text):
    return Page.parse("MEMORY.md", text, eol_of(text))


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("Work: [A](a.md) · [B](b.md) — two\n", "Work:\n- [B](b.md) — two\n"),
        ("- **Work:** [B](b.md) · [A](a.md)\n", "- **Work:**\n- [B](b.md)\n"),
        ("Work: [A](a.md) · [B](b.md) · [C](c.md)\n", "Work: [B](b.md) · [C](c.md)\n"),
    ],
)
def test_the_last_link_of_a_labelled_row_stays_an_entry(text, rest):
    page = page_of(text)
    after = drop_entry(page, page.entry("a.md", FILES), FILES)
    assert after.text == rest
    assert after.entry("b.md", FILES).text == page.entry("b.md", FILES).text


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("- [C](c.md) — x\n- [A](a.md)\n  [B](b.md)\n", "- [C](c.md) — x\n[B](b.md)\n"),
        ("- [C](c.md) — x\n  [A](a.md) · [B](b.md)\n", "- [C](c.md) — x\n\n  [B](b.md)\n"),
    ],
)
def test_an_indented_entry_does_not_become_part_of_the_hook_above(text, rest):
    page = page_of(text)
    after = drop_entry(page, page.entry("a.md", FILES), FILES)
    assert after.text == rest
    assert [(each.target, each.hook) for each in after.entries(FILES)] == [("c.md", "x"), ("b.md", "")]


def test_a_bare_name_stays_an_entry_without_its_neighbour():
    page = page_of("- b.md the second · [A](a.md)\n")
    assert drop_entry(page, page.entry("a.md", FILES), FILES).text == "- b.md — the second\n"


def test_an_entry_that_leaves_the_last_line_changes_no_line_end_above():
    page = page_of("\nx\r\n| a.md")
    assert edit_entry(page, page.entry("a.md", FILES), hook="h").text == "\nx\r\n- [a.md](a.md) — h"


def test_a_new_blank_line_does_not_fuse_with_a_carriage_return():
    page = Page.parse("MEMORY.md", "| x |\r```\n", "\n")
    assert insert_entry(page, "- [A](a.md)").text == "| x |\r\r- [A](a.md)\n```\n"


def test_unset_does_not_hand_a_stray_line_to_another_key():
    with pytest.raises(Invalid, match="also alter 'name'"):
        unset_keys("---\nname:\nmetadata:\n  stray\n  type: user\n---\n", ["type"])


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("[B](b.md) — two <!-- why --> · [A](a.md)\n", "- [B](b.md) — two <!-- why -->\n"),
        ("`b.md`<!-- · [A](a.md)\n", "- `b.md` — <!--\n"),
        ("[B](b.md) · [A](a.md) c.md <!--\n-->\n", "- See also c.md\n- [B](b.md) <!--\n-->\n"),
        ("x <!--\n- [A](a.md)\n[B](b.md)\n-->\n", "x <!--\n\n[B](b.md)\n-->\n"),
    ],
)
def test_a_neighbour_by_a_comment_reads_as_before(text, rest):
    page = page_of(text)
    after = drop_entry(page, page.entry("a.md", FILES), FILES)
    assert after.text == rest
    assert after.entry("b.md", FILES).hook == page.entry("b.md", FILES).hook


def test_a_new_hook_in_a_table_leaves_a_comment_that_opens_there():
    page = page_of("| [A](a.md) <!--\n[[c]]\n-->\n")
    assert edit_entry(page, page.entry("a.md", FILES), hook="h").text == "| [A](a.md) — h <!--\n[[c]]\n-->\n"


@pytest.mark.parametrize("text", ["```k: [A](a.md) · [B](b.md)`\n", "c.md**[A](a.md) · [B](b.md)\n"])
def test_what_would_be_a_fence_or_an_entry_by_itself_is_no_label(text):
    page = page_of(text)
    assert page.entries(FILES) == []
    assert {"a.md", "b.md"} <= page.targets(FILES)


def test_a_blank_line_does_not_fuse_with_the_carriage_return_above_a_dropped_entry():
    page = page_of("x\r- [A](a.md)\n\ny\n")
    assert drop_entry(page, page.entry("a.md", FILES), FILES).text == "x\r\r\ny\n"
