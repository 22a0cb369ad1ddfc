import pytest

from memd.agents import AGENTS

CLAUDE = AGENTS["claude"]


def test_the_hook_passes_on_a_markdown_path_without_the_new_text():
    trimmed = CLAUDE.trim_tool_fields("Write", {"file_path": "/a.MD", "content": "new"}, {"file": {}})
    assert trimmed == {"tool_input": {"file_path": "/a.MD", "offset": None, "limit": None}}
    assert CLAUDE.trim_tool_fields("Write", {"file_path": "/a.py"}, None) == {}


def test_the_hook_drops_the_text_of_a_very_long_read():
    response = {"file": {"content": "x" * (2**20 + 1), "numLines": 1}}
    trimmed = CLAUDE.trim_tool_fields("Read", {"file_path": "/a.md"}, response)
    assert trimmed["tool_response"] == {"file": {"numLines": 1}}


@pytest.mark.parametrize(
    ("tool_input", "file", "expected"),
    [
        ({}, None, (0, None, None)),
        ({"offset": 3, "limit": 2}, None, (2, 2, None)),
        ({}, {"startLine": 3, "numLines": 2, "totalLines": 9, "content": "c\nd"}, (2, 2, "c\nd")),
        ({}, {"startLine": 3, "numLines": 2, "totalLines": 4, "content": "c\nd"}, (2, None, "c\nd")),
    ],
)
def test_the_lines_of_a_read(tool_input, file, expected):
    assert CLAUDE.lines_read(tool_input, {"file": file}) == expected
