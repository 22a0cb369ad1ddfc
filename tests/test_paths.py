import os
import stat
import subprocess
import sys

import pytest

import memd
from memd import paths


@pytest.fixture
def fallback(box, monkeypatch):
    """A home too deep for a socket, and a stand-in for the folder in /tmp."""
    monkeypatch.setenv("HOME", str(box.home / ("deep" * 30)))
    monkeypatch.setattr(paths, "fallback_dir", lambda: str(box.home / "shared"))
    return box.home / "shared"


def test_defaults_depend_on_home_alone(monkeypatch):
    monkeypatch.setenv("HOME", "/home/u")
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "TMPDIR"):
        monkeypatch.setenv(name, "/elsewhere")
    assert paths.config_file() == "/home/u/.config/memd/config.toml"
    assert paths.log_file() == "/home/u/.local/state/memd/memd.log"
    assert paths.socket_path() == "/home/u/.local/state/memd/memd.sock"
    assert paths.user_store() == "/home/u/.local/share/memd/user"


def test_memd_home_moves_state_and_config_but_not_notes(monkeypatch):
    monkeypatch.setenv("HOME", "/home/u")
    monkeypatch.setenv("MEMD_HOME", "~/state")
    assert paths.config_file() == "/home/u/state/config.toml"
    assert paths.socket_path() == "/home/u/state/memd.sock"
    assert paths.user_store() == "/home/u/.local/share/memd/user"


def test_long_homes_get_short_sockets_of_their_own(monkeypatch):
    sockets = set()
    for home in ("/" + "a" * 100, "/" + "b" * 100, "/" + "é" * 45):
        monkeypatch.setenv("HOME", home)
        assert os.path.dirname(paths.socket_path()) == f"/tmp/memd-{os.geteuid()}"
        sockets.add(paths.socket_path())
    assert len(sockets) == 3


def test_a_named_socket_that_is_too_long_is_refused(monkeypatch):
    monkeypatch.setenv("MEMD_SOCKET", "/" + "s" * 120)
    with pytest.raises(memd.Invalid, match="121 bytes"):
        paths.socket_path()


def test_a_private_dir_is_made_or_tightened(tmp_path):
    (tmp_path / "loose").mkdir(mode=0o755)
    for folder in (tmp_path / "new/below", tmp_path / "loose"):
        paths.make_private_dir(str(folder))
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_file_is_no_private_dir(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(memd.Denied, match="not a folder"):
        paths.make_private_dir(str(tmp_path / "file"))
    assert (tmp_path / "file").read_text() == "kept"


def test_only_the_fallback_may_not_be_a_link(box, fallback):
    (box.home / "real").mkdir()
    (box.home / "linked").symlink_to("real")
    paths.make_private_dir(str(box.home / "linked"))
    fallback.symlink_to("real")
    with pytest.raises(memd.Denied, match="symbolic link"):
        paths.make_private_dir(str(fallback))
    with pytest.raises(memd.Denied, match="symbolic link"):
        memd.Client(autostart=False).hello()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_fallback_is_not_trusted(fallback):
    fallback.mkdir(mode=0o700)
    os.chown(fallback, 12345, 12345)
    with pytest.raises(memd.Denied, match="another user"):
        paths.make_private_dir(str(fallback))
    with pytest.raises(memd.Denied, match="another user"):
        memd.Client(autostart=False).hello()


def test_a_fallback_that_others_can_write_is_not_trusted(fallback):
    fallback.mkdir()
    fallback.chmod(0o777)
    with pytest.raises(memd.Denied, match="other users"):
        memd.Client(autostart=False).hello()


@pytest.mark.parametrize(
    ("options", "mode"), [({}, 0o600), ({"mode": 0o644}, 0o644), ({"mode": None}, 0o640)]
)
def test_an_atomic_write_sets_the_mode_and_replaces_a_link(tmp_path, options, mode):
    (tmp_path / "target").write_text("old")
    (tmp_path / "file").symlink_to("target")
    umask = os.umask(0o027)
    try:
        assert paths.write_atomically(str(tmp_path / "file"), b"new", **options)
    finally:
        os.umask(umask)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"target": "old", "file": "new"}
    assert stat.S_IMODE((tmp_path / "file").lstat().st_mode) == mode


def test_an_atomic_write_that_is_called_off_or_fails_leaves_nothing_behind(tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "folder").mkdir()
    assert not paths.write_atomically(str(tmp_path / "file"), b"new", only_if=lambda: False)
    with pytest.raises(IsADirectoryError):
        paths.write_atomically(str(tmp_path / "folder"), b"new")
    assert sorted(os.listdir(tmp_path)) == ["file", "folder"]
    assert (tmp_path / "file").read_text() == "old"


def test_what_a_hook_loads_imports_nothing_else(box):
    code = "import os, sys; seen = {*sys.modules}; import memd.cli, memd.paths; memd.paths.socket_path()\n"
    code += "print(*sorted({*sys.modules} - seen))"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=box.env, text=True)
    assert loaded.split() == ["memd", "memd.cli", "memd.paths"]
