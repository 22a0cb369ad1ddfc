"""The merge's table of outcomes, and the routes that have to agree because they share it."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd import errors
from memd.store.merge import Policy, merge_text
from memd.store.merge.headers import merge_headers

REFUSE, COPY, COMBINE = Policy
# Each letter is a line. None is a conflict.
LINES = {
    "other lines": ("abc", "AbC", "aBc", ["ABC"] * 3),
    "both edit": ("abc", "aXc", "aYc", [None, None, "aYXc"]),
    "ours edits, theirs deletes": ("abc", "aBc", "ac", [None, "aBc", "aBc"]),
    "ours deletes, theirs edits": ("abc", "ac", "aBc", [None, "aBc", "aBc"]),
    "both delete": ("abc", "c", "ac", ["c"] * 3),
    "ours adds inside what theirs deletes": ("abcd", "abxcd", "ad", ["axd"] * 3),
    "both add at one place": ("abc", "abcx", "abcy", ["abcyx"] * 3),
    "one adds more": ("abc", "abcx", "abcxy", ["abcxy"] * 3),
    "both add a heading": ("abc", "abc#x", "abc#y", ["abc#yx"] * 3),
    "both add it at two places": ("abc", "xabc", "abcx", ["xabcx", "xabcx", "xabc"]),
    "ours moves, theirs edits": ("abcd", "bcda", "Abcd", ["bcdA"] * 3),
    "ours moves, theirs deletes": ("abcd", "bcda", "bcd", ["bcd"] * 3),
    "ours deletes, theirs moves": ("abcd", "bcd", "bcda", ["bcd"] * 3),
    "both move": ("abcde", "bcdea", "bcdae", ["bcdea"] * 3),
}


def lines(letters, eol="\n"):
    return "".join(letter + eol for letter in letters)


@pytest.mark.parametrize("case", LINES)
@pytest.mark.parametrize("eol", ["\n", "\r\n"])
def test_each_row_for_a_line(case, eol):
    base, ours, theirs, outcomes = LINES[case]
    for policy, wanted in zip(Policy, outcomes, strict=True):
        text, lost = merge_text(lines(base), lines(ours, eol), lines(theirs), policy)
        assert (text if lost is None else None) == (wanted and lines(wanted, eol)), policy


def test_a_missing_final_newline_stays_missing():
    assert merge_text("a", "x\na", "a\nb", REFUSE).text == "x\na\nb"


BLOCK = "```sh\n{}\n```\n"
TABLE = "| a |\n|---|\n| 1 |\n"
UNITS = {
    "each deletes a block": (*(f"x\n{''.join(map(BLOCK.format, s))}" for s in ("ab", "a", "b")), "x\n"),
    "both edit a block": (*(BLOCK.format("\n".join(s)) for s in ("abc", "Abc", "abC", "AbC")),),
    "a sub-item follows": (
        "- a\n- b\n- c\n",
        "- a\n  - x\n- b\n- c\n",
        "- b\n- c\n- a\n",
        "- b\n- c\n- a\n  - x\n",
    ),
    "a row stays in its table": (TABLE, TABLE + "| 2 |\n", TABLE + "\nText.\n", TABLE + "| 2 |\n\nText.\n"),
    "an item that both add": ("- a\n", "- a\n- s\n- x\n", "- a\n- s\n- y\n", "- a\n- s\n- y\n- x\n"),
    "under two headings": ("# A\n# B\n", "# A\n# B\n- s\n", "# A\n- s\n# B\n", "# A\n- s\n# B\n- s\n"),
}


@pytest.mark.parametrize("case", UNITS)
@pytest.mark.parametrize("policy", [REFUSE, COPY])
def test_lines_that_belong_together_stay_together(case, policy):
    *sides, wanted = UNITS[case]
    assert merge_text(*sides, policy) == (wanted, None)


@pytest.mark.parametrize(("unit", "more"), [("- rule\n", "  - remark\n"), (TABLE, "| 2 |\n")])
def test_an_undo_leaves_no_part_without_its_whole(unit, more):
    assert merge_text(f"x\n{unit}", f"x\n{unit}{more}", "x\n", REFUSE).lost


@settings(derandomize=True, database=None, deadline=None)
@given(*[st.lists(st.sampled_from("abcde"), unique=True)] * 3, st.sampled_from(Policy))
def test_no_merge_tears_a_code_block(base, ours, theirs, policy):
    text = merge_text(*("".join(map(BLOCK.format, side)) for side in (base, ours, theirs)), policy).text
    assert re.fullmatch(r"(```sh\n([a-e]\n)+```\n)*", text)


def test_a_sub_item_stays_under_its_line():
    assert merge_text("- a\n", "- a\n  - x\n", "- a\n- b\n", COPY).text == "- a\n  - x\n- b\n"


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["keep", "drop", "change", "add"])), max_size=20))
def test_changes_to_different_lines_never_conflict(plan):
    def text(*sides):
        made = {"keep": "{0}\n", "drop": "", "change": "{0}!\n", "add": "{0}\n{0}+\n"}
        return "".join(made[act if side in sides else "keep"].format(n) for n, (side, act) in enumerate(plan))

    merged, lost = merge_text(text(), text(False), text(True), REFUSE)
    assert lost is None and sorted(merged.split()) == sorted(text(True, False).split())


def test_headers_merge_key_by_key():
    def merged(ours, theirs, policy):
        base, ours, theirs = (f"---\nmetadata:\n{keys}---\n" for keys in ("  a: 1\n  b: 1\n", ours, theirs))
        header = merge_headers(base, ours, theirs, "\n", policy)
        return header and header.removeprefix("---\nmetadata:\n").removesuffix("---\n")

    ours = "  a: 2\n  pinned: true\n  confirmed: 2026-02-01\n"
    theirs = "  a: 1\n  b: 1\n  c: 3\n  confirmed: 2026-01-01\n"
    assert merged(ours, theirs, COPY) == '  a: 2\n  c: 3\n  confirmed: "2026-02-01"\n  pinned: true\n'
    assert merged(ours, "  a: 3\n", COPY) is None
    assert [merged("  a: 2\n", "  b: 1\n  c: 1\n", policy) for policy in (REFUSE, COPY)] == [
        None,
        "  c: 1\n  a: 2\n",
    ]


def outcome(rig, **params):
    """The files after an undo, or None if it is refused."""
    try:
        rig.undo(**params)
    except errors.Conflict:
        return None
    return rig.files()


@pytest.mark.parametrize("case", LINES)
def test_a_page_and_a_note_merge_by_the_same_rules(make_rig, case):
    after, now, before, [wanted, *_] = LINES[case]
    for id in ("MEMORY", "note"):
        rig = make_rig({f"{id}.md": lines(before)})
        for actor, letters in (("x", after), ("y", now)):
            rig.commit({"op": "edit", "id": id, "body": lines(letters), "force": True}, actor=actor)
        files = outcome(rig, by="x")
        assert (files and files[f"{id}.md"].decode()) == (wanted and lines(wanted)), id


STORE = {
    "MEMORY.md": "# Memory\n\n- Rule one.\n- Rule two.\n\n## Notes\n"
    "- [A](a.md) — first\n- [B](b.md) — second\n",
    "a.md": "one\ntwo\n",
    "b.md": "three\n",
}


def change_something(rig, draw, actor, word):
    id, index = draw.choice(rig.ids() or ["none"]), rig.text().splitlines(keepends=True)
    at = draw.randrange(1, len(index))
    rest, to = index[:at] + index[at + 1 :], draw.randrange(1, len(index))
    rewritten = [
        rest,
        [*rest[:to], index[at], *rest[to:]],
        [*index[:at], f"- {word}\n", *index[at:]],
        [*index[:at], f"{index[at].rstrip()} {word}\n", *index[at + 1 :]],
    ]
    changes = [
        {"op": "add", "id": word, "title": word, "hook": word, "set": {"confirmed": "2026-01-01"}},
        {"op": "edit", "id": id, "append": word},
        {"op": "edit", "id": id, "hook": word},
        {"op": "remove", "id": id},
        {"op": "move", "id": id, "path": f"{word}/{id}.md"},
        *({"op": "edit", "id": "MEMORY", "body": "".join(text), "force": True} for text in rewritten),
    ]
    done = rig.commit(draw.choice(changes if rig.ids() else changes[:1]), actor=actor)
    if actor == "y" and done["changed"] and draw.random() < 0.3:
        rig.undo(done["seq"], actor=actor)
    return done["changed"]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow(keep=1)
def test_where_undo_succeeds_on_an_actors_only_commit_undo_by_gives_the_same_files(make_rig, seed):
    compared = 0
    for round in range(15):
        draw, rig = random.Random(f"{seed} {round}"), make_rig(STORE)
        if not change_something(rig, draw, "x", "xword"):
            continue
        for step in range(draw.randrange(4)):
            change_something(rig, draw, "y", f"y{step}")
        try:
            plan = rig.undo(2, dry_run=True)["files"]
        except errors.Conflict:
            continue
        assert rig.undo(by="x", dry_run=True)["files"] == plan
        rig.undo(2)
        assert b"xword" not in b"".join(rig.files().values()) and not rig.findings("dangling")
        compared += 1
    assert compared >= 5


def test_a_line_that_another_has_moved_goes_from_its_new_place(make_rig):
    rig = make_rig(STORE)
    rig.commit({"op": "edit", "id": "MEMORY", "append": "- Wrong."}, actor="x")
    rig.edit("MEMORY", body=STORE["MEMORY.md"].replace("- Rule one", "- Wrong.\n- Rule one"), force=True)
    assert outcome(rig, by="x")["MEMORY.md"].decode() == STORE["MEMORY.md"]


def test_a_removal_that_was_undone_is_no_conflict(make_rig):
    rig = make_rig(STORE)
    rig.commit({"op": "edit", "id": "a", "append": "wrong"}, actor="x")
    rig.undo(rig.remove("a")["seq"])
    assert outcome(rig, by="x") == {path: text.encode() for path, text in STORE.items()}


def test_a_sub_item_under_a_new_entry_is_a_conflict(make_rig):
    rig = make_rig(STORE)
    rig.commit({"op": "add", "id": "n", "title": "N", "hook": "new"}, actor="x")
    rig.edit("MEMORY", replace={"old": "— new\n", "new": "— new\n  - y's remark\n"})
    assert outcome(rig, by="x") is None


def test_a_file_that_was_replaced_by_a_folder_comes_back(make_rig):
    rig = make_rig()
    made = rig.commit({"op": "put", "path": "plans", "text": "a file"})
    removed = rig.commit({"op": "put", "path": "plans", "text": None, "if_rev": made["records"][0]["rev"]})
    rig.undo(rig.commit({"op": "put", "path": "plans/a.md", "text": "a note"})["seq"])
    rig.undo(removed["seq"])
    assert rig.text("plans") == "a file"


@pytest.mark.parametrize("id", ["MEMORY", "a"])
def test_a_line_that_is_gone_is_no_conflict_with_a_later_one_in_its_place(make_rig, id):
    rig = make_rig(STORE)
    rig.commit({"op": "edit", "id": id, "append": "wrong"}, actor="x")
    rig.edit(id, replace={"old": "wrong", "new": ""})
    rig.edit(id, append="right")
    rig.undo(by="x")
    assert rig.text(f"{id}.md").split() == [*STORE[f"{id}.md"].split(), "right"]
