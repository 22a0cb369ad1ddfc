import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd.errors import Invalid
from memd.markdown.text import decode, printable, split_lines

NOTE = "---\r\ntype: user\r\n---\r\ncafé — “so”\r\n"
BOMS = [
    b"",
    codecs.BOM_UTF8,
    codecs.BOM_UTF16_LE,
    codecs.BOM_UTF16_BE,
    codecs.BOM_UTF32_LE,
    codecs.BOM_UTF32_BE,
]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_unicode_encoding_reads_alike_and_is_written_back(encoding, bom):
    text = decode((bom + NOTE).encode(encoding))
    assert (text.text, text.eol, text.problem) == (NOTE, "\r\n", None)
    assert text.encode("😀") == (bom + "😀").encode(encoding)


def test_cp1252_is_read_and_refuses_what_it_cannot_hold():
    text = decode(NOTE.encode("cp1252"))
    assert (text.text, text.encoding, text.binary) == (NOTE, "cp1252", False)
    with pytest.raises(Invalid, match="'日'"):
        text.encode("日")


def test_one_bad_byte_does_not_garble_the_rest():
    text = decode("é — ".encode() + b"\xff")
    assert printable(text.text) == "é — \ufffd"
    assert "UTF-8" in text.problem


def test_a_clean_file_cannot_be_given_bad_bytes():
    with pytest.raises(Invalid, match=r"U\+DCFF"):
        decode(b"fine").encode("\udcff")


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\0" * 64, b"text\0"])
def test_binary_is_reported(data):
    assert decode(data).binary


@pytest.mark.parametrize(("data", "eol"), [(b"", "\n"), (b"a\rb\r", "\r"), (b"a\r\nb\r\nc\n", "\r\n")])
def test_the_commonest_line_end_prevails(data, eol):
    assert decode(data).eol == eol


def test_only_real_line_ends_split():
    assert split_lines("a\u2028b\x0c\x85\nc\r\nd\re") == ["a\u2028b\x0c\x85\n", "c\r\n", "d\r", "e"]


@seeded
@given(st.sampled_from(BOMS), st.lists(st.sampled_from([b"a\0", b"\0a", b"\0\xd8", b"\0\xdc"]) | st.binary()))
def test_any_bytes_round_trip(bom, parts):
    data = bom + b"".join(parts)
    text = decode(data)
    assert text.encode(text.text) == data
    assert "".join(split_lines(text.text)) == text.text


@pytest.mark.parametrize(
    ("data", "line"),
    [
        ("a\né\n".encode(), None),
        ("a\né\n".encode("utf-16"), None),
        ("a\né\n".encode("cp1252"), 2),
        ("é\r\n\r\n".encode() + b"\xe9", 3),
        ("a\n\ud800b".encode("utf-16", "surrogatepass"), 2),
    ],
)
def test_the_first_invalid_line_is_found(data, line):
    assert decode(data).first_invalid_line() == line
