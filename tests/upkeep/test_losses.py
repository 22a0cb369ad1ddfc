import pytest

from memd import errors, protocol
from memd.upkeep.audit import run as audit
from memd.upkeep.repair.restore_lost import restore_lost
from tests.rig import DAY, git

NOTES = [f"n{n}.md" for n in range(30)]
LONG = "".join(f"- fact {n} about the deploy\n" for n in range(40))
INDEX = "# Memory\n" + "".join(
    f"\n## Part {n}\n" * (n % 10 == 0) + f"- [N{n}]({name}) — hook\n" for n, name in enumerate(NOTES)
)
STORE = {"MEMORY.md": INDEX, **dict.fromkeys(NOTES, LONG)}
AS_BYTES = {path: text.encode() for path, text in STORE.items()}


def drop_entries(root, names):
    lines = (root / "MEMORY.md").read_text().splitlines(keepends=True)
    (root / "MEMORY.md").write_text("".join(x for x in lines if not any(f"({name})" in x for name in names)))


def remove_notes(root, names):
    for name in names:
        (root / name).unlink()
    drop_entries(root, names)


@pytest.fixture
def rig(make_rig):
    return make_rig(STORE)


def restore(rig, id=None):
    return rig.call(restore_lost, protocol.RestoreLost, id=id)


def test_notes_removed_from_outside_are_one_finding_and_come_back_in_their_places(rig):
    remove_notes(rig.root, NOTES[:23])
    [finding] = rig.audit()["findings"]
    assert (finding["kind"], finding["fix"]) == ("lost", "memctl restore MEMORY --lost --store mem")
    assert finding["message"].startswith("23 of the store's 30 notes were removed from outside memd")
    rig.clock.advance(5 * DAY)
    restore(rig, "MEMORY")
    assert rig.files() == AS_BYTES and not rig.findings("lost")
    assert (rig.root / "n0.md").stat().st_mtime < rig.clock.now() - 4 * DAY
    with pytest.raises(errors.NotFound):
        restore(rig, "MEMORY")


def test_plain_files_are_lost_and_come_back_as_notes_do(make_rig):
    rig, names = make_rig({"a.md": "a"}), ["x.txt", "y.json", "z"]
    rig.commit(*({"op": "put", "path": name, "text": name} for name in names))
    remove_notes(rig.root, names)
    assert "3 of the store's 4 notes were removed" in rig.findings("lost")["MEMORY.md"]["message"]
    restore(rig)
    assert [rig.text(name) for name in names] == names
    assert (rig.text(), rig.findings("lost")) == ("# Memory\n", {})


def test_removals_one_by_one_add_up_and_later_work_is_kept(rig):
    drop_entries(rig.root, NOTES[5:17])
    for name in NOTES[5:17]:
        assert not rig.findings("lost") or name in NOTES[15:]
        (rig.root / name).unlink()
    assert rig.findings("lost")
    rig.edit("n20", hook="later")
    rig.add("new")
    rig.remove("n29")
    restore(rig)
    expected = INDEX.replace("(n20.md) — hook", "(n20.md) — later")
    assert rig.text() == expected.replace("[N29](n29.md) — hook", "[New](new.md) — a hook")
    assert len(rig.ids()) == 30


def test_a_line_that_only_mentioned_a_removed_note_comes_back_too(make_rig):
    index = f"Read [the first](n0.md) before any other.\n\n{INDEX}"
    rig = make_rig(STORE | {"MEMORY.md": index})
    remove_notes(rig.root, NOTES[:10])
    restore(rig)
    assert rig.text() == index


def test_a_cut_note_comes_back_with_what_was_added_since(rig):
    rig.put("n0.md", "".join(LONG.splitlines(keepends=True)[:2]) + "(the rest is unchanged)\n")
    rig.edit("n0", append="- a new fact")
    assert rig.findings("lost")["n0.md"]["message"] == "n0.md was cut from 40 lines to 3 from outside memd"
    restore(rig, "n0.md")
    assert rig.text("n0.md") == LONG + "- a new fact\n"


def test_an_index_that_is_written_over_comes_back_and_keeps_the_new_line(rig):
    rig.put("MEMORY.md", "# Memory\n- Use tabs.\n")
    assert "MEMORY.md was cut" in rig.findings("lost")["MEMORY.md"]["message"]
    restore(rig)
    assert rig.text() == INDEX + "- Use tabs.\n"


def one_a_day(rig):
    for name in NOTES[:15]:
        remove_notes(rig.root, [name])
        rig.idle()
        rig.history()
        rig.clock.advance(DAY)


def split_a_note(rig):
    rig.put("details.md", LONG)
    rig.history()
    rig.put("n0.md", "See details.md.\n")


def shorten_every_entry(rig):
    rig.put("MEMORY.md", INDEX.replace("hook", "a long hook " * 30))
    rig.history()
    rig.put("MEMORY.md", INDEX)


def restore_then_trim(rig):
    rig.put("n0.md", "")
    rig.undo(rig.history()[0]["seq"])
    rig.edit("n0", body="short", force=True)


ORDINARY = {
    "a few notes": lambda rig: remove_notes(rig.root, NOTES[:5]),
    "one a day": one_a_day,
    "half a note": lambda rig: rig.put("n0.md", LONG[: len(LONG) // 2]),
    "a split": split_a_note,
    "shorter entries": shorten_every_entry,
    "renames": lambda rig: [(rig.root / name).rename(rig.root / f"x{name}") for name in NOTES],
    "memctl rm": lambda rig: rig.commit(*({"op": "remove", "id": name} for name in NOTES)),
    "memctl edit": restore_then_trim,
}


@pytest.mark.parametrize("case", ORDINARY)
def test_ordinary_and_deliberate_changes_are_no_loss(rig, case):
    ORDINARY[case](rig)
    assert not rig.findings("lost")


def test_a_dismissal_covers_only_what_was_lost_until_then(rig):
    remove_notes(rig.root, NOTES[:10])
    rig.call(audit.dismiss, protocol.Dismiss, kind="lost", path="MEMORY.md")
    rig.add("new")
    assert not rig.findings("lost")
    remove_notes(rig.root, NOTES[10:20])
    assert "10 of the store's 21" in rig.findings("lost")["MEMORY.md"]["message"]


def test_a_git_checkout_is_no_loss_but_a_deletion_that_is_then_committed_is(make_rig):
    rig = make_rig({"n0.md": "short\n"})
    for args in (("init", "-b", "old"), ("add", "."), ("commit", "-m", "1"), ("checkout", "-b", "new")):
        git(rig, *args)
    for path, text in STORE.items():
        rig.put(path, text)
    for args in (("add", "."), ("commit", "-m", "2"), ("checkout", "old"), ("checkout", "new")):
        rig.history()
        git(rig, *args)
        assert not rig.findings("lost")
    remove_notes(rig.root, NOTES[1:])
    rig.put("n0.md", "short\n")
    git(rig, "commit", "-am", "3")
    assert rig.findings("lost").keys() == {"MEMORY.md", "n0.md"}


def test_an_audit_with_no_daemon_sees_a_loss_whether_or_not_it_is_recorded(box):
    root = box.make_store(files=STORE | {"n1.md": "its own text\n"})
    box.start()
    box.client(root).list()
    box.stop()
    remove_notes(root, NOTES[2:25])
    (root / "n0.md").write_text("")
    (root / "n1.md").rename(root / "renamed.md")

    def lost():
        return [each for each in box.json("audit", "--store", root)["findings"] if each["kind"] == "lost"]

    unrecorded = lost()
    assert [each["message"][:20] for each in unrecorded] == [
        "23 of the store's 30",
        "n0.md was cut from 4",
    ]
    box.start()
    assert lost() == unrecorded
    box.stop()
    assert lost() == unrecorded


def test_an_index_of_fenced_blocks_comes_back_as_it_was(make_rig):
    blocks = [f"## Step {n}\n\n```sh\nrun {n}\ndone\n```\n\n" for n in range(15)]
    rig = make_rig({"MEMORY.md": "".join(blocks)})
    rig.put("MEMORY.md", blocks[3] + blocks[9])
    restore(rig)
    assert rig.text() == "".join(blocks)


def test_a_note_that_was_gutted_and_then_edited_gets_both_texts(rig):
    rig.put("n0.md", "gutted\n")
    rig.edit("n0", replace={"old": "gutted", "new": "later text"})
    restore(rig)
    assert rig.text("n0.md") == LONG + "later text\n"


def test_entries_that_fix_has_unlinked_come_back_once(rig):
    for name in NOTES[:12]:
        (rig.root / name).unlink()
    assert rig.repair("fix")["changed"]
    restore(rig)
    assert rig.files() == AS_BYTES


def test_what_was_removed_on_purpose_after_a_cut_stays_away(rig):
    rig.put("MEMORY.md", "# Memory\n")
    rig.remove("n3")
    rig.move("n4", "old/n4.md")
    restore(rig)
    assert rig.text() == INDEX.replace("- [N3](n3.md) — hook\n", "").replace("(n4.md)", "(old/n4.md)")


def test_notes_that_are_moved_into_a_folder_and_edited_are_not_lost(make_rig):
    rig = make_rig({name: f"text of {name}\n" for name in NOTES[:8]})
    for name in NOTES[:4]:
        (rig.root / name).unlink()
        rig.put(f"old/{name}", f"other words for {name}\n")
    assert not rig.findings("lost")


def test_fix_does_not_end_the_loss_of_an_indexs_prose(make_rig):
    rig = make_rig(STORE | {"MEMORY.md": INDEX + LONG[:400]})
    rig.put("MEMORY.md", "# Memory\n")
    rig.repair("fix")
    assert rig.findings("lost")
    restore(rig)
    assert LONG[:400] in rig.text() and rig.text().count("(n7.md)") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_what_was_written_over_an_index_stays_together(make_rig, encoding):
    old, new = f"{INDEX}{LONG}\n```sh\nold\n```\n", "## New\n\n```sh\nmake all\n```\n"
    rig = make_rig(STORE | {"MEMORY.md": old})
    rig.put("MEMORY.md", new.encode(encoding))
    if encoding == "utf-16":
        rig.repair("fix")
    restore(rig)
    assert new in rig.text() and "```sh\nold\n```\n" in rig.text() and not rig.findings("duplicate")
