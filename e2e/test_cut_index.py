"""Claude Code loads 200 lines of the index, and will write over the rest without having seen it."""

import pytest

LINES = [f"- [Note {number}](note-{number}.md) — a note\n" for number in range(230)]
WHOLE, LOADED = "".join(LINES), "".join(LINES[:200])
NEW = "- [New](new.md) — a new note\n"


def start(user, *, with_memd=True):
    user.remember({"MEMORY.md": WHOLE, **{f"note-{number}.md": "A note.\n" for number in range(230)}})
    if with_memd:
        user.set_up()
    claude = user.claude()
    assert LINES[199].strip() in claude.opening
    assert LINES[-1].strip() not in claude.opening
    return claude


def read(user, claude, **page):
    assert claude.call("Read", file_path=str(user.index), **page).ok


def assert_denied(user, claude):
    before = user.index.read_text()
    result = claude.call("Write", file_path=str(user.index), content=LOADED + NEW)
    assert user.index.read_text() == before
    assert not result.ok
    assert "memd: MEMORY.md has lines that you have not seen" in result.text


def assert_allowed(user, claude):
    content = NEW + user.index.read_text()
    result = claude.call("Write", file_path=str(user.index), content=content)
    assert result.ok, result.text
    assert user.index.read_text() == content


def test_without_hooks_the_tail_is_lost(user):
    claude = start(user, with_memd=False)
    assert claude.call("Write", file_path=str(user.index), content=LOADED + NEW).ok
    assert user.index.read_text() == LOADED + NEW


def test_a_write_is_denied_until_a_full_read(user):
    claude = start(user)
    assert "30 of its entries did not load" in claude.opening
    assert_denied(user, claude)
    read(user, claude)
    assert_allowed(user, claude)
    claude.finish()


def test_a_read_in_pages_counts_once_it_reaches_the_end(user):
    claude = start(user)
    read(user, claude, offset=1, limit=110)
    read(user, claude, offset=111, limit=110)
    assert_denied(user, claude)
    read(user, claude, offset=221, limit=10)
    assert_allowed(user, claude)


def test_a_second_read_of_the_unchanged_file_takes_nothing_back(user):
    claude = start(user)
    read(user, claude)
    read(user, claude)
    assert_allowed(user, claude)


def test_a_second_read_of_one_page_is_not_a_full_read(user):
    claude = start(user)
    read(user, claude, offset=1, limit=210)
    read(user, claude, offset=1, limit=210)
    assert_denied(user, claude)


def test_an_edit_needs_no_read_and_keeps_the_tail(user):
    claude = start(user)
    assert claude.call("Edit", file_path=str(user.index), old_string=LINES[0], new_string=NEW + LINES[0]).ok
    assert user.index.read_text() == NEW + WHOLE
    assert_denied(user, claude)


@pytest.mark.parametrize("has_read", [False, True])
def test_a_sub_agent_is_held_to_what_it_has_seen_itself(user, has_read):
    claude = start(user)
    if has_read:
        read(user, claude)
    assert LINES[-1].strip() not in claude.delegate()
    assert_denied(user, claude)
    read(user, claude)
    assert_allowed(user, claude)
