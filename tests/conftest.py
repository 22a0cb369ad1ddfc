import os

import pytest

from tests.rig import Rig
from tests.sandbox import Sandbox


@pytest.fixture(autouse=True)
def away_from_real_home(monkeypatch, tmp_path_factory):
    """Code that runs inside the test process must never find the user's own memory or daemon."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in list(os.environ):
        if name.startswith(("MEMD_", "CLAUDE_", "CODEX_")):
            monkeypatch.delenv(name)


@pytest.fixture
def box():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def make_rig(tmp_path):
    rigs = []

    def make(files=None, **options):
        rigs.append(Rig(tmp_path / f"rig{len(rigs)}", files, **options))
        return rigs[-1]

    yield make
    for made in rigs:
        made.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
