import pytest

from memd.agents import AGENTS
from memd.hooks import events

CODEX = AGENTS["codex"]
PATCH = """\
*** Begin Patch
*** Add File: new.md
+text
*** Update File: old.md
*** Move to: moved.md
*** Delete File: main.py
*** End Patch"""


def test_the_hook_passes_on_only_the_headers_of_markdown_files():
    trimmed = CODEX.trimmed_input({"input": PATCH})
    assert "+text" not in trimmed["command"]
    assert CODEX.files("apply_patch", trimmed) == [("new.md", True), ("old.md", False), ("moved.md", True)]
    assert CODEX.trimmed_input({"command": "*** Add File: main.py"}) is None


@pytest.mark.parametrize("client", ["codex", None])
def test_a_patch_is_understood_even_if_its_sender_is_not_detected(client):
    event = events.parse({"cwd": "/p", "tool_name": "apply_patch", "tool_input": {"command": PATCH}}, client)
    assert event.paths == ("/p/main.py", "/p/moved.md", "/p/new.md", "/p/old.md")
    assert event.overwritten == {"new.md", "moved.md"}
    assert "Update File" in event.overwrite_advice
