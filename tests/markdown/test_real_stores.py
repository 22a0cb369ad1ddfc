"""On stores that people really keep, each edit changes only its span."""

from pathlib import Path

import pytest

from memd.markdown import entries, record, relink
from memd.markdown.header import read_header
from memd.markdown.page import Page
from memd.markdown.pointers import FileSet
from memd.markdown.text import decode, split_lines

STORES = Path(__file__).resolve().parents[3] / "shared" / "stores"

pytestmark = [
    pytest.mark.skipif(not STORES.is_dir(), reason="the sample stores are not here"),
    pytest.mark.parametrize("store", sorted(STORES.glob("s*/")), ids=lambda store: store.name),
]


def test_record_edits_change_only_their_span(store):
    for path in store.rglob("*.md"):
        data = path.read_bytes()
        saved = decode(data)
        text, eol, header, body = saved.text, saved.eol, read_header(saved.text), record.body_of(saved.text)
        assert saved.encode(text) == data
        assert record.set_body(text, body, eol) == text
        assert record.set_body(text, "new\n", eol).startswith(text[: header.end])
        appended = record.append(text, "§1§", eol)
        assert appended in (f"{text}§1§{eol}", f"{text}{eol}§1§{eol}")
        assert record.replace(appended, "§1§", "§2§", eol) == appended.replace("§1§", "§2§")
        keyed = record.set_keys(text, {"probe": "a: #1"}, eol)
        assert (read_header(keyed).values, record.body_of(keyed)) == (
            header.values | {"probe": "a: #1"},
            body,
        )
        if header.end:
            assert record.unset_keys(keyed, ["probe"]) == text
            described = record.set_keys(text, {"description": "new"}, eol)
            assert read_header(described).values == header.values | {"description": "new"}
            assert described.endswith(text[header.end :])


@pytest.mark.slow(keep=8)
def test_entry_edits_change_only_their_span(store):
    paths = [path.relative_to(store).as_posix() for path in store.rglob("*.md")]
    files = FileSet([*paths, "added.md"])
    saved = decode((store / "MEMORY.md").read_bytes())
    page = Page.parse("MEMORY.md", saved.text, saved.eol)
    lines = split_lines(page.text)

    added = entries.insert_entry(page, entries.entry_line("added.md", "New", "hook"), type="project")
    assert relink.remove_pointers(added, ["added.md"], files).text.split() == page.text.split()

    for entry in page.entries(files):
        if entry.target is None or page.entry(entry.target, files) != entry:
            continue
        head, tail = "".join(lines[: entry.line]), "".join(lines[entry.end_line :])
        edited = entries.edit_entry(page, entry, title="A [new] title", hook="a | b")
        dropped = entries.drop_entry(page, entry, files)
        for after in (edited, dropped):
            assert after.text.startswith(head if tail else head.rstrip("\r\n"))
            assert after.text.endswith(tail)
        now = edited.entry(entry.target, files)
        assert (now.title, now.hook.partition(" (see also")[0]) == ("A [new] title", "a | b")
        assert entries.replace_entry(edited, now, entry.text).text == page.text
        for line in page.lines[entry.line : entry.end_line]:
            for other in {pointer.resolve(page.path, files) for pointer in line.pointers}:
                assert other in (None, entry.target, page.path) or any(dropped.pointers_to(other, files))
        moved = relink.move_pointers(page, entry.target, "moved/to_here.md", files)
        assert moved.entry("moved/to_here.md", FileSet(["moved/to_here.md"])).line == entry.line
        assert not any(moved.pointers_to(entry.target, files))
