"""Checking that a plan from a snapshot still holds, and moving it to the draft of a commit."""

from collections.abc import Collection

from memd.store.draft import Draft, state_of
from memd.store.model.document import Doc


def outdated(planned: Draft, live: Draft) -> set[str]:
    """Return the ids of the files that have changed since the snapshot in a way that matters to the plan."""
    then, now = ({doc.id: doc for doc in view.docs()} for view in (planned.base, live))
    return {
        id
        for id in then.keys() | now.keys()
        if state_of(then.get(id)) != state_of(now.get(id))
        and (id in planned.changes or not _differ_only_in_prose(then.get(id), now.get(id)))
    }


def _differ_only_in_prose(old: Doc | None, new: Doc | None) -> bool:
    """Return whether this edit would have come out the same after a repair that leaves its file alone."""
    if not (old and new and old.path == new.path and old.header.values == new.header.values):
        return False
    return not any(doc.page or doc.may_be_subindex or doc.has_links for doc in (old, new))


def carry_over(planned: Draft, live: Draft, skip: Collection[str]) -> None:
    """Make the planned changes on `live`. Raises Stale if a file differs from what the journal has."""
    live.put_all({id: new for id, _, new in planned.differences() if id not in skip})
    live.warnings, live.overflowed = list(planned.warnings), dict(planned.overflowed)
    live.affected_ids = dict(planned.affected_ids)
