"""The frameworks take seconds to import, so each is imported only by the tests that use it."""

import pytest


@pytest.fixture
def home(running_box, monkeypatch):
    """A sandbox whose daemon the adapters in this process find."""
    for name, value in running_box.env.items():
        monkeypatch.setenv(name, value)
    yield running_box
    assert [line for line in running_box.log() if line["event"] == "internal"] == []
