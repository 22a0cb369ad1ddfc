import json
from datetime import datetime

import pytest

from memd.markdown.header import parse_date, read_header
from memd.markdown.record import body_of


@pytest.mark.parametrize("eol", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("head", "shape", "type"),
    [
        ("---\nname: a\ntype: user\n---\n", "flat", "user"),
        ("---\nname: a\n---\n", "flat", None),
        ("---\n---\n", "flat", None),
        ("---\nName: a\nTYPE: user\n---\n", "flat", "user"),
        ("---\ntype:user\n--- \n", "flat", "user"),
        ("---\ntype: user # for now\n...\n", "flat", "user"),
        ("---\n  name: a\n  type: user\n---\n", "flat", "user"),
        ("\n\n---\ntype: user\n---\n", "flat", "user"),
        ("# Title\n\n---\ntype: user\n---\n", "flat", "user"),
        ("---\ntype: user\nmetadata:\n  id: a\n---\n", "flat", "user"),
        ("---\nmetadata: \n  node_type: memory\n  type: user\n---\n", "nested", "user"),
        ("---\nmetadata:\n\ttype: user\n---\n", "nested", "user"),
        ("---\nmetadata:\n  type: user\ntype: project\n---\n", "nested", "user"),
        ("---\nmetadata: {a: 'x, y', type: user}\n---\n", "nested", "user"),
        ('---\nmetadata: {\n  "type":"user"\n}\n---\n', "nested", "user"),
        ("---\ndescription: |\n  type: user\n---\n", "flat", None),
        ("---\nmeta:\n  type: user\n---\n", "unknown", None),
        ("---\nmeta: {type: user}\n---\n", "unknown", None),
        ("---\nmetadata:\n  more:\n    type: user\n---\n", "unknown", None),
        ('+++\ntype = "user"\n+++\n', "unknown", "user"),
    ],
)
def test_shapes(head, shape, type, eol):
    text = (head + "\nBody\n").replace("\n", eol)
    header = read_header(text)
    assert (header.shape, header.get("type")) == (shape, type)
    assert (header.problem is not None) == (shape == "unknown")
    assert text[header.end :] == f"{eol}Body{eol}"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "---",
        "Just prose\n",
        "---\nA rule, then prose.\n---\n",
        "---\n\n# Heading\n\n---\n",
        "---\nNote: read this\nand then this.\n\n---\n",
        "# Title\n\n---\n\nStatus: done\n\n---\n",
        "Prose\n\n---\ntype: user\n---\n",
    ],
)
def test_no_header(text):
    assert (read_header(text).shape, body_of(text)) == ("none", text)


@pytest.mark.parametrize("rest", ["", "\nThe body.\n", "\nThe body.\n\n---\n\nMore.\n"])
def test_an_unclosed_header_hides_no_text(rest):
    text = "---\nname: a\ntype: user\n" + rest
    header = read_header(text)
    assert (header.shape, header.get("type"), body_of(text)) == ("unknown", "user", text)


def test_a_second_block_is_body():
    text = "---\ntype: user\n---\n---\ntype: project\n---\n"
    assert (read_header(text).get("type"), body_of(text)) == ("user", "---\ntype: project\n---\n")


@pytest.mark.parametrize(
    ("key", "raw", "value"),
    [
        *(
            (key, raw, raw)
            for key in ("description", "source")
            for raw in (
                "fix PR #52",
                "#52 first",
                "a: b: c",
                "no",
                "12:30",
                "0123456",
                "12e45678",
                "2026-13-45",
            )
        ),
        *(
            ("source", raw, raw)
            for raw in ("`x` [y]", "[WIP] go", "*bold*", "&x", "!!python/x", "[[note]]", "{a")
        ),
        ("description", "[WIP]", "[WIP]"),
        ("description", '"a \\"b\\" \\u00e9"', 'a "b" é'),
        ("description", "'it''s' # why", "it's"),
        ("description", "one\n  two: 2", "one two: 2"),
        ("description", '"one\n  two"', "one two"),
        ("description", ">-\n  one\n  # two", "one # two"),
        ("description", "|\n  one\n\n  two", "one\n\ntwo"),
        ("description", '"\\ud83d"', "\ufffd"),
        ("tags", "[a, 'b, c', no]", ["a", "b, c", "no"]),
        ("tags", "\n  - a\n  - 2", ["a", "2"]),
        ("tags", "\n- a\n- b", ["a", "b"]),
        ("more", "\n  a: 1", {"a": "1"}),
        ("tags", "[&a [x, x], *a]", "[&a [x, x], *a]"),
        ("tags", "[" * 5000, "[" * 5000),
        ("superseded_by", "~", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_values_read_as_their_author_meant(key, raw, value):
    header = read_header(f"---\n{key}: {raw}\ntype: user\n---\n")
    assert (header.values, header.problem) == ({key: value, "type": "user"}, None)
    json.dumps(header.values, ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("raw", "value"),
    [
        ('"never closed', "never closed"),
        ('"go" means go', '"go" means go'),
        ('"say "hi" twice"', 'say "hi" twice'),
        ("'it's'", "it's"),
        ('"C:\\Users\\me"', "C:\\Users\\me"),
        ("one\ntwo, not indented", "one two, not indented"),
    ],
)
def test_a_broken_value_is_read_and_reported(raw, value):
    header = read_header(f"---\ndescription: {raw}\ntype: user\n---\n")
    assert (header.shape, header.values) == ("flat", {"description": value, "type": "user"})
    assert header.problem


def test_get_and_flag():
    header = read_header('---\na: null\nb: ""\nc: []\nd: [x, y]\nPinned: Yes\nrisk: "false"\n---\n')
    assert [header.get(key) for key in "abcde"] == [None, None, None, "x, y", None]
    assert [header.flag(key) for key in ("pinned", "risk", "absent")] == [True, False, False]


@pytest.mark.parametrize(
    ("value", "iso"),
    [
        *(
            (value, "2026-03-01T00:00Z")
            for value in (
                *("2026-03-01", "2026/03/01", "2026.3.1", "20260301", "1.3.2026", "2026年3月1日"),
                *("1 March 2026", "Mar 1st, 2026", "Sun, 01 Mar 2026", "2026-03-01 (after the move)"),
            )
        ),
        ("2026-03-01T10:20:30.5Z", "2026-03-01T10:20:30.5Z"),
        ("2026-03-01 10:20", "2026-03-01T10:20Z"),
        ("2026-03-01T10:20:00-05:30", "2026-03-01T15:50Z"),
        ("March 1, 2026 at 1:05 pm", "2026-03-01T13:05Z"),
        ("25/03/2026", "2026-03-25T00:00Z"),
        *((value, None) for value in ("", "soon", "2026-13-45", "03/04/2026", "1 Smarch 2026", "0000-01-01")),
    ],
)
def test_dates(value, iso):
    assert parse_date(value) == (iso and datetime.fromisoformat(iso).timestamp())
