"""A home in which `memctl setup` runs in the test's own process."""

import json
import os
from pathlib import Path

import pytest

from memd.cli import app
from memd.service import managers


@pytest.fixture
def home(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    monkeypatch.setenv("MEMD_AUTOSTART", "0")
    monkeypatch.setattr(managers, "_BACKENDS", ())
    return Path(os.environ["HOME"])


@pytest.fixture
def run(home, capsys):
    def run(*args, code=0):
        assert app.run(["setup", *args, "--json"]) == code
        return json.loads(capsys.readouterr().out)

    return run


def put(home, files):
    for name, data in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(data.encode() if isinstance(data, str) else data)


def tree(home):
    found = (path for path in home.rglob("*") if ".local" not in path.parts)
    return {str(path.relative_to(home)): path.is_file() and path.read_bytes() for path in found}
