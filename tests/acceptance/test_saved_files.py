"""Files as people save them give the clean result, or a message that names the cause."""

import pytest

from memd.config import loader
from memd.config.settings import DAY
from memd.errors import Invalid

INDEX = "# Memory\n\n- [Café](cafe.md) — où manger\n"
NOTE = "---\nname: cafe\ntype: feedback\nexpires: 2999-03-14\n---\n\nCrème first.\n"
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip().encode(),
    "capital keys": lambda text: text.replace("type:", "Type:").replace("expires:", "EXPIRES:").encode(),
    "capital type": lambda text: text.replace("feedback", "Feedback").encode(),
    "title above": lambda text: text.replace("---\nname", "# Café\n\n---\nname").encode(),
}


@pytest.mark.parametrize(("how", "path"), [*((how, "cafe.md") for how in SAVED), ("bom", "cafe.MD")])
def test_a_store_reads_and_edits_the_same_however_it_was_saved(make_rig, how, path):
    rig = make_rig({"MEMORY.md": SAVED[how](INDEX), path: SAVED[how](NOTE)})
    if how == "utf-16":
        rig.repair("fix")
    (listed,) = rig.list(type="feedback")["records"]
    assert (listed["id"], listed["title"], listed["hook"]) == ("cafe", "Café", "où manger")
    assert [each for each in rig.audit()["findings"] if each["severity"] != "note"] == []
    assert rig.ids(valid_at="3000-01-01") == []
    rig.edit("cafe", append="Thé next.", hook="déjà vu")
    shown = rig.get("cafe")
    assert (shown["hook"], shown["body"]) == ("déjà vu", "Crème first.\nThé next.\n")


@pytest.mark.parametrize("date", ["14/03/2001", "3/14/2001", "14.03.2001", "March 14, 2001", "14-Mar-2001"])
def test_a_date_that_can_mean_one_day_only_is_read(make_rig, date):
    rig = make_rig({"MEMORY.md": INDEX, "cafe.md": NOTE.replace("2999-03-14", date)})
    assert (rig.ids(valid_at="2001-03-13"), rig.ids(valid_at="2001-03-15")) == (["cafe"], [])


@pytest.mark.parametrize("line", ["expires: 01/02/2001", "valid_until: 1/2/01", "confirmed: last week"])
def test_any_other_date_is_not_guessed_and_the_audit_says_so(make_rig, line):
    rig = make_rig({"MEMORY.md": INDEX, "cafe.md": NOTE.replace("expires: 2999-03-14", line)})
    finding = rig.findings("schema")["cafe.md"]
    assert finding["severity"] == "warning" and line in finding["message"]
    assert rig.ids() == ["cafe"]


def test_a_record_that_supersedes_itself_in_capitals_is_not_retired(make_rig):
    rig = make_rig({"MEMORY.md": INDEX, "cafe.md": NOTE.replace("name: cafe", "superseded_by: cafe.MD")})
    rig.repair("sweep")
    assert "cafe.md" in rig.files()


def test_an_index_in_small_letters_is_named_as_such(make_rig):
    rig = make_rig({"memory.md": INDEX, "cafe.md": NOTE})
    if len(rig.files()) < 3:
        pytest.skip("this file system ignores letter case")
    assert "is not the index" in rig.findings("orphan")["memory.md"]["message"]


def test_a_config_with_carriage_returns_alone_is_read(tmp_path):
    (tmp_path / "config.toml").write_bytes(b"[index]\rmax_lines = 7\r")
    assert loader.load(tmp_path / "config.toml").settings.index.max_lines == 7


def test_letter_case_does_not_count_in_a_configs_mode_and_types(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text('[sweep]\nmode = "Full"\n[review]\nttl = { Feedback = "2D", Default = "3d" }\n')
    settings = loader.load(file).settings
    assert settings.sweep.mode == "full"
    assert (settings.review.ttl["feedback"], settings.review.ttl["default"]) == (2 * DAY, 3 * DAY)
    file.write_text('[review]\nttl = { user = "2d", User = "3d" }\n')
    with pytest.raises(Invalid, match="names User twice"):
        loader.load(file)
    file.write_text('[review]\nTTL = { user = "2d" }\n')
    with pytest.raises(Invalid, match=r"unknown key review\.TTL") as caught:
        loader.load(file)
    assert "nearest valid name is ttl" in caught.value.hint
