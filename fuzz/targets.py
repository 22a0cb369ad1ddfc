"""What must hold for any input. Each target takes bytes, and raises if it finds a fault.

An input is a file, followed by the words for an edit, each after a `\\x1e`.
"""

import contextlib
import json
from collections import Counter
from collections.abc import Callable

from memd import limits, protocol
from memd.agents import cues as matching
from memd.agents import shell
from memd.daemon import jsonrpc
from memd.errors import MemdError
from memd.markdown import budget, credentials, entries, record, relink
from memd.markdown.dates import parse_date
from memd.markdown.header import read_header
from memd.markdown.outline import Outline
from memd.markdown.page import Entry, Page, changed_stems
from memd.markdown.phrase import Phrase
from memd.markdown.pointers import FileSet, stem_of
from memd.markdown.sanitize import hidden_text, sanitize
from memd.markdown.text import Text, decode, lines_of, split_lines
from memd.store.merge.headers import merge_headers
from memd.store.merge.lines import Policy, merge_text
from memd.store.model import cues
from memd.store.model.document import describe
from memd.sync import addresses
from memd.tidy import answer as answers

PATHS = ["a.md", "b.md", "c.md", "sub/d.md", "user_e.md"]
FILES = FileSet([*PATHS, "new.md"])
MOVED = FileSet([*PATHS[1:], "sub/moved.md"])


def _parts(data: bytes) -> tuple[Text, str, str]:
    file, first, second, *_ = [*data.split(b"\x1e"), b"", b""]
    saved = decode(file)
    assert saved.encode(saved.text) == file, "the bytes do not come back"
    return saved, first.decode(errors="ignore"), second.decode(errors="ignore")


def _keeps(lines: list[str], text: str) -> bool:
    """Whether all these lines are in the text, in order. The last may have gained or lost its end."""
    rest = iter(split_lines(text))
    return all(any(_same(line, other) for other in rest) for line in lines if line.strip("\r\n"))


def _same(one: str, other: str) -> bool:
    return one == other or one.rstrip("\r\n") == other or one == other.rstrip("\r\n")


def header(data: bytes) -> None:
    saved, key, value = _parts(data)
    text, before = saved.text, read_header(saved.text)
    json.dumps(before.values, ensure_ascii=False).encode()
    for name in before.values:
        parse_date(before.get(name) or "")

    def check(edited: str, expected: str | None) -> None:
        after, own = read_header(edited), (key.casefold(), "metadata")
        assert after.values.get(key.casefold()) == expected, "the key does not read as it was set"
        others = [{k: v for k, v in each.values.items() if k not in own} for each in (before, after)]
        assert others[0] == others[1], "another key reads differently"
        assert edited.endswith(text[before.end :]), "the body changed"
        assert record.body_of(edited) == record.body_of(text), "the body reads differently"
        if key.casefold() not in text.casefold() and "metadata" not in text.casefold():
            assert _keeps(split_lines(text), edited), "another line changed"

    with contextlib.suppress(MemdError):
        check(record.set_keys(text, {key: value}, saved.eol), value)
    with contextlib.suppress(MemdError):
        check(record.unset_keys(text, [key]), None)
    if before.end or before.shape == "none":
        appended = record.append(text, value, saved.eol)
        assert text in appended, "an append changed the text"
        for edited in (appended, record.set_body(text, value, saved.eol)):
            assert read_header(edited).values == before.values, "a change to the body set a key"


def _reading(page: Page, files: FileSet = FILES) -> Counter[tuple[str | None, str, str]]:
    return Counter((each.target or each.missing, each.title, each.hook) for each in page.entries(files))


def _check_edit(page: Page, entry: Entry, edited: Page, words: tuple[str, str] | None) -> None:
    target = entry.target or entry.missing
    expected = _reading(page) - Counter([(target, entry.title, entry.hook)])
    expected.update([(target, *words)] if words else [])
    assert _reading(edited) == expected, "the entries read differently"
    lines = split_lines(page.text)
    stop = page.wrapped_end(entry.line, len(page.lines[entry.line].slots) - 1)
    assert _keeps(lines[: entry.line] + lines[stop:], edited.text), "another line changed"
    changed = changed_stems(page, edited)
    for path in PATHS:
        texts = [[each.text for each in state.entries_for(path, FILES)] for state in (page, edited)]
        assert texts[0] == texts[1] or stem_of(path) in changed, "a changed entry went unnoticed"


def index(data: bytes) -> None:
    saved, title, hook = _parts(data)
    page = Page.parse("MEMORY.md", saved.text, saved.eol)
    assert "".join(line.text for line in page.lines) == saved.text, "the lines do not add up"
    budget.first_unloaded_line(saved.text, 3, 60)
    title, hook = title.strip() or "Title", hook.strip()
    with contextlib.suppress(MemdError):
        added = entries.insert_entry(page, entries.entry_line("new.md", title, hook), type="user")
        assert _reading(added) == _reading(page) + Counter([("new.md", title, hook)]), "an add misreads"
        assert _keeps(split_lines(page.text), added.text), "an add changed a line"
    if entry := page.entry("a.md", FILES):
        with contextlib.suppress(MemdError):
            dropped = entries.drop_entry(page, entry, FILES)
            if page.children_end(entry) == entry.end_line:  # Otherwise the items under it change too.
                _check_edit(page, entry, dropped, None)
        with contextlib.suppress(MemdError):
            _check_edit(page, entry, entries.take_entries(page, [entry]), None)
        with contextlib.suppress(MemdError):
            _check_edit(page, entry, entries.edit_entry(page, entry, title=title), (title, entry.hook))
        if not entry.links:
            with contextlib.suppress(MemdError):
                _check_edit(page, entry, entries.edit_entry(page, entry, hook=hook), (entry.title, hook))
    with contextlib.suppress(MemdError):
        relink.remove_pointers(page, ["a.md"], FILES)
    with contextlib.suppress(MemdError):
        moved = relink.move_pointers(page, "a.md", "sub/moved.md", FILES)
        assert len(moved.lines) == len(page.lines), "a move changed the number of lines"


def _depth(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def frame(data: bytes) -> None:
    try:
        request = jsonrpc.parse(data)
        assert _depth(json.loads(data, parse_int=str)) <= limits.REQUEST_NESTING, "it nests too deep"
        shapes = {"commit": protocol.Commit, "get": protocol.Get, "search": protocol.Search}
        if request.method not in shapes:
            raise jsonrpc.unknown_method(request, shapes)
        jsonrpc.params(request, shapes[request.method])
        answer = jsonrpc.result(request.id or jsonrpc.NO_ID, {})
    except jsonrpc.BadFrame as bad:
        answer = jsonrpc.failure(bad.id or jsonrpc.NO_ID, bad.error, bad.code)
    assert answer.count(b"\n") == 1, "the answer is not one line"
    assert "id" in json.loads(answer.decode(), parse_int=str), "the answer has no id"


def three_way(data: bytes) -> None:
    saved, ours, theirs = _parts(data)
    base = saved.text
    for policy in Policy:
        merge_headers(base, ours, theirs, saved.eol, policy)
        merged = merge_text(base, ours, theirs, policy)
        kept = {*lines_of(merged.text), *lines_of(merged.lost or "")}
        assert {*lines_of(ours), *lines_of(theirs)} - {*lines_of(base), ""} <= kept, "a new line was lost"


def outline(data: bytes) -> None:
    """The index's structure, and an agent's answer to `tidy`."""
    saved, answer, _ = _parts(data)
    page = Outline(Page.parse("MEMORY.md", saved.text, saved.eol), FILES)
    assert _keeps([line for line in split_lines(saved.text) if line.strip()], page.without([])), "a line went"
    leaving = page.items[::2]
    for text, items in (page.without(leaving), page.items[1::2]), (page.excerpt(leaving), leaving):
        assert all(page.text(item).strip("\r\n") in text for item in items), (
            "an item is neither kept nor filed"
        )
    with contextlib.suppress(MemdError):
        answers.index_in(answer, saved.text, "agent")


def command(data: bytes) -> None:
    """A note's cues, a shell command, and a path or a remote's URL."""
    saved, line, path = _parts(data)
    list(shell.uses(line, "/nowhere"))
    doc = describe("a", "a.md", data.partition(b"\x1e")[0], 0)
    for text in cues.stated_in(doc):
        assert bool(cues.fault_of(text)) != bool(cues.of_value(text)), "a cue neither applies nor is reported"
    for cue in (*cues.stated(doc), *cues.derived(doc, None, record.body_of(saved.text))):
        assert "\n" not in cue.text, "a cue would take two lines of the hook's list"
        matching.matches_path(cue.text, path)
        for each in matching.commands_in(line) if cue.kind != "path" else ():
            matching.matches_command(cue.kind, cue.text, each)
    with contextlib.suppress(ValueError):  # For a NUL, which `check_remote` and git refuse before.
        assert "hunter2" not in addresses.of_url(f"https://me:hunter2@host/{path.replace('hunter2', '')}")


def phrase(data: bytes) -> None:
    """A retraction, and the filter on all that an agent is given."""
    saved, old, new = _parts(data)
    shown = sanitize(saved.text)
    assert not any(True for _ in hidden_text(shown)), "hidden text is shown"
    assert not any(credentials.find(shown)), "a credential is shown"
    claim, before = Phrase(old), read_header(saved.text)
    with contextlib.suppress(MemdError):
        replaced = claim.replaced(saved.text, " ".join(new.split()), saved.eol)
        assert claim.is_in(f"{saved.text} {before.values}") or replaced == saved.text, "other text changed"
        if before.end and not before.problem:
            assert read_header(replaced).values.keys() == before.values.keys(), "the header has other keys"


TARGETS: dict[str, Callable[[bytes], None]] = {
    "header": header,
    "index": index,
    "frame": frame,
    "merge": three_way,
    "outline": outline,
    "command": command,
    "phrase": phrase,
}
