"""Bugs to put into the daemon as it starts, to show that the soak can fail."""

BUGS = {
    "guard": ("memd.store.model.catalog.View.rev", "r0"),
    "leases": ("memd.store.leases.Leases.against", None),
    "unseen": ("memd.hooks.own_writes.unseen_erased", None),
}
"""A function, and what it always returns instead."""


def code(bug: str) -> str:
    """The prelude that plants `bug`."""
    target, result = BUGS[bug]
    return f"patch({target!r}, lambda *_: {result!r})"
