"""The real agents, against a scripted model server.

MEMD_E2E_AGENTS names a folder to keep the programs in between runs. `programs.py` has the variables that
choose their versions.
"""

import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("e2e.sessions", "e2e.user")

from e2e import network  # noqa: E402
from e2e.programs import install  # noqa: E402
from e2e.user import User  # noqa: E402

_MEASURED = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def report(pytestconfig):
    """Adds a line to the summary."""
    return pytestconfig.stash.setdefault(_MEASURED, []).append


@pytest.fixture(scope="session")
def programs(report):
    with tempfile.TemporaryDirectory(prefix="memd-agents-") as scratch:
        installed = install(Path(os.environ.get("MEMD_E2E_AGENTS") or scratch).expanduser().resolve())
        report(installed.versions)
        report("network: loopback only" if network.isolate() else "network: not isolated (no namespace)")
        yield installed


@pytest.fixture
def user(programs):
    with User(programs) as user:
        yield user


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash.get(_MEASURED, []):
        terminalreporter.write_line(line)
