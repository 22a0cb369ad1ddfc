"""Limits, at the limit and one past it. Those of the socket are in tests/daemon, the slow ones in fuzz/."""

import re

import pytest

from memd import limits
from memd.errors import Invalid, TooLarge


def test_a_file_grows_up_to_its_limit_and_no_further(make_rig):
    start = b"---\ntype: user\n---\n"
    rig = make_rig({"big.md": start.ljust(limits.FILE_BYTES - 3, b"x") + b"\n"})
    with pytest.raises(TooLarge, match="4 MiB"):
        rig.edit("big", append="yz")
    rig.edit("big", append="y")
    assert (rig.root / "big.md").stat().st_size == limits.FILE_BYTES
    assert not rig.findings("unreadable")
    rig.put("big.md", (rig.root / "big.md").read_bytes() + b"\n")
    assert "4 MiB" in rig.findings("unreadable")["big.md"]["message"]


@pytest.mark.parametrize("letter", ["x", "é", "語", "𠀀"])
def test_an_id_has_up_to_a_hundred_letters_of_any_script(rig, letter):
    longest = letter * limits.ID_CHARS
    with pytest.raises(Invalid, match="cannot be an id"):
        rig.add(longest + letter, title="T", hook="h")
    rig.add(longest, title="T", hook="h")
    rig.restart()
    assert rig.ids() == [longest]


def test_a_commit_of_as_many_changes_as_allowed_lands_whole(make_rig, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_CHANGES", 50)
    rig = make_rig({"log.md": ""})
    appends = [{"op": "edit", "id": "log", "append": f"line {number}"} for number in range(51)]
    with pytest.raises(TooLarge):
        rig.commit(*appends)
    rig.commit(*appends[:50])
    assert rig.get("log")["body"].splitlines() == [f"line {number}" for number in range(50)]


@pytest.mark.parametrize(
    "lines",
    [
        "- [A](a.md) — word{n}a\n- [B](b.md) — word{n}b\n",
        "- [A](a.md) — word{n}a\n  - word{n}b\n",
        "- [A](a.md#part{n}) — word{n}a " + "and so on " * 25 + "word{n}b\n",
    ],
    ids=["duplicates", "details", "long entries"],
)
def test_compact_keeps_every_word_of_many_entries_for_one_record(make_rig, lines):
    index = "".join(lines.format(n=n) for n in range(120))
    rig = make_rig({"MEMORY.md": index, "a.md": "a\n", "b.md": "b\n"})
    rig.repair("compact")
    words = set(re.findall(r"\w+", b" ".join(rig.files().values()).decode()))
    assert {f"word{n}{end}" for n in range(120) for end in "ab"} <= words
    assert not rig.findings("over_budget")
