import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd.errors import Invalid
from memd.markdown.text import as_utf8, decode, printable, split_lines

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
def test_a_byte_order_mark_is_no_part_of_the_text_and_is_written_back(bom):
    text = decode((bom + NOTE).encode())
    assert (text.text, text.eol, text.problem) == (NOTE, "\r\n", None)
    assert text.encode("😀") == (bom + "😀").encode()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_only_a_byte_order_mark_names_another_encoding(encoding):
    marked, bare = ("\ufeff" + NOTE).encode(encoding), NOTE.encode(encoding)
    assert decode(marked).problem == f"is {encoding[:6].upper()}, not UTF-8"
    assert (as_utf8(marked), as_utf8(bare)) == (NOTE.encode(), bare)


def test_a_file_in_another_encoding_takes_only_ascii():
    text = decode(NOTE.encode("cp1252"), "a.md")
    assert text.encode(text.text + "more") == (NOTE + "more").encode("cp1252")
    with pytest.raises(Invalid, match=r"a\.md is not UTF-8 on line 4"):
        text.encode(text.text + "é")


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
