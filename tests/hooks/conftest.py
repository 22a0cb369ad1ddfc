import pytest

from tests.hooks.replay import TWO_NOTES, Project
from tests.sandbox import Sandbox


@pytest.fixture(scope="module")
def served():
    """A sandbox with a daemon and a strict store, which the tests of one module share."""
    with Sandbox() as sandbox:
        sandbox.make_store("strict")
        sandbox.write_config('[stores.strict]\npath = "~/strict"\nstrict = true\n')
        sandbox.start()
        yield sandbox


@pytest.fixture
def project(served):
    return Project(served, TWO_NOTES)
