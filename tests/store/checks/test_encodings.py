"""A file is UTF-8. Any other is reported by name, and is neither mixed with UTF-8 nor indexed."""

import subprocess

import pytest

from memd import errors

INDEX = "# 記憶\n- [A](a.md) - 本番\n"


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "utf-16", "utf-16-le"])
def test_an_index_in_another_encoding_takes_no_entry_until_its_fix_is_run(make_rig, encoding):
    rig = make_rig({"MEMORY.md": INDEX.encode(encoding), "a.md": "a\n"})
    before = rig.files()
    with pytest.raises(errors.Invalid, match=r"MEMORY\.md .*not UTF-8"):
        rig.add("new")
    finding = rig.findings("unreadable")["MEMORY.md"]
    assert rig.files() == before and finding["severity"] == "error"
    if encoding == "utf-16":
        assert finding["fix"].startswith("memctl fix --apply")
        rig.repair("fix")
    else:
        typed = encoding.replace("16-le", "16le").encode()
        subprocess.run(finding["fix"], shell=True, input=typed + b"\n", check=True, capture_output=True)
    assert rig.text() == INDEX and rig.add("new")["changed"] and not rig.findings("unreadable")
    assert sorted(path.name for path in rig.root.glob("[!.]*")) == ["MEMORY.md", "a.md", "new.md"]


def test_a_wrong_answer_to_the_fix_changes_nothing(make_rig):
    rig = make_rig({"a.md": "şğı".encode("cp1254")})
    subprocess.run(
        rig.findings("unreadable")["a.md"]["fix"], shell=True, input=b"UTF-8\n", capture_output=True
    )
    assert rig.files()["a.md"] == "şğı".encode("cp1254") and len(list(rig.root.iterdir())) == 2


def test_a_turkish_note_is_indexed_by_its_name_alone(make_rig):
    rig = make_rig({"tr.md": "# Dağıtım\nİşlem sırası önemlidir.\n".encode("cp1254")})
    rig.repair("fix")
    assert rig.text() == "# Memory\n- [tr](tr.md)\n" and "tr.md" in rig.findings("unreadable")


def test_a_credential_in_utf16_is_found(make_rig):
    rig = make_rig({"a.md": ("ghp_" + "aB3x" * 9).encode("utf-16")})
    assert "a.md" in rig.findings("secret")
