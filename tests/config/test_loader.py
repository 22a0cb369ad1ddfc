import codecs
import re
from pathlib import Path

import pytest

from memd import paths
from memd.config import loader
from memd.config.settings import DAY
from memd.errors import Invalid

EXAMPLE = Path(__file__).parents[2] / "config.example.toml"
TEAM = """\
strict = true
[index]
max_lines = 100
max_chars = 9000
[review]
ttl = { project = "7d" }
[stores."équipe"]
path = "~/team notes"
read_only = true
projects = ["code/app"]
shared_with = ["*"]
index.max_lines = 50
review.ttl.user = "1d"
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "config.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return loader.load(tmp_path / "config.toml")

    return load


def test_no_config_is_the_defaults_but_a_named_one_must_exist(tmp_path):
    assert loader.load() == loader.Config()
    with pytest.raises(Invalid, match=r"nothing\.toml: cannot be read"):
        loader.load(tmp_path / "nothing.toml")


def test_the_example_shows_the_defaults_and_a_store_that_works(load):
    assert loader.load(EXAMPLE) == loader.Config()
    top, store = EXAMPLE.read_text().split("# [stores.team]\n")
    team = load(f"{top}[stores.team]\n" + re.sub(r"(?m)^# ?", "", store)).stores["team"]
    assert team.settings.history.keep == 365 * DAY


def test_a_store_overrides_key_by_key(load, tmp_path):
    loaded = load(TEAM)
    team = loaded.stores["équipe"]
    assert team.path == f"{paths.home()}/team notes"
    assert (team.projects, team.shared_with) == ((f"{tmp_path}/code/app",), ("*",))
    assert (team.settings.strict, team.settings.read_only, loaded.settings.read_only) == (True, True, False)
    assert (team.settings.index.max_lines, team.settings.index.max_chars) == (50, 9000)
    assert team.settings.review.ttl == {
        "default": 30 * DAY,
        "reference": 90 * DAY,
        "feedback": 180 * DAY,
        "user": DAY,
        "project": 7 * DAY,
    }
    assert loaded.settings.review.ttl["user"] == 180 * DAY


def test_the_personal_store_needs_no_path(load):
    assert load("[stores.user]\nstrict = true").stores["user"].path == paths.user_store()


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + TEAM.encode(),
        TEAM.replace("\n", "\r\n").encode(),
        TEAM.rstrip().encode(),
        TEAM.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEAM.encode("utf-16-be"),
    ],
    ids=["bom", "crlf", "no-final-newline", "utf-16", "utf-16-be"],
)
def test_a_config_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(TEAM)


@pytest.mark.parametrize(
    ("text", "key", "advice"),
    [
        ("discovery = true", "discovery", "nearest valid name is discover"),
        ("[Index]", "Index", "nearest valid name is index"),
        ("[index]\nmax_line = 1", "index.max_line", "nearest valid name is max_lines"),
        ("[index]\nstrict = true", "index.strict", "at the top of the file"),
        ("read_only = true", "read_only", "under [stores.NAME]"),
        ('[stores.a]\npath = "/a"\nreadonly = true', "stores.a.readonly", "name is read_only"),
        ('[stores.a]\npath = "/a"\nsweep.evry = "1h"', "stores.a.sweep.evry", "name is every"),
        ('strict = "false"', "strict", "true or false"),
        ("index = 3", "index", "a table"),
        ("index.max_lines = true", "index.max_lines", "whole number"),
        ("index.max_lines = 0", "index.max_lines", "above 0"),
        ("history.max_mb = nan", "history.max_mb", "above 0"),
        ("sweep.every = 60", "sweep.every", "duration"),
        ('sweep.every = "0s"', "sweep.every", "above 0"),
        ('sweep.mode = "ful"', "sweep.mode", '"full"'),
        ("history.keep = 2026-01-01", "history.keep", "duration"),
        ('review.ttl = "30d"', "review.ttl", "for each type"),
        ('review.ttl.user = "soon"', "review.ttl.user", "duration"),
        ("[stores.a]", "stores.a.path", "Name its folder"),
        ('[[stores]]\npath = "/a"', "stores", "a table"),
        ('[stores."a/b"]\npath = "/a"', "stores.a/b", "letters"),
        ('[stores.a]\npath = "$HOME/a"', "stores.a.path", "not expanded"),
        ('[stores.a]\npath = "/a\\u0000"', "stores.a.path", "a folder"),
        ('[stores.a]\npath = "/a"\nprojects = "/p"', "stores.a.projects", "a list"),
        ('[stores.a]\npath = "/a"\n[stores.b]\npath = "/a/"', "stores.b.path", "one of them"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(load, text, key, advice):
    with pytest.raises(Invalid) as caught:
        load(text)
    assert "config.toml" in caught.value.message
    assert caught.value.details["key"] == key
    assert advice in caught.value.hint


@pytest.mark.parametrize("content", [b"strict = true\nevery = 1h\n", b"strict = true\n# caf\xe9\n"])
def test_a_file_that_cannot_be_parsed_names_the_line(load, content):
    with pytest.raises(Invalid, match="line 2"):
        load(content)
