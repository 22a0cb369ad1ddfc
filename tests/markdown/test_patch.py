import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd.markdown.patch import reapply, unified_diff


def lines(letters, eol="\n"):
    return "".join(letter + eol for letter in letters)


@pytest.mark.parametrize(
    ("before", "after", "current", "result"),
    [
        ("abc", "aBc", "AbC", "ABC"),
        ("abc", "ac", "xabyc", "xayc"),
        ("ac", "abc", "c", "bc"),
        ("ac", "abc", "abcd", "abcd"),
        ("a", "ab", "ac", "abc"),
        ("", "a", "b", "ab"),
        ("abcd", "Abcd", "bcda", "bcdA"),
        ("abc", "aBc", "axc", None),
        ("abc", "ac", "axc", None),
    ],
)
@pytest.mark.parametrize("eol", ["\n", "\r\n"])
def test_reapply(before, after, current, result, eol):
    assert reapply(lines(before), lines(after), lines(current, eol)) == (result and lines(result, eol))


def test_reapply_keeps_a_missing_final_newline():
    assert reapply("a", "a\nb", "x\na") == "x\na\nb"


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["keep", "drop", "change", "add"])), max_size=20))
def test_changes_to_different_lines_never_conflict(plan):
    def text(*sides):
        made = {"keep": "{0}\n", "drop": "", "change": "{0}!\n", "add": "{0}\n{0}+\n"}
        return "".join(made[act if side in sides else "keep"].format(n) for n, (side, act) in enumerate(plan))

    assert sorted(reapply(text(), text(True), text(False)).split()) == sorted(text(True, False).split())


def test_the_form_of_a_diff():
    assert unified_diff("a\n", "a\n", "x.md", "x.md") == ""
    assert unified_diff("", "a", None, "x.md") == (
        "--- /dev/null\n+++ b/x.md\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n"
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (lines("abcdefghijklmnopqrstuvwxyz"), lines("AbcdefgHijklmnopqrsuvwxyz!")),
        ("a\r\nb\rc\u2028d", "a\r\nb\rc\u2028d\n"),
        (lines(map(str, range(5000))), lines(map(str, range(1, 5000, 2)))),
    ],
    ids=["hunks", "line ends", "one block"],
)
def test_git_applies_the_diff(old, new, tmp_path):
    (tmp_path / "x.md").write_bytes(old.encode())
    diff = unified_diff(old, new, "x.md", "x.md").encode()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CEILING_DIRECTORIES": str(tmp_path.parent)}
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "x.md").read_bytes() == new.encode()
