import os
import subprocess

import pytest

from memd.markdown.patch import unified_diff


def lines(letters, eol="\n"):
    return "".join(letter + eol for letter in letters)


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
