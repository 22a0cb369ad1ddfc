import os
import random
import signal
import tempfile
from pathlib import Path

import pytest

from tests.macos import conditions
from tests.rig import Rig
from tests.sandbox import Sandbox

# A shell's background job ignores SIGINT, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
_RUNS_ALL = bool(os.environ.get("MEMD_TEST_ALL"))
"""As in CI: run every slow case, and start every program afresh."""
Sandbox.forks = not _RUNS_ALL


def pytest_collection_modifyitems(config, items):
    """Keep only a few cases of each slow test."""
    cases = {}
    for item in () if _RUNS_ALL else items:
        if marker := item.get_closest_marker("slow"):
            cases.setdefault((item.path, item.originalname, marker.kwargs.get("keep", 0)), []).append(item)
    # Seeded, since every worker must choose the same.
    left_out = {
        item
        for (_, name, size), each in cases.items()
        for item in random.Random(name).sample(each, max(0, len(each) - size))
    }
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def system_conditions():
    if not conditions.SIMULATED:
        yield
        return
    with pytest.MonkeyPatch.context() as patches, conditions.file_system() as folder:
        exec(conditions.CODE, {"patch": patches.setattr})
        patches.setattr(Sandbox, "parent", folder)
        yield


@pytest.fixture
def tmp_path(tmp_path):
    if not conditions.SIMULATED:
        yield tmp_path
        return
    with tempfile.TemporaryDirectory(dir=Sandbox.parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(autouse=True)
def away_from_real_home(monkeypatch, tmp_path_factory):
    """Code that runs inside the test process must never find the user's own memory or daemon."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in list(os.environ):
        if name.startswith(
            ("MEMD_", "CLAUDE_", "CODEX_", "COPILOT_", "GEMINI_", "OPENCODE", "XDG_CONFIG_HOME")
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def box():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def running_box():
    """A sandbox with a daemon, which the tests of one module share."""
    with Sandbox() as sandbox:
        sandbox.start()
        yield sandbox


@pytest.fixture
def make_rig(tmp_path):
    rigs = []

    def make(files=None, folder=None, **options):
        rigs.append(Rig(folder or tmp_path / f"rig{len(rigs)}", files, **options))
        return rigs[-1]

    yield make
    for made in rigs:
        made.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
