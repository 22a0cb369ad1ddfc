import pytest

from memd.agents import AGENTS

CLAUDE = AGENTS["claude"]


def test_only_the_path_of_a_markdown_file_goes_to_the_daemon():
    assert CLAUDE.trimmed_input({"file_path": "/a.MD", "content": "new"}) == {"file_path": "/a.MD"}
    assert CLAUDE.trimmed_input({"file_path": "/a.py"}) is None


@pytest.mark.parametrize(
    ("tool", "response", "shown"),
    [
        ("Read", {"file": {"content": "a\nb"}}, "a\nb"),
        ("Read", {"type": "file_unchanged", "file": {}}, ""),
        ("Write", {"file": {"content": "a"}}, ""),
        ("Bash", {"stdout": "a"}, "a"),
        ("Bash", {"stdout": "a", "persistedOutputPath": "/out.txt"}, ""),
        ("Bash", {"stdout": "a" * 30_001}, ""),
    ],
)
def test_what_a_tool_has_shown(tool, response, shown):
    assert CLAUDE.shown(tool, response) == shown
