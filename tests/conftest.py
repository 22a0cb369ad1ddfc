import os

import pytest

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
