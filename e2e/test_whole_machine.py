"""A session's damage is seen and undone, and memory follows its project."""

import json
import re

import pytest

from tests.sandbox import BIN

NAMES = "abcde"
FILES = {
    "MEMORY.md": "".join(f"- [Note {name}]({name}.md) — the hook of {name}\n" for name in NAMES),
    **{f"{name}.md": f"First line of {name}.\nMiddle.\nLast line of {name}.\n" for name in NAMES},
}


def texts(user):
    return {path.name: path.read_text() for path in user.memory.iterdir()}


def succeed(session, tool, **fields):
    result = session.call(tool, **fields)
    assert result.ok, result.text
    return result


def edit(session, path, old, new):
    succeed(session, "Read", file_path=str(path))
    succeed(session, "Edit", file_path=str(path), old_string=old, new_string=new)


def test_one_undo_removes_a_sessions_mess_and_keeps_anothers_edits(user):
    user.remember(FILES)
    user.set_up()
    bad, good, memory = user.claude(), user.claude(), user.memory
    succeed(bad, "Read", file_path=str(memory / "a.md"))
    succeed(bad, "Write", file_path=str(memory / "a.md"), content="Nonsense.\n")
    edit(bad, memory / "b.md", "First line", "Wrong line")
    edit(good, memory / "b.md", "Last line", "Better line")
    edit(good, memory / "c.md", "Last line", "Better line")
    succeed(bad, "Bash", command=f"sed -i 's/First/Wrong/' {memory}/c.md")
    succeed(bad, "Bash", command=f"cd {memory} && rm d.md && sed -i '/d.md/d' MEMORY.md")
    edit(good, user.index, "the hook of e", "a better hook")
    succeed(bad, "Write", file_path=str(memory / "junk.md"), content="Junk.\n")
    assert [each["actor"] for each in user.json("history", "--sessions", cwd=user.project)["sessions"]] == [
        bad.id,
        good.id,
    ]

    assert user.json("undo", "--by", bad.id[:8], cwd=user.project)["changed"]
    better = {name: FILES[name].replace("Last line", "Better line") for name in ("b.md", "c.md")}
    assert texts(user) == FILES | better | {
        "MEMORY.md": FILES["MEMORY.md"].replace("the hook of e", "a better hook")
    }


def test_a_stale_redirect_is_denied_and_a_deletion_is_told_at_once(user):
    user.remember(FILES)
    user.set_up()
    first, second, note = user.claude(), user.claude(), user.memory / "a.md"
    succeed(first, "Read", file_path=str(note))
    edit(second, note, "Middle", "Theirs")
    stale = first.call("Bash", command=f"cat > {note} <<'EOF'\nMine.\nEOF")
    assert not stale.ok and "changes that you have not seen" in stale.text and "Theirs" in note.read_text()

    before = texts(user)
    told = first.call("Bash", command=f"rm {user.memory}/[a-d].md; false").context
    assert "4 of the store's 5 notes were removed" in told
    succeed(first, "Bash", command=f"{BIN}/{re.search('`(memctl restore[^`]*)`', told)[1]}")
    assert texts(user) == before


def test_a_renamed_project_is_told_of_its_memory_and_loads_it_after_a_merge(user):
    user.remember(FILES)
    user.set_up()
    user.claude().finish()
    renamed = user.project.rename(user.home / "renamed")

    lost = user.claude(renamed)
    assert "the hook of a" not in lost.opening
    command = re.search("`(memctl merge [^`]*)`", lost.opening)[1]
    succeed(lost, "Bash", command=f"{BIN}/{command}")
    found = user.claude(renamed).opening
    assert all(line in found for line in FILES["MEMORY.md"].splitlines()) and "memctl merge" not in found


@pytest.mark.parametrize(
    "settings",
    [
        {"env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}},
        {"autoMemoryEnabled": False},
        {"env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "0"}, "autoMemoryEnabled": False},
    ],
)
def test_memd_and_claude_code_agree_on_whether_auto_memory_is_off(user, settings):
    user.remember(FILES)
    (user.project / ".claude").mkdir()
    (user.project / ".claude/settings.json").write_text(json.dumps(settings))
    is_off = "does not load the index" in user.json("audit", cwd=user.project)["verdict"]
    assert is_off == ("the hook of a" not in user.claude().opening)
