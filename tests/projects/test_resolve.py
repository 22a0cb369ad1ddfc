import os
from pathlib import Path

import pytest

from memd import paths
from memd.config import loader
from memd.errors import Invalid, NotFound
from memd.projects import known_stores, resolve
from memd.projects.known_stores import Known
from memd.protocol import InStore
from tests.projects.test_claude_code import git, repository, usual, write


@pytest.fixture(autouse=True)
def state(away_from_real_home):
    paths.make_private_dir(paths.state_dir())
    return Path(paths.state_dir())


def choose(**where):
    return resolve.choose(InStore(**{key: str(value) for key, value in where.items()}), loader.load())


def test_each_rule_gives_way_to_the_one_before(tmp_path):
    app = tmp_path / "app"
    app.mkdir()
    assert (choose(cwd=app).path, choose(cwd=app).made_by) == (paths.user_store(), "use")
    git(app, "init")
    assert (choose(cwd=app).path, choose(cwd=app).made_by) == (usual(app), "add")
    write(paths.config_file(), f'[stores.team]\npath = "{tmp_path}/team"\nprojects = ["{app}"]')
    write(app / "MEMORY.md")
    assert choose(cwd=app).store.name == "team"
    known_stores.remember(Known("here", str(app), "client"))
    assert choose(cwd=app).store.name == "team", "memd has only read that folder"
    known_stores.note_initialized(str(app))
    assert choose(cwd=app).store.name == "here"
    assert choose(cwd=app, store="team").path == f"{tmp_path}/team"


def test_a_folder_that_claude_code_ran_in_is_a_project(tmp_path):
    os.makedirs(usual(tmp_path))
    assert choose(cwd=tmp_path).path == usual(tmp_path)
    assert choose(cwd=tmp_path, claude_config_dir="/elsewhere").path == paths.user_store()


def test_a_worktree_gets_its_main_checkouts_store_and_says_so(tmp_path):
    app = repository(tmp_path / "app")
    git(app, "worktree", "add", tmp_path / "fix")
    assert f"worktree {tmp_path}/fix" in choose(cwd=tmp_path / "fix").why
    write(paths.config_file(), f'[stores.team]\npath = "/team"\nprojects = ["{app}"]')
    assert choose(cwd=tmp_path / "fix/src").path == "/team"
    assert choose(cwd=repository(tmp_path / "app2")).path == usual(tmp_path / "app2")


def test_an_unknown_index_in_the_folder_is_suggested_and_not_taken(tmp_path):
    write(tmp_path / "MEMORY.md")
    with pytest.raises(NotFound) as caught:
        choose(cwd=tmp_path)
    assert "--store ." in caught.value.hint


@pytest.mark.parametrize(
    "where",
    [{}, {"store": ""}, {"store": "../x"}, {"store": "/a\0"}, {"cwd": "x"}, {"cwd": "/" + "x" * 5000}],
)
def test_what_cannot_mean_a_store(where):
    with pytest.raises(Invalid):
        choose(**where)


def test_a_store_that_moved_behind_a_link_is_the_same_store(tmp_path):
    write(tmp_path / "moved/MEMORY.md")
    (tmp_path / "first").symlink_to(tmp_path / "moved")
    known_stores.remember(Known("notes", f"{tmp_path}/first", "client"))
    assert choose(store=tmp_path / "moved").path == f"{tmp_path}/first"


def test_names_and_homes_do_not_clash():
    assert known_stores.free_name("my notes", ["my-notes"]) == "my-notes-2"
    assert [known_stores.free_name(label, []) for label in ("user", ".hidden", "")] == [
        "user-2",
        "hidden",
        "store",
    ]
    assert known_stores.state_dir_of("/a/app/memory") != known_stores.state_dir_of("/b/app/memory")
    known_stores.remember(Known("team", "/mine", "client"))
    write(paths.config_file(), '[stores.team]\npath = "/team"')
    assert (choose(store="team").path, choose(store="team-2").path) == ("/team", "/mine")


@pytest.mark.parametrize(
    "damage", ["", "[1]", '{"stores": [{"name": "a", "path": "rel", "origin": "client"}]}']
)
def test_a_damaged_list_is_set_aside(state, damage):
    write(state / "stores.json", damage)
    assert known_stores.load_known_stores().stores == []
    known_stores.remember(Known("a", "/a", "client"))
    assert (state / "stores.json.damaged").read_text() == damage
    assert known_stores.load_known_stores().stores == [Known("a", "/a", "client")]
