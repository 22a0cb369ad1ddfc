import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd.errors import Invalid
from memd.markdown.entries import (
    drop_entry,
    edit_entry,
    entry_line,
    insert_entry,
    replace_entry,
    take_entries,
)
from memd.markdown.page import Page
from memd.markdown.pointers import FileSet
from memd.markdown.relink import move_pointers, remove_pointers
from memd.markdown.text import eol_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
FILES = FileSet(["a.md", "b.md", "c.md", "n.md", "user_idea.md"])
NEW = "- [N](n.md)"
MARKS = [
    *"[]()`\\|<>*_!#&;:-—· x",
    "``",
    "[[c]]",
    "[C](c.md)",
    "<!--",
    "-->",
    " · ",
    "**",
    "; c.md — ",
    "://",
]
words = st.lists(st.sampled_from(MARKS), max_size=8).map("".join).map(str.strip)
OVERFLOW = "- [More](MEMORY-overflow-1.md)\n"


def page(text, path="MEMORY.md"):
    return Page.parse(path, text, eol_of(text))


def on_a(edit, text, *args, **kwargs):
    parsed = page(text)
    return edit(parsed, parsed.entry("a.md", FILES), *args, **kwargs).text


@pytest.mark.parametrize(
    ("path", "title", "hook", "line"),
    [
        ("a.md", "A", "hook", "- [A](a.md) — hook"),
        ("né (1)#.md", " A ", " ", "- [A](né%20%281%29%23.md)"),
        (
            "a.md",
            "`x`",
            "`a[0] | <b>` if a < b in C:\\tmp",
            "- [`x`](a.md) — `a[0] | <b>` if a < b in C:\\tmp",
        ),
        ("a.md", "x](b.md)", "<!-- [[b]] |", "- [x\\]\\(b.md)](a.md) — \\<!-- \\[\\[b\\]\\] \\|"),
    ],
)
def test_entry_line(path, title, hook, line):
    assert entry_line(path, title, hook) == line


@pytest.mark.parametrize("char", "\n\r\0\x1b\x85\u2028")
def test_a_title_or_hook_is_one_line(char):
    for title, hook in ((f"a{char}b", ""), ("", f"a{char}")):
        with pytest.raises(Invalid, match="line break"):
            entry_line("a.md", title, hook)


@seeded
@given(st.text(st.sampled_from("a é%20#?()<>[]`|\\:&'\"\udcff"), min_size=1), words, words)
def test_any_entry_round_trips_and_adds_no_link(name, title, hook):
    path = f"{name}.md"
    files = FileSet([path, "b.md", "c.md"])
    parsed = page(f"{entry_line(path, title, hook)}\n- [B](b.md) -->\n")
    found = [(entry.target, entry.title, entry.hook) for entry in parsed.entries(files)]
    assert found[0] == (path, title, hook)
    assert [target for target, _, _ in found] == [path, "b.md"]
    assert sum(pointer.is_link for pointer in parsed.lines[0].pointers) == 1


@pytest.mark.parametrize("eol", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("shown", "type"),
    [
        ("# Index\n\n@\n", None),
        ("- [A](a.md)\n  more\n@\n\n", None),
        ("- [A](a.md)\n@", None),
        (f"- [A](a.md)\n@\n\n{OVERFLOW}", "user"),
        (f"## User\n- [A](a.md)\n@\n{OVERFLOW}", "user"),
        ("## 📌 Active Projects (1)\n- [A](a.md)\n@\n\n---\n\n## Other\n", "project"),
        ("Feedback\n---\n@\n\n## Other\n", "feedback"),
        ("# Project Memory\n- [A](a.md)\n## Project Apollo\n- x\n## Other\n@\n", "project"),
        ("```\n## User\n```\n## Other\n@\n", "user"),
        ("- [A](a.md)\n@\n```\nnever closed\n", None),
        ("- [A](a.md)\n@\n<!-- never\nclosed\n", None),
        ("---\nname: index\n---\n@\n", None),
    ],
)
def test_where_an_entry_goes(shown, type, eol):
    before = shown.replace("@\n", "").replace("\n@", "").replace("\n", eol)
    parsed = Page.parse("MEMORY.md", before, eol)
    after = insert_entry(parsed, NEW, type=type)
    assert after.text == shown.replace("@", NEW).replace("\n", eol)
    assert drop_entry(after, after.entry("n.md", FILES), FILES).text == before


@pytest.mark.parametrize(
    ("text", "line", "result"),
    [
        ("", None, "@\n"),
        ("| x |\n|---|\n", None, "| x |\n|---|\n\n@\n"),
        ("- x\n- y\n", 0, "@\n- x\n- y\n"),
        ("- x\n- y\n", 1, "- x\n@\n- y\n"),
        ("- x\n", 9, "- x\n@\n"),
        ("- x\n  more\n- y\n", 1, "- x\n  more\n@\n- y\n"),
        ("```\nx\n```\n", 1, "```\nx\n```\n@\n"),
        ("| x |\n| y |\n", 1, "| x |\n| y |\n\n@\n"),
        ("---\nname: i\n---\n", 0, "---\nname: i\n---\n@\n"),
    ],
)
def test_an_insert_splits_no_block(text, line, result):
    assert insert_entry(page(text), NEW, before_line=line).text == result.replace("@", NEW)


@pytest.mark.parametrize(
    ("text", "change", "result"),
    [
        ("* ✅ **[A](./a.md#x)**: old\r\n", {"title": "T", "hook": "h"}, "* ✅ **[T](./a.md#x)**: h\r\n"),
        ("- [A](a.md)", {"hook": "h"}, "- [A](a.md) — h"),
        ("- [A](a.md) — old <!-- c -->", {"hook": ""}, "- [A](a.md) <!-- c -->"),
        ("- [A](a.md) — one\n  two\n- x", {"hook": "h"}, "- [A](a.md) — h\n- x"),
        ("- [A](a.md) — one\n  two\n", {"title": "T"}, "- [T](a.md) — one\n  two\n"),
        ("- a.md — old", {"hook": "h"}, "- a.md — h"),
        ("- `a.md` — old", {"title": "T"}, "- [T](a.md) — old"),
        ("| 2026-01-01 | old | [A](a.md) |", {"hook": "`x|y`"}, "| 2026-01-01 | \\`x\\|y\\` | [A](a.md) |"),
        ("- [A](a.md) · [B](b.md)", {"hook": "h"}, "- [A](a.md) — h · [B](b.md)"),
        ("- [A](a.md), [B](b.md)\n", {"hook": "h"}, "- [B](b.md)\n- [A](a.md) — h\n"),
        ("- [A](a.md) — old [B](b.md)", {"hook": "h"}, "- [A](a.md) — h (see also [B](b.md))"),
        ("- [A](a.md) — old [B](b.md)", {"hook": "h [B](b.md)"}, "- [A](a.md) — h [B](b.md)"),
    ],
)
def test_edit_entry(text, change, result):
    assert on_a(edit_entry, text, **change) == result


@seeded
@given(
    st.sampled_from(
        [
            *("- [A](a.md) — x", "- [A](a.md) x", "- **[A](a.md) — x**", "- a.md: x", "- [[a]]", "[A](a.md)"),
            *("| [A](a.md) | x |", "| x | `a.md` |", "| [A](a.md) |", "- [[a|A]]"),
            *("- [A](a.md) · [B](b.md) — `y", "- [B](b.md) — `y · [A](a.md)", "- `a.md` — x; `b.md` — y"),
        ]
    ),
    st.none() | words,
    st.none() | words,
)
def test_any_edit_reads_back_and_leaves_the_neighbours(line, title, hook):
    before = page(f"- [N](n.md) — n\n{line}\n")
    old = before.entry("a.md", FILES)
    after = edit_entry(before, old, title=title, hook=hook)
    expected = {entry.target: (entry.title, entry.hook) for entry in before.entries(FILES)}
    expected["a.md"] = (old.title if title is None else title, old.hook if hook is None else hook)
    found = [(entry.target, (entry.title, entry.hook)) for entry in after.entries(FILES)]
    assert sorted(found) == sorted(expected.items())


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("x\r\n- [A](a.md) — one\r\n  two\r\n  - child\n", "x\r\n"),
        ("- [C](c.md)\n- [A](a.md)\n  - one\n\n    two\n\nx\n", "- [C](c.md)\n\nx\n"),
        ("- [A](a.md)\n  - mine\n  - [B](b.md)\n    - its\n", "- [B](b.md)\n  - its\n"),
        ("- [A](a.md)\n  - ask [B](b.md) first\n", "- See also [B](b.md)\n"),
        ("- [A](a.md)\n  ```\ncode\n  ```\nx\n", "x\n"),
        ("- [A](a.md) · [B](b.md) — y\n  more\n", "- [B](b.md) — y\n  more\n"),
        ("- [B](b.md) · **[A](a.md)** — x · [C](c.md)", "- [B](b.md) · [C](c.md)"),
        ("- [B](b.md) — y · [A](a.md), [C](c.md)", "- [B](b.md) — y · [C](c.md)"),
        ("- [B](b.md) · [A](a.md) — x\n  more\n", "- [B](b.md)\n"),
        ("- [A](a.md) — x [B](b.md), c.md\n", "- See also [B](b.md) and c.md\n"),
        ("| x |\n| [A](a.md) | x [B](b.md) |\n", "| x |\n| See also [B](b.md) |\n"),
        ("- [A](a.md) <!-- one\n[B](b.md) -->\n", "<!-- one\n[B](b.md) -->\n"),
    ],
)
def test_drop_entry(text, result):
    assert on_a(drop_entry, text, files=FILES) == result


def test_an_entry_moves_to_another_page_with_its_links():
    before = page("- [C](c.md) · [A](a.md) — x [B](b.md)\n  more\n")
    entry = before.entry("a.md", FILES)
    assert take_entries(before, [entry]).text == "- [C](c.md)\n"
    assert insert_entry(page(""), entry.text).text == "- [A](a.md) — x [B](b.md)\n  more\n"


@pytest.mark.parametrize(
    ("text", "earlier", "result"),
    [
        ("- [A](a.md) — x\r\n- y\r\n", "* a.md: one\n  two\n", "* a.md: one\r\n  two\r\n- y\r\n"),
        ("- [A](a.md) — x · [B](b.md)", "- [T](a.md)\n", "- [T](a.md) · [B](b.md)"),
        ("| [A](a.md) | x |", "- [T](a.md) — h\n", "| [T](a.md) | h |"),
    ],
)
def test_replace_entry(text, earlier, result):
    assert on_a(replace_entry, text, earlier) == result


def test_an_entry_from_another_page_is_not_spliced():
    with pytest.raises(ValueError, match="another version"):
        drop_entry(page("- [B](b.md)\n"), page("- [A](a.md)\n").entry("a.md", FILES), FILES)


def test_remove_pointers_keeps_the_words():
    text = "- [A](a.md)\n- a.md — x\n- [1](a.md#1) · [2](a.md#2)\n"
    text += "See [this](a.md), [[a|that]], [[a]], `[e](a.md)`.\n"
    assert remove_pointers(page(text), ["a.md"], FILES).text == "See this, that, a, `[e](a.md)`.\n"


@pytest.mark.parametrize(
    ("text", "new", "result"),
    [
        ('- [A](./user_idea.md#x "t") [B](b.md)', "s/z z.md", '- [A](./s/z%20z.md#x "t") [B](b.md)'),
        ("[user_idea.md](user_idea.md)", "z.md", "[z.md](z.md)"),
        ("[A](user_idea) [[user-idea#x|A]]", "s/z.md", "[A](s/z) [[z#x|A]]"),
        ("[[user_idea]]", "s/a.md", "[[s/a]]"),
        ("user_idea.md, `~/x/memory/user_idea.md`", "z.md", "z.md, `~/x/memory/z.md`"),
        ("`user_idea`", "user_plan.md", "`user_plan`"),
        ("`user_idea`", "z.md", "`z.md`"),
        ("- user_idea.md — x", "z z.md", "- [z z.md](z%20z.md) — x"),
        ("詳見user_idea.md", "z.md", "詳見 z.md"),
    ],
)
def test_move_pointers(text, new, result):
    assert move_pointers(page(text), "user_idea.md", new, FILES).text == result


def test_a_move_is_relative_to_the_page():
    assert move_pointers(page("[A](../a.md)", "s/i.md"), "a.md", "t/z.md", FILES).text == "[A](../t/z.md)"
