"""Stores that people really keep, through a real daemon. The checks use none of memd's own parsers."""

import codecs
import contextlib
import difflib
import os
import random
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pytest

from tests.sandbox import Sandbox, copy_store, shared_stores

pytestmark = pytest.mark.parametrize("source", shared_stores(), ids=lambda source: source.name)

SAMPLE = int(os.environ.get("MEMD_TEST_SAMPLE", "3"))
"""Records per store."""
NEW = "Zq7 new text"
MOVED = "zq7-moved.md"
BOMS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@pytest.fixture(scope="module")
def box():
    with Sandbox() as sandbox:
        # So large that no entry has to make room for another, or is too long to reword.
        sandbox.write_config("[index]\nmax_lines = 1000000\nmax_chars = 100000000\nmax_line_chars = 100000\n")
        sandbox.start()
        yield sandbox


def files_in(root):
    """Every file's text, BOM and line ends included. memd's temporaries go a moment after its answer."""
    files = {}
    for folder, _, names in os.walk(root):
        for path in (os.path.join(folder, name) for name in names if not name.startswith(".memd")):
            with open(path, "rb") as file:
                data = file.read()
            files[path.removeprefix(f"{root}/")] = data.decode(BOMS.get(data[:2], "utf-8"), "surrogateescape")
    return files


def fingerprint(root):
    return {
        path: (path.stat().st_ino, path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [root, *root.rglob("*")]
    }


def topic_files(root):
    paths = [path.relative_to(root) for path in root.rglob("*") if path.suffix.lower() == ".md"]
    if any(root.glob("memory/????-??-??*.md")):
        paths = [path for path in paths if path.parts[0] == "memory"]
    return sorted(
        path.as_posix()
        for path in paths
        if path != Path("MEMORY.md")
        and path.name not in ("README.md", "CLAUDE.md", "AGENTS.md")
        and not any(part.startswith(".") for part in path.parts)
    )


@pytest.mark.slow(keep=4)
def test_adoption_lists_every_topic_file_and_changes_nothing(box, source):
    root = copy_store(source, box.home / f"read-{source.name}")
    before = fingerprint(root)
    client = box.client(root)

    listing = client.list(all=True)
    records = [client.get(record["id"]) for record in listing["records"]]

    assert listing["problems"] == []
    assert sorted(record["path"] for record in records) == topic_files(root)
    files = files_in(root)
    for record in records:
        assert record["text"] == files[record["path"]].removeprefix("\ufeff"), record["path"]
    assert len(client.history()["commits"]) == 1
    client.stores(forget=root)  # Closes the store, so whatever memd meant to do to it is done.
    assert fingerprint(root) == before


@pytest.mark.slow(keep=1)
def test_a_change_keeps_to_its_span_and_undo_gives_the_bytes_back(box, source):
    root = copy_store(source, box.home / f"write-{source.name}")
    client = box.client(root)
    before, records = files_in(root), listed(client)
    sample = random.Random(source.name).sample(sorted(records), min(SAMPLE, len(records)))

    for id in sample:
        for change in (append, replace, set_key, hook, title, move, remove):
            with noting(f"{change.__name__} of {id}"):
                seq = client.status()["seq"]
                change(client, records[id], before, lambda: files_in(root))
                assert others(listed(client), records, id, change) == others(records, records, id, change)
                assert client.undo(seq + 1)["seq"] == seq + 2
                assert differences(before, files_in(root)) == {}
                assert listed(client) == records
    client.stores(forget=root)


@contextlib.contextmanager
def noting(what):
    try:
        yield
    except Exception as error:
        error.add_note(what)
        raise


def listed(client):
    return {record["id"]: record for record in client.list(all=True)["records"]}


def others(now, records, id, change):
    """The other records, but for those whose own hook may name this one."""
    return {
        other: (record["path"], record["title"], record["hook"], record["indexed"])
        for other, record in now.items()
        if other != id and not (change in (move, remove) and names(records[other]["hook"], records[id]))
    }


def differences(before, after):
    """For each file that differs, its runs of (lines taken out, lines put in)."""
    found = {}
    for path in before.keys() | after.keys():
        if before.get(path) != after.get(path):
            old, new = (re.findall(r".*\n|.+", files.get(path, "")) for files in (before, after))
            runs = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
            found[path] = [(old[a:b], new[c:d]) for kind, a, b, c, d in runs if kind != "equal"]
    return found


def names(text, record):
    """A wikilink may have another letter case, and - for _."""
    stem = PurePosixPath(record["path"]).stem
    return stem.casefold().replace("_", "-") in unquote(text).casefold().replace("_", "-")


def line_ends(text):
    return set(re.findall(r"\r?\n", text)) or {"\n"}


def append(client, record, before, after):
    client.edit(record["id"], append=NEW)
    path, old, now = record["path"], before[record["path"]], after()
    assert differences(before, now).keys() == {path}
    opened = old.removeprefix("\ufeff") and not old.endswith("\n")
    assert now[path] in [f"{old}{end if opened else ''}{NEW}{end}" for end in line_ends(old)]


def replace(client, record, before, after):
    path, text = record["path"], before[record["path"]]
    lines = [line for line in client.get(record["id"])["body"].split("\n") if text.count(line) == 1]
    if not any(lines):
        return append(client, record, before, after)  # Nothing to replace.
    old = max(lines, key=len)
    client.edit(record["id"], replace=(old, NEW))
    assert differences(before | {path: text.replace(old, NEW)}, after()) == {}
    return None


def set_key(client, record, before, after):
    was = client.get(record["id"])
    client.edit(record["id"], set={"zq7": "a: #1"})
    now = client.get(record["id"])
    assert (now["header"], now["body"]) == (was["header"] | {"zq7": "a: #1"}, was["body"])
    changed = differences(before, after())
    assert changed.keys() == {record["path"]}
    only_header_lines_added(changed[record["path"]], "zq7")
    assert line_ends(now["text"]) <= line_ends(was["text"])


def only_header_lines_added(runs, key):
    old, new = ("".join(line for run in runs for line in run[side]) for side in (0, 1))
    assert re.sub(rf"(?m)^\ufeff?(---|metadata:| *{key}: .*|)\r?\n", "", new) == old.removeprefix("\ufeff")


def hook(client, record, before, after):
    client.edit(record["id"], hook=NEW)
    now = client.get(record["id"])
    assert now["hook"].startswith(NEW)
    if record["indexed"]:
        assert now["title"] == record["title"]
    only_its_entry_changed(record, before, after())


def title(client, record, before, after):
    client.edit(record["id"], title=NEW)
    now = client.get(record["id"])
    assert now["title"] == NEW
    if record["indexed"]:
        assert now["hook"] == record["hook"]
    only_its_entry_changed(record, before, after())


def only_its_entry_changed(record, before, after):
    changed = differences(before, after)
    assert changed.keys() == {"MEMORY.md"}
    [(old, new)] = changed["MEMORY.md"]
    assert sum(NEW in line for line in new) == 1
    if record["indexed"]:
        only_its_lines(old, record)
    else:
        assert "".join(new).startswith("".join(old))  # The last line may have had no end.
    neighbours_kept(record, before, after)


def move(client, record, before, after):
    path = record["path"]
    target = str(PurePosixPath(path).with_name(MOVED))
    client.move(record["id"], target)
    now, files = client.get(record["id"]), after()
    assert (now["path"], now["indexed"]) == (target, record["indexed"])
    assert path not in files
    files[path] = files.pop(target)
    changed = differences(before, files)
    only_header_lines_added(changed.pop(path, []), "id")
    for old, new in (run for runs in changed.values() for run in runs):
        assert len(old) == len(new)
        for was, line in zip(old, new, strict=True):
            kept = map(re.escape, line.split(MOVED.removesuffix(".md")))
            spans = re.fullmatch("(.+?)".join(kept), was)
            assert spans, (was, line)
            assert all(names(span, record) for span in spans.groups()), (was, line)
    assert path not in links(files["MEMORY.md"])


def remove(client, record, before, after):
    client.remove(record["id"])
    files = after()
    assert before.keys() - files.keys() == {record["path"]}
    for old, new in (run for runs in differences(before, before | files).values() for run in runs):
        only_its_lines(old, record)
        assert len(new) <= len(old)
    assert record["path"] not in links(files["MEMORY.md"])
    neighbours_kept(record, before, files)


def only_its_lines(lines, record):
    """Lines that name the record, and the indented lines that go on from them."""
    assert names(lines[0], record), lines
    assert all(names(line, record) or line[0] in " \t" for line in lines), lines


def links(text):
    return {unquote(target) for target in re.findall(r"\]\((?:\./)?([^()#\n]+\.md)[)#]", text)}


def neighbours_kept(record, before, after):
    for path in differences(before, after).keys() - {record["path"]}:
        lost = links(before[path]) - links(after[path])
        assert [link for link in lost if link in before and link != record["path"]] == []
        assert line_ends(after[path]) <= line_ends(before[path])
