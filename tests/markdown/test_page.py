import pytest

from memd.markdown.page import Page
from memd.markdown.pointers import FileSet, stem_of
from memd.markdown.subindex import is_mostly_links, is_subindex, may_list_records

FILES = FileSet(
    ["a.md", "b.md", "c.md", "my note.md", "sub/d.md", "user_big_idea.md", "café.md", "C#.md", "x(1).md"]
)


def page(text, path="MEMORY.md"):
    return Page.parse(path, text, "\n")


def read(text):
    return [(entry.target, entry.title, entry.hook) for entry in page(text).entries(FILES)]


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"- [A](a.md){mark}hook"
            for mark in (" — ", " - ", ": ", " -- ", " → ", " · ", "; ", " â€” ", " ", "—")
        ),
        *(f"{lead}[A](a.md) — hook" for lead in ("", "* ", "  + ", "12. ", "- [x] ", "- [ ] ", "> ", "- ⚠️ ")),
        "- ✅ **[A](a.md)** — hook",
        "- **[A](a.md):** hook",
        "- **[A](a.md) — hook**",
        '- [A](./a.md "tip") — hook <!-- aside -->',
        "- [A](<a.md>) — hook  ",
        "- [[a|A]] — hook",
        "| [A](a.md) | hook |",
        "| 2026-05-30 | hook | [A](a.md) |",
        "| [A](a.md) | project | hook | 2026-05-30 |",
        "- [A](a.md) —\n  hook",
    ],
)
def test_entry_styles(line):
    assert read(f"# Index\n\n{line}\n") == [("a.md", "A", "hook")]
    assert page(line).entry("a.md", FILES).text == line + "\n"


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("- a.md — hook", [("a.md", "a.md", "hook")]),
        ("- `a.md` — x; `b.md` — y", [("a.md", "a.md", "x"), ("b.md", "b.md", "y")]),
        ("- [A [1] z](a.md)", [("a.md", "A [1] z", "")]),
        ("- [A](a.md) · [B](b.md) — y", [("a.md", "A", ""), ("b.md", "B", "y")]),
        ("- [A](a.md) — x · ⚠ [B](b.md)", [("a.md", "A", "x"), ("b.md", "B", "")]),
        ("- **Git**: [A](a.md), [B](b.md)", [("a.md", "A", ""), ("b.md", "B", "")]),
        ("- [A](a.md) · [web](https://x.org) · [B](b.md)", [("a.md", "A", ""), ("b.md", "B", "")]),
        ("- [A](a.md) ·\n  [B](b.md)", [("a.md", "A", ""), ("b.md", "B", "")]),
        ("- [A](a.md) — see [B](b.md), [C](c.md)", [("a.md", "A", "see [B](b.md), [C](c.md)")]),
        ("- [A](a.md) — [B](b.md)", [("a.md", "A", "[B](b.md)")]),
        ("- [A](a.md) — see\n  [B](b.md) too\n  - child", [("a.md", "A", "see [B](b.md) too")]),
        ("- [Gone](gone.md) — x", [(None, "Gone", "x")]),
        ("- See [A](a.md) for more", []),
        ("[A](a.md) is where it began.", []),
        ("- a.md is out of date", []),
        ("## [A](a.md)", []),
        ("- AGENTS.md: a file of the project", []),
    ],
)
def test_what_is_an_entry(text, entries):
    assert read(text) == entries


@pytest.mark.parametrize(
    ("text", "target"),
    [
        *(
            (f"[x]({target})", "a.md")
            for target in ("a", "a.md#top", "/a.md", "~/.claude/memory/a.md", "A.MD")
        ),
        *((f"[x]({target})", "my note.md") for target in ("my note.md", "my%20note.md", "<my note.md>")),
        *(
            (text, "a.md")
            for text in ("see a.md.", "(a.md)", "`a.md`", "`memory/a.md`", "[r]: a.md", "詳見a.md。")
        ),
        *(
            (text, "user_big_idea.md")
            for text in ("[[User big-idea]]", "`user-big-idea`", "as user_big_idea says")
        ),
        ("[x](cafe\u0301.md)", "café.md"),
        ("[x](C#.md)", "C#.md"),
        ("[x](x(1).md)", "x(1).md"),
        ("[x](sub\\d.md)", "sub/d.md"),
        ("[[d#part]]", "sub/d.md"),
        ("[b.md](a.md)", "a.md"),
        ("a `<!--` b [x](a.md) `-->`", "a.md"),
        ("an open <!-- mark\n- [x](a.md)\n\n<!-- note -->", "a.md"),
        ("<!-- [x](b.md)\n[x](c.md) --> [x](a.md)", "a.md"),
        ("````\n```\n[x](b.md)\n````\n[x](a.md)", "a.md"),
        *(
            (text, None)
            for text in ("data.md", "a.md.bak", "a.mdx", "docs/a.md", "d.md", "`a`", "[x](../a.md)")
        ),
        *((text, None) for text in ("https://x.org/memory/a.md", "[x](https://x.org/a.md)", "![x](a.md)")),
        *(
            (text, None)
            for text in ("`[x](a.md)`", "<!-- a.md -->", "~~~\n[x](a.md)", "---\nname: a.md\n---\n")
        ),
    ],
)
def test_resolution(text, target):
    parsed = page(text)
    assert parsed.targets(FILES) == ({target} if target else set())
    assert target is None or stem_of(target) in parsed.stems


def test_a_page_in_a_folder_resolves_from_there_first():
    files = FileSet(["d.md", "sub/d.md", "a.md", "b.md"])
    assert page("[x](d.md) [y](../a.md) [z](b.md)", "sub/index.md").targets(files) == {
        "sub/d.md",
        "a.md",
        "b.md",
    }


def test_files_that_differ_by_case_stay_apart():
    files = FileSet(["a.md", "A.md"])
    assert page("- [x](A.md)").entry("a.md", files) is None


def test_only_links_to_local_notes_dangle():
    text = (
        "- [x](gone.md#top) and [y](sub/lost.md), gone2.md, `[e](example.md)`, [[maybe]]\n"
        "[u](https://x.org/u.md) [o](../out.md) [g](notes/*.md) [h](~/h.md) [p](run.py) [a](a.md)\n"
    )
    assert page(text).missing(FILES) == {"gone.md", "sub/lost.md"}
    assert [(entry.missing, entry.anchor) for entry in page(text).entries(FILES)] == [("gone.md", "top")]


@pytest.mark.parametrize(
    ("path", "text", "counts"),
    [
        ("MEMORY-overflow-2.md", "", True),
        ("team/MEMORY.md", "## Reference\n- [A](../a.md)\n", True),
        ("old_index.md", "See a.md, b.md and c.md.\n", True),
        ("topics.md", "- [A](a.md)\n", True),
        ("topics.md", "# Team\n\n" + "Prose.\n" * 30 + "\n- [A](a.md) — x\n- b.md — y\n\nMore.\n", True),
        ("topics.md", "| Note | For |\n|---|---|\n| `a.md` | x |\n", True),
        ("topics.md", "## Related\n" + "- [A](a.md)\n" * 5, True),
        ("note.md", "See a.md, [B](b.md) and [[c]].\n", False),
        ("note.md", "A fact.\n\n## Related\n\n- [A](a.md)\n- [[b]]\n", False),
        ("note.md", "A fact.\n\n**See also:**\n- [A](a.md)\n", False),
        ("note.md", "- step one\n- step two\n- [[a]] is still to do\n", False),
        ("note.md", "- [Gone](gone.md)\n- [Web](https://example.com)\n", False),
    ],
)
def test_what_is_a_subindex(path, text, counts):
    assert is_subindex(page(text, path), FileSet(["a.md", "b.md", "c.md"])) == counts
    assert not counts or "overflow" in path or is_mostly_links(path, text) or may_list_records(text)
