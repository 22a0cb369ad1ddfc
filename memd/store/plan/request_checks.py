"""What is wrong with a commit whatever the store holds. It is refused without waiting in the queue."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from memd import limits
from memd.errors import Invalid, TooLarge
from memd.markdown.header import parse_date
from memd.markdown.scalars import NULLS
from memd.protocol import Add, Change, Edit
from memd.store.plan import lookup, text_checks

_OWN_KEYS = ("id", "schema")


def check(changes: Sequence[Change]) -> None:
    if not changes:
        raise Invalid("the commit has no changes", "Give at least one.")
    if len(changes) > limits.REQUEST_CHANGES:
        raise TooLarge(f"a commit takes at most {limits.REQUEST_CHANGES:,} changes", "Send several commits.")
    for change in changes:
        lookup.check_id(change.id)
        if "\0" in "".join(text_checks.supplied(change)):
            raise Invalid(f"the text for {change.id} holds a NUL character", "Send text, not binary data.")
        if isinstance(change, Add):
            _check_keys(change.set)
            check_dates(change.set)
        elif isinstance(change, Edit):
            _check_edit(change)


def _check_keys(keys: Iterable[str]) -> None:
    for key in keys:
        if key.casefold().removeprefix("metadata.") in _OWN_KEYS:
            raise Invalid(
                f"the header key {key} is memd's own", "An id never changes; `move` renames the file."
            )


def _check_edit(edit: Edit) -> None:
    if edit.set or edit.unset:
        _check_keys([*edit.set, *edit.unset])
        check_dates(edit.set)
    if edit.body is not None and edit.if_rev is None and not edit.force:
        raise Invalid(
            f"a new body for {edit.id} could overwrite someone else's change",
            "Pass the rev that you read as if_rev, or force; or use append or replace, which need neither.",
            missing="if_rev",
        )
    fields = (edit.append, edit.replace, edit.body, edit.title, edit.hook)
    if fields.count(None) == len(fields) and not (edit.set or edit.unset or edit.create):
        raise Invalid(
            f"the edit of {edit.id} changes nothing", "Give append, replace, body, title, hook or set."
        )


_DATES = ("valid_from", "valid_until", "expires")


def check_dates(values: Mapping[str, Any]) -> None:
    """A date that cannot be read would leave the fact current for ever, without a word."""
    for key, value in values.items():
        if (
            key.casefold() in _DATES
            and value is not None
            and value not in tuple(NULLS)
            and parse_date(str(value)) is None
        ):
            raise Invalid(f"{key} cannot be {str(value)[:60]!r}", "Give a date such as 2026-03-01.")
