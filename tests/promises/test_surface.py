"""A program written against a release keeps working in every later one."""

from tests.promises import surface


def test_nothing_public_is_dropped_or_renamed():
    assert sorted(surface.pinned() - surface.current()) == []
