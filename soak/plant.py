"""Bugs to put into the daemon as it starts, to show that the soak can fail."""

BUGS = {
    "guard": ("memd.store.model.catalog.View.rev", "r0"),
    "leases": ("memd.store.leases.Leases.against", None),
}
"""A function, and what it always returns instead."""


def sitecustomize(bug: str) -> str:
    """The module that Python runs before the daemon's own code."""
    target, result = BUGS[bug]
    return f"from unittest import mock\nmock.patch({target!r}, lambda *_: {result!r}).start()\n"
