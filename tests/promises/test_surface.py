"""A program written against a release keeps working in every later one."""

from tests.promises import surface


def test_nothing_public_is_dropped_or_renamed():
    assert sorted(surface.pinned() - surface.current()) == []


def test_nothing_becomes_public_by_accident():
    new = sorted(surface.current() - surface.pinned())
    assert new == [], "this can never be taken back; if it is meant, run `python -m tests.promises.surface`"
