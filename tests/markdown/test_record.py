import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from memd.errors import Invalid, NotFound
from memd.markdown.header import read_header
from memd.markdown.record import (
    append,
    body_of,
    new_record,
    replace,
    section_of,
    set_body,
    set_keys,
    unset_keys,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
PIECES = ["---", "+++", "type: a", "metadata:", "  id: b", "k: [", "# T", "words", "", "", " ", "- x", '"']
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("\n".join)
NOTE = "---\nname: port\ntype: user\n---\n\nThe port is 8080.\n"


def record(**changes):
    fields = {"id": "deploy", "description": "Staging is on 9090", "type": "project", "author": "s1"}
    return new_record(**fields | {"confirmed": "2026-12-25T10:00:00Z", "body": "Hi", "extra": {}} | changes)


def test_a_new_record_is_as_the_interface_shows():
    assert record(extra={"pinned": True, "keywords": ["a", "b"]}) == (
        '---\nname: deploy\ndescription: "Staging is on 9090"\nmetadata:\n  type: project\n  id: "deploy"\n'
        '  schema: 1\n  author: "s1"\n  confirmed: "2026-12-25T10:00:00Z"\n  pinned: true\n'
        '  keywords: ["a", "b"]\n---\n\nHi\n'
    )


@seeded
@given(
    st.text()
    | st.sampled_from(["no", "12:30", "0123", "1e3", "null", "a\n---\nb: c", "\u2028", "2026-01-01"])
)
def test_any_string_stays_one_string_for_yaml_and_for_memd(value):
    made = record(id=value, description=value, extra={"Author": value, "tags": [value]})
    for text in (
        made,
        set_keys(record(), dict.fromkeys(["name", "description", "id", "author"], value), "\n"),
    ):
        header = read_header(text)
        loaded = yaml.safe_load(text[4 : header.end - 4])
        loaded |= loaded.pop("metadata")
        assert loaded | {"schema": "1"} == header.values
        assert [loaded[key] for key in ("name", "description", "id", "author")] == [value] * 4


@pytest.mark.parametrize("eol", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "values", "after"),
    [
        ("type: user\n", {"id": "a"}, 'type: user\nmetadata:\n  id: "a"\n'),
        ("metadata: \n    type: user\nz: 1\n", {"n": 2}, "metadata: \n    type: user\n    n: 2\nz: 1\n"),
        ("metadata: \n", {"pinned": True}, "metadata: \n  pinned: true\n"),
        ("metadata: null\n", {"risk": 0.5}, "metadata:\n  risk: 0.5\n"),
        ("metadata: {}\n", {"a": 1, "b": ["x"]}, 'metadata: {a: 1, b: ["x"]}\n'),
        ("metadata: { type: user }\n", {"type": "x", "b": 1}, 'metadata: { type: "x", b: 1 }\n'),
        ("metadata: words\n", {"a": 1}, "a: 1\nmetadata: words\n"),
        (
            "Pinned: no\nmetadata:\n  pinned: no\n",
            {"pinned": True},
            "Pinned: true\nmetadata:\n  pinned: true\n",
        ),
        (
            "description: >\n  a\n\n  b\n# note\nz: 1\n",
            {"description": "c"},
            'description: "c"\n# note\nz: 1\n',
        ),
        ("tags:\n- a\n- b\nz: 1\n", {"tags": []}, "tags: []\nz: 1\n"),
        ("metadata:\n  type: user\n", {"name": "n"}, 'name: "n"\nmetadata:\n  type: user\n'),
        ("name: a\n", {"type": "user"}, 'name: a\ntype: "user"\n'),
        ('description: "a: b" c #5\n', {"id": "a"}, 'description: "a: b" c #5\nmetadata:\n  id: "a"\n'),
        ("type: user\n", {"a": "x\nb: 1"}, 'type: user\nmetadata:\n  a: "x\\nb: 1"\n'),
    ],
)
def test_set_keys(before, values, after, eol):
    before, after = (f"---\n{inner}---\nBody".replace("\n", eol) for inner in (before, after))
    assert set_keys(before, values, eol) == after


def test_set_keys_makes_a_header():
    assert set_keys("Body", {"type": "user"}, "\n") == '---\nmetadata:\n  type: "user"\n---\n\nBody'


@pytest.mark.parametrize(
    ("text", "values"),
    [
        *((NOTE, {key: 1}) for key in ("", "a b", "a:", "a\n", "metadata")),
        *((NOTE, {"a": value}) for value in ({"b": 1}, [[1]], float("nan"))),
        (NOTE, {f"k{number}": 1 for number in range(201)}),
        ("---\ntype: user\n", {"a": 1}),
        ('+++\ntype = "user"\n+++\n', {"a": 1}),
    ],
)
def test_set_keys_refuses(text, values):
    with pytest.raises(Invalid):
        set_keys(text, values, "\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("A: |\n  x\nb: 1\n", "b: 1\n"),
        ("a: 1\nmetadata:\n  a:\n  - x\n  b: 1\n", "metadata:\n  b: 1\n"),
        ("b: 1\nmetadata:\n  a: 1\n", "b: 1\n"),
        ("metadata: {a: 1, b: 2}\n", "metadata: {b: 2}\n"),
        ("metadata: {b: 2, a: [1, 2]}\n", "metadata: {b: 2}\n"),
        ("b: 1\n", "b: 1\n"),
    ],
)
def test_unset_keys(before, after):
    assert unset_keys(f"---\n{before}---\na: body\n", ["a"]) == f"---\n{after}---\na: body\n"


@seeded
@given(texts.map("---\n{}\n---\n".format) | texts)
def test_setting_a_key_keeps_the_body_and_the_other_keys(text):
    before = read_header(text)
    if before.shape == "unknown":
        with pytest.raises(Invalid):
            set_keys(text, {"new": "x"}, "\n")
    else:
        changed = set_keys(text, {"new": "x"}, "\n")
        assert (read_header(changed).values, body_of(changed)) == (
            before.values | {"new": "x"},
            body_of(text),
        )


@seeded
@given(texts, texts, st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_body_round_trips_and_sets_no_key(text, body, eol):
    text = text.replace("\n", eol)
    assert set_body(text, body_of(text), eol) == text
    assert body_of(record(body=body)) in (body, body + "\n")
    if read_header(text).shape != "unknown":
        changed = set_body(text, body, eol)
        assert body_of(changed) in (body, body + "\n")
        assert read_header(changed).values == read_header(text).values
        assert read_header(append(text, body, eol)).values == read_header(text).values


def test_set_body_keeps_mixed_line_ends_and_a_missing_final_newline():
    assert set_body("a\r\nb\nc\r\nd", "a\nB\nc\nd", "\n") == "a\r\nB\nc\r\nd"


@pytest.mark.parametrize(
    ("text", "addition", "result"),
    [("", "a", "a\r\n"), ("x", "a\nb\n", "x\r\na\r\nb\r\n"), ("x\n", "a", "x\na\r\n")],
)
def test_append(text, addition, result):
    assert append(text, addition, "\r\n") == result


def test_replace_prefers_the_body_then_tries_the_header():
    assert replace(NOTE, "port", "gate", "\n") == NOTE.replace("The port", "The gate")
    assert replace(NOTE, "user", "project", "\n") == NOTE.replace("user", "project")


def test_replace_disregards_line_ends():
    assert replace("a\r\nb\r\nc\nd\r\n", "b\nc", "x\ny", "\r\n") == "a\r\nx\r\ny\nd\r\n"


@pytest.mark.parametrize(("old", "message"), [("", "empty"), ("aa", "2 times"), ("b", "not in")])
def test_replace_needs_exactly_one(old, message):
    with pytest.raises(Invalid, match=message):
        replace("aaa\n", old, "x", "\n")


def test_sections():
    body = "# Top\n\n## Why ##\na\n```\n## Fake\n```\n### Deep\nb\n\nHow\n---\nc\n\n## C#\nd"
    assert (
        section_of(body, "why")
        == section_of(body, "## WHY")
        == "## Why ##\na\n```\n## Fake\n```\n### Deep\nb\n"
    )
    assert section_of(body, "How") == "How\n---\nc\n"
    assert section_of(body, "c#") == "## C#\nd"
    with pytest.raises(NotFound) as refused:
        section_of(body, "Fake")
    assert refused.value.hint == "Its headings are 'Top', 'Why', 'Deep', 'How', 'C#'."
