"""Private, huge, linked, moved-aside and oddly encoded files."""

import os
import subprocess

import pytest

from memd import errors
from memd.config.settings import HistorySettings, Settings
from memd.upkeep.audit import offline

FILES = {
    "MEMORY.md": "- [Deploy](deploy.md) — how\n",
    "deploy.md": "---\nmetadata:\n  id: deploy\n---\nold\n",
}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize("removed", ["by memd", "from outside", "while memd was down"])
def test_a_private_record_comes_back_private(make_rig, removed):
    rig = make_rig(FILES)
    (rig.root / "deploy.md").chmod(0o600)
    if removed == "by memd":
        rig.remove("deploy")
    else:
        rig.restart()
        (rig.root / "deploy.md").unlink()
    if removed == "while memd was down":
        rig.restart()
    rig.undo(rig.history()[0]["seq"])
    rig.add("public")
    assert (mode(rig.root / "deploy.md"), mode(rig.root / "public.md")) == (0o600, 0o644)


def test_new_files_and_folders_are_as_private_as_the_index(make_rig):
    rig = make_rig(FILES)
    (rig.root / "MEMORY.md").chmod(0o600)
    rig.restart()
    rig.add("new")
    rig.move("new", "sub/new.md")
    assert (mode(rig.root / "sub"), mode(rig.root / "sub/new.md")) == (0o700, 0o600)


def test_a_restore_warns_of_a_file_that_is_too_large_to_keep(make_rig):
    rig = make_rig(FILES)
    rig.edit("deploy", hook="changed", append="changed")
    rig.put("deploy.md", "x" * 6 * 2**20)
    assert rig.restore(all=True, seq=1)["warnings"]
    [warning] = rig.restore(all=True, seq=1, apply=True)["warnings"]
    assert rig.text() == FILES["MEMORY.md"] and "larger than 4 MiB" in warning
    subprocess.run(warning.split("`")[1], shell=True, check=True)
    assert rig.restore(all=True, seq=1, apply=True)["warnings"] == []
    assert rig.text("deploy.md") == FILES["deploy.md"] and len(rig.text("deploy.md.kept")) == 6 * 2**20


def test_a_restore_brings_back_a_file_that_was_deleted_a_moment_ago(make_rig):
    rig = make_rig(FILES)
    (rig.root / "deploy.md").unlink()
    assert rig.restore(all=True, seq=1, apply=True)["changed"] and rig.text("deploy.md") == FILES["deploy.md"]


def test_the_history_of_a_read_only_store_is_pruned(make_rig):
    rig = make_rig(settings=Settings(read_only=True, history=HistorySettings(max_mb=1)))
    for _ in range(30):
        rig.put("log.md", os.urandom(40_000).hex())
        rig.ids()
        rig.clock.advance(40)
    rig.idle()
    assert rig.store.history().horizon() > 1


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "copy",
    ["deploy (Ann's conflicted copy 2026-01-05).md", "deploy.sync-conflict-20260105-AB.md", "deploy 2.md"],
)
def test_the_id_stays_with_the_winner_of_a_cloud_drives_conflict(make_rig, copy, header):
    rig = make_rig(FILES if header else FILES | {"deploy.md": "old\n"})
    loser = rig.text("deploy.md")
    (rig.root / "deploy.md").rename(rig.root / copy)
    rig.ids()
    rig.put("deploy.md", loser.replace("old", "winner"))
    rig.ids()
    rig.edit("deploy", append="more")
    assert rig.text("deploy.md").endswith("winner\nmore\n") and rig.text(copy) == loser
    assert list(rig.findings("sync_conflict")) == [copy]


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_symlinked_index_names_the_setting(make_rig, tmp_path, from_the_start):
    rig = make_rig()
    (rig.root / "MEMORY.md").rename(tmp_path / "stowed.md")
    (rig.root / "MEMORY.md").symlink_to(tmp_path / "stowed.md")
    if from_the_start:
        (rig.home / "journal.db").unlink()
    rig.restart()
    with pytest.raises(errors.MemdError) as refused:
        rig.add("a")
    assert "follow_symlinks" in refused.value.hint
    with pytest.raises(errors.Invalid) as refused:
        offline.read(str(rig.root), Settings())
    assert "follow_symlinks" in refused.value.hint


def test_a_file_in_another_code_page_is_reported_and_not_indexed_as_garble(make_rig):
    russian, french = "# База\nБаза данных работает на порту 5432.\n", "# Café\nLe café est fermé.\n"
    rig = make_rig({"ru.md": russian.encode("cp1251"), "fr.md": french.encode("cp1252")})
    assert {path: each["severity"] for path, each in rig.findings("unreadable").items()} == {
        "ru.md": "warning",
        "fr.md": "warning",
    }
    rig.repair("fix")
    assert {"- [ru](ru.md)", "- [fr](fr.md)"} <= set(rig.text().splitlines())
