"""Off means off, history can be erased, and what memd makes is private."""

import os
import shutil
import stat
import struct
import subprocess
import sys

import pytest

from memd import errors
from tests.boundaries.home import PIN, TOKEN
from tests.hooks.replay import Session
from tests.mcp.test_mcp import connect

NOTES = {"pin.md": f"{PIN}A pinned word.\n", **{f"n{n}.md": f"Note {n}.\n" for n in range(5)}}
ACL = "system.posix_acl_access"


def in_state(home, text):
    return any(text.encode() in path.read_bytes() for path in home.state.rglob("*") if path.is_file())


@pytest.mark.parametrize("way", ["setting", "variable", "exclude"])
@pytest.mark.slow(keep=1)
def test_a_project_that_is_off_is_given_nothing_and_is_not_opened(home, way):
    home.client("user").add("tabs", title="Tabs", hook="use tabs", type="feedback")
    off = {".claude/settings.json": {"autoMemoryEnabled": False}} if way == "setting" else {}
    env = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"} if way == "variable" else {}
    folder = home.project("private/app" if way == "exclude" else "app", off, NOTES)
    assert [home.given(folder, client, env=env) for client in ("claude", "codex")] == ["", ""]
    with connect(home, cwd=folder, env=env) as agent:
        for tool, arguments in (("search", {"query": "tabs"}), ("list", {"scope": "user"}), ("handoff", {})):
            assert agent.refused(tool, **arguments)["kind"] == "denied"
    assert Session(home, "new", folder).write(home.memory_of(folder) / "new.md", "New.\n") is None
    if way != "variable":  # Discovery cannot know how a session will be started.
        assert "app" not in [each["name"] for each in home.client().stores()["stores"]]
    assert not in_state(home, "A pinned word")


def test_the_history_of_a_project_that_is_excluded_later_can_be_erased(home):
    store = home.memory_of(home.project("app", memory=NOTES))
    home.client(store).list()
    home.stop()
    home.write_config('exclude = ["~/app"]')
    home.start()
    assert home.json("list", "--store", store)["error"]["kind"] == "denied"
    assert home.json("audit", "--everywhere")["stores"] == []
    home.json("purge", "--all", "--yes", "--store", store)
    assert not in_state(home, "A pinned word") and (store / "pin.md").exists()


def test_a_whole_history_can_be_erased_and_what_is_held_stays_held(home):
    shop, owner = home.project("shop"), home.client("user")
    owner.add("gone", title="Gone", hook="an old hook", body="An old word.", reason="an old reason")
    owner.remove("gone")
    home.agent_adds(shop, "tabs", "user", type="feedback")
    with pytest.raises(errors.Denied):
        home.agent(shop, "purge_all", scope="user", yes=True)
    assert home.json("purge", "--all", "--store", "user")["error"]["kind"] == "usage"
    seq = owner.status()["seq"]
    assert home.json("purge", "--all", "--yes", "--store", "user")["versions"] > 0
    assert not any(in_state(home, text) for text in ("an old hook", "An old word", "an old reason"))
    home.kill()
    home.start()
    assert "hook of tabs" not in home.given(shop) and owner.edit("tabs", append="More.")["seq"] == seq + 1
    assert owner.undo(seq + 1)["changed"] and owner.audit()["findings"] == []


def test_a_purge_erases_a_note_whose_folder_was_deleted(home):
    store = home.make_store("notes", {"db.md": f"{TOKEN}\n", "other.md": "Another word.\n"})
    home.client(store).list()
    shutil.rmtree(store)
    [warning] = home.client(store).purge("db", yes=True)["warnings"]
    assert not in_state(home, TOKEN) and in_state(home, "Another word")
    home.paste(warning.split("`")[1])
    assert not in_state(home, "Another word")


@pytest.mark.parametrize("first", ["source", "target"])
def test_a_purge_names_the_copy_that_a_merge_has_renamed(home, first):
    stores = {name: home.client(home.make_store(name)) for name in ("source", "target")}
    stores["source"].add("db", title="DB", hook="h", body=TOKEN, allow_secret=True)
    stores["target"].add("db", title="DB", hook="another", body="Another note.")
    stores["target"].merge(home.home / "source", apply=True)
    ids = {"source": "db", "target": "db-2"}
    for name, id in ids.items():
        stores[name].edit(id, body="In the vault.", force=True)
    [warning] = [each for each in stores[first].purge(ids[first], yes=True)["warnings"] if "too" in each]
    home.paste(warning.split("`")[1])
    assert not in_state(home, TOKEN)


@pytest.mark.parametrize("confirmed", [False, True])
@pytest.mark.slow(keep=1)
def test_after_a_projects_memory_is_deleted_on_purpose_saving_works(home, confirmed):
    shop = home.project("shop", memory=NOTES)
    home.given(shop)
    shutil.rmtree(home.memory_of(shop).parent)
    told = home.given(shop, session="next")
    assert "The user may have meant that" in told
    if confirmed:
        home.paste(told.partition("If it was meant: ")[2].split("`")[1])
    home.agent_adds(shop, "fresh")
    assert [path.name for path in sorted(home.memory_of(shop).glob("*.md"))] == ["MEMORY.md", "fresh.md"]
    assert ("lost" in [each["kind"] for each in home.json("audit", cwd=shop)["findings"]]) != confirmed


def test_the_folders_that_memd_makes_are_private(home):
    shop = home.project("shop")
    home.personal.mkdir(parents=True)  # As an earlier release left it.
    home.agent_adds(shop, "fact")
    home.agent_adds(shop, "mine", "user")
    home.agent(shop, "handoff", body="Next.")
    for folder in (
        home.home / ".claude",
        home.memory_of(shop),
        home.personal,
        home.personal.parent / "handoffs",
    ):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700, folder


def acl(*entries):
    """Each entry is a tag, its permissions and an id, as Linux stores them."""
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.skipif(sys.platform != "linux", reason="sets attributes as Linux does")
def test_an_edit_or_a_move_keeps_an_acl_and_attributes_and_inherits_no_acl(make_rig):
    rig = make_rig({"a.md": "A.\n", "b.md": "B.\n"})
    one_more_reader = acl((1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1))
    try:
        os.setxattr(rig.root / "a.md", ACL, one_more_reader)
        os.setxattr(rig.root / "a.md", "user.tag", b"red")
        os.setxattr(rig.root, "system.posix_acl_default", one_more_reader)
    except OSError as error:
        pytest.skip(f"this file system has no ACLs: {error}")
    rig.edit("a", append="More.")
    rig.move("a", "c.md")
    rig.edit("b", append="More.")
    assert [os.getxattr(rig.root / "c.md", name) for name in (ACL, "user.tag")] == [one_more_reader, b"red"]
    assert ACL not in os.listxattr(rig.root / "b.md")


def test_a_config_under_xdg_config_home_is_named_until_it_is_used(box):
    store = box.make_store("law")
    box.make_store("xdg", {"memd/config.toml": '[stores.law]\npath = "~/law"\nread_only = true\n'})
    box.start()
    box.env["XDG_CONFIG_HOME"] = str(box.home / "xdg")
    add = ("add", "a", "--title", "A", "--hook", "h", "--store", store)
    error = box.json(*add)["error"]
    assert (
        "xdg/memd/config.toml" in error["message"] and "xdg/memd/config.toml" in box.memctl("doctor").stdout
    )
    subprocess.run(error["hint"].partition(": ")[2], shell=True, env=box.env, check=True)
    box.start()
    assert box.json(*add)["error"]["kind"] == "denied"
