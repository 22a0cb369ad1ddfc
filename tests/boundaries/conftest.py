import pytest

from tests.boundaries.home import Home


@pytest.fixture
def home():
    with Home() as home:
        home.start()
        yield home
